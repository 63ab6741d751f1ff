"""Tables as a Word document, ruled as journals rule them. This needs python-docx."""

import os
import re
from collections.abc import Sequence
from typing import Any

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Inches, Pt

from ordstat.report.columns import (
    WIDEST,
    Stack,
    column_widths,
    display_length,
    one_line,
    with_minus_signs,
)
from ordstat.report.tables import FIGURE

_POINTS, _FEWEST_POINTS = 10, 6
# A character's width as a share of the type's size, and a cell's two margins in points.
_CHARACTER, _MARGINS = 0.58, 11
# A stack of more rows than this may break across pages.
_KEPT_TOGETHER = 40


def write(title: str, stacks: list[Stack], notes: Sequence[str], target: Any) -> None:
    """Write a title, its tables and its notes to a file, or at the end of an open document."""
    document = target if isinstance(target, Document) else _new_document(title, stacks)
    if document is target:
        document.add_paragraph()
    if title:
        _write(document.add_paragraph(), title, _POINTS + 1, after=6, keep=True).bold = True
    for stack in stacks:
        _add_table(document, stack)
        # Word joins two tables that have no paragraph between them.
        _write(document.add_paragraph(), "", _POINTS / 2, keep=True)
    for note in notes:
        _write(document.add_paragraph(), note, _POINTS - 1, after=2)
    if document is not target:
        document.save(os.fspath(target) if isinstance(target, os.PathLike) else target)


def _new_document(title: str, stacks: list[Stack]) -> Document:
    document = docx.Document()
    properties = document.core_properties
    properties.title, properties.author, properties.comments = _legal(title)[:255], "", ""
    document.styles["Normal"].font.name = "Times New Roman"
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    if any(_points(_widths(s), _room(document)) < _POINTS - 2.5 for s in stacks if s[0].header):
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    return document


def _legal(text: str) -> str:
    """Replace the characters that XML cannot hold."""
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", one_line(text))


def _write(paragraph: Any, text: str, points: float, after: float = 0, keep: bool = False) -> Any:
    """Fill a paragraph, which `keep` holds on one page with the next, and return its run."""
    form = paragraph.paragraph_format
    form.space_after, form.line_spacing, form.keep_with_next = Pt(after), Pt(1.3 * points), keep
    run = paragraph.add_run(_legal(text))
    run.font.size = Pt(points)
    return run


def _halves(cell: str) -> tuple[int, int] | None:
    """Count a decimal's characters before its point, and from there on."""
    if not (FIGURE.fullmatch(cell) and cell.count(".") == 1):
        return None
    return cell.index("."), len(cell) - cell.index(".")


def _extents(stack: Stack) -> list[tuple[int, int]]:
    """Return the most characters on either side of the decimal points, in each column."""
    _, *columns = zip(*(row for table in stack for row in table.rows), strict=True)
    halves = ([(0, 0), *filter(None, map(_halves, column))] for column in columns)
    return [(max(left for left, _ in each), max(right for _, right in each)) for each in halves]


def _widths(stack: Stack) -> list[int]:
    """Return the characters that each column needs. Names and long headings may wrap."""
    names, *columns = zip(*(line for table in stack for line in table.lines), strict=True)
    widths = [min(max(map(display_length, names)), WIDEST // 3)]
    for (heading, *cells), extent in zip(columns, _extents(stack), strict=True):
        widths.append(max(sum(extent), *map(display_length, [*heading.split(), *cells])))
    return widths


def _room(document: Document) -> float:
    """Return the width of the text on the last page, in points."""
    page: Any = document.sections[-1]
    return Emu(page.page_width - page.left_margin - page.right_margin).pt


def _points(widths: list[int], room: float) -> float:
    """Return the largest type, in Word's half points, in which columns fit."""
    fitting = (room - _MARGINS * len(widths)) / max(sum(widths), 1) / _CHARACTER
    return min(max(int(2 * fitting) / 2, _FEWEST_POINTS), _POINTS)


def _add_table(document: Document, stack: Stack) -> None:
    header, room = stack[0].header, _room(document)
    lengths = _widths(stack) if header else column_widths(stack, WIDEST)[:1]
    points = _points(lengths, room)
    widths = [length * points * _CHARACTER + _MARGINS for length in lengths]
    widths = [room * x / sum(widths) for x in widths] if header else [*widths, room - widths[0]]
    table = document.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    # Word lines up a cell's figure on a decimal tab stop, without any tab in its text.
    stops = [
        Pt((width - _MARGINS + (left - right) * points * _CHARACTER) / 2)
        for width, (left, right) in zip(widths[1:], _extents(stack), strict=True)
    ]

    def add_line(line: Sequence[str], keep: bool) -> Any:
        row = table.add_row()
        name, *paragraphs = (cell.paragraphs[0] for cell in row.cells)
        _write(name, line[0], points, keep=keep)
        for paragraph, text, stop in zip(paragraphs, line[1:], stops, strict=True):
            if header and line is not header and _halves(text):
                paragraph.paragraph_format.tab_stops.add_tab_stop(stop, WD_TAB_ALIGNMENT.DECIMAL)
                # In a wide font it may run into the margin, but must not wrap.
                paragraph.paragraph_format.right_indent = Pt(-_MARGINS)
            elif header:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
            _write(paragraph, with_minus_signs(text), points, keep=keep)
        return row

    rows = []
    if header:
        rows.append(add_line(header, keep=True))
        _repeat_on_each_page(rows[0])
        _rule(rows[0], "top")
    is_short = sum(len(section.rows) for section in stack) <= _KEPT_TOGETHER
    for section in stack:
        first = len(rows)
        if section.title:
            rows.append(table.add_row())
            across = rows[-1].cells[0].merge(rows[-1].cells[-1])
            _write(across.paragraphs[0], section.title, points, keep=True).italic = True
        for line, following in zip(section.rows, [*section.rows[1:], ["."]], strict=False):
            # An estimate stays with the unnamed row below it.
            rows.append(add_line(line, keep=is_short or not following[0]))
        if len(rows) > first:
            _rule(rows[first], "top")
    _rule(rows[-1], "bottom")


# python-docx has no interface to these two, so they are written in Word's own XML.


def _rule(row: Any, side: str) -> None:
    for cell in row._tr.tc_lst:  # noqa: SLF001
        properties = cell.get_or_add_tcPr()
        if (borders := properties.find(qn("w:tcBorders"))) is None:
            properties.append(borders := OxmlElement("w:tcBorders"))
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))


def _repeat_on_each_page(row: Any) -> None:
    row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # noqa: SLF001
