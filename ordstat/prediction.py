"""Turning any model's level probabilities into what the caller asked for.

Probabilities have a row per case, all NaN if it is missing, and a column per fitted level.
An `index` of None gives arrays, and any other gives pandas objects.
"""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.levels import Levels
from ordstat.distribution import OrdinalDistribution
from ordstat.distribution.target import Target

OUTPUTS = ("prob", "cumprob", "exceedance", "label", "mode", "median", "mean", "quantile")
OPTIONS = ("threshold", "q", "codes")


def present(
    probabilities: np.ndarray, which: str, levels: Levels, index: pd.Index | None, **options: Any
) -> Any:
    """Turn level probabilities into one kind of prediction.

    Parameters
    ----------
    probabilities : ndarray of shape (n_rows, n_fitted_levels)
        The model's probabilities.
    which : str
        One of `OUTPUTS`.
    levels : Levels
        The outcome's levels.
    index : Index or None
        The rows' labels.
    **options
        Any of `OPTIONS`.

    Returns
    -------
    ndarray, Series or DataFrame
        It may share memory with `probabilities`.
    """
    target = Target.read(levels, which, OUTPUTS, **options)
    return labelled(target.of_probabilities(probabilities), target, index)


def labelled(figures: np.ndarray, target: Target, index: pd.Index | None) -> Any:
    """Give predictions the caller's labels.

    Parameters
    ----------
    figures : ndarray of shape (n_rows, n_figures)
        As ``target.of_probabilities`` gives them.
    target : Target
        What was asked for.
    index : Index or None
        The rows' labels.

    Returns
    -------
    ndarray, Series or DataFrame
        It may share memory with `figures`.
    """
    if target.q is not None and target.codes is not None:
        figures = np.append(target.codes, np.nan)[figures]
    elif figures.dtype.kind == "i":
        labels = [target.levels.decode(codes, index) for codes in figures.T]
        if target.columns is None:
            return labels[0]
        if index is None:
            return np.column_stack(labels)
        return pd.DataFrame(
            {q: pd.Series(x).array for q, x in zip(target.columns, labels, strict=True)}, index
        )
    if target.columns is None:
        return figures[:, 0] if index is None else pd.Series(figures[:, 0], index)
    if index is None:
        return figures
    return pd.DataFrame(figures, index, target.columns.rename(None), copy=False)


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
