"""Summaries that render as text, HTML, LaTeX and CSV, with users' labels kept as text."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from statsmodels.iolib import summary, summary2
from statsmodels.iolib.table import SimpleTable

_MINIMUM_WIDTH = 78
_NUMBER = re.compile(r"[-+(<]?\d[\d,]*\.?\d*(e[-+]?\d+)?[%)*]*")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line break, these two would be read as its arguments.
        "[": "{[}",
        "*": "{*}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)


def number(value: float, decimals: int = 4) -> str:
    """Format a figure so that neither a tiny nor a huge one loses its digits."""
    if value != value:
        return ""
    if value == 0 or 10.0 ** (1 - decimals) <= abs(value) < 1e7:
        return f"{value + 0.0:.{decimals}f}"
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
        columns = [_formatted(str(name), values) for name, values in frame.items()]
        rows = [list(row) for row in zip(map(str, frame.index), *columns, strict=True)]
        return cls(title, ["", *map(str, frame.columns)], rows)

    @property
    def lines(self) -> list[Sequence[str]]:
        """The header, if any, and then the rows."""
        return [*([self.header] if self.header else []), *self.rows]


def coefficient_table(title: str, frame: pd.DataFrame, alpha: float, name: str = "coef") -> Table:
    """Format estimates, errors, z, p and limits as statsmodels heads them, or estimates alone."""
    headings = [name, "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    frame = frame.set_axis(headings, axis=1)
    return Table.from_frame(title, frame[[name]] if frame["std err"].isna().all() else frame)


def _formatted(name: str, values: pd.Series) -> list[str]:
    if values.dtype.kind == "b":
        return ["yes" if value else "no" for value in values]
    if values.dtype.kind != "f":
        return ["" if pd.isna(value) else str(value) for value in values]
    if name in ("pvalue", "P>|z|"):
        return [probability(value) for value in values]
    if name in ("z", "statistic"):
        return ["" if value != value else f"{value:.3f}" for value in values]
    return [number(value) for value in values]


class _Rendering:
    """The four output formats, for both of statsmodels' summary classes."""

    title: str
    notes: list[str]
    _sections: list[Table]

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_latex_(self) -> None:
        """Decline, since notebooks cannot typeset a tabular; they show the HTML."""

    def as_text(self) -> str:
        """Render as plain text."""
        grids = [table for table in self._sections if table.header]
        # Tables with the same header share their column widths, so that they line up.
        widths = {
            header: _widths(
                [line for t in grids if tuple(t.lines[0]) == header for line in t.lines]
            )
            for header in {tuple(table.lines[0]) for table in grids}
        }
        width = max([_MINIMUM_WIDTH, *(sum(each) + 2 * len(each) - 2 for each in widths.values())])
        lines = [self.title.center(width).rstrip()]
        for table in self._sections:
            lines += ["=" * width, *([table.title] if table.title else [])]
            if table.header:
                header, *rows = _grid_lines(table, widths[tuple(table.header)], width)
                lines += [header, "-" * width, *rows]
            else:
                lines += _fact_lines(table, width)
        lines.append("=" * width)
        lines += [textwrap.fill(note, width, subsequent_indent="  ") for note in self.notes]
        return "\n".join(lines)

    def as_html(self) -> str:
        """Render as HTML."""
        # The class keeps a notebook from typesetting "$5-$10" as mathematics.
        parts = ['<div class="tex2jax_ignore mathjax_ignore">']
        parts.append(f"<p><strong>{html.escape(self.title)}</strong></p>")
        for table in self._sections:
            parts.append('<table class="simpletable" style="margin-bottom: 1em">')
            if table.title:
                style = "caption-side: top; text-align: left; font-weight: bold"
                parts.append(f'<caption style="{style}">{html.escape(table.title)}</caption>')
            side = "right" if table.header else "left"
            for line in table.lines:
                tag = "th" if line is table.header else "td"
                cells = [_html_cell("th", "left", line[0])]
                cells += [_html_cell(tag, side, cell) for cell in line[1:]]
                parts.append(f"<tr>{''.join(cells)}</tr>")
            parts.append("</table>")
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "\n".join([*parts, "</div>"])

    def as_latex(self) -> str:
        """Render as LaTeX, for a document that loads ``booktabs``."""
        parts = [r"\begin{center}", rf"\textbf{{{latex(self.title)}}}\par\medskip"]
        for table in self._sections:
            # A tabular cannot break across pages, so a long table becomes several.
            for first in range(0, max(len(table.rows), 1), 40):
                parts += _tabular(table, table.rows[first : first + 40])
        parts.append(r"\end{center}")
        parts += [rf"\noindent{{\footnotesize {latex(note)}\par}}" for note in self.notes]
        return "\n".join(parts)

    def as_csv(self) -> str:
        """Render as CSV."""
        lines: list[Sequence[str]] = [[self.title]]
        for table in self._sections:
            lines += [[table.title], *table.lines]
        lines += [[note] for note in self.notes]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in lines)
        return text.getvalue()


