"""Errors, agreement and proper scores for ordered labels.

Every function takes the caller's own labels and works on their ranks. The order comes from
``class_order``, or else from an ordered Categorical, or else from the numbers that occur.
Two pandas objects are aligned by index.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa

from ordstat import options
from ordstat.data.columns import Labels, label_key, read_labels, read_numbers
from ordstat.data.levels import order_labels
from ordstat.data.table import Table
from ordstat.distribution import OrdinalDistribution, statistics
from ordstat.distribution.names import is_unnamed
from ordstat.exceptions import DataWarning, MissingDataError, SizeError, warn

__all__ = [
    "accuracy_within",
    "kendall_tau",
    "linear_kappa",
    "log_loss",
    "macro_mean_absolute_rank_error",
    "mean_absolute_rank_error",
    "quadratic_kappa",
    "ranked_probability_score",
    "spearman",
]

MAX_KAPPA_LEVELS = 5_000


def mean_absolute_rank_error(
    y_true: Any, y_pred: Any, *, class_order: Any = None, sample_weight: Any = None
) -> float:
    """Return the mean number of levels between the true and the predicted label.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    class_order : list or str, optional
        Every level, lowest first.
    sample_weight : array_like, optional

    Returns
    -------
    float
        0 is best.
    """
    ranks = _Ranks.read(y_true, y_pred, class_order, sample_weight)
    return float(np.average(ranks.distances(), weights=ranks.weights))


def macro_mean_absolute_rank_error(
    y_true: Any, y_pred: Any, *, class_order: Any = None, sample_weight: Any = None
) -> float:
    """Return the rank error averaged over the true levels, so that rare ones count as much.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels. A level with no true row is left out of the average.
    class_order : list or str, optional
    sample_weight : array_like, optional

    Returns
    -------
    float
        0 is best.
    """
    ranks = _Ranks.read(y_true, y_pred, class_order, sample_weight)
    sizes = np.bincount(ranks.true, ranks.weights)
    errors = np.bincount(ranks.true, ranks.weights * ranks.distances())
    return float(np.mean(errors[sizes > 0] / sizes[sizes > 0]))


def accuracy_within(
    y_true: Any, y_pred: Any, t: int = 1, *, class_order: Any = None, sample_weight: Any = None
) -> float:
    """Return the share of predictions within `t` levels of the truth.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    t : int, default 1
        0 gives plain accuracy.
    class_order : list or str, optional
    sample_weight : array_like, optional

    Returns
    -------
    float
        1 is best.
    """
    t = options.whole_number("t", t, 0)
    ranks = _Ranks.read(y_true, y_pred, class_order, sample_weight)
    return float(np.average(ranks.distances() <= t, weights=ranks.weights))


def linear_kappa(
    y_true: Any, y_pred: Any, *, class_order: Any = None, sample_weight: Any = None
) -> float:
    """Return Cohen's kappa, with disagreements weighted by their distance in levels.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    class_order : list or str, optional
    sample_weight : array_like, optional

    Returns
    -------
    float
        1 is best and 0 is chance. NaN if both hold one and the same level throughout.
    """
    return _Ranks.read(y_true, y_pred, class_order, sample_weight).kappa("linear")


def quadratic_kappa(
    y_true: Any, y_pred: Any, *, class_order: Any = None, sample_weight: Any = None
) -> float:
    """Return Cohen's kappa, with disagreements weighted by their squared distance in levels.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    class_order : list or str, optional
    sample_weight : array_like, optional

    Returns
    -------
    float
        1 is best and 0 is chance. NaN if both hold one and the same level throughout.
    """
    return _Ranks.read(y_true, y_pred, class_order, sample_weight).kappa("quadratic")


def kendall_tau(y_true: Any, y_pred: Any, *, class_order: Any = None) -> float:
    """Return Kendall's tau-b, which allows for ties.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    class_order : list or str, optional

    Returns
    -------
    float
        From -1 to 1. NaN if either holds only one level.
    """
    return _Ranks.read(y_true, y_pred, class_order).correlation(stats.kendalltau)


def spearman(y_true: Any, y_pred: Any, *, class_order: Any = None) -> float:
    """Return Spearman's rank correlation, with tied rows at their mean rank.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    class_order : list or str, optional

    Returns
    -------
    float
        From -1 to 1. NaN if either holds only one level.
    """
    return _Ranks.read(y_true, y_pred, class_order).correlation(stats.spearmanr)


def ranked_probability_score(
    y_true: Any,
    y_prob: Any,
    *,
    class_order: Any = None,
    sample_weight: Any = None,
    normalize: bool = False,
) -> float:
    """Return the mean over rows of the squared errors of P(y <= k), summed over the cuts.

    Parameters
    ----------
    y_true : array_like
        Labels.
    y_prob : array_like, DataFrame or OrdinalDistribution
        A column per level. An array's are lowest first. A DataFrame's are matched by name,
        and give the order if nothing else does.
    class_order : list or str, optional
    sample_weight : array_like, optional
    normalize : bool, default False
        Divide by the number of cuts, so that the worst score is 1.

    Returns
    -------
    float
        0 is best.
    """
    true, p, weights = _read_forecast(y_true, y_prob, class_order, sample_weight)
    errors = statistics.at_most(p) - (true[:, None] <= np.arange(p.shape[1]))
    score = np.average(np.einsum("ik,ik->i", errors, errors), weights=weights)
    return float(score / (p.shape[1] - 1) if options.flag("normalize", normalize) else score)


def log_loss(
    y_true: Any,
    y_prob: Any,
    *,
    class_order: Any = None,
    sample_weight: Any = None,
    floor: float = 0.0,
) -> float:
    """Return the mean negative natural logarithm of the true level's probability.

    Parameters
    ----------
    y_true : array_like
        Labels.
    y_prob : array_like, DataFrame or OrdinalDistribution
        A column per level. An array's are lowest first. A DataFrame's are matched by name,
        and give the order if nothing else does.
    class_order : list or str, optional
    sample_weight : array_like, optional
    floor : float, default 0
        The least probability to count. Without one, a true level that was given probability
        0 makes the loss infinite.

    Returns
    -------
    float
        0 is best.
    """
    true, p, weights = _read_forecast(y_true, y_prob, class_order, sample_weight)
    given = np.maximum(p[np.arange(len(p)), true], options.non_negative("floor", floor))
    with np.errstate(divide="ignore"):
        return float(np.average(-np.log(given[weights > 0]), weights=weights[weights > 0]))


class _Ranks(NamedTuple):
    """True and predicted labels as positions in their common order."""

    true: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray

    @classmethod
    def read(cls, y_true: Any, y_pred: Any, class_order: Any, weights: Any = None) -> "_Ranks":
        true, rows = _read_truth(y_true)
        predicted = _complete("y_pred", read_labels("y_pred", rows.align("y_pred", y_pred)))
        if class_order is None:
            class_order = _common_order(true, predicted)
        return cls(
            order_labels("y_true", true, class_order)[0].codes,
            order_labels("y_pred", predicted, class_order)[0].codes,
            _read_weights(rows, weights),
        )

    def distances(self) -> np.ndarray:
        return np.abs(self.true - self.predicted)

    def kappa(self, weighting: str) -> float:
        size = max(self.true.max(), self.predicted.max()) + 1
        if size > MAX_KAPPA_LEVELS:
            raise SizeError(
                f"Kappa takes at most {MAX_KAPPA_LEVELS:,} levels, not {size:,}. Group them."
            )
        table = np.bincount(self.true * size + self.predicted, self.weights, size * size)
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(
                cohens_kappa(table.reshape(size, size), wt=weighting, return_results=False)
            )

    def correlation(self, measure: Any) -> float:
        both_vary = np.ptp(self.true) and np.ptp(self.predicted)
        return float(measure(self.true, self.predicted).statistic) if both_vary else np.nan


def _read_truth(y_true: Any) -> tuple[Labels, Table]:
    """Return the true labels, and their rows as something to align the rest with."""
    true = _complete("y_true", read_labels("y_true", y_true))
    if not len(true):
        raise ValueError("y_true is empty, so there is nothing to score.")
    is_pandas = isinstance(y_true, pd.Series | pd.DataFrame)
    return true, Table(y_true if is_pandas else true.codes, "y_true")


def _complete(name: str, labels: Labels) -> Labels:
    _refuse_missing(name, labels.codes < 0)
    return labels


def _refuse_missing(name: str, missing: np.ndarray) -> None:
    if missing.any():
        raise MissingDataError(
            f"{name} is missing in {missing.sum():,} row(s). Drop those rows before scoring."
        )


def _read_weights(rows: Table, given: Any) -> np.ndarray:
    if given is None:
        return np.ones(rows.n_rows)
    weights = read_numbers("sample_weight", rows.align("sample_weight", given))
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("sample_weight must be finite and non-negative, and not all zero.")
    return weights


def _common_order(true: Labels, predicted: Labels) -> list:
    """Take the order of an ordered Categorical, or else sort the numbers in either column."""
    stated = [column.labels for column in (true, predicted) if column.ordered]
    if stated:
        keys = [[label_key(label) for label in labels] for labels in stated]
        longest = max(keys, key=len)
        if any([key for key in longest if key in set(each)] != each for each in keys):
            raise ValueError("y_true and y_pred order their levels differently. Pass class_order.")
        return max(stated, key=len)
    seen, guessed = _numbers("y_true", true), _numbers("y_pred", predicted)
    order = sorted(seen | guessed)
    if all(level % 1 == 0 for level in seen) and any(level % 1 for level in guessed):
        raise ValueError(
            "y_pred has fractions, but y_true has whole numbers. Round scores to labels first, "
            "or pass class_order if those are levels too."
        )
    steps = np.diff(np.array(order, float))
    if len(steps) and steps.min() == 1 and len(steps) < steps.sum() <= 2 * len(order):
        warn(
            f"The labels that occur ({options.listing(order)}) skip some numbers, and are ranked "
            "as if those were not levels. Pass class_order to say which levels there are.",
            DataWarning,
        )
    return order


def _numbers(name: str, column: Labels) -> set[Any]:
    """Return the labels that occur as numbers, or ask for class_order if any is a word."""
    return {label_key(label) for label in order_labels(name, column)[0].labels}


def _read_forecast(
    y_true: Any, y_prob: Any, class_order: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the true positions, the probabilities in the levels' order, and the weights."""
    true, rows = _read_truth(y_true)
    names = None
    if isinstance(y_prob, OrdinalDistribution):
        names, y_prob = y_prob.levels, y_prob.probabilities
        y_prob = y_prob if isinstance(y_prob, pd.DataFrame) else np.atleast_2d(y_prob)
    elif isinstance(y_prob, pd.DataFrame) and not is_unnamed(y_prob.columns):
        names = list(y_prob.columns)
    if np.ndim(y_prob) != 2:
        raise ValueError("y_prob must have a row for each label and a column for each level.")
    y_prob = rows.align("y_prob", y_prob)
    if names is not None:
        y_prob = pd.DataFrame(np.asarray(y_prob), columns=names)
        if class_order is None and not (true.ordered and len(true.labels) == len(names)):
            class_order = names
    ordered = order_labels("y_true", true, class_order)[0]
    if len(ordered.labels) != np.shape(y_prob)[1]:
        raise ValueError(
            f"y_prob has {np.shape(y_prob)[1]} columns, but {len(ordered.labels)} level(s) are "
            f"known: {options.listing(ordered.labels)}. Pass class_order, with a level per column."
        )
    p = np.asarray(OrdinalDistribution(y_prob, ordered.labels))
    _refuse_missing("y_prob", np.isnan(p[:, 0]))
    if names is None and all(isinstance(label, str) for label in ordered.labels):
        _warn_if_alphabetical(ordered, p)
    return ordered.codes, p, _read_weights(rows, sample_weight)


def _warn_if_alphabetical(true: Labels, p: np.ndarray) -> None:
    """Catch scikit-learn's column order, by the truth being clearly likelier under it."""
    rows, ranks = np.arange(len(p)), np.argsort(np.argsort(true.labels))
    gains = p[rows, ranks[true.codes]] - p[rows, true.codes]
    if len(p) >= 20 and gains.mean() > 2 * gains.std() / np.sqrt(len(p)):
        warn(
            "y_prob's columns are read lowest level first, but look alphabetical, as those of "
            "predict_proba are. Pass pd.DataFrame(y_prob, columns=classifier.classes_).",
            DataWarning,
        )
