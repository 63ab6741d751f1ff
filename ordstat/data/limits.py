"""The size limits of a model matrix."""

from ordstat.exceptions import SizeError

MAX_COLUMNS = 5_000
# An array of this size takes 0.64 GB, and some steps hold five of them.
MAX_CELLS = 80_000_000
# No step holds more than three model matrices, or tables of probabilities.
MAX_TABLE_CELLS = 150_000_000
# Past this many columns, the matrices over the parameters take much of the memory too.
_WIDE = 2_000
# Rows times cuts, where they are taken a block at a time.
MAX_TERMS = 1_000_000_000
MAX_CATEGORIES = 100_000
# A factor with this many categories is held sparse, and so then are smaller ones beside it.
MANY_CATEGORIES, SEVERAL_CATEGORIES = 100, 10


def most_cells(n_columns: int) -> int:
    """Return the limit on the cells of a dense model matrix.

    Parameters
    ----------
    n_columns : int
        Its columns.

    Returns
    -------
    int
        Rows times columns.
    """
    return MAX_TABLE_CELLS if n_columns <= _WIDE else MAX_CELLS


def refuse_large_basis(n_rows: int, n_columns: int) -> None:
    """Raise if a spline basis is past the limits, before any memory is spent on it.

    Parameters
    ----------
    n_rows, n_columns : int
        The shape that the basis would have.
    """
    if n_columns > MAX_COLUMNS or n_rows * n_columns > most_cells(n_columns):
        raise SizeError(
            f"The spline would have {n_rows:,} rows and {n_columns:,} columns. The limits are "
            f"{MAX_COLUMNS:,} columns and {most_cells(n_columns):,} cells. Use a smaller df."
        )
