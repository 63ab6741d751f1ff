"""The limit on matrices over the parameters."""

from ordstat.exceptions import SizeError

MAX_DENSE_PARAMETERS = 5_000
# Constraints, bias reduction and profiles hold half as many such matrices again.
MAX_TIED_PARAMETERS = 4_000
# The categories of the largest term, times the other parameters.
MAX_BORDER_CELLS = 80_000_000
# The columns of a matrix-free fit, times the other parameters.
MAX_IMPLICIT_BORDER_CELLS = 30_000_000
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
