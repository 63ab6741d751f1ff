"""Grouping factors: which group each row belongs to, in training and on new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, label_key, read_labels
from ordstat.data.factor import warn_of_near_duplicates
from ordstat.data.table import Table
from ordstat.options import listing


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups that the combinations of some `variables` make. `labels` go with the rows."""

    variables: list[str]
    labels: pd.Index | None

    @classmethod
    def learn(cls, columns: Mapping[str, Labels]) -> tuple["Grouping", np.ndarray]:
        """Find the groups that have rows.

        Parameters
        ----------
        columns : mapping
            Each variable's labels, of which none is missing.

        Returns
        -------
        grouping : Grouping
            With its labels in order.
        codes : ndarray
            Each row's position among them.
        """
        used = {name: column.without_unused() for name, column in columns.items()}
        levels = []
        for name, column in used.items():
            if column.kind != "number":
                warn_of_near_duplicates(repr(name), column.labels)
            levels.append(pd.Index(column.labels, name=name, tupleize_cols=False))
        first, *others = used.values()
        codes, labels = first.codes, levels[0]
        for column in others:
            combined = codes * len(column.labels) + column.codes
            _, rows, codes = np.unique(combined, return_index=True, return_inverse=True)
            labels = pd.MultiIndex(levels, [each.codes[rows] for each in used.values()], names=used)
        return cls(list(columns), labels), codes

    def encode(self, columns: Mapping[str, Labels]) -> np.ndarray:
        """Find the groups of new rows.

        Parameters
        ----------
        columns : mapping
            Each variable's labels.

        Returns
        -------
        ndarray
            Each row's position among the labels, or -1 if its group is new or missing.
        """
        codes = [each.find(columns[name]) for name, each in self._lookups.items()]
        if not isinstance(self.labels, pd.MultiIndex):
            return codes[0]
        known = pd.MultiIndex.from_arrays(self.labels.codes)
        return known.get_indexer(pd.MultiIndex.from_arrays(codes))

    @cached_property
    def _lookups(self) -> dict[str, "_Lookup"]:
        levels = self.labels.levels if isinstance(self.labels, pd.MultiIndex) else [self.labels]
        return dict(zip(self.variables, map(_Lookup, levels), strict=True))


def read_group_columns(table: Table, groups: Any) -> dict[str, Labels]:
    """Read groups that are given apart from the rows.

    Parameters
    ----------
    table : Table
        The rows, with which pandas objects are aligned.
    groups : array_like, DataFrame or mapping
        One column of labels, or several.

    Returns
    -------
    dict of str to Labels
        Under their own names, or else as "group", or "group1", "group2" and so on.
    """
    if isinstance(groups, Mapping) or hasattr(groups, "columns"):
        columns = {str(name): groups[name] for name in getattr(groups, "columns", groups)}
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        columns = {f"group{j + 1}": column for j, column in enumerate(groups.T)}
    elif groups is None or isinstance(groups, str):
        raise TypeError("groups must hold each row's group. For column names, use a formula.")
    else:
        name = getattr(groups, "name", None)
        columns = {"group" if name in (None, "") else str(name): groups}
    return {
        name: read_labels(repr(name), table.align("groups", values))
        for name, values in columns.items()
    }


def new_group_columns(
    groupings: Mapping[str, Grouping], table: Table, given: Any
) -> dict[str, Labels] | None:
    """Read the columns that tell the groups of new rows.

    Parameters
    ----------
    groupings : mapping
        The model's grouping factors.
    table : Table
        The new rows, in which the columns are looked up unless they are `given`.
    given : array_like, DataFrame, mapping or None
        The columns, by name or in order.

    Returns
    -------
    dict of str to Labels, or None
        By the factors' variables, or None if the rows lack any of them.
    """
    variables = list(dict.fromkeys(name for each in groupings.values() for name in each.variables))
    if given is None:
        if not (table.is_named and all(name in table for name in variables)):
            return None
        return {name: read_labels(repr(name), table[name]) for name in variables}
    columns = read_group_columns(table, given)
    if columns.keys() >= set(variables):
        return columns
    if len(columns) != len(variables):
        raise ValueError(f"groups needs a column for each of {listing(variables)}.")
    return dict(zip(variables, columns.values(), strict=True))


def unnamed_slope(position: int) -> str:
    """Name a column of ``exog_re`` that came without a name.

    Parameters
    ----------
    position : int
        Its place there, from 0.

    Returns
    -------
    str
        Such as "re2".
    """
    return f"re{position + 1}"


class _Lookup:
    """Matches labels exactly, or else as categories are matched, so that "7" finds 7."""

    def __init__(self, known: pd.Index) -> None:
        self._exact = {label: position for position, label in enumerate(known.tolist())}

    @cached_property
    def _loose(self) -> dict:
        return {label_key(label): position for label, position in self._exact.items()}

    def find(self, column: Labels) -> np.ndarray:
        found = [
            self._exact[label] if label in self._exact else self._loose.get(label_key(label), -1)
            for label in column.labels
        ]
        return column.recode(np.array(found, np.intp))
