"""statsmodels' two summary classes, rendered by this package."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from statsmodels.iolib import summary, summary2
from statsmodels.iolib.table import SimpleTable

from ordstat.options import import_extra
from ordstat.report import as_csv, as_html, as_latex, as_markdown, as_text
from ordstat.report.columns import stacks_of
from ordstat.report.tables import Table


class _Rendering:
    """The output formats, for both of statsmodels' summary classes."""

    title: str
    notes: list[str]
    _sections: list[Table]

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_latex_(self) -> None:
        """Decline, since notebooks cannot typeset a tabular; they show the HTML."""

    def as_text(self) -> str:
        """Render as plain text.

        Returns
        -------
        str
            What ``print`` shows.
        """
        return as_text.render(self.title, stacks_of(self._sections), self.notes)

    def as_html(self) -> str:
        """Render as HTML.

        Returns
        -------
        str
            The tables and notes, with the labels escaped.
        """
        return as_html.render(self.title, stacks_of(self._sections), self.notes)

    def as_latex(self) -> str:
        """Render as LaTeX, for a document that loads ``booktabs``.

        Returns
        -------
        str
            The tables and notes, with the labels escaped.
        """
        return as_latex.render(self.title, stacks_of(self._sections), self.notes)

    def as_csv(self) -> str:
        """Render as CSV.

        Returns
        -------
        str
            The tables one after another, and then the notes.
        """
        return as_csv.render(self.title, self._sections, self.notes)

    def as_markdown(self) -> str:
        """Render as Markdown, with pipe tables.

        Returns
        -------
        str
            The tables and notes, with the labels escaped.
        """
        return as_markdown.render(self.title, stacks_of(self._sections), self.notes)

    def to_docx(self, path: Any) -> None:
        """Write Word tables. This needs the ``docx`` extra.

        Parameters
        ----------
        path : str, Path, binary file or docx.Document
            A file is replaced. An open document gets the tables at its end, and is not saved.
        """
        as_docx = import_extra("ordstat.report.as_docx", "docx")
        as_docx.write(self.title, stacks_of(self._sections), self.notes, path)


class Summary(_Rendering, summary.Summary):
    """A statsmodels ``Summary`` made of titled tables and notes."""

    def __init__(self, title: str, tables: Sequence[Table], notes: Sequence[str] = ()) -> None:
        self.title, self._sections, self.notes = title, list(tables), list(notes)

    @property
    def tables(self) -> list[SimpleTable]:
        """The tables, in statsmodels' own type."""
        return [_EscapingTable(table) for table in self._sections]

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        """Add lines to the notes.

        Parameters
        ----------
        etext : list of str
            A note for each line.
        """
        self.notes += etext


class _EscapingTable(SimpleTable):
    """One of a summary's tables. statsmodels' own rendering would take labels for markup."""

    def __init__(self, table: Table) -> None:
        super().__init__(list(table.rows), table.header, title=table.title)
        self._alone = Summary("", [table])

    def as_html(self) -> str:
        return self._alone.as_html()

    def as_latex_tabular(self) -> str:
        return self._alone.as_latex()

    def as_csv(self) -> str:
        return self._alone.as_csv()

    def _repr_latex_(self) -> None:
        """Decline, as a summary does."""


class FrameSummary(_Rendering, summary2.Summary):
    """A statsmodels ``summary2.Summary``, whose ``tables`` are DataFrames."""

    def __init__(self, title: str, frames: Sequence[pd.DataFrame], notes: Sequence[str]) -> None:
        super().__init__()
        self.title = title
        self.notes = self.extra_txt = list(notes)
        for frame in frames:
            self.add_df(frame, header=list(frame.columns) != [""])

    @property
    def _sections(self) -> list[Table]:  # type: ignore[override]
        sections = []
        for frame, settings in zip(self.tables, self.settings, strict=True):
            table = Table.from_frame("", frame)
            if not settings["header"]:
                # The inherited add_dict puts the names in the first column, not in the index.
                rows = [row if settings["index"] else row[1:] for row in table.rows]
                table = Table.facts({name: " ".join(cells) for name, *cells in rows})
            sections.append(table)
        return sections
