"""The rows of a table: finding them by names as people type them, and labelling them."""

import contextlib
import difflib
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ordstat.data.columns import label_key, label_text
from ordstat.data.patsy_adapter import parse_formula
from ordstat.options import listing, suggestion

# A category's own text may hold any bracket, as "(0, 10]" does, so its factor ends at "]:".
_CATEGORY = re.compile(r"(?:\[(?:T\.)?(.*?)\]|(?<=\))\.([A-Z]\w+))(?::|$)")
_TOKEN = re.compile(r"""\w+|'[^']*'|"[^"]*"|.""", re.DOTALL)
_WRAPPED = re.compile(r"""(?:C|mo)\(\s*(Q\(['"].*?['"]\)|\w+)\s*(?:,.*)?\)""")
_QUOTED = re.compile(r"""Q\(['"](.*)['"]\)""")
_COUNTED = re.compile(r"(?<=\d \().*?(?=\)(?:, \d| and \d|$))")
_LISTED = re.compile(r"^(?:Changes .*?|Held fixed):|, differenced across")

Key = tuple[tuple[str, ...], ...]


class Row(NamedTuple):
    """What a row of estimates is about.

    Attributes
    ----------
    head : str
        "scale", "cut", "sd" or "corr", which its name starts with; or "" for a slope or a margin.
    columns : tuple of str
        The design's column or the variable that it belongs to; two for a correlation.
    cut, group : str or None
        Its cut, and the grouping factor of a random effect.
    place : tuple of (str, str)
        A margin's other dimensions, each with its value.
    suffix : str
        What follows its label.
    is_optional : bool
        Whether it is shown only for a name that stands for no other kind of row.
    """

    name: str
    head: str = ""
    columns: tuple[str, ...] = ()
    cut: str | None = None
    group: str | None = None
    place: tuple[tuple[str, str], ...] = ()
    suffix: str = ""
    is_optional: bool = False


class _Piece(NamedTuple):
    """One factor of a column's name, such as ``C(g)[T.b]``."""

    factor: str
    category: str | None = None

    @property
    def variable(self) -> str:
        """The factor without any ``C``, ``mo`` or ``Q`` around it."""
        name = self.factor
        for wrapper in (_WRAPPED, _QUOTED):
            name = found[1] if (found := wrapper.fullmatch(name)) else name
        return name


def _split(name: str) -> list[_Piece]:
    """Split a column's or a term's name at the colons of an interaction."""
    pieces, start, position, depth = [], 0, 0, 0
    while token := _TOKEN.match(name, position):
        if not depth and (category := _CATEGORY.match(name, position)):
            pieces.append(_Piece(name[start:position].strip(), category[1] or category[2]))
            start = position = category.end()
            continue
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth and token[0] == ":":
            pieces.append(_Piece(name[start:position].strip()))
            start = token.end()
        position = token.end()
    return [*pieces, _Piece(name[start:].strip())] if name[start:] else pieces


def _tidy(text: str) -> str:
    """Remove what a formula ignores: spaces beside symbols, and the kind of quote."""
    return re.sub(r"\s*([^\w\s])\s*", r"\1", text).replace('"', "'")


def _category_key(text: str) -> str:
    key = label_key(text)
    return text.strip() if isinstance(key, str) else label_text(key)


def _keys(pieces: Sequence[_Piece]) -> list[Key]:
    """Return what these pieces answer to, in any order: as written, and by their variables."""
    categories = [() if p.category is None else (_category_key(p.category),) for p in pieces]
    return [
        tuple(sorted((_tidy(name), *own) for name, own in zip(names, categories, strict=True)))
        for names in ([p.factor for p in pieces], [p.variable for p in pieces])
    ]


def _term(pieces: Sequence[_Piece]) -> list[_Piece]:
    return [_Piece(piece.factor) for piece in pieces]


def _typed(text: str) -> list[Key]:
    """Return the keys of a name, whole and in pieces, and then of its terms in a formula."""
    terms: Iterable[tuple[str, ...]] = ()
    if "*" in text:
        with contextlib.suppress(ValueError):
            terms = parse_formula(f"~ {text}")[1]
    # A quoted column's own name may have a colon or a bracket.
    whole = _keys([_Piece(text.strip())])[0]
    return [whole, *(_keys(_split(name))[0] for name in (text, *map(":".join, terms)))]


