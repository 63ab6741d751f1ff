"""Turning any model's level probabilities into what the caller asked for.

Probabilities have a row per case, all NaN if it is missing, and a column per fitted level.
An `index` of None gives arrays, and any other gives pandas objects.
"""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.levels import Levels
from ordstat.distribution import OrdinalDistribution, statistics
from ordstat.distribution.grid import level_index
from ordstat.options import choose

OUTPUTS = ("prob", "cumprob", "exceedance", "label", "mode", "median")


def present(probabilities: np.ndarray, which: str, levels: Levels, index: pd.Index | None) -> Any:
    """Turn level probabilities into one kind of prediction.

    Parameters
    ----------
    probabilities : ndarray of shape (n_rows, n_fitted_levels)
        The model's probabilities.
    which : {"prob", "cumprob", "exceedance", "label", "mode", "median"}
        ``P(y = level)``, ``P(y <= level)`` or ``P(y >= level)`` for every declared level; the
        most probable label (also "mode"); or the median label.
    levels : Levels
        The outcome's levels.
    index : Index or None
        The rows' labels.

    Returns
    -------
    ndarray, Series or DataFrame
        It may share memory with `probabilities`.
    """
    which = choose("which", which, OUTPUTS)
    if which in ("label", "mode"):
        return levels.decode(statistics.mode(probabilities), index)
    if which == "median":
        return levels.decode(statistics.quantile(probabilities, 0.5), index)
    table = levels.widen(probabilities)
    if which == "cumprob":
        table = statistics.at_most(table)
    elif which == "exceedance":  # Summed from the top, so that a small tail keeps its digits.
        table = statistics.at_most(table[:, ::-1])[:, ::-1]
    if index is None:
        return table
    return pd.DataFrame(table, index, level_index(levels.labels), copy=False)


def distribution(
    probabilities: np.ndarray, levels: Levels, index: pd.Index | None
) -> OrdinalDistribution:
    """Make the distribution over every declared level.

    Parameters
    ----------
    probabilities : ndarray of shape (n_rows, n_fitted_levels)
        The model's probabilities, which the result takes over.
    levels : Levels
        The outcome's levels.
    index : Index or None
        The rows' labels.

    Returns
    -------
    OrdinalDistribution
        A distribution for each row.
    """
    return OrdinalDistribution.from_valid(levels.widen(probabilities), levels.labels, index)
