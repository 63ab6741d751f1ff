"""Summaries that render as text, HTML, LaTeX and CSV, with users' labels kept as text."""

import csv
import html
import io
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib import summary, summary2
from statsmodels.iolib.table import SimpleTable

_FIGURE = re.compile(r"([-+(<]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?%?)(\**|\))")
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
        decimals = _decimals(frame)
        columns = [_formatted(str(name), values, decimals) for name, values in frame.items()]
        rows = [list(row) for row in zip(map(str, frame.index), *columns, strict=True)]
        header = ["p-value" if name == "pvalue" else str(name) for name in frame.columns]
        return cls(title, ["", *header], rows)

    @property
    def lines(self) -> list[Sequence[str]]:
        """The header, if any, and then the rows."""
        return [*([self.header] if self.header else []), *self.rows]


def coefficient_table(title: str, frame: pd.DataFrame, alpha: float, name: str = "coef") -> Table:
    """Format estimates, errors, z, p and limits as statsmodels heads them, or estimates alone."""
    headings = [name, "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    frame = frame.set_axis(headings, axis=1)
    return Table.from_frame(title, frame[[name]] if frame["std err"].isna().all() else frame)


def _decimals(frame: pd.DataFrame) -> list[int | None]:
    """Give the rows the decimals that show two digits of each standard error.

    A row without an error, or in units far from the others', gets None.
    """
    heading = next((name for name in _ERROR_HEADINGS if name in frame), None)
    errors = np.full(len(frame), np.nan) if heading is None else frame[heading].to_numpy(float)
    is_ordinary = (errors >= 1e-5) & (errors < 1e6)
    decimals = 1 - int(np.floor(np.log10(errors[is_ordinary].min(initial=1e-3))))
    return [decimals if each else None for each in is_ordinary]


def _formatted(name: str, values: pd.Series, decimals: list[int | None]) -> list[str]:
    if values.dtype.kind == "b":
        return ["yes" if value else "no" for value in values]
    if values.dtype.kind != "f":
        return ["" if pd.isna(value) else str(value) for value in values]
    if name in ("pvalue", "P>|z|"):
        return [probability(value) for value in values]
    if name in ("z", "statistic"):
        return [f"{value:z.3f}" if abs(value) < 1e7 else number(value) for value in values]
    return [
        f"{value:z.{places}f}" if places and abs(value) < 1e7 else number(value)
        for value, places in zip(values, decimals, strict=True)
    ]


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
        return _text(self.title, _stacks(self._sections), self.notes)

    def as_html(self) -> str:
        """Render as HTML."""
        return _html(self.title, _stacks(self._sections), self.notes)

    def as_latex(self) -> str:
        """Render as LaTeX, for a document that loads ``booktabs``."""
        return _latex(self.title, _stacks(self._sections), self.notes)

    def as_csv(self) -> str:
        """Render as CSV."""
        return _csv(self.title, self._sections, self.notes)


class Summary(_Rendering, summary.Summary):
    """A statsmodels ``Summary`` made of titled tables and notes."""

    def __init__(self, title: str, tables: Sequence[Table], notes: Sequence[str] = ()) -> None:
        self.title, self._sections, self.notes = title, list(tables), list(notes)

    @property
    def tables(self) -> list[SimpleTable]:
        """The tables, in statsmodels' own type."""
        return [_EscapingTable(table) for table in self._sections]

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        """Add lines to the notes."""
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


# Layout, for every format

# Consecutive tables with one header, which share their columns.
_Stack = list[Table]


def _stacks(tables: Sequence[Table]) -> list[_Stack]:
    runs = itertools.groupby(tables, lambda table: tuple(table.header or ()))
    return [list(run) for _, run in runs]


def _length(text: str) -> int:
    """Count a terminal's cells: two for a wide character, and none for a combining one."""
    if text.isascii():
        return len(text)
    letters = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in letters)


