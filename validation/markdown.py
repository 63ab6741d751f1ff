"""Tables for the manual."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence]) -> str:
    """Return a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Print a Markdown table under a heading."""
    print(f"### {title}\n\n{table(header, rows)}\n", flush=True)