class Summary(_Rendering, summary.Summary):
    """A statsmodels ``Summary`` made of titled tables and notes."""

    def __init__(self, title: str, tables: Sequence[Table], notes: Sequence[str] = ()) -> None:
        self.title, self._sections, self.notes = title, list(tables), list(notes)

    @property
    def tables(self) -> list[SimpleTable]:
        """The tables, in statsmodels' own type."""
        return [
            SimpleTable(list(table.rows), table.header, title=table.title)
            for table in self._sections
        ]

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        """Add lines to the notes."""
        self.notes += etext


class FrameSummary(_Rendering, summary2.Summary):
    """A statsmodels ``summary2.Summary``, whose ``tables`` are DataFrames."""

    def __init__(self, title: str, frames: Sequence[pd.DataFrame], notes: Sequence[str]) -> None:
        super().__init__()
        self.title = title
        self.notes = self.extra_txt = list(notes)
        for frame in frames:
            self.add_df(frame, header=frame.shape[1] > 1 or frame.columns[0] != "")

    @property
    def _sections(self) -> list[Table]:  # type: ignore[override]
        return [
            Table.from_frame("", frame)
            if settings["header"]
            else Table.facts(frame.iloc[:, 0].to_dict())
            for frame, settings in zip(self.tables, self.settings, strict=True)
        ]


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*lines, strict=True)]


def _grid_lines(table: Table, widths: list[int], width: int) -> list[str]:
    gap = min((width - sum(widths)) // max(len(widths) - 1, 1), 6)
    name_width = width - sum(widths[1:]) - gap * (len(widths) - 1)
    return [
        line[0].ljust(name_width)
        + "".join(cell.rjust(size + gap) for cell, size in zip(line[1:], widths[1:], strict=True))
        for line in table.lines
    ]


def _fact_lines(table: Table, width: int) -> list[str]:
    indent = _widths(table.rows)[0] + 2
    return [
        textwrap.fill(name.ljust(indent) + text, width, subsequent_indent=" " * indent)
        for name, text in table.rows
    ]


def _html_cell(tag: str, side: str, text: str) -> str:
    return f'<{tag} style="text-align: {side}; padding: 0.1em 0.6em">{html.escape(text)}</{tag}>'


def latex(text: str) -> str:
    """Escape text for LaTeX."""
    escaped = text.translate(_LATEX).replace("--", "-{}-")
    return "$-$" + escaped[1:] if text.startswith("-") and _NUMBER.fullmatch(text) else escaped


def _tabular(table: Table, rows: Sequence[Sequence[str]]) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(latex, cells)) + r" \\"

    count = len(table.lines[0])
    columns = "l" + "r" * (count - 1) if table.header else r"lp{0.68\linewidth}"
    parts = [rf"\begin{{tabular}}{{{columns}}}"]
    if table.title:
        parts.append(rf"\multicolumn{{{count}}}{{l}}{{\textit{{{latex(table.title)}}}}} \\")
    parts.append(r"\toprule")
    if table.header:
        parts += [line(table.header), r"\midrule"]
    return [*parts, *map(line, rows), r"\bottomrule", r"\end{tabular}\par\medskip"]


def _csv_cell(text: str) -> str:
    """Keep a spreadsheet from running a label as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return "'" + text if is_formula else text