def _widths(stack: _Stack, page: int, length: Callable[[str], int] = _length) -> list[int]:
    """Measure the columns, leaving out names that need a line of their own to fit the page."""
    names, *columns = zip(*(line for table in stack for line in table.lines), strict=True)
    overhang = _overhang(stack)
    widths = [max(length(_split(cell, overhang)[0]) for cell in column) for column in columns]
    taken = sum(widths) + (2 + overhang) * len(widths)
    room = max(page - taken, 12) if stack[0].header else page // 3
    return [max((size for size in map(length, names) if size <= room), default=0), *widths]


def _overhang(stack: _Stack) -> int:
    """Return the most characters, stars or a bracket, that follow a figure's last digit."""
    cells = [cell for table in stack if table.header for row in table.rows for cell in row[1:]]
    return max((len(_split(cell, 1)[1]) for cell in cells), default=0)


def _split(cell: str, overhang: int) -> tuple[str, str]:
    """Part a figure from what overhangs its column, so that decimal points line up."""
    figure = _FIGURE.fullmatch(cell) if overhang else None
    return (figure[1], figure[2]) if figure else (cell, "")


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)


# Text

_NARROWEST, _WIDEST = 78, 100


def _text(title: str, stacks: list[_Stack], notes: Sequence[str]) -> str:
    width = max([_NARROWEST, *(_natural_width(stack) for stack in stacks if stack[0].header)])
    lines = [title.center(width)] if title else []
    for stack in stacks:
        lines += (_text_grids if stack[0].header else _text_facts)(stack, width)
    lines += ["=" * width, *(line for note in notes for line in _wrap(note, width, "", "  "))]
    return "\n".join(_one_line(line).rstrip() for line in lines)


def _natural_width(stack: _Stack) -> int:
    widths = _widths(stack, _WIDEST)
    return sum(widths) + (2 + _overhang(stack)) * (len(widths) - 1)


