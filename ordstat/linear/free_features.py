"""Reading ``free_features``: which columns get a slope for each cut, and in what pattern."""

import numbers
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.design import Design
from ordstat.options import choose, listing, suggestion


def read_free_features(
    design: Design, wanted: Any, monotone: set[int], cut_names: Callable[[], list[str]]
) -> tuple[set[int], dict[int, np.ndarray]]:
    """Return the freed columns, and the patterns of those that have one."""
    if not isinstance(wanted, Mapping):
        return _read_columns(design, wanted, monotone), {}
    freed: dict[int, np.ndarray | None] = {}
    for name, given in wanted.items():  # A later entry overrides an earlier one, such as "all".
        pattern = _read_pattern(f"free_features[{name!r}]", given, cut_names())
        freed |= dict.fromkeys(_read_columns(design, name, monotone), pattern)
    return set(freed), {j: pattern for j, pattern in freed.items() if pattern is not None}


def _read_pattern(argument: str, given: Any, cuts: list[str]) -> np.ndarray | None:
    """Return a number for each cut, or None if the slopes can take any values."""
    if isinstance(given, str) and "," not in given:
        is_free = choose(f"{argument}, if not a list,", given, ("free", "linear")) == "free"
        return None if is_free or len(cuts) < 3 else np.arange(len(cuts), dtype=float)
    if isinstance(given, str):
        given = given.strip(" []()").split(",")
    elif isinstance(given, Mapping | pd.Series) and set(given.keys()) <= set(cuts):
        given = [given.get(cut, 0) for cut in cuts]
    try:
        pattern = np.array(given, float)
    except (TypeError, ValueError):
        pattern = np.empty(0)
    if pattern.shape != (len(cuts),) or not np.isfinite(pattern).all():
        raise ValueError(
            f'{argument} must be "free", "linear" or {len(cuts)} number(s), one for each of the '
            f"cuts {listing(cuts)}, not {given!r}."
        )
    if len(cuts) > 1 and not np.ptp(pattern):
        raise ValueError(
            f"{argument} is the same at every cut, which makes the slope a shared one. Leave it "
            'out, or use "free" for a separate slope at each cut.'
        )
    return pattern if len(cuts) > 2 else None


def column_finder(design: Design, argument: str) -> Callable[[Any], list[int]]:
    """Return the function that finds the columns of a name, term or index in some argument."""
    return partial(_columns_of, design, cache(partial(_spellings, design)), argument)


def _spellings(design: Design) -> dict[str, list[int]]:
    known = {_squeeze(term): columns for term, columns in design.columns_of_terms().items()}
    for name, factor in design.factors.items():
        # "educ" also names the term C(educ), and Q("a b") is named by "a b".
        if factor.is_direct and _squeeze(name) in known:
            known.setdefault(_squeeze(factor.expression.variables[0]), known[_squeeze(name)])
    return known | {_squeeze(name): [column] for column, name in enumerate(design.names)}


def _read_columns(design: Design, wanted: Any, monotone: set[int]) -> set[int]:
    """Return the columns that names, terms or indices stand for. `monotone` ones can't be freed."""
    if wanted is None:
        return set()
    if isinstance(wanted, str):
        if wanted.strip().casefold() == "all" and wanted not in design.names:
            return set(range(len(design.names))) - monotone
        is_one = "," not in wanted or _squeeze(wanted) in _spellings(design)
        wanted = [wanted] if is_one and wanted.strip() else _split_commas(wanted)
    elif not np.iterable(wanted):
        wanted = [wanted]
    find = column_finder(design, "free_features")
    freed = {column for item in wanted for column in find(item)}
    if freed & monotone:
        raise ValueError(f"free_features cannot free {design.terms[min(freed & monotone)]}.")
    return freed


def _columns_of(
    design: Design, spellings: Callable[[], dict], argument: str, item: Any
) -> list[int]:
    if isinstance(item, str):
        if item in design.names:
            return [design.names.index(item)]
        if _squeeze(item) in spellings():
            return spellings()[_squeeze(item)]
        item = int(item) if item.strip().removeprefix("-").isdecimal() else item
    if isinstance(item, numbers.Integral) and not pd.api.types.is_bool(item):
        if 0 <= int(item) < len(design.names):
            return [int(item)]
        raise ValueError(
            f"{argument} has the index {item}, but the {len(design.names)} columns are numbered "
            f"from 0: {listing(design.names)}."
        )
    choices = list(dict.fromkeys(design.terms + design.names))
    raise ValueError(
        f"{argument} has {item!r}, which is not a column, a term or an index. The model has "
        f"{listing(choices, 20) or 'no columns'}.{suggestion(item, choices)}"
    )


def _squeeze(name: str) -> str:
    """Spell a term so that spaces, quotes and the order of an interaction don't matter."""
    return ":".join(sorted("".join(name.split()).replace('"', "'").split(":")))


def _split_commas(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    depths = np.cumsum([(character in "([") - (character in ")]") for character in text])
    marked = "".join("\0" if c == "," and not d else c for c, d in zip(text, depths, strict=True))
    return [part.strip() for part in marked.split("\0") if part.strip()]
