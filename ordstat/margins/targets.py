"""What tables of rows and tables of averages have in common, for each kind of target."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ordstat.data.levels import Levels
from ordstat.distribution.target import PROBABILITIES, Target
from ordstat.exceptions import SizeError
from ordstat.limits import MAX_DENSE_PARAMETERS
from ordstat.margins.compression import Compression
from ordstat.margins.curves import Curves
from ordstat.margins.scales import LogitScale, Scale

WHICH = (*PROBABILITIES, "mean", "quantile", "median", "linpred")
_MAX_JACOBIAN_CELLS = 40_000_000


def read_target(levels: Levels, is_freed: bool, which: str, *options: object) -> Target:
    """Check the caller's ``which``, ``threshold``, ``q`` and ``codes``."""
    target = Target.read(levels, which, WHICH, *options)
    if target.which == "linpred" and is_freed:
        return replace(target, columns=pd.Index(levels.cut_names, name="cut"))
    return target


def scale_of(target: Target) -> Scale:
    """Return the scale that keeps a prediction's interval within its possible values."""
    if target.which == "mean" and np.ptp(target.values):
        return LogitScale(target.values.min(), target.values.max())
    return LogitScale() if target.which in PROBABILITIES else Scale()


def is_held_at_zero(table: np.ndarray, levels: Levels) -> np.ndarray:
    """Mark the levels' probabilities at which the delta method does not hold.

    A level between likely ones has no probability only where a constraint or a repair has put it
    at 0.
    """
    if (is_zero := (table < 1e-8) & (levels.counts > 0)).any():
        below = np.cumsum(table, axis=1)
        is_zero &= np.minimum(below, 1 - below) > 1e-4
    return is_zero


def refuse_too_large(
    curves: Curves, target: Target, count: int, purpose: str, compression: Compression | None = None
) -> None:
    """Raise if `count` sets of the target's figures would have too large a Jacobian.

    It has a row for each of the curves' parameters, unless there is a `compression`.
    """
    if target.is_by_level and curves.n_levels > MAX_DENSE_PARAMETERS:
        raise SizeError(
            f"{purpose} gives a figure for each level up to a limit of {MAX_DENSE_PARAMETERS:,}, "
            f'and the outcome has {curves.n_levels:,} levels. Use which="mean", which="quantile" '
            'with q=, or which="exceedance" with threshold=.'
        )
    n_params = curves.n_params if compression is None else compression.size
    if (cells := count * target.size * n_params) > _MAX_JACOBIAN_CELLS:
        raise SizeError(
            f"{purpose} would take the derivatives of {count * target.size:,} figures in "
            f"{n_params:,} parameters ({cells * 8 / 1e9:,.1f} GB); the limit is "
            f"{_MAX_JACOBIAN_CELLS:,} of them. Ask for fewer variables, values, groups or rows, or "
            'for which="mean".'
        )