def _text_grids(stack: _Stack, width: int) -> Iterator[str]:
    overhang = _overhang(stack)
    longest_name, *widths = _widths(stack, _WIDEST)
    gap = min((width - longest_name - sum(widths)) // max(len(widths), 1), 6 + overhang) - overhang
    name_width = width - sum(widths) - (gap + overhang) * len(widths)

    def lines(name: str, *cells: str) -> list[str]:
        figures = ""
        for cell, size in zip(cells, widths, strict=True):
            body, tail = _split(cell, overhang)
            figures += " " * (gap + size - _length(body)) + body + tail.ljust(overhang)
        if _length(name) > name_width:
            return [name, " " * name_width + figures]
        return [name + " " * (name_width - _length(name)) + figures]

    for table in stack:
        if table.title or table is stack[0]:
            yield from ["=" * width, *filter(None, [table.title]), *lines(*table.lines[0])]
        yield "-" * width
        for row in table.rows:
            yield from lines(*row)


def _text_facts(stack: _Stack, width: int) -> Iterator[str]:
    indent = " " * (_widths(stack, _NARROWEST)[0] + 2)
    for table in stack:
        yield from ["=" * width, *filter(None, [table.title])]
        for name, text in table.rows:
            if _length(name) >= len(indent):
                yield name
                name = ""
            # A line ends between phrases if it can, so that a label stays with its count.
            phrases = re.split(r"(?<=[,;<]) ", text)
            room = width - len(indent)
            text = " ".join(p.replace(" ", "\0") if len(p) <= room else p for p in phrases)
            yield from _wrap(text, width, name + indent[_length(name) :], indent) or [name]


def _wrap(text: str, width: int, first: str, others: str) -> list[str]:
    wrapper = textwrap.TextWrapper(
        width, first, others, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text)


# HTML

_RULE = "border-top: 1px solid"


def _html(title: str, stacks: list[_Stack], notes: Sequence[str]) -> str:
    # The classes keep a notebook from typesetting "$5-$10" as mathematics.
    style = "max-width: 56em; margin-bottom: 1.5em; overflow-x: auto; overflow-wrap: anywhere"
    parts = [f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">']
    parts += [f"<p><strong>{html.escape(title)}</strong></p>"] if title else []
    for stack in stacks:
        parts += _html_table(stack)
    parts += [f'<p style="font-size: 90%; margin: 0.3em 0">{html.escape(n)}</p>' for n in notes]
    return "\n".join([*parts, "</div>"])


def _html_table(stack: _Stack) -> Iterator[str]:
    header, overhang = stack[0].header, _overhang(stack)
    padding = f"padding: 0.15em {0.6 * (1 + overhang):g}em 0.15em 0.6em"
    left = f"{padding}; text-align: left; vertical-align: top; font-weight: normal"
    right = f"{padding}; text-align: right; vertical-align: bottom; white-space: nowrap"

    longest_name, *widths = _widths(stack, _WIDEST)

    def across(text: str, weight: str) -> str:
        style = f"{left}; font-weight: {weight}"
        return f'<th colspan="{1 + len(widths)}" style="{style}">{html.escape(text)}</th>'

    def row(tag: str, name: str, *cells: str) -> str:
        parts = [f'<th style="{left}; white-space: nowrap; width: 1%">{html.escape(name)}</th>']
        if _length(name) > longest_name:
            parts = [f"{across(name, 'normal')}</tr><tr><td></td>"]
        for body, tail in (_split(cell, overhang) for cell in cells):
            tail = tail and f'<span style="display: inline-block; width: 0">{tail}</span>'
            style = right if header else left
            parts.append(f'<{tag} style="{style}">{html.escape(body)}{tail}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    style = "width: 100%; table-layout: auto; border-collapse: collapse; margin-bottom: 1em"
    yield f'<table class="simpletable" style="{style}; {_RULE}; border-bottom: 1px solid">'
    if header:
        yield f"<thead>{row('th', *header)}</thead>"
    for table in stack:
        yield f'<tbody style="{_RULE}">'
        if table.title:
            yield f"<tr>{across(table.title, 'bold')}</tr>"
        yield from (row("td", *line) for line in table.rows)
        yield "</tbody>"
    yield "</table>"


# LaTeX

# What the narrowest standard page, that of a 10-point article, holds in small type.
_PAGE_WIDTH, _PAGE_LINES = 76, 44
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty"} | dict(
    zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True)
)
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"$\\{name}$" for character, name in _SYMBOLS.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": "$-$",
        # After a line break, these two would be read as its arguments.
        "[": "{[}",
        "*": "{*}",
    }
)


def latex(text: str) -> str:
    """Escape text for LaTeX, letting a word that is longer than half a line break."""
    if text.startswith("-") and _FIGURE.fullmatch(text):
        text = "\N{MINUS SIGN}" + text[1:]
    words = []
    for word in unicodedata.normalize("NFC", _one_line(text)).split(" "):
        pieces = re.findall(r".{1,12}?(?:[_:(|]|$)|.{12}", word) if len(word) > 36 else [word]
        words.append(r"\allowbreak{}".join(piece.translate(_ESCAPES) for piece in pieces))
    return re.sub("-(?=-)", "-{}", " ".join(words))


def _latex(title: str, stacks: list[_Stack], notes: Sequence[str]) -> str:
    parts = [rf"\textbf{{{latex(title)}}}\par\nopagebreak\medskip"] if title else []
    parts.append(r"\small")
    for stack in stacks:
        parts += _tabulars(stack)
    parts += [rf"{{\raggedright\footnotesize {latex(note)}\par}}" for note in notes]
    body = "\n".join(parts)
    return "\n".join([r"\begin{center}", *_unicode_setup(body), body, r"\end{center}"]) + "\n"


