"""The dummies of factors with many categories, written straight into sparse columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ordstat.data.coding import Recipe
from ordstat.data.factor import Factor
from ordstat.linalg.columns import SplitColumns


class DummySet(NamedTuple):
    """Columns that are each one dummy of `factor`, times the same `others`. No row is in two.

    `columns` has the position of each category's column, or -1 if it has none.
    """

    factor: str
    others: Recipe
    columns: np.ndarray


def dummy_sets(recipes: Sequence[Recipe], factors: Mapping[str, Factor]) -> list[DummySet]:
    """Sort the columns that involve a sparse factor into sets.

    Parameters
    ----------
    recipes : sequence
        Of every column.
    factors : mapping of str to Factor
        The categorical ones, by their code.

    Returns
    -------
    list of DummySet
        The largest first, and of equals a main effect.
    """
    sizes = {name: len(each.categories or ()) for name, each in factors.items()}
    sets: dict[tuple, DummySet] = {}
    for position, recipe in enumerate(recipes):
        own = [each for each in recipe if sizes.get(each[0]) and isinstance(each[1], int)]
        if own:
            name, category = own[0] if len(own) == 1 else max(own, key=lambda each: sizes[each[0]])
            others = [each for each in recipe if each[0] != name]
            key = name, *((factor, np.asarray(piece).tobytes()) for factor, piece in others)
            if key not in sets:
                sets[key] = DummySet(name, others, np.full(sizes[name], -1))
            sets[key].columns[category] = position
    return sorted(sets.values(), key=lambda each: (-len(each.columns), len(each.others)))


def with_dummies(
    dense: np.ndarray, is_sparse: np.ndarray, entries: Sequence[tuple], exclusive: DummySet
) -> SplitColumns:
    """Join dense columns and sets of dummies.

    Parameters
    ----------
    dense : ndarray
        Columns by rows.
    is_sparse : ndarray of bool
        Marks the dummies among all the columns.
    entries : sequence of tuple
        For each set: the column of each row, or -1, and the rows' values.
    exclusive : DummySet
        The set whose block is to be eliminated.

    Returns
    -------
    SplitColumns
        In the design's order.
    """
    n_rows, places = dense.shape[1], np.cumsum(is_sparse, dtype=np.int32) - 1
    parts = []
    for columns, values in entries:
        is_entry = np.broadcast_to((columns >= 0) & (values != 0), n_rows)
        starts = np.zeros(n_rows + 1, np.int32)
        np.cumsum(is_entry, out=starts[1:])
        columns, values = (np.broadcast_to(each, n_rows)[is_entry] for each in (columns, values))
        parts.append(sparse.csc_array((values, places[columns], starts), (places[-1] + 1, n_rows)))
    is_exclusive = np.zeros(len(is_sparse), bool)
    is_exclusive[exclusive.columns[exclusive.columns >= 0]] = True
    return SplitColumns(dense, sum(parts[1:], parts[0]), is_sparse, is_exclusive)
