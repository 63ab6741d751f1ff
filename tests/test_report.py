"""Rendering as text, HTML, LaTeX, CSV, Markdown and Word."""

import csv
import io
import re
from xml.etree import ElementTree

import docx
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ordstat.report import FrameSummary, Summary, Table, coefficient_table, number
from ordstat.report.as_latex import latex

LABELS = ["<b>", "10% & up", "$5-$10", "=1+1", "@home", "-x"]
LONG = "a_long_name_" * 10


def one_column(names, value="-1.5"):
    return Summary("Title", [Table("", ["", "coef"], [[name, value] for name in names])])


@pytest.fixture(scope="module")
def everywhere():
    """A summary with a label in each place where text can stand."""
    label = "=<b> & 5%"
    tables = [Table.facts({label: label}, label), Table(label, ["", label], [[label, label]])]
    return Summary(label, tables, [label])


def test_labels_stay_text_in_every_place(everywhere):
    assert everywhere.as_text().count("=<b> & 5%") == 9
    assert "".join(ElementTree.fromstring(everywhere.as_html()).itertext()).count("=<b> & 5%") == 9
    assert everywhere.as_latex().count(r"=\textless{}b\textgreater{} \& 5\%") == 9
    assert everywhere.as_csv().count("'=<b> & 5%") == 9


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("a1 \\`*_[]()<>|&;$~#!-+=.:", min_size=1).map(str.strip).filter(bool))
@example("![a](b) <b>&amp; **c** a_b_ `d` \\|")
@example("1. first")
@example("---")
def test_a_markdown_parser_reads_every_label_back_as_text(label):
    tables = [Table.facts({label: label}), Table(label, ["", label], [[label, label]])]
    source = Summary(label, tables, [label]).as_markdown()
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)
    root = ElementTree.fromstring(f"<div>{page}</div>")
    texts = [text for text in root.itertext() if text.strip()]
    assert texts == [label, label + ":", *[label] * 6]
    tags = {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert {element.tag for element in root.iter()} == tags


def test_word_keeps_labels_as_text(everywhere, tmp_path):
    everywhere.to_docx(tmp_path / "table.docx")
    document = docx.Document(tmp_path / "table.docx")
    assert "".join(document.element.xpath("//w:t/text()")).count("=<b> & 5%") == 9
    assert [cell.text for cell in document.tables[1].rows[-1].cells] == ["=<b> & 5%"] * 2


def test_word_tables_go_into_an_open_document_or_file():
    document, file = docx.Document(), io.BytesIO()
    for name in ("-x", "bell\a\uffff"):
        one_column([name]).to_docx(document)
    rows = [[cell.text for cell in table.rows[1].cells] for table in document.tables]
    assert rows == [["-x", "\u22121.5"], ["bell \ufffd", "\u22121.5"]]
    Summary("", [Table("", ["", *"abcdefghijkl"], [["x", *["-10.0000***"] * 12]])]).to_docx(file)
    page = docx.Document(file).sections[0]
    assert page.page_width > page.page_height


def test_a_single_table_escapes_labels_too(everywhere):
    table = everywhere.tables[1]
    assert table.data[1] == ["=<b> & 5%"] * 2
    assert table._repr_html_().count("&lt;b&gt;") == 4
    assert table.as_latex_tabular().count(r"\& 5\%") == 4
    assert table.as_csv().count("'=") == 4


def test_csv_quotes_formulas_but_not_numbers():
    rows = list(csv.reader(io.StringIO(one_column(LABELS).as_csv())))
    expected = ["<b>", "10% & up", "$5-$10", "'=1+1", "'@home", "'-x"]
    assert rows == [["Title"], [], ["", "coef"], *([name, "-1.5"] for name in expected)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$5-$10", r"\$5-\$10"),
        ("cut[a|b_c]", r"cut{[}a\textbar{}b\_c]"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("-0.25", "$-$0.25"),
        ("[-0.25, -1e-05]", "{[}$-$0.25, $-$1e-05]"),
        ("a---b", "a-{}-{}-b"),
        ("β ≥ 1", r"$\beta$ $\geq$ 1"),
        ("two\n\nlines", "two  lines"),
        ("e\N{COMBINING ACUTE ACCENT}", "é"),
    ],
)
def test_latex_escapes(text, expected):
    assert latex(text) == expected


def test_latex_gives_pdflatex_a_stand_in_for_other_scripts():
    source = one_column(["高い"]).as_latex()
    assert r"\detokenize{高}\endcsname{[U+9AD8]}" in source
    assert "\n高い & " in source
    assert "detokenize" not in one_column(["high"]).as_latex()


def test_a_long_name_stays_whole_on_a_line_of_its_own():
    summary = one_column(["short", LONG])
    *_, short, name, figures, rule = summary.as_text().splitlines()
    assert name == LONG
    assert figures.strip() == "-1.5"
    assert len(short) == len(figures) == len(rule) == 78
    assert f">{LONG}</th></tr>" in summary.as_html()
    assert r"\allowbreak" in summary.as_latex()
    assert LONG.replace("_", r"\_") in summary.as_latex().replace(r"\allowbreak{}", "")


def test_facts_wrap_between_phrases():
    levels = [f"level number {i} (20)" for i in range(12)]
    text = Summary("", [Table.facts({"Levels": " < ".join(levels), "Name": LONG})]).as_text()
    assert all(each in text for each in [*levels, LONG])
    assert max(len(line) for line in text.splitlines() if LONG not in line) == 78


def test_text_lines_up_wide_characters_and_decimal_points():
    narrow, wide = one_column(["abcd", "高い"]).as_text().splitlines()[-3:-1]
    assert wide == narrow.replace("abcd", "高い")
    cells = ["1.25***", "(0.50)", "-10.00"]
    table = Table("", ["", "fit"], [["x", cell] for cell in cells])
    assert len({line.index(".") for line in Summary("", [table]).as_text().splitlines()[3:6]}) == 1


def test_a_long_latex_table_is_split_without_parting_estimates_from_errors():
    rows = [row for i in range(100) for row in ([f"x{i}", "1.0**"], ["", "(0.5)"])]
    source = Summary("", [Table("", ["", "fit"], rows)]).as_latex()
    bodies = [body.splitlines() for body in re.findall(r"midrule\n(.*?)\\bottom", source, re.S)]
    # Each part ends with the same invisible row, which lines up the parts' columns.
    (ghost,) = {body.pop() for body in bodies}
    assert ghost.startswith(r"\hphantom{x10}")
    assert sum(map(len, bodies)) == 200
    assert all(len(body) <= 24 and body[0].startswith("x") for body in bodies)
    assert bodies[0][:2] == [r"x0 & 1.0\rlap{$^{**}$} \\", r" & (0.5\rlap{)} \\"]


def test_tables_with_one_header_share_their_columns():
    tables = [Table(title, ["", "coef"], [["x", "1"]]) for title in ("First", "Second")]
    assert Summary("", tables).as_latex().count(r"\begin{tabular*}") == 1
    assert Summary("", tables).as_html().count("<table") == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [(1.23456, "1.2346"), (-0.0, "0.0000"), (2e-9, "2.000e-09"), (3e12, "3.000e+12"), (np.nan, "")],
)
def test_number(value, expected):
    assert number(value) == expected


def test_decimals_follow_the_standard_errors():
    rows = [[0.5, 0.1, 5, 1e-9, -1e-9, 0.7], [2e-4, 1e-4, 2, 0.04, 0, 4e-4], [3e-9, 1e-9] + [1] * 4]
    table = coefficient_table("", pd.DataFrame(rows, list("abc"), dtype=float), 0.1)
    assert table.header == ["", "coef", "std err", "z", "P>|z|", "[0.05", "0.95]"]
    assert table.rows[0] == ["a", "0.50000", "0.10000", "5.000", "<0.001", "0.00000", "0.70000"]
    assert table.rows[1][1:3] == ["0.00020", "0.00010"]
    assert table.rows[2][1:3] == ["3.000e-09", "1.000e-09"]


def test_a_frame_summary_shows_what_is_added_to_it():
    summary = FrameSummary("Title", [pd.DataFrame({"b": [1.0]}, ["x"])], [])
    summary.tables[0].loc["x", "b"] = 2.0
    summary.add_dict({"Sample": "adults"}, ncols=1)
    summary.add_text("Source: a survey.")
    assert re.search(r"x +2\.0000\n=+\nSample: +adults\n=+\nSource: a survey\.", str(summary))
