"""Errors, agreement and proper scores for ordered labels.

Every function takes the caller's own labels and works on their ranks. The order comes from
``class_order``, or else from an ordered Categorical, or else from the numbers that occur.
Two pandas objects are aligned by index, unless the predictions' index may be mere row numbers.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa

from ordstat import options
from ordstat.data.columns import Labels, label_key, read_labels, read_numbers, sort_key
from ordstat.data.levels import order_labels
from ordstat.data.table import Table
from ordstat.distribution import OrdinalDistribution, statistics
from ordstat.distribution.names import is_number, is_unnamed, levels_of_columns, positions_by_name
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

MAX_TABLE_LEVELS = 5_000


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
        How many times each row counts.

    Returns
    -------
    float
        0 is best.

    Notes
    -----
    The mean of ``abs(i - j)``, for the true label's rank i and the predicted label's rank j.

    References
    ----------
    Baccianella, S., Esuli, A. and Sebastiani, F. (2009). Evaluation measures for ordinal
    regression. *Ninth International Conference on Intelligent Systems Design and Applications*.

    Examples
    --------
    >>> mean_absolute_rank_error(["low", "high"], ["mid", "low"], class_order="low, mid, high")
    1.5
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
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.

    Returns
    -------
    float
        0 is best.

    Notes
    -----
    The mean of ``abs(i - j)`` within each true rank i, and then the plain mean of those.

    References
    ----------
    Baccianella, S., Esuli, A. and Sebastiani, F. (2009). Evaluation measures for ordinal
    regression. *Ninth International Conference on Intelligent Systems Design and Applications*.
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
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.

    Returns
    -------
    float
        1 is best.

    Notes
    -----
    The mean of ``abs(i - j) <= t``, for the true rank i and the predicted rank j.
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
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.

    Returns
    -------
    float
        1 is best and 0 is chance. NaN if both hold one and the same level throughout.

    Notes
    -----
    ``1 - sum(w * O) / sum(w * E)``, with ``w[i, j] = abs(i - j)``. O is the table of true
    against predicted ranks, and E is what its margins give under independence.

    References
    ----------
    Cohen, J. (1968). Weighted kappa: nominal scale agreement with provision for scaled
    disagreement or partial credit. *Psychological Bulletin*, 70, 213-220.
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
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.

    Returns
    -------
    float
        1 is best and 0 is chance. NaN if both hold one and the same level throughout.

    Notes
    -----
    ``1 - sum(w * O) / sum(w * E)``, with ``w[i, j] = (i - j)**2``. O is the table of true
    against predicted ranks, and E is what its margins give under independence.

    References
    ----------
    Cohen, J. (1968). Weighted kappa: nominal scale agreement with provision for scaled
    disagreement or partial credit. *Psychological Bulletin*, 70, 213-220.
    """
    return _Ranks.read(y_true, y_pred, class_order, sample_weight).kappa("quadratic")


def kendall_tau(
    y_true: Any, y_pred: Any, *, class_order: Any = None, sample_weight: Any = None
) -> float:
    """Return Kendall's tau-b, which allows for ties.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    class_order : list or str, optional
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.

    Returns
    -------
    float
        From -1 to 1. NaN if either holds only one level.

    Notes
    -----
    ``(C - D) / sqrt(U * V)``, where C and D count the concordant and discordant pairs of rows,
    and U and V the pairs that are not tied in `y_true` and in `y_pred`.

    References
    ----------
    Kendall, M. G. (1945). The treatment of ties in ranking problems. *Biometrika*, 33, 239-251.
    """
    return _Ranks.read(y_true, y_pred, class_order, sample_weight).kendall_tau()


