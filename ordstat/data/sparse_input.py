"""SciPy matrices and pandas frames of sparse columns, as a model matrix."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.data.columns import read_numbers
from ordstat.linalg.columns import MAX_EXPANDED_CELLS, Columns, SplitColumns, SplitMatrix, to_sparse

# A sparse matrix is made dense if it is within one of these limits on (columns, cells).
_NARROW = ((100, MAX_EXPANDED_CELLS), (1_000, 10_000_000))


def is_narrow(n_rows: int, n_columns: int) -> bool:
    """Tell whether a sparse matrix is as cheap to fit once it is written out.

    Parameters
    ----------
    n_rows, n_columns : int
        Its shape.

    Returns
    -------
    bool
        Whether it is.
    """
    return any(n_columns <= columns and n_rows * n_columns <= cells for columns, cells in _NARROW)


def read_scipy(matrix: Any, argument: str) -> sparse.csr_array:
    """Copy a SciPy matrix or array of any format, with one float for each stored cell.

    Parameters
    ----------
    matrix : sparse matrix or array
        Rows by columns, or one column. It is not changed.
    argument : str
        What messages call it.

    Returns
    -------
    csr_array
        With sorted indices, and no duplicates or stored zeros.
    """
    if matrix.ndim > 2:
        raise ValueError(f"{argument} must be rows by columns, but has shape {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{argument} must hold real numbers, but has the type {matrix.dtype}.")
    own = sparse.csr_array(matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix, copy=True)
    own.sum_duplicates()  # in the caller's type, as toarray() adds them
    own.eliminate_zeros()
    index_type = sparse.get_index_dtype(maxval=max(own.nnz, *own.shape))
    indices, starts = (part.astype(index_type, copy=False) for part in (own.indices, own.indptr))
    return sparse.csr_array((own.data.astype(float, copy=False), indices, starts), own.shape)


def read_frame(frame: pd.DataFrame) -> sparse.csr_array:
    """Gather a frame's numeric columns, of which any may be sparse.

    Parameters
    ----------
    frame : DataFrame
        A sparse column whose fill value is NaN is missing wherever it has no entry.

    Returns
    -------
    csr_array
        As :func:`read_scipy` gives it.
    """
    rows, values = zip(*(_entries(*each) for each in frame.items()), strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    entries = np.concatenate(values, dtype=float), np.concatenate(rows), starts
    return read_scipy(sparse.csc_array(entries, frame.shape), "exog")


def _entries(name: Any, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    array = column.array
    if isinstance(array, pd.arrays.SparseArray) and pd.notna(fill := array.fill_value) and not fill:
        return array.sp_index.indices, array.sp_values
    values = read_numbers(repr(name), column)
    return np.flatnonzero(values), values[values != 0]


def split(matrix: sparse.csr_array) -> SplitMatrix:
    """Hold the columns that are mostly filled in an array, where they can be centred.

    Parameters
    ----------
    matrix : csr_array
        Rows by columns, as :func:`read_scipy` gives it.

    Returns
    -------
    SplitMatrix
        With the same entries.
    """
    n_rows, n_columns = matrix.shape
    is_sparse = np.bincount(matrix.indices, minlength=n_columns) <= max(n_rows // 2, 10)
    if is_sparse.all():
        return SplitColumns.of_sparse(matrix.T).T
    dense, rest = matrix[:, ~is_sparse].T.toarray(order="C"), matrix[:, is_sparse].T
    return SplitColumns(dense, rest, is_sparse, np.zeros(n_columns, bool)).T


def entries_by_column(
    columns: Columns, positions: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Go through some columns, without writing out those that are sparse.

    Parameters
    ----------
    columns : ndarray or SplitColumns
        Columns by rows.
    positions : ndarray of int
        Which of them.

    Yields
    ------
    tuple
        A column's position, the rows in which it is not zero, and its values there.
    """
    if isinstance(columns, np.ndarray):
        for position in positions.tolist():
            rows = np.flatnonzero(columns[position])
            yield position, rows, columns[position, rows]
    elif len(positions):
        chosen = to_sparse(columns[positions]).tocsr()
        for position, (first, end) in zip(positions.tolist(), pairwise(chosen.indptr), strict=True):
            yield position, chosen.indices[first:end], chosen.data[first:end]


def blank_rows(matrix: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """Put NaN in the first column of some rows, which is where a missing row is looked for.

    Parameters
    ----------
    matrix : csr_array
        Rows by columns.
    rows : ndarray of int
        The positions of the rows.

    Returns
    -------
    csr_array
        A new matrix.
    """
    return matrix + sparse.csr_array((np.full(len(rows), np.nan), (rows, 0 * rows)), matrix.shape)
