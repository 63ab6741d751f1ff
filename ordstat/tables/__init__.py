"""Several fits and tables of margins side by side."""

from ordstat.tables.side_by_side import summary_col

__all__ = ["summary_col"]