def _unicode_setup(body: str) -> list[str]:
    """Have pdfLaTeX print the code point of a character that it lacks, rather than stop."""
    characters = sorted(each for each in set(body) if not each.isascii())
    if not characters:
        return []
    # LuaLaTeX and XeLaTeX, which define \Umathcode, read every character.
    lines = [r"\ifdefined\Umathcode\else\fontencoding{T1}\selectfont"]
    for each in characters:
        command = rf"\csname u8:\detokenize{{{each}}}\endcsname"
        lines.append(rf"\expandafter\providecommand{command}{{[U+{ord(each):04X}]}}")
    return [*lines, r"\fi"]


def _typeset_length(text: str) -> int:
    """Count characters, leaving room for the code point of each letter that is not Latin."""
    others = [each for each in text.translate(_ESCAPES) if each.isalpha() and each > "\u024f"]
    return len(text) + len("[U+0000]") * len(others)


def _tabulars(stack: _Stack) -> Iterator[str]:
    """Set the stack in one tabular or, since one cannot break across pages, in several."""
    header, overhang = stack[0].header, _overhang(stack)
    name_width, *widths = _widths(stack, _PAGE_WIDTH, _typeset_length)

    def across(text: str) -> str:
        # Without a width, it does not stretch the columns that it covers.
        return rf"\rlap{{\parbox[t]{{\linewidth}}{{\raggedright {text}\strut}}}} \\"

    def cell(text: str) -> str:
        body, tail = _split(text, overhang)
        tail = f"$^{{{tail}}}$" if "*" in tail else tail
        return latex(body) + (tail and rf"\rlap{{{tail}}}")

    def row(name: str, *cells: str) -> list[str]:
        figures = "".join(f" & {cell(text)}" for text in cells)
        if not header:
            figures = rf" & \raggedright {latex(cells[0])}"
        end = r" \\" if header else r" \tabularnewline"
        if _typeset_length(name) > name_width:
            return [across(latex(name)), figures + end]
        return [latex(name) + figures + end]

    # The lines of an entry stay together: a short table, or a row and its unnamed sequel.
    entries: list[list[str]] = []
    for table in stack:
        lead = [] if table is stack[0] else [r"\addlinespace" if table.title else r"\midrule"]
        lead += [across(rf"\textit{{{latex(table.title)}}}")] if table.title else []
        for line in table.rows:
            if line is table.rows[0] or (line[0] and len(table.rows) > _PAGE_LINES // 4):
                entries.append([])
            entries[-1] += [*lead, *row(*line)]
            lead = []
    columns = "r" * len(widths) if header else r"p{0.72\linewidth}"
    margin = rf"\hspace{{{overhang / 2:g}em}}" if overhang else ""
    columns = rf"@{{\extracolsep{{\fill}}}}l{columns}@{{{margin}}}"
    yield rf"\setlength{{\tabcolsep}}{{{3 + 2 * overhang}pt}}"
    for page in _pages(entries):
        yield rf"\begin{{tabular*}}{{\linewidth}}{{{columns}}}"
        yield from [r"\toprule", *([*row(*header), r"\midrule"] if header else []), *page]
        yield from [r"\bottomrule", r"\end{tabular*}\par\medskip"]


def _pages(entries: list[list[str]]) -> Iterator[list[str]]:
    """Keep the entries together if they fit on a page, and else in even parts of half a page."""
    heights = [sum(1 + len(line) // (3 * _PAGE_WIDTH) for line in entry) for entry in entries]
    total = sum(heights)
    n_parts = 1 if total <= _PAGE_LINES else -(-total // (_PAGE_LINES // 2))
    starts = itertools.accumulate(heights, initial=0)
    placed = zip(starts, entries, strict=False)
    for _, part in itertools.groupby(placed, lambda each: each[0] * n_parts // total):
        yield [line for _, entry in part for line in entry]


# CSV


def _csv(title: str, tables: Sequence[Table], notes: Sequence[str]) -> str:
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
    text = _one_line(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _FIGURE.fullmatch(text)
    return "'" + text if is_formula else text
