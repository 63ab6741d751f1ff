"""Reading one number for each level, in one row or many, with the levels' labels."""

import math
import numbers
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ordstat.data.columns import label_key, read_numbers, refuse_infinite
from ordstat.data.levels import Levels
from ordstat.data.table import Table
from ordstat.options import listing, suggestion


@dataclass(frozen=True)
class Grid:
    """Numbers with a column per level, and the form in which the caller gave them.

    Attributes
    ----------
    values : ndarray
        Two-dimensional and column-major. A missing row is all NaN.
    labels : list
    index : Index or None
        The row labels of a DataFrame.
    is_single : bool
        Whether the caller gave one flat row.
    """

    values: np.ndarray
    labels: list
    index: pd.Index | None = None
    is_single: bool = False

    @classmethod
    def read(cls, name: str, given: Any, levels: Any = None) -> Self:
        """Copy the caller's numbers, matching named columns to `levels` by name."""
        labels = None if levels is None else read_levels(levels)
        if isinstance(given, Mapping):
            is_by_label = labels is not None and positions_by_name(labels, list(given)) is not None
            given = pd.Series(given if is_by_label else by_numeric_key(name, given))
        is_single = not hasattr(given, "columns") and _dimensions(name, given) == 1
        if is_single:
            given = given.to_frame().T if isinstance(given, pd.Series) else [given]
        table = Table(given, name)
        columns = getattr(given, "columns", pd.RangeIndex(len(table.names)))
        if len(columns) < 2:
            raise ValueError(f"{name} needs two or more levels, but has {len(columns)}.")
        if labels is None:
            labels = read_levels(columns)
        elif len(labels) != len(columns):
            raise ValueError(
                f"{name} has {len(columns)} values to a row, but there are {len(labels)} levels: "
                f"{listing(labels)}. Give one value for each level."
            )
        values = table.copy_numbers()
        if values is None:
            values = np.array([read_numbers(name, table[each]) for each in table.names]).T
        if not is_unnamed(columns):
            values = np.asfortranarray(values[:, _column_order(name, labels, list(columns))])
        refuse_infinite(name, values)
        values[np.isnan(values).any(axis=1)] = np.nan
        return cls(values, labels, None if is_single else table.output_index, is_single)

    def holding(self, values: np.ndarray) -> Self:
        """Return other numbers for the same rows and levels."""
        return replace(self, values=np.asfortranarray(values))

    def refuse(self, faulty: Any, fault: str, remedy: str) -> None:
        """Raise if any row is `faulty`, showing the first."""
        if faulty.any():
            first = int(faulty.argmax())
            row = first if self.index is None else self.index[first : first + 1].tolist()[0]
            where = "" if self.is_single else f" in {faulty.sum():,} row(s), first in row {row!r}"
            shown = listing(self.values[first].tolist(), show="{:.6g}".format)
            raise ValueError(f"{fault}{where}: {shown}. {remedy}")

    def refuse_negative(self, name: str) -> None:
        """Raise if any value is negative."""
        remedy = "For logits or log probabilities, use OrdinalDistribution.from_logits."
        self.refuse((self.values < 0).any(axis=1), f"{name} has negative values", remedy)

    def totals(self) -> np.ndarray:
        """Return the sum of each row, as a column."""
        return self.values.sum(axis=1, keepdims=True)

    def position(self, level: Any) -> int:
        """Find a level by its label."""
        keys = [label_key(label) for label in self.labels]
        if label_key(level) not in keys:
            raise ValueError(
                f"{level!r} is not among the levels ({listing(self.labels)})."
                + suggestion(level, self.labels)
            )
        return keys.index(label_key(level))

    def by_level(self, values: np.ndarray) -> np.ndarray | pd.DataFrame:
        """Give a copy of one number per row and level, in the caller's form."""
        if self.index is None:
            return np.array(values[0] if self.is_single else values)
        return pd.DataFrame(values, self.index, level_index(self.labels), copy=True)

    def by_row(self, values: np.ndarray) -> Any:
        """Give one value per row in the caller's form: a scalar, an array or a Series."""
        if self.is_single:
            return values.tolist()[0]
        return values if self.index is None else pd.Series(values, self.index)

    def as_flags(self, flags: np.ndarray, missing: np.ndarray) -> Any:
        """Give one truth value per row, which is None or NA in a `missing` row."""
        if not missing.any():
            return self.by_row(flags)
        if self.index is None:
            return self.by_row(np.where(missing, np.array(None), flags))
        return pd.Series(pd.arrays.BooleanArray(flags, missing), self.index)

    def as_labels(self, positions: np.ndarray) -> Any:
        """Give the label at each row's position, where -1 is missing."""
        if self.is_single:
            return self.labels[positions[0]] if positions[0] >= 0 else np.nan
        levels = Levels(self.labels, "explicit", np.ones(len(self.labels)))
        return levels.decode(positions, self.index)


def level_index(labels: list) -> pd.Index:
    """Make the column labels of a table with a column per level."""
    return pd.Index(labels, tupleize_cols=False)


def is_unnamed(names: Any) -> bool:
    """Tell whether pandas only numbered these columns, or rows, from 0."""
    return isinstance(names, pd.RangeIndex) and (names.start, names.step) == (0, 1)


def read_levels(levels: Any) -> list:
    """Read labels, lowest first: a list, text with commas, or a mapping from numbers."""
    if isinstance(levels, Levels):
        levels = levels.labels
    elif isinstance(levels, Mapping):
        levels = by_numeric_key("levels", levels).values()
    elif isinstance(levels, str):
        levels = [label.strip() for label in levels.split(",")]
    elif isinstance(levels, Set) or not np.iterable(levels):
        raise ValueError(f"levels must be a list of labels, lowest first, not {levels!r}.")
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
        number = label_key(key)
        is_number = isinstance(number, numbers.Real) and not isinstance(number, bool)
        if not (is_number and math.isfinite(number)):  # type: ignore[arg-type]
            raise ValueError(
                f"{name} has the non-numeric key {key!r}, so its order is not known. Use numbers "
                "as keys, or give the levels as a list, lowest first."
            )
        numbered[number] = value
    _refuse_duplicates(f"{name} has duplicate keys", list(mapping))
    return {number: numbered[number] for number in sorted(numbered)}


def positions_by_name(labels: Sequence, names: Sequence) -> list[int] | None:
    """Find each label among `names`, or return None if any is absent."""
    positions = {label_key(name): position for position, name in enumerate(names)}
    found = [positions.get(label_key(label), -1) for label in labels]
    return None if -1 in found else found


def _column_order(name: str, labels: list, columns: list) -> list[int] | slice:
    """Match columns that are the levels by name; take any others in order, to be renamed."""
    order = positions_by_name(labels, columns)
    if order is not None:
        return order
    for position, label in enumerate(labels):
        if isinstance(label_key(label), str) and label in columns and columns[position] != label:
            raise ValueError(
                f"The columns of {name} ({listing(columns)}) are partly the levels "
                f"({listing(labels)}), in another order. Give both the same names."
            )
    return slice(None)


def _refuse_duplicates(fault: str, labels: list) -> None:
    counts = Counter(map(label_key, labels))
    repeated = [label for label in labels if counts[label_key(label)] > 1]
    if repeated:
        raise ValueError(f"{fault}: {listing(repeated)}. Give each level once.")


def _dimensions(name: str, given: Any) -> int:
    try:
        return np.ndim(given)
    except ValueError:
        raise ValueError(
            f"The rows of {name} differ in length. Give one value for each level, and NaN "
            "throughout a missing row."
        ) from None
