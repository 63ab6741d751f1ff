"""Tables for the manual."""

from collections.abc import Iterable, Sequence


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Print a Markdown table under a heading."""
    lines = [header, ["---"] * len(header), *rows]
    print(f"### {title}\n")
    print(*(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n", flush=True)