def _in_any_order(row: Row) -> Row:
    """Return what stays the same when an interaction's factors are written in another order."""
    columns = (
        repr(sorted(repr((piece, f"{piece.factor}[T." in column)) for piece in _split(column)))
        for column in row.columns
    )
    return row._replace(name="", columns=tuple(columns))


def line_up(of_fits: Iterable[Row], of_margins: Iterable[Row]) -> dict[Row, Row]:
    """Return the row to use for each that an earlier row of a fit names in another way.

    The effect ``g[b]`` goes beside the slope ``C(g)[T.b]``, and ``x:z`` beside ``z:x``.
    """
    same: dict[Row, Row] = {}
    first: dict[Row, Row] = {}
    dummies: dict[Key, set[Row]] = defaultdict(set)
    for row in of_fits:
        if row.is_optional:
            continue
        if ":" in row.name:
            same[row] = first.setdefault(_in_any_order(row), row)
        if "[T." in row.name and row.columns == (row.name,):
            dummies[_keys(_split(row.name))[1]].add(row)
    for row in of_margins if dummies else ():
        # Fits that code a variable in several ways leave no one row for its effect.
        if not row.place and len(found := dummies[_keys(_split(row.name))[1]]) == 1:
            (same[row],) = found
    return same


def _refuse_unknown(argument: str, unknown: Sequence[str], rows: Iterable[Row]) -> None:
    if unknown:
        names = {name for row in rows for name in (row.name, *row.columns)}
        hint = suggestion(unknown[0], names)
        raise ValueError(f"{argument} has {listing(unknown)}, which no result has.{hint}")


def order_rows(rows: Sequence[Row], wanted: Sequence[str], drop_omitted: bool) -> list[Row]:
    """Put first the rows that some names stand for, and perhaps drop the others."""
    if drop_omitted and not wanted:
        raise ValueError("drop_omitted needs regressor_order, the parameters to keep.")

    @functools.cache
    def keys_of_subject(subject: str) -> list[Key]:
        pieces = _split(subject)
        return _keys(pieces) + _keys(_term(pieces))

    found: dict[Key, list[Row]] = defaultdict(list)
    for row in rows if wanted else ():
        subjects = [row.head] if row.head else row.columns
        for key in _keys(_split(row.name)) + [k for s in subjects for k in keys_of_subject(s)]:
            found[key].append(row)

    def rows_of(key: Key) -> list[Row]:
        return [row for row in found[key] if not row.is_optional] or found[key]

    chosen = {name: [row for key in _typed(name) for row in rows_of(key)] for name in wanted}
    _refuse_unknown("regressor_order", [name for name in wanted if not chosen[name]], rows)
    others = [] if drop_omitted else [row for row in rows if not row.is_optional]
    return list(dict.fromkeys([*(row for each in chosen.values() for row in each), *others]))