def spearman(
    y_true: Any, y_pred: Any, *, class_order: Any = None, sample_weight: Any = None
) -> float:
    """Return Spearman's rank correlation, with tied rows at their mean rank.

    Parameters
    ----------
    y_true, y_pred : array_like
        Labels.
    class_order : list or str, optional
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.

    Returns
    -------
    float
        From -1 to 1. NaN if either holds only one level.

    Notes
    -----
    Pearson's correlation between the midranks of the rows in `y_true` and in `y_pred`.

    References
    ----------
    Spearman, C. (1904). The proof and measurement of association between two things. *American
    Journal of Psychology*, 15, 72-101.
    """
    return _Ranks.read(y_true, y_pred, class_order, sample_weight).spearman()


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
        A column per level. An array's are lowest first. A DataFrame's are matched by name.
        For a classifier, pass :func:`ordstat.sklearn.predict_distribution`.
    class_order : list or str, optional
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.
    normalize : bool, default False
        Divide by the number of cuts, so that the worst score is 1.

    Returns
    -------
    float
        0 is best.

    Notes
    -----
    A row with true rank i scores the sum over k of ``(P(y <= k) - (i <= k))**2``.

    References
    ----------
    Epstein, E. S. (1969). A scoring system for probability forecasts of ranked categories.
    *Journal of Applied Meteorology*, 8, 985-987.

    Examples
    --------
    >>> ranked_probability_score(["low"], [[0.5, 0.5, 0.0]], class_order="low, mid, high")
    0.25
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
        A column per level. An array's are lowest first. A DataFrame's are matched by name.
        For a classifier, pass :func:`ordstat.sklearn.predict_distribution`.
    class_order : list or str, optional
        Every level, lowest first.
    sample_weight : array_like, optional
        How many times each row counts.
    floor : float, default 0
        The least probability to count. Without one, a true level that was given probability
        0 makes the loss infinite.

    Returns
    -------
    float
        0 is best.

    Notes
    -----
    A row with true rank i scores ``-log(max(p[i], floor))``. The order plays no part.
    """
    true, p, weights = _read_forecast(y_true, y_prob, class_order, sample_weight, needs_order=False)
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
        predicted = _complete("y_pred", read_labels("y_pred", _align(rows, "y_pred", y_pred)))
        if class_order is None:
            class_order = _common_order(true, predicted)
        return cls(
            order_labels("y_true", true, class_order)[0].codes,
            order_labels("y_pred", predicted, class_order)[0].codes,
            _read_weights(rows, weights),
        )

    def distances(self) -> np.ndarray:
        return np.abs(self.true - self.predicted)

    def table(self) -> np.ndarray:
        """Add up the weights by true and predicted rank."""
        size = max(self.true.max(), self.predicted.max()) + 1
        if size > MAX_TABLE_LEVELS:
            raise SizeError(
                f"Kappa and a weighted tau take at most {MAX_TABLE_LEVELS:,} levels, not "
                f"{size:,}. Group them."
            )
        cells = np.bincount(self.true * size + self.predicted, self.weights, size * size)
        return cells.reshape(size, size)

    def kappa(self, weighting: str) -> float:
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(cohens_kappa(self.table(), wt=weighting, return_results=False))

    def both_vary(self) -> bool:
        counted = self.weights > 0
        return bool(np.ptp(self.true[counted]) and np.ptp(self.predicted[counted]))

    def kendall_tau(self) -> float:
        if not self.both_vary():
            return np.nan
        if not np.ptp(self.weights):  # SciPy takes no weights, but any number of levels.
            return float(stats.kendalltau(self.true, self.predicted).statistic)
        table = self.table() / self.weights.sum()
        # Both sides of the ratio count each pair twice.
        concordance = np.sum(table * _below_less_above(_below_less_above(table).T).T)
        untied = [1 - np.sum(table.sum(axis=axis) ** 2) for axis in (0, 1)]
        return float(concordance / np.sqrt(np.prod(untied)))

    def spearman(self) -> float:
        if not self.both_vary():
            return np.nan
        shares = self.weights / self.weights.sum()
        # These are the midranks, centred and rescaled.
        a, b = (_below_less_above(np.bincount(x, shares))[x] for x in (self.true, self.predicted))
        return float(np.clip(shares @ (a * b) / np.sqrt((shares @ a**2) * (shares @ b**2)), -1, 1))


def _below_less_above(weights: np.ndarray) -> np.ndarray:
    """Return the weight before each position on the first axis, less the weight after it."""
    return 2 * weights.cumsum(axis=0) - weights - weights.sum(axis=0)


def _align(rows: Table, name: str, predicted: Any) -> Any:
    """Match predictions to the true labels, where an index of 0, 1, ... may label nothing.

    That is the index that pandas gives to a classifier's output when it is wrapped.
    """
    index = rows.index
    is_numbered = isinstance(predicted, pd.Series | pd.DataFrame) and is_unnamed(predicted.index)
    if index is None or not is_numbered or len(predicted) != len(index):
        return rows.align(name, predicted)
    if not index.equals(predicted.index) and index.isin(predicted.index).all():
        raise ValueError(
            f"y_true's rows are shuffled, but {name} has the default index 0, 1, ..., so the rows "
            "could match by position or by label. If they are in the same order, pass "
            f"{name}.set_axis(y_true.index). If not, pass {name}.loc[y_true.index]."
        )
    return predicted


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
    # Each side may have its own rounding of a level.
    order = order_labels("y_true", sorted(seen | guessed))[0].labels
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
    y_true: Any, y_prob: Any, class_order: Any, sample_weight: Any, needs_order: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the true positions, the probabilities in the levels' order, and the weights."""
    true, rows = _read_truth(y_true)
    names = own_order = None
    if isinstance(y_prob, OrdinalDistribution):
        names = own_order = y_prob.levels
        y_prob = y_prob.probabilities
        y_prob = y_prob if isinstance(y_prob, pd.DataFrame) else np.atleast_2d(y_prob)
    elif hasattr(y_prob, "columns") and not is_unnamed(y_prob.columns):
        names = y_prob.columns
    if np.ndim(y_prob) != 2:
        raise ValueError("y_prob must have a row for each label and a column for each level.")
    y_prob = np.asarray(_align(rows, "y_prob", y_prob))
    if names is not None and class_order is None:
        if not (true.ordered and positions_by_name(names, true.labels)):
            class_order = own_order or _order_of_columns(names, needs_order)
        elif len(names) < len(true.labels):
            # A category that neither side uses is not a level.
            used = {*map(label_key, names), *map(label_key, true.without_unused().labels)}
            class_order = [label for label in true.labels if label_key(label) in used]
    ordered = order_labels("y_true", true, class_order)[0]
    if names is None and len(ordered.labels) != y_prob.shape[1]:
        raise ValueError(
            f"y_prob has {y_prob.shape[1]} columns, but {len(ordered.labels)} level(s) are "
            f"known: {options.listing(ordered.labels)}. Pass class_order, with a level per column."
        )
    if names is not None and list(names) != ordered.labels:
        y_prob = pd.DataFrame(y_prob, columns=pd.Index(list(names), object))
    p = np.asarray(OrdinalDistribution(y_prob, ordered.labels))
    _refuse_missing("y_prob", np.isnan(p[:, 0]))
    if names is None:
        _warn_if_sorted(ordered, p)
    return ordered.codes, p, _read_weights(rows, sample_weight)


