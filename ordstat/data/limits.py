"""The size limits of a model matrix."""

from ordstat.exceptions import SizeError

MAX_COLUMNS = 5_000
# A matrix of this size takes 0.64 GB, and some steps hold five of them.
MAX_CELLS = 80_000_000
# Rows times cuts, where they are taken a block at a time.
MAX_TERMS = 1_000_000_000
MAX_CATEGORIES = 100_000
# A factor with this many categories is held sparse, and so then are smaller ones beside it.
MANY_CATEGORIES, SEVERAL_CATEGORIES = 100, 10


def refuse_large_basis(n_rows: int, n_columns: int) -> None:
    """Raise if a spline basis is past the limits, before any memory is spent on it.

    Parameters
    ----------
    n_rows, n_columns : int
        The shape that the basis would have.
    """
    if n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
        raise SizeError(
            f"The spline would have {n_rows:,} rows and {n_columns:,} columns. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use a smaller df."
        )
