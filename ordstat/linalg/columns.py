"""The columns of a model, dense or partly sparse, behind one interface.

`Columns` have the shape (columns, rows), and are either an ndarray or `SplitColumns`. Code that
keeps to these operations serves both, and costs an ndarray nothing:

====================================  ======================================
``len(x)``, ``x.shape``               the number of columns, and of rows
``x[j]``, ``x[which]``                one column as an array; some columns
``x[:, rows]``, ``x.take(rows, -1)``  some rows
``coefficients @ x``                  a sum of columns, for each row
``x @ values``, `products.inner`      a sum over rows, for each column
``x * values``, ``abs(x)``            each row times its value; the sizes
`products.weighted_gram`              the sums of products of pairs, dense
`squared`, `stack`, `to_dense`        see below
====================================  ======================================
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from ordstat.exceptions import SizeError

# Sparse columns are written out on request, up to this many cells.
MAX_EXPANDED_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class SplitColumns:
    """Columns of which some are held in an array, and the others in a SciPy sparse array.

    Attributes
    ----------
    dense : ndarray of shape (dense columns, rows)
    sparse : csc_array of shape (sparse columns, rows)
        Each row's entries lie together, so that a block of rows is cheap to take.
    is_sparse : ndarray of bool
        For each column, which part holds it. Both parts keep the columns' order.
    is_exclusive : ndarray of bool
        Marks sparse columns of which no row has two, such as the dummies of one term. Their
        block of any Gram matrix is diagonal.
    """

    dense: np.ndarray
    sparse: sparse.csc_array
    is_sparse: np.ndarray
    is_exclusive: np.ndarray

    ndim = 2
    __array_ufunc__ = None  # NumPy then leaves ``array @ columns`` to this class.

    @classmethod
    def of_sparse(cls, columns: Any, exclusive: bool = False) -> Self:
        """Wrap a SciPy matrix of shape (columns, rows), such as the transpose of a user's."""
        n_columns, n_rows = columns.shape
        marks = np.ones(n_columns, bool), np.full(n_columns, exclusive)
        return cls(np.empty((0, n_rows)), sparse.csc_array(columns, dtype=float), *marks)

    @classmethod
    def of_codes(cls, codes: np.ndarray, n_columns: int, exclusive: bool = True) -> Self:
        """Make dummies from the column in which each row has its 1, or -1 if it has none."""
        has_entry = codes >= 0
        starts = np.zeros(len(codes) + 1, np.int32)
        np.cumsum(has_entry, out=starts[1:])
        entries = np.ones(starts[-1]), codes[has_entry].astype(np.int32), starts
        return cls.of_sparse(sparse.csc_array(entries, (n_columns, len(codes))), exclusive)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of columns, and of rows."""
        return len(self.is_sparse), self.dense.shape[1]

    def __len__(self) -> int:
        return len(self.is_sparse)

    @property
    def T(self) -> "SplitMatrix":
        """The same entries, with the shape (rows, columns)."""
        return SplitMatrix(self)

    @cached_property
    def _places(self) -> np.ndarray:
        """Each column's position within its part."""
        sparse_before = np.cumsum(self.is_sparse)
        return np.where(self.is_sparse, sparse_before - 1, np.arange(len(self)) - sparse_before)

    def __getitem__(self, key: Any) -> Any:
        which, rows = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(which, int | np.integer):
            return to_dense(self[[which], rows])[0]
        selected = self
        if not (isinstance(rows, slice) and rows == slice(None)):
            selected = replace(self, dense=self.dense[:, rows], sparse=self.sparse[:, rows])
        return selected if which is Ellipsis else selected.select(which)

    def select(self, which: Any) -> "Columns":
        """Return some columns, as an array if none of them is sparse."""
        if isinstance(which, slice) and which.indices(len(self)) == (0, len(self), 1):
            return self
        is_sparse, places = self.is_sparse[which], self._places[which]
        dense = self.dense[places[~is_sparse]]
        if not is_sparse.any():
            return dense
        places = places[is_sparse]
        is_all = np.array_equal(places, np.arange(self.sparse.shape[0]))
        part = self.sparse if is_all else self.sparse[places]
        return SplitColumns(dense, part, is_sparse, self.is_exclusive[which])

    def take(self, rows: np.ndarray, axis: int) -> Self:
        """Return the rows at some positions. `axis` is the last, as for an array of columns."""
        assert axis in (1, -1)
        return replace(self, dense=self.dense.take(rows, 1), sparse=self.sparse[:, rows])

    def join(self, of_dense: np.ndarray, of_sparse: np.ndarray) -> np.ndarray:
        """Merge figures of the two parts' columns into the columns' order, along axis 0."""
        return merge(self.is_sparse, of_sparse, of_dense) if len(of_dense) else of_sparse

    def totals_of(self, columns: "Columns") -> "Columns":
        """Return ``columns @ self.T`` as sparse as `columns` are. These must all be sparse."""
        if isinstance(columns, np.ndarray):
            return (self.sparse @ columns.T).T
        of_sparse = (self.sparse @ columns.sparse.T).tocsr().T
        return replace(columns, dense=(self.sparse @ columns.dense.T).T, sparse=of_sparse)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        return self.join(self.dense @ values, self.sparse @ values)

    @cached_property
    def _by_row(self) -> Any:
        """The transpose of the sparse part, which shares its memory but takes time to make."""
        return self.sparse.T

    def __rmatmul__(self, coefficients: np.ndarray) -> np.ndarray:
        sums = (self._by_row @ coefficients.T[self.is_sparse]).T
        return coefficients[..., ~self.is_sparse] @ self.dense + sums if len(self.dense) else sums

    def _with_entries(self, dense: np.ndarray, entries: np.ndarray) -> Self:
        part = self.sparse
        part = sparse.csc_array((entries, part.indices, part.indptr), part.shape)
        return replace(self, dense=dense, sparse=part)

    def __mul__(self, values: np.ndarray | float) -> Self:
        by_entry = np.repeat(values, np.diff(self.sparse.indptr)) if np.ndim(values) else values
        return self._with_entries(self.dense * values, self.sparse.data * by_entry)

    def __abs__(self) -> Self:
        return self._with_entries(np.abs(self.dense), np.abs(self.sparse.data))

    def squared(self) -> Self:
        """Square every entry."""
        return self._squared

    @cached_property
    def _squared(self) -> Self:
        return self._with_entries(self.dense**2, self.sparse.data**2)

    def __add__(self, other: Self) -> Self:
        return replace(self, dense=self.dense + other.dense, sparse=self.sparse + other.sparse)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return to_dense(self)


