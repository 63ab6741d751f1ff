"""From ``cv`` and ``groups`` to the rows that each fold trains on and holds out."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.covariance.options import FittedRows
from ordstat.data.training import TrainingData
from ordstat.options import whole_number


class Fold(NamedTuple):
    """Positions among the training rows."""

    train: np.ndarray
    test: np.ndarray


def read_folds(data: TrainingData, cv: Any, groups: Any, random_state: Any) -> list[Fold]:
    """Return the folds of a number, a splitter, a fold label for each row, or pairs of indices."""
    levels = data.require_rows("Cross-validation").response
    codes = None if groups is None else _read_codes(data, "groups", groups)
    if isinstance(cv, numbers.Number):
        n_folds, generator = whole_number("cv", cv, 2), np.random.default_rng(random_state)
        folds = _of_labels(_deal(levels, codes, n_folds, generator))
    elif _is_labels(cv):
        folds = _of_labels(_read_codes(data, "cv", cv))
    elif hasattr(cv, "split"):
        given = {} if codes is None else {"groups": _as_supplied(data, codes, 0)}
        pairs = cv.split(np.zeros((data.n_supplied, 1)), _as_supplied(data, levels, 0), **given)
        folds = _of_pairs(data, pairs)
    elif isinstance(cv, Iterable):
        folds = _of_pairs(data, cv)
    else:
        raise TypeError(
            "cv must be a number of folds, a fold label for each row, a scikit-learn splitter, or "
            f"pairs of training and test indices, not {cv!r}."
        )
    folds = [fold for fold in folds if len(fold.test)]
    if not folds or not all(len(fold.train) for fold in folds):
        raise ValueError("cv needs rows to train on and rows to hold out in every fold.")
    units = np.arange(len(levels)) if codes is None else codes
    if any(np.isin(units[fold.test], units[fold.train]).any() for fold in folds):
        raise ValueError(
            "cv puts a row or a group on both sides of a fold, which would flatter the fit. Pass "
            "a number as cv, or a splitter that respects groups, such as GroupKFold."
        )
    return folds


def among(folds: list[Fold], is_kept: np.ndarray) -> list[Fold]:
    """Return the folds with only the marked rows, by their positions among those."""
    places = np.cumsum(is_kept) - 1
    folds = [Fold(*(places[rows[is_kept[rows]]] for rows in fold)) for fold in folds]
    return [fold for fold in folds if len(fold.test)]


def _is_labels(cv: Any) -> bool:
    if isinstance(cv, list | tuple):
        return bool(cv) and np.isscalar(cv[0])
    return isinstance(cv, str) or getattr(cv, "ndim", 0) == 1


def _read_codes(data: TrainingData, argument: str, values: Any) -> np.ndarray:
    """Number the labels from 0 in order of appearance, as a covariance's groups are read."""
    rows = FittedRows(data, data.nobs, 0)
    return pd.factorize(rows.in_training(rows.read(argument, values).codes))[0]


def _as_supplied(data: TrainingData, values: np.ndarray, filler: int) -> np.ndarray:
    """Spread the training rows' values over all the rows supplied, some of which were dropped."""
    kept, spread = data.require_rows("Cross-validation").positions, np.full(data.n_supplied, filler)
    spread[slice(None) if kept is None else kept] = values
    return spread


def _of_pairs(data: TrainingData, pairs: Iterable) -> list[Fold]:
    """Turn positions among the rows supplied into those among the rows that the model kept."""
    places = _as_supplied(data, np.arange(data.n_rows), -1)
    try:
        found = [(places[train], places[test]) for train, test in pairs]
    except IndexError:
        raise ValueError(
            f"The indices in cv must be positions among the {data.n_supplied:,} rows, from 0."
        ) from None
    return [Fold(train[train >= 0], test[test >= 0]) for train, test in found]


def _of_labels(labels: np.ndarray) -> list[Fold]:
    return [
        Fold(np.flatnonzero(labels != label), np.flatnonzero(labels == label))
        for label in range(labels.max() + 1)
    ]


def _deal(
    levels: np.ndarray, groups: np.ndarray | None, n_folds: int, generator: np.random.Generator
) -> np.ndarray:
    """Give each row a fold, spreading the levels evenly, or else whole groups by their size."""
    keys = levels if groups is None else -np.bincount(groups)
    if len(keys) < n_folds:
        raise ValueError(
            f"cv={n_folds} needs at least {n_folds} {'rows' if groups is None else 'groups'}, and "
            f"there are {len(keys):,}. Use fewer folds."
        )
    shuffled = generator.permutation(len(keys))
    rounds, seats = np.divmod(np.arange(len(keys)), n_folds)
    if groups is not None:  # Dealing back and forth evens out the folds' sizes.
        seats = np.where(rounds % 2, n_folds - 1 - seats, seats)
    labels = np.empty(len(keys), int)
    labels[shuffled[np.argsort(keys[shuffled], kind="stable")]] = seats
    return labels if groups is None else labels[groups]
