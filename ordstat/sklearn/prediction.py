"""Any classifier's probabilities, in the order of the levels."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ordstat.data.levels import order_labels
from ordstat.distribution import OrdinalDistribution
from ordstat.distribution.names import positions_by_name, read_levels
from ordstat.sklearn.target import decode, resembles_codes


def predict_distribution(estimator: Any, X: Any, *, class_order: Any = None) -> OrdinalDistribution:
    """Label the rows and columns of ``predict_proba``, and put the levels in order.

    Parameters
    ----------
    estimator : classifier
        Any fitted classifier, pipeline, search or ensemble.
    X : array_like or DataFrame of shape (n_samples, n_features)
        The features.
    class_order : list or str, optional
        Every level, lowest first. The default is the order of an ordstat classifier in
        `estimator`, or else of numeric classes.

    Returns
    -------
    OrdinalDistribution
        With the index of `X`, if that is a DataFrame. A level that the classifier does not
        know has probability 0.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> prior = DummyClassifier().fit([[0]] * 4, ["low", "low", "mid", "high"])
    >>> predict_distribution(prior, [[0]], class_order="low, mid, high").probabilities.tolist()
    [[0.5, 0.25, 0.25]]
    """
    order = stated_order(estimator, estimator.classes_) if class_order is None else class_order
    classes = order_labels("classes_", estimator.classes_, order)[0]
    given = np.asarray(estimator.predict_proba(X))
    probabilities = np.zeros((len(given), len(classes.labels)))
    np.add.at(probabilities.T, classes.codes, given.T)  # Two spellings may be one level.
    index = X.index if isinstance(X, pd.Series | pd.DataFrame) else None
    return OrdinalDistribution.from_valid(probabilities, classes.labels, index)


def stated_order(estimator: Any, labels: np.ndarray) -> list | None:
    """Return the order of `labels` by an ordstat classifier in `estimator`, if it has one."""
    final = _final(estimator)
    if hasattr(final, "levels_"):
        parts = [final]
    else:
        parts = list(final.get_params().values()) if hasattr(final, "get_params") else []
    orders = [getattr(part, "class_order", None) for part in parts]
    orders = [order for order in orders if order is not None]
    for order in [*orders, getattr(final, "levels_", [])]:
        if positions_by_name(labels.tolist(), read_levels(order)):
            return read_levels(order)
    return decoded_order(orders[0], labels) if orders else None


def decoded_order(class_order: Any, labels: np.ndarray) -> list:
    """Return the order of `labels`, which are codes in a search that a tool has fitted."""
    levels = read_levels(class_order)
    if positions_by_name(labels.tolist(), levels) or not resembles_codes(labels, len(levels)):
        return levels
    return decode(np.unique(labels), class_order)[0]


def _final(estimator: Any) -> Any:
    """Return the classifier inside any pipelines and searches."""
    inner = getattr(estimator, "best_estimator_", None)
    inner = estimator[-1] if isinstance(estimator, Pipeline) else inner
    return estimator if inner is None else _final(inner)