@dataclass(frozen=True, eq=False)
class SplitMatrix:
    """`SplitColumns` with the shape (rows, columns), which stand where a model matrix would."""

    T: SplitColumns

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and of columns."""
        return self.T.shape[::-1]

    def __len__(self) -> int:
        return self.T.shape[1]

    def __getitem__(self, key: Any) -> Any:
        rows, which = key if isinstance(key, tuple) else (key, Ellipsis)
        return self.T[which, rows].T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return to_dense(self.T).T


Columns: TypeAlias = np.ndarray | SplitColumns
Matrix: TypeAlias = np.ndarray | SplitMatrix


def merge(marks: np.ndarray, of_marked: np.ndarray, of_others: np.ndarray) -> np.ndarray:
    """Interleave two arrays along axis 0, the first where `marks` are true."""
    merged = np.empty((len(marks), *of_marked.shape[1:]))
    merged[marks], merged[~marks] = of_marked, of_others
    return merged


def to_dense(columns: Columns, purpose: str = "This") -> np.ndarray:
    """Return the columns as an array, or say that `purpose` would take too much memory."""
    if isinstance(columns, np.ndarray):
        return columns
    n_columns, n_rows = columns.shape
    if n_columns * n_rows > MAX_EXPANDED_CELLS:
        raise SizeError(
            f"{purpose} needs {n_columns:,} columns of {n_rows:,} rows as a dense matrix "
            f"({n_columns * n_rows * 8 / 1e9:,.1f} GB). The limit is {MAX_EXPANDED_CELLS:,} "
            "cells. Use fewer rows, columns or categories."
        )
    return columns.join(columns.dense, columns.sparse.toarray())


def to_sparse(columns: Columns) -> sparse.csc_array:
    """Return the columns as one SciPy array, of shape (columns, rows)."""
    if isinstance(columns, np.ndarray):
        return sparse.csc_array(columns)
    if not len(columns.dense):
        return columns.sparse
    both = sparse.vstack([sparse.csc_array(columns.dense), columns.sparse], format="csc")
    return both[np.argsort(np.argsort(columns.is_sparse, kind="stable"))]


def squared(columns: Columns) -> Columns:
    """Square every entry. Times weights, that gives the diagonal of the Gram matrix."""
    return columns**2 if isinstance(columns, np.ndarray) else columns.squared()


def stack(parts: Sequence[Columns]) -> Columns:
    """Put sets of columns one after another. Only one of them may have exclusive columns."""
    split = [part for part in parts if isinstance(part, SplitColumns)]
    if not split:
        return np.vstack(parts)
    held = [part.sparse for part in split]
    return SplitColumns(
        np.vstack([part if isinstance(part, np.ndarray) else part.dense for part in parts]),
        held[0] if len(held) == 1 else sparse.vstack(held, format="csc"),
        np.concatenate([sparse_marks(part) for part in parts]),
        np.concatenate([exclusive_marks(part) for part in parts]),
    )


def like(template: SplitColumns, columns: np.ndarray) -> SplitColumns:
    """Hold an array's columns in the same parts as the template's."""
    marks = template.is_sparse
    return replace(template, dense=columns[~marks], sparse=sparse.csc_array(columns[marks]))


def join_rows(parts: Sequence[SplitColumns]) -> SplitColumns:
    """Put the rows of columns that are held alike one after another."""
    held = sparse.hstack([part.sparse for part in parts], format="csc")
    return replace(parts[0], dense=np.hstack([part.dense for part in parts]), sparse=held)


def dense_part(columns: Columns) -> np.ndarray:
    """Return the columns that are not sparse."""
    return columns if isinstance(columns, np.ndarray) else columns.dense


def with_dense_part(columns: Columns, dense: np.ndarray) -> Columns:
    """Replace the columns that are not sparse."""
    return dense if isinstance(columns, np.ndarray) else replace(columns, dense=dense)


def sparse_marks(columns: Columns) -> np.ndarray:
    """Mark the columns that are held sparse."""
    return np.zeros(len(columns), bool) if isinstance(columns, np.ndarray) else columns.is_sparse


def exclusive_marks(columns: Columns) -> np.ndarray:
    """Mark the columns that are known to have no row in common."""
    return np.zeros(len(columns), bool) if isinstance(columns, np.ndarray) else columns.is_exclusive


def row_width(columns: Columns) -> int:
    """Return how many numbers are held for an average row."""
    if isinstance(columns, np.ndarray):
        return len(columns)
    return len(columns.dense) + 1 + 2 * columns.sparse.nnz // max(columns.shape[1], 1)
