"""Tables as Markdown, in the pipe form that GitHub, Jupyter, Quarto and pandoc read."""

import re
from collections.abc import Iterator, Sequence

from ordstat.report.columns import Stack, display_length, one_line

# Whatever starts markup in some dialect. A closing bracket starts none, and escaping both
# brackets would make "\[...\]", which R Markdown reads as mathematics.
_MARKUP = re.compile(
    r"[\\`*\[<|&$~^@#{]|(?<![^\W_])_|_(?![^\W_])|-(?=-)|:(?=//)|(?<=www)\.", re.IGNORECASE
)
# The character that would make a paragraph a list, a quotation, a rule or a caption.
_BLOCK_MARK = re.compile(r"^(\(?\w+(?=[.)](?: |$))|[Tt]able(?=:)|(?=[-+>=:%]))")


def markdown(text: str) -> str:
    """Escape text for Markdown."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text).strip())


def render(title: str, stacks: list[Stack], notes: Sequence[str]) -> str:
    """Render a title, its tables and its notes."""
    parts = [_bold(title)] if title else []
    parts += ["\n".join(_pipe_table(stack)) for stack in stacks]
    parts += [_BLOCK_MARK.sub(r"\1\\", markdown(note)) for note in notes]
    return "\n\n".join(parts) + "\n"


def _bold(text: str) -> str:
    return f"**{markdown(text)}**"


def _pipe_table(stack: Stack) -> Iterator[str]:
    header = stack[0].header
    # A pipe table must have a header, so a list of facts gets an empty one.
    lines = [[markdown(cell) for cell in header or ("", "")]]
    for table in stack:
        if table.title:
            lines.append([_bold(table.title), *[""] * (len(lines[0]) - 1)])
        lines += [[markdown(cell) for cell in row] for row in table.rows]
    widths = [max(3, *map(display_length, column)) for column in zip(*lines, strict=True)]
    is_right = [bool(header and position) for position in range(len(widths))]
    rules = ["-" * (width - 1) for width in widths]
    lines.insert(
        1, [r + ":" if right else ":" + r for r, right in zip(rules, is_right, strict=True)]
    )
    for line in lines:
        cells = []
        for cell, width, right in zip(line, widths, is_right, strict=True):
            padding = " " * (width - display_length(cell))
            cells.append(padding + cell if right else cell + padding)
        yield f"| {' | '.join(cells)} |"
