"""Grouping factors: which group each row belongs to, in training and on new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, label_key, read_labels
from ordstat.data.factor import warn_of_near_duplicates
from ordstat.data.table import Table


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
        labels = self.labels
        assert labels is not None
        if not isinstance(labels, pd.MultiIndex):
            return _positions(labels, columns[self.variables[0]])
        codes = [
            _positions(level, columns[name])
            for name, level in zip(self.variables, labels.levels, strict=True)
        ]
        return pd.MultiIndex.from_arrays(labels.codes).get_indexer(pd.MultiIndex.from_arrays(codes))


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


def _positions(known: pd.Index, column: Labels) -> np.ndarray:
    """Match labels exactly, or else as categories are matched, so that "7" finds 7."""
    found = known.astype(object).get_indexer(pd.Index(column.labels, object, tupleize_cols=False))
    if len(absent := np.flatnonzero(found < 0)):
        loose = {label_key(label): position for position, label in enumerate(known.tolist())}
        found[absent] = [loose.get(label_key(column.labels[j]), -1) for j in absent]
    return column.recode(found)
