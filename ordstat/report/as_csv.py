"""Tables as CSV."""

import csv
import io
from collections.abc import Sequence

from ordstat.report.columns import (
    one_line,
)
from ordstat.report.tables import FIGURE, Table


def render(title: str, tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Render a title, its tables and its notes."""
    blocks: list[list[Sequence[str]]] = [[[title]]] if title else []
    blocks += [[[table.title], *table.lines] if table.title else table.lines for table in tables]
    blocks += [[[note] for note in notes]] if notes else []
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for position, block in enumerate(blocks):
        writer.writerows([[]] if position else [])
        writer.writerows(map(_csv_cell, line) for line in block)
    return text.getvalue()


def _csv_cell(text: str) -> str:
    """Keep a spreadsheet from running a label as a formula."""
    text = one_line(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not FIGURE.fullmatch(text)
    return "'" + text if is_formula else text
