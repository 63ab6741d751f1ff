"""Tables as LaTeX."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

from ordstat.report.columns import (
    Stack,
    column_widths,
    one_line,
    overhang_of,
    split_figure,
    with_minus_signs,
)

# The characters and lines that the narrowest standard page, a 10-point article's, holds.
_PAGES = {"small": (76, 44), "scriptsize": (92, 62)}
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
    words = []
    for word in unicodedata.normalize("NFC", one_line(with_minus_signs(text))).split(" "):
        pieces = re.findall(r".{1,12}?(?:[_:(|]|$)|.{12}", word) if len(word) > 36 else [word]
        words.append(r"\allowbreak{}".join(piece.translate(_ESCAPES) for piece in pieces))
    return re.sub("-(?=-)", "-{}", " ".join(words))


def render(title: str, stacks: list[Stack], notes: Sequence[str]) -> str:
    """Render a title, its tables and its notes."""
    parts = [rf"\textbf{{{latex(title)}}}\par\nopagebreak\medskip"] if title else []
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


def _tabulars(stack: Stack) -> Iterator[str]:
    """Set the stack in one tabular or, since one cannot break across pages, in several."""
    header, overhang = stack[0].header, overhang_of(stack)
    # Where many columns of figures leave the names no room, the type gets smaller.
    figures = column_widths(stack, 0, _typeset_length)[1:]
    is_wide = header and overhang and sum(figures) + (2 + overhang) * len(figures) > 56
    size = "scriptsize" if is_wide else "small"
    page_width, page_lines = _PAGES[size]
    name_width, *widths = column_widths(stack, page_width, _typeset_length)

    def across(text: str) -> str:
        # Without a width, it does not stretch the columns that it covers.
        return rf"\rlap{{\parbox[t]{{\linewidth}}{{\raggedright {text}\strut}}}} \\"

    def cell(text: str) -> str:
        body, tail = split_figure(text, overhang)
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
            if line is table.rows[0] or (line[0] and len(table.rows) > page_lines // 4):
                entries.append([])
            entries[-1] += [*lead, *row(*line)]
            lead = []
    columns = "r" * len(widths) if header else r"p{0.72\linewidth}"
    margin = rf"\hspace{{{overhang / 2:g}em}}" if overhang else ""
    columns = rf"@{{\extracolsep{{\fill}}}}l{columns}@{{{margin}}}"
    pages = list(_pages(entries, page_width, page_lines))
    if header and len(pages) > 1:
        # An invisible row of the widest cells keeps the columns in line from part to part.
        names, *cells = zip(*(line for table in stack for line in table.rows), strict=True)
        cells.insert(0, tuple(name for name in names if _typeset_length(name) <= name_width))
        widest = [max(column, key=_typeset_length, default="") for column in cells]
        ghost = " & ".join(rf"\hphantom{{{cell(text)}}}" for text in widest)
        pages = [[*page, ghost + r" \\[-\normalbaselineskip]"] for page in pages]
    yield rf"\{size}\setlength{{\tabcolsep}}{{{(3 + 2 * overhang) * (0.75 if is_wide else 1):g}pt}}"
    for page in pages:
        yield rf"\begin{{tabular*}}{{\linewidth}}{{{columns}}}"
        yield from [r"\toprule", *([*row(*header), r"\midrule"] if header else []), *page]
        yield from [r"\bottomrule", r"\end{tabular*}\par\medskip"]


def _pages(entries: list[list[str]], page_width: int, page_lines: int) -> Iterator[list[str]]:
    """Keep the entries together if they fit on a page, and else in even parts of half a page."""
    heights = [sum(1 + len(line) // (3 * page_width) for line in entry) for entry in entries]
    total = sum(heights)
    n_parts = 1 if total <= page_lines else -(-total // (page_lines // 2))
    starts = itertools.accumulate(heights, initial=0)
    placed = zip(starts, entries, strict=False)
    for _, part in itertools.groupby(placed, lambda each: each[0] * n_parts // total):
        yield [line for _, entry in part for line in entry]
