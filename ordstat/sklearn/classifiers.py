"""The linear and the neural ordinal model as scikit-learn classifiers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags

from ordstat.estimation.problem import LOSSES
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.neural import NeuralOrdinalModel
from ordstat.options import choose
from ordstat.sklearn.base import BaseOrdinalClassifier


class OrdinalClassifier(BaseOrdinalClassifier):
    """:class:`~ordstat.GeneralizedOrdinalModel` as a scikit-learn classifier.

    Parameters
    ----------
    class_order : list or str, optional
        Every level, lowest first. Not needed for numbers or an ordered Categorical.
    link, loss, margin, free_features, allow_crossing, threshold_structure
        As in the model.
    alpha : float, default 1
        The strength of the L2 penalty. Unlike the model's, it is positive by default, so
        that a separated fold still has a fit. 0 gives maximum likelihood.
    prediction : {"mode", "median"}, default "mode"
        The mode has the best accuracy, and the median the least rank error. A threshold
        loss has no probabilities, and always predicts by its cuts.
    method, max_iter, tol, learning_rate
        As in the model's ``fit``, where `max_iter` is ``maxiter``.

    Attributes
    ----------
    levels_ : ndarray
        The labels, lowest first.
    classes_ : ndarray
        The labels sorted, as scikit-learn expects: the columns of ``predict_proba``.
    coef_ : ndarray of shape (n_cuts, n_features)
        Each column's slope at each cut.
    results_ : results of GeneralizedOrdinalModel
    n_iter_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        class_order: Any = None,
        link: str = "logit",
        loss: str = "cumulative_link",
        margin: str = "logistic",
        free_features: Any = None,
        alpha: float | None = 1.0,
        allow_crossing: bool = True,
        threshold_structure: str = "flexible",
        prediction: str = "mode",
        method: str | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        learning_rate: float | None = None,
    ) -> None:
        self.class_order = class_order
        self.link = link
        self.loss = loss
        self.margin = margin
        self.free_features = free_features
        self.alpha = alpha
        self.allow_crossing = allow_crossing
        self.threshold_structure = threshold_structure
        self.prediction = prediction
        self.method = method
        self.max_iter = max_iter
        self.tol = tol
        self.learning_rate = learning_rate

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn measures accuracy on three blobs in a triangle, which have no order.
        tags.classifier_tags.poor_score = True
        return tags

    def _has_probabilities(self) -> bool:
        return choose("loss", self.loss, LOSSES) == "cumulative_link"

    def _which(self) -> str:
        which = super()._which()
        return which if self._has_probabilities() else "label"

    def _fit_model(self, y: np.ndarray, X: Any, **data: Any) -> Any:
        model = GeneralizedOrdinalModel(
            y,
            X,
            link=self.link,
            loss=self.loss,
            margin=self.margin,
            free_features=self.free_features,
            alpha=self.alpha,
            allow_crossing=self.allow_crossing,
            threshold_structure=self.threshold_structure,
            **data,
        )
        results = model.fit(
            method=self.method,
            maxiter=self.max_iter,
            tol=self.tol,
            learning_rate=self.learning_rate,
        )
        self.n_iter_ = results.mle_retvals["iterations"]
        slopes = results.effective_coefficients.reindex(columns=model._definition.names.columns)
        self.coef_ = slopes.fillna(0).to_numpy()
        return results


class NeuralOrdinalClassifier(BaseOrdinalClassifier):
    """:class:`~ordstat.NeuralOrdinalModel` as a scikit-learn classifier.

    Parameters
    ----------
    class_order : list or str, optional
        Every level, lowest first. Not needed for numbers or an ordered Categorical.
    head, hidden, activation, alpha
        As in the model.
    prediction : {"mode", "median"}, default "mode"
        The mode has the best accuracy, and the median the least rank error.
    max_iter, tol, learning_rate, batch_size, early_stopping, folds, patience, random_state
        As in the model's ``fit``, where `max_iter` is ``maxiter``.
    verbose : bool, default False
        Show progress.

    Attributes
    ----------
    levels_ : ndarray
        The labels, lowest first.
    classes_ : ndarray
        The labels sorted, as scikit-learn expects: the columns of ``predict_proba``.
    results_ : NeuralOrdinalResults
    n_iter_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        class_order: Any = None,
        head: str = "coral",
        hidden: int | Sequence[int] = 32,
        activation: str = "tanh",
        alpha: float = 1.0,
        prediction: str = "mode",
        max_iter: int = 300,
        tol: float = 1e-3,
        learning_rate: float = 0.03,
        batch_size: int | None = None,
        early_stopping: bool = True,
        folds: int = 5,
        patience: int = 10,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.class_order = class_order
        self.head = head
        self.hidden = hidden
        self.activation = activation
        self.alpha = alpha
        self.prediction = prediction
        self.max_iter = max_iter
        self.tol = tol
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.folds = folds
        self.patience = patience
        self.random_state = random_state
        self.verbose = verbose

    def _fit_model(self, y: np.ndarray, X: Any, **data: Any) -> Any:
        model = NeuralOrdinalModel(
            y,
            X,
            head=self.head,
            hidden=self.hidden,
            activation=self.activation,
            alpha=self.alpha,
            **data,
        )
        results = model.fit(
            random_state=self.random_state,
            maxiter=self.max_iter,
            tol=self.tol,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            early_stopping=self.early_stopping,
            folds=self.folds,
            patience=self.patience,
            disp=bool(self.verbose),
        )
        self.n_iter_ = results.n_iter
        return results
