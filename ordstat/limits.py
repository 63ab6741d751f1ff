"""The size limits that several packages share. Any other stands beside its check."""

from ordstat.exceptions import SizeError

# Model matrices, and other arrays over the rows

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

# Matrices over the parameters

MAX_DENSE_PARAMETERS = 5_000
# Constraints, bias reduction and profiles hold more such matrices at once, so theirs is lower.
MAX_TIED_PARAMETERS = 4_000
# The categories of the largest term, times the other parameters.
MAX_BORDER_CELLS = 80_000_000
# The columns of a matrix-free fit, times the other parameters.
MAX_IMPLICIT_BORDER_CELLS = 30_000_000
# The replicates of a resampled covariance, times the parameters.
MAX_REPLICATE_CELLS = 100_000_000


def refuse_too_many(
    size: int, purpose: str, n_cuts: int | None = None, limit: int = MAX_DENSE_PARAMETERS
) -> None:
    """Raise if a full matrix over `size` parameters would be past the limit."""
    if size > limit:
        levels = "" if n_cuts is None else f" with {n_cuts + 1:,} levels"
        raise SizeError(
            f"{purpose} takes {size:,} parameters{levels}, and a matrix "
            f"of {size**2 * 8 / 1e9:,.1f} GB over them. The limit is {limit:,} "
            "parameters. Merge levels, or use or free fewer columns."
        )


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
