"""The labels of levels, and which level each named column belongs to."""

import math
import numbers
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import label_key
from ordstat.data.levels import Levels
from ordstat.options import listing, suggestion


def is_number(label: Any) -> bool:
    """Tell whether a label is a finite number, or the text of one."""
    key = label_key(label)
    return isinstance(key, numbers.Real) and not isinstance(key, bool) and math.isfinite(key)


def is_unnamed(names: Any) -> bool:
    """Tell whether pandas or polars only numbered these columns, or rows, from 0."""
    if isinstance(names, list):
        return names == [f"column_{position}" for position in range(len(names))]
    return isinstance(names, pd.RangeIndex) and (names.start, names.step) == (0, 1)


def read_levels(levels: Any, name: str = "levels") -> list:
    """Read labels, lowest first: a list, text with commas, or a mapping from numbers."""
    if isinstance(levels, Levels):
        levels = levels.labels
    elif isinstance(levels, Mapping):
        levels = by_numeric_key(name, levels).values()
    elif isinstance(levels, str):
        levels = [label.strip() for label in levels.split(",")]
    elif isinstance(levels, Set) or not np.iterable(levels):
        raise ValueError(f"{name} must be a list of labels, lowest first, not {levels!r}.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in levels]
    for label in labels:
        if not isinstance(label, Hashable) or pd.isna(label):
            raise ValueError(f"Each level needs text or a number as its label, not {label!r}.")
    _refuse_duplicates("The levels have duplicate labels", labels)
    return labels


def by_numeric_key(name: str, mapping: Mapping) -> dict[Any, Any]:
    """Sort a mapping by the numeric value of its keys, so that "10" comes after "9"."""
    numbered: dict[Any, Any] = {}
    for key, value in mapping.items():
        if not is_number(key):
            raise ValueError(
                f"{name} has the non-numeric key {key!r}, so its order is not known. Use numbers "
                "as keys, or give the levels as a list, lowest first."
            )
        numbered[label_key(key)] = value
    _refuse_duplicates(f"{name} has duplicate keys", list(mapping))
    return {number: numbered[number] for number in sorted(numbered)}


def positions_by_name(labels: Sequence, names: Sequence) -> list[int] | None:
    """Find each label among `names`, or return None if any is absent."""
    positions = {label_key(name): position for position, name in enumerate(names)}
    found = [positions.get(label_key(label), -1) for label in labels]
    return None if -1 in found else found


def levels_of_columns(columns: Any) -> list:
    """Take columns as the levels: numbers in numeric order, and others as they stand."""
    labels = read_levels(columns)
    if isinstance(columns, pd.CategoricalIndex) and columns.ordered:
        return read_levels(columns.sort_values())
    return sorted(labels, key=label_key) if all(map(is_number, labels)) else labels  # type: ignore[arg-type]


def match_columns(name: str, columns: Any, levels: Any) -> tuple[list, list[int]]:
    """Return the levels' labels, and the position among them of each column.

    Named columns are matched to the labels, or to the keys of a mapping, and may leave levels
    out. Columns named by other numbers take the levels in numeric order.
    """
    labels = levels_of_columns(columns) if levels is None else read_levels(levels)
    if is_unnamed(columns):
        if len(labels) != len(columns):
            raise ValueError(
                f"{name} has {len(columns)} values to a row, but there are {len(labels)} levels: "
                f"{listing(labels)}. Give one value for each level."
            )
        return labels, list(range(len(labels)))
    names = list(columns)
    _refuse_duplicates(f"{name} has duplicate names", names)
    positions = positions_by_name(names, labels)
    strays = [each for each in names if positions is None and not positions_by_name([each], labels)]
    if strays and isinstance(levels, Mapping):
        positions = positions_by_name(names, list(by_numeric_key("levels", levels)))
    elif len(strays) == len(names) == len(labels) and all(map(is_number, names)):
        positions = positions_by_name(names, levels_of_columns(names))
    if positions is None:
        raise ValueError(
            f"{name} has names that are not among the levels ({listing(labels)}): "
            f"{listing(strays)}.{suggestion(strays[0], labels)} Rename or drop them, or pass an "
            "array to match by position."
        )
    return labels, positions


def _refuse_duplicates(fault: str, labels: list) -> None:
    counts = Counter(map(label_key, labels))
    repeated = [label for label in labels if counts[label_key(label)] > 1]
    if repeated:
        raise ValueError(f"{fault}: {listing(repeated)}. Give each level once.")
