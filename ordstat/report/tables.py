"""Figures and tables as formatted cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = r"[-+<]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?%?"
# A number or an interval, and then the stars or bracket that follow its last digit.
FIGURE = re.compile(rf"(\(?{_NUMBER}|\[{_NUMBER}, {_NUMBER})(\**|[)\]])")
_ERROR_HEADINGS = ("std err", "Std.Err.", "std_error")


def number(value: float, decimals: int = 4) -> str:
    """Format a figure so that neither a tiny nor a huge one loses its digits."""
    if value != value:
        return ""
    if value == 0 or 10.0 ** (1 - decimals) <= abs(value) < 1e7:
        return f"{value:z.{decimals}f}"
    return f"{value:.3e}"


def count(value: float) -> str:
    """Format a count, which weights can make fractional."""
    return f"{value:,.0f}" if value == round(value) else f"{value:,.2f}"


def probability(value: float) -> str:
    """Format a p-value."""
    return "" if value != value else "<0.001" if value < 0.001 else f"{value:.3f}"


@dataclass(frozen=True)
class Table:
    """Rows of formatted cells, of which the first names the row.

    A table without a header is a list of facts: a name and a text that may wrap.
    """

    title: str
    header: Sequence[str] | None
    rows: Sequence[Sequence[str]]

    @classmethod
    def facts(cls, facts: dict[str, Any], title: str = "") -> "Table":
        """Make a list of facts."""
        return cls(title, None, [[f"{name}:", str(text)] for name, text in facts.items()])

    @classmethod
    def from_frame(cls, title: str, frame: pd.DataFrame) -> "Table":
        """Format a DataFrame, choosing each column's format from its name and type."""
        columns = [(str(name), values) for name, values in frame.items()]
        return cls.from_columns(title, frame.index.tolist(), columns)

    @classmethod
    def from_columns(cls, title: str, labels: list, columns: list[tuple[str, Any]]) -> "Table":
        """Do the same with the rows' labels, and each column's name and values."""
        decimals = _decimals(dict(columns), len(labels))
        cells = [_formatted(name, values, decimals) for name, values in columns]
        rows = [list(row) for row in zip(map(str, labels), *cells, strict=True)]
        header = ["p-value" if name == "pvalue" else name for name, _ in columns]
        return cls(title, ["", *header], rows)

    @property
    def lines(self) -> list[Sequence[str]]:
        """The header, if any, and then the rows."""
        return [*([self.header] if self.header else []), *self.rows]


def limit_headings(alpha: float) -> list[str]:
    """Head an interval's two limits as statsmodels does."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def coefficient_table(
    title: str, frame: pd.DataFrame, alpha: float, name: str = "coef", letter: str = "z"
) -> Table:
    """Format estimates, errors, z or t, p and limits as statsmodels does, or estimates alone."""
    headings = [name, "std err", letter, f"P>|{letter}|", *limit_headings(alpha)]
    figures = frame.to_numpy(float).T
    columns = list(zip(headings, figures, strict=True))
    shown = columns[:1] if np.isnan(figures[1]).all() else columns
    return Table.from_columns(title, frame.index.tolist(), shown)


def _decimals(columns: dict[str, np.ndarray], n_rows: int) -> list[int | None]:
    """Give the rows the decimals that show two digits of each standard error.

    A row without an error, or in units far from the others', gets None.
    """
    heading = next((name for name in _ERROR_HEADINGS if name in columns), None)
    errors = np.full(n_rows, np.nan) if heading is None else np.asarray(columns[heading], float)
    is_ordinary = (errors >= 1e-5) & (errors < 1e6)
    decimals = 1 - int(np.floor(np.log10(errors[is_ordinary].min(initial=1e-3))))
    return [decimals if each else None for each in is_ordinary]


def _formatted(name: str, values: np.ndarray, decimals: list[int | None]) -> list[str]:
    if values.dtype.kind == "b":
        return ["yes" if value else "no" for value in values]
    if values.dtype.kind != "f":
        return ["" if pd.isna(value) else str(value) for value in values]
    if name in ("pvalue", "P>|z|", "P>|t|"):
        return [probability(value) for value in values]
    if name in ("z", "t", "statistic"):
        return [f"{value:z.3f}" if abs(value) < 1e7 else number(value) for value in values]
    return [
        f"{value:z.{places}f}" if places and abs(value) < 1e7 else number(value)
        for value, places in zip(values, decimals, strict=True)
    ]
