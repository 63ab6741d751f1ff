"""The ordinal metrics as scikit-learn scorers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ordstat import metrics
from ordstat.data.columns import read_labels
from ordstat.data.levels import order_labels
from ordstat.options import choose, reject_unknown

_METRICS: dict[str, Callable[..., float]] = {
    "neg_mean_absolute_rank_error": metrics.mean_absolute_rank_error,
    "neg_macro_mean_absolute_rank_error": metrics.macro_mean_absolute_rank_error,
    "accuracy_within": metrics.accuracy_within,
    "linear_kappa": metrics.linear_kappa,
    "quadratic_kappa": metrics.quadratic_kappa,
    "kendall_tau": metrics.kendall_tau,
    "spearman": metrics.spearman,
    "neg_ranked_probability_score": metrics.ranked_probability_score,
    "neg_log_loss": metrics.log_loss,
}


def get_scorer_names() -> list[str]:
    """Return the names that :func:`get_scorer` takes."""
    return list(_METRICS)


def get_scorer(name: str, *, class_order: Any = None, **options: Any) -> Callable[..., float]:
    """Make a scorer for ``scoring=``, which works with any classifier.

    Parameters
    ----------
    name : str
        A function of :mod:`ordstat.metrics`, with ``neg_`` before those that are losses,
        since scikit-learn maximises a score.
    class_order : list or str, optional
        Every level, lowest first. The default is the order of an ordstat classifier, or of
        an ordered Categorical, or of the numbers among the classes and the labels.
    **options
        For the metric, such as ``t`` for ``accuracy_within``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``.
    """
    name = choose("name", name, _METRICS)
    accepted = set(inspect.signature(_METRICS[name]).parameters)
    accepted -= {"y_true", "y_pred", "y_prob", "sample_weight"}
    reject_unknown(set(options) - accepted, sorted(accepted))
    if name == "neg_log_loss":
        # As in scikit-learn: a level that one training fold lacks must not tie every
        # candidate at infinity.
        options.setdefault("floor", np.finfo(float).eps)
    return _Scorer(name, class_order, options)


@dataclass(frozen=True)
class _Scorer:
    name: str
    class_order: Any
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = _METRICS[self.name]
        order = _order(estimator, y) if self.class_order is None else self.class_order
        if "y_prob" in inspect.signature(metric).parameters:
            predicted = _probabilities(estimator, X, order)
        else:
            predicted = np.asarray(estimator.predict(X))
        weights = {} if sample_weight is None else {"sample_weight": np.asarray(sample_weight)}
        score = metric(np.asarray(y), predicted, class_order=order, **weights, **self.options)
        return -score if self.name.startswith("neg_") else score


def _final(estimator: Any) -> Any:
    """Return the classifier inside any pipelines and searches."""
    inner = getattr(estimator, "best_estimator_", None)
    inner = estimator[-1] if isinstance(estimator, Pipeline) else inner
    return estimator if inner is None else _final(inner)


def _order(estimator: Any, y: Any) -> list:
    final = _final(estimator)
    if hasattr(final, "levels_") and final.results_.levels.ordering == "explicit":
        return final.levels_.tolist()
    column = read_labels("y", y)
    if column.ordered:
        return column.labels
    # Either fold may lack a level that the other has.
    seen = [*column.labels, *getattr(estimator, "classes_", [])]
    return order_labels("y", seen)[0].labels


def _probabilities(estimator: Any, X: Any, order: Any) -> np.ndarray:
    """Put the columns in the levels' order, with zeros for any that the classifier lacks."""
    given = np.asarray(estimator.predict_proba(X))
    classes = order_labels("classes_", estimator.classes_, order)[0]
    probabilities = np.zeros((len(given), len(classes.labels)))
    np.add.at(probabilities.T, classes.codes, given.T)
    return probabilities
