"""Summaries that render as text, HTML, LaTeX, CSV, Markdown and Word, keeping labels as text."""

from ordstat.report.summary import FrameSummary, Summary
from ordstat.report.tables import (
    Table,
    coefficient_table,
    count,
    limit_headings,
    number,
    probability,
)

__all__ = [
    "FrameSummary",
    "Summary",
    "Table",
    "coefficient_table",
    "count",
    "limit_headings",
    "number",
    "probability",
]
