"""Measuring and aligning columns, for every format."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

from ordstat.report.tables import FIGURE, Table

# The most characters that a line of a table may take.
WIDEST = 100

# Consecutive tables with one header, which share their columns.
Stack = list[Table]


def stacks_of(tables: Sequence[Table]) -> list[Stack]:
    """Group the tables into stacks."""
    runs = itertools.groupby(tables, lambda table: tuple(table.header or ()))
    return [list(run) for _, run in runs]


def display_length(text: str) -> int:
    """Count a terminal's cells: two for a wide character, and none for a combining one."""
    if text.isascii():
        return len(text)
    letters = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in letters)


def column_widths(
    stack: Stack, page: int, length: Callable[[str], int] = display_length
) -> list[int]:
    """Measure the columns, leaving out names that need a line of their own to fit the page."""
    names, *columns = zip(*(line for table in stack for line in table.lines), strict=True)
    overhang = overhang_of(stack)
    widths = [max(length(split_figure(cell, overhang)[0]) for cell in column) for column in columns]
    taken = sum(widths) + (2 + overhang) * len(widths)
    room = max(page - taken, 12) if stack[0].header else page // 3
    return [max((size for size in map(length, names) if size <= room), default=0), *widths]


def overhang_of(stack: Stack) -> int:
    """Return the most characters, stars or a bracket, that follow a figure's last digit."""
    cells = [cell for table in stack if table.header for row in table.rows for cell in row[1:]]
    return max((len(split_figure(cell, 1)[1]) for cell in cells), default=0)


def split_figure(cell: str, overhang: int) -> tuple[str, str]:
    """Part a figure from what overhangs its column, so that decimal points line up."""
    figure = FIGURE.fullmatch(cell) if overhang else None
    return (figure[1], figure[2]) if figure else (cell, "")


def with_minus_signs(cell: str) -> str:
    """Give a negative figure a true minus sign in place of its hyphen."""
    return re.sub("(?<!e)-", "\N{MINUS SIGN}", cell) if FIGURE.fullmatch(cell) else cell


def one_line(text: str) -> str:
    """Replace control characters, which would break a row."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)
