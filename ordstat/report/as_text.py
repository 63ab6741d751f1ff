"""Tables as plain text."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from ordstat.report.columns import (
    WIDEST,
    Stack,
    column_widths,
    display_length,
    one_line,
    overhang_of,
    split_figure,
)

_NARROWEST = 78


def render(title: str, stacks: list[Stack], notes: Sequence[str]) -> str:
    """Render a title, its tables and its notes."""
    width = max([_NARROWEST, *(_natural_width(stack) for stack in stacks if stack[0].header)])
    lines = [title.center(width)] if title else []
    for stack in stacks:
        lines += (_text_grids if stack[0].header else _text_facts)(stack, width)
    lines += ["=" * width, *(line for note in notes for line in _wrap(note, width, "", "  "))]
    return "\n".join(one_line(line).rstrip() for line in lines)


def _natural_width(stack: Stack) -> int:
    widths = column_widths(stack, WIDEST)
    return sum(widths) + (2 + overhang_of(stack)) * (len(widths) - 1)


def _text_grids(stack: Stack, width: int) -> Iterator[str]:
    overhang = overhang_of(stack)
    longest_name, *widths = column_widths(stack, WIDEST)
    gap = min((width - longest_name - sum(widths)) // max(len(widths), 1), 6 + overhang) - overhang
    name_width = width - sum(widths) - (gap + overhang) * len(widths)

    def lines(name: str, *cells: str) -> list[str]:
        figures = ""
        for cell, size in zip(cells, widths, strict=True):
            body, tail = split_figure(cell, overhang)
            figures += " " * (gap + size - display_length(body)) + body + tail.ljust(overhang)
        if display_length(name) > name_width:
            return [name, " " * name_width + figures]
        return [name + " " * (name_width - display_length(name)) + figures]

    for table in stack:
        if table.title or table is stack[0]:
            yield from ["=" * width, *filter(None, [table.title]), *lines(*table.lines[0])]
        yield "-" * width
        for row in table.rows:
            yield from lines(*row)


def _text_facts(stack: Stack, width: int) -> Iterator[str]:
    indent = " " * (column_widths(stack, _NARROWEST)[0] + 2)
    for table in stack:
        yield from ["=" * width, *filter(None, [table.title])]
        for name, text in table.rows:
            if display_length(name) >= len(indent):
                yield name
                name = ""
            # A line ends between phrases if it can, so that a label stays with its count.
            phrases = re.split(r"(?<=[,;<]) ", text)
            room = width - len(indent)
            text = " ".join(p.replace(" ", "\0") if len(p) <= room else p for p in phrases)
            yield from _wrap(text, width, name + indent[display_length(name) :], indent) or [name]


def _wrap(text: str, width: int, first: str, others: str) -> list[str]:
    wrapper = textwrap.TextWrapper(
        width, first, others, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text)
