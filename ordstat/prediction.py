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
    """Return one of `OUTPUTS`, which may share memory with `probabilities`."""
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
    """Return the distribution over every declared level, taking over `probabilities`."""
    return OrdinalDistribution.from_valid(levels.widen(probabilities), levels.labels, index)
