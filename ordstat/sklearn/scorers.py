"""The ordinal metrics as scikit-learn scorers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest

from ordstat import metrics
from ordstat.data.columns import Labels, read_labels
from ordstat.data.levels import order_labels
from ordstat.options import choose, reject_unknown
from ordstat.sklearn.prediction import decoded_order, predict_distribution, stated_order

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
    """Return the names that :func:`get_scorer` takes.

    Returns
    -------
    list of str
        A name for each function of :mod:`ordstat.metrics`.
    """
    return list(_METRICS)


def get_scorer(name: str, *, class_order: Any = None, **options: Any) -> "_Scorer":
    """Make a scorer for ``scoring=``, which works with any classifier.

    Parameters
    ----------
    name : str
        A function of :mod:`ordstat.metrics`, with ``neg_`` before those that are losses,
        since scikit-learn maximises a score.
    class_order : list or str, optional
        Every level, lowest first. The default is the order of an ordstat classifier in the
        estimator, or of an ordered Categorical, or of the numbers among the classes and labels.
    **options
        For the metric, such as ``t`` for ``accuracy_within``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``. Like scikit-learn's own scorers, it
        has ``set_score_request`` for metadata routing.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, ["low", "low", "mid", "high"]
    >>> scorer = get_scorer("neg_mean_absolute_rank_error", class_order="low, mid, high")
    >>> scorer(DummyClassifier().fit(X, y), X, y)
    -0.75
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


@dataclass(eq=False)
class _Scorer:
    name: str
    class_order: Any
    options: dict[str, Any]
    weight_request: bool | str | None = None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        column = read_labels("y", y)
        metric, order = _METRICS[self.name], self._order(estimator, column)
        if "y_prob" in inspect.signature(metric).parameters:
            predicted: Any = predict_distribution(estimator, X, class_order=order)
        else:
            predicted = np.asarray(estimator.predict(X))
        weights = None if sample_weight is None else np.asarray(sample_weight)
        score = metric(column, predicted, class_order=order, sample_weight=weights, **self.options)
        return -score if self.name.startswith("neg_") else score

    def _order(self, estimator: Any, column: Labels) -> list:
        # Either fold may lack a level that the other has.
        labels = [*column.without_unused().labels, *getattr(estimator, "classes_", [])]
        seen = pd.Index(labels, tupleize_cols=False).to_numpy()
        if self.class_order is not None:
            return decoded_order(self.class_order, seen)
        if stated := stated_order(estimator, seen):
            return stated
        return column.labels if column.ordered else order_labels("y", seen)[0].labels

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether metadata routing is to pass weights to this scorer.

        Parameters
        ----------
        sample_weight : bool, str or None
            True takes them and False declines them. Text takes the metadata of that name.
            None, the initial state, makes passing weights an error.

        Returns
        -------
        self
            The scorer.
        """
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn's routers what this scorer takes.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The request for ``sample_weight``.
        """
        request = MetadataRequest(owner=f"get_scorer({self.name!r})")
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a search with several scorers, which asks each of them by this name."""
        return True
