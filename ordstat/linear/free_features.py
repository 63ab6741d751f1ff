"""Reading ``free_features``: which columns get a slope for each cut."""

import numbers
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.design import Design
from ordstat.options import listing, suggestion


def read_free_features(design: Design, wanted: Any, monotone: set[int]) -> set[int]:
    """Return the columns that names, terms or indices stand for. `monotone` ones can't be freed."""
    if wanted is None:
        return set()
    known = {_squeeze(term): columns for term, columns in design.columns_of_terms().items()}
    for name, factor in design.factors.items():
        # "educ" also names the term C(educ), and Q("a b") is named by "a b".
        if factor.is_direct and _squeeze(name) in known:
            known.setdefault(_squeeze(factor.expression.variables[0]), known[_squeeze(name)])
    known |= {_squeeze(name): [column] for column, name in enumerate(design.names)}
    if isinstance(wanted, str):
        if wanted.strip().casefold() == "all" and wanted not in design.names:
            return set(range(len(design.names))) - monotone
        wanted = [wanted] if _squeeze(wanted) in known else _split_commas(wanted)
    elif not np.iterable(wanted):
        wanted = [wanted]
    freed = {column for item in wanted for column in _columns_of(item, known, design)}
    if freed & monotone:
        raise ValueError(f"free_features cannot free {design.terms[min(freed & monotone)]}.")
    return freed


def _columns_of(item: Any, known: dict[str, list[int]], design: Design) -> list[int]:
    if isinstance(item, str):
        if item in design.names:
            return [design.names.index(item)]
        if _squeeze(item) in known:
            return known[_squeeze(item)]
        item = int(item) if item.strip().removeprefix("-").isdecimal() else item
    if isinstance(item, numbers.Integral) and not pd.api.types.is_bool(item):
        if 0 <= int(item) < len(design.names):
            return [int(item)]
        raise ValueError(
            f"free_features has the index {item}, but the {len(design.names)} columns are numbered "
            f"from 0: {listing(design.names)}."
        )
    choices = list(dict.fromkeys(design.terms + design.names))
    raise ValueError(
        f"free_features has {item!r}, which is not a column, a term or an index. The model has "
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