def _order_of_columns(columns: Any, needs_order: bool) -> list:
    """Take the order of a frame's columns, unless a classifier may merely have sorted them."""
    labels = levels_of_columns(columns)
    are_words = all(isinstance(x, str) for x in labels) and not all(map(is_number, labels))
    if needs_order and are_words and len(labels) > 2 and labels == sorted(labels):
        raise ValueError(
            f"y_prob's columns ({options.listing(labels)}) are in alphabetical order, as a "
            "classifier's are, which need not be the order of the levels. Pass class_order."
        )
    return labels


def _warn_if_sorted(true: Labels, p: np.ndarray) -> None:
    """Catch scikit-learn's column order, by the truth being clearly likelier under it."""
    ranks = np.argsort(sorted(range(p.shape[1]), key=lambda level: sort_key(true.labels[level])))
    if len(p) < 20 or (np.diff(ranks) > 0).all():
        return
    rows = np.arange(len(p))
    gains = p[rows, ranks[true.codes]] - p[rows, true.codes]
    if gains.mean() > 2 * gains.std() / np.sqrt(len(p)):
        warn(
            "y_prob's columns are read lowest level first, but look alphabetical, as those of "
            "predict_proba are. Pass ordstat.sklearn.predict_distribution(classifier, X).",
            DataWarning,
        )