class Labeller:
    """Writes names with the caller's labels. The label for the largest part of a name wins."""

    def __init__(self, labels: Mapping[Any, Any]) -> None:
        labels = dict(labels)  # A Series would give its values, not its keys.
        # "a*b" labels its last term, the interaction.
        self._given = {name: _typed(label_text(name)) for name in labels}
        self._given = {name: [*keys[:2], keys[-1]] for name, keys in self._given.items()}
        # A Stata file's unlabelled variables have empty labels.
        self._labels = {
            key: str(text) for name, text in labels.items() if text for key in self._given[name]
        }
        self._asked: set[Key] = set()
        self._column = functools.cache(self._label_column)

    def _find(self, pieces: Sequence[_Piece]) -> str | None:
        self._asked.update(keys := _keys(pieces))
        return next((self._labels[key] for key in keys if key in self._labels), None)

    def _word(self, text: str) -> str:
        """Label something that has no parts, such as a level of the outcome."""
        return self._find(_split(text)) or text

    def _category(self, text: str) -> str:
        # Variables share their numbers, so a number alone stands for a level of the outcome.
        return self._word(text) if isinstance(label_key(text), str) else _category_key(text)

    def _label_piece(self, piece: _Piece) -> str | None:
        factor = self._find([_Piece(piece.factor)])
        if piece.category is None:
            return factor
        whole, category = self._find([piece]), self._category(piece.category)
        if factor is None and category == _category_key(piece.category):
            return whole
        return whole or f"{factor or piece.variable}: {category}"

    def _label_column(self, column: str) -> str:
        pieces = _split(column)
        own, whole = [self._label_piece(piece) for piece in pieces], self._find(pieces)
        if len(pieces) == 1 or whole is not None:
            return whole or own[0] or column
        if (term := self._find(_term(pieces))) is not None:
            categories = [self._category(p.category) for p in pieces if p.category is not None]
            return ": ".join(filter(None, [term, ", ".join(categories)]))
        if all(label is None for label in own):
            return column
        plain = (
            p.variable if p.category is None else f"{p.variable}: {p.category}" for p in pieces
        )
        return " \N{MULTIPLICATION SIGN} ".join(
            label or text for label, text in zip(own, plain, strict=True)
        )

    def place(self, dimension: str, value: str, is_heading: bool = False) -> str:
        """Label a margin's value along one of its dimensions."""
        if dimension == "variable":
            return self._column(value)
        text = self._word(value) if dimension == "level" else self._category(value)
        if not (is_heading and dimension == "level"):
            text = f"{self._word(dimension)} = {text}"
        return self._find([_Piece(dimension, value)]) or text

    def row(self, row: Row) -> str:
        """Label a row."""
        if not self._given:
            return row.name
        head, columns = row.head and self._word(row.head), ",".join(map(self._column, row.columns))
        cut = row.cut and "|".join(map(self._word, row.cut.split("|")))
        if row.head:
            inside = "|".join(filter(None, [columns, cut, row.group and self._column(row.group)]))
            text = f"{head}{' ' * (head != row.head)}[{inside}]"
        elif cut:
            text = f"{columns}{' ' * (columns != row.columns[0])}[{cut}]"
        else:
            text = ", ".join(filter(None, [columns, *(self.place(*each) for each in row.place)]))
        return self._find(_split(row.name)) or text + row.suffix

    def note(self, text: str, names: Iterable[str]) -> str:
        """Label these variables and effects where a note on margins lists them."""
        if not (self._labels and (listed := _LISTED.search(text))):
            return text
        present = sorted((name for name in names if name in text), key=len, reverse=True)
        pattern = rf"(?<=\s)(?:{'|'.join(map(re.escape, present))})(?=[,.]?(?:\s|$))"
        start, rest = text[: listed.end()], text[listed.end() :]
        return start + re.sub(pattern, lambda x: self._column(x[0]), rest) if present else text

    def counts(self, text: str) -> str:
        """Label the names in a list of counts, such as "30 (school), 600 (school:class)"."""
        return _COUNTED.sub(lambda found: self._column(found[0]), text)

    def refuse_misspelt(self, rows: Sequence[Row], outcomes: Iterable[str]) -> None:
        """Raise if no label fits these rows, or if an unused one nearly fits an unlabelled name.

        Other unused labels are no fault, since one dict can serve all of a paper's tables.
        """

        def unused() -> list:
            return [name for name, keys in self._given.items() if self._asked.isdisjoint(keys)]

        if not unused():
            return
        columns = {piece.variable for row in rows for x in row.columns for piece in _split(x)}
        given = {key for keys in self._given.values() for key in keys}
        plain = [
            name.lower()
            for name in columns
            if self._find([_Piece(name)]) is None and given.isdisjoint(_keys([_Piece(name)]))
        ]
        for row in rows:  # Those that are not shown may have a use for the others.
            self.row(row)
        for name in outcomes:
            self._word(name)
        suspects = unused()
        if len(suspects) < len(self._given):
            suspects = [
                x for x in suspects if difflib.get_close_matches(str(x).lower(), plain, cutoff=0.8)
            ]
        _refuse_unknown("labels", suspects, rows)
