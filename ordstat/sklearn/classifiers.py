"""The linear and the neural ordinal model as scikit-learn classifiers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import Tags

from ordstat.families import FAMILIES, Likelihood
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.neural import NeuralOrdinalModel
from ordstat.options import choose
from ordstat.sklearn.base import BaseOrdinalClassifier


class OrdinalClassifier(BaseOrdinalClassifier):
    """:class:`~ordstat.GeneralizedOrdinalModel` as a scikit-learn classifier.

    Parameters
    ----------
    class_order : list or str, optional
        Every level, lowest first, written as in `y`. It is needed unless sorting the labels
        gives their order, as it does for numbers.
    class_weight : dict or "balanced", optional
        A weight for each label, by default 1, which multiplies ``sample_weight``. "balanced"
        gives every class the same total weight.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default "logit"
        The link of the cumulative probabilities.
    loss : str, default "cumulative_link"
        The likelihood or threshold loss, as in the model.
    margin : str, default "logistic"
        The cost that a threshold loss puts on a margin.
    free_features : list, str or dict, optional
        The features that get a slope at each cut, or a pattern of slopes.
    constraints : str, list of str or tuple, optional
        Linear equalities among the parameters, as in the model.
    bias_reduction : bool, default False
        Firth's finite estimates, in place of a penalty. It needs ``alpha=0``.
    alpha : float, default 1
        The strength of the L2 penalty. Unlike the model's, it is positive by default, so
        that a separated fold still has a fit. 0 gives maximum likelihood.
    allow_crossing : bool, default True
        Whether free slopes may make the cumulative curves cross.
    threshold_structure : str, default "flexible"
        A pattern for the cut points, as in the model.
    prediction : {"mode", "median"}, default "mode"
        The mode has the best accuracy, and the median the least rank error. A threshold
        loss has no probabilities, and always predicts by its cuts.
    method : str, optional
        The solver, as in the model's ``fit``.
    max_iter : int, optional
        The most iterations, which is ``maxiter`` in the model's ``fit``.
    tol : float, optional
        The solver's tolerance.
    learning_rate : float, optional
        The step size of Adam.

    Attributes
    ----------
    levels_ : ndarray
        The labels, lowest first.
    classes_ : ndarray
        The labels sorted, as scikit-learn expects: the columns of ``predict_proba``.
    coef_ : ndarray of shape (n_cuts, n_features)
        Each column's slope at each cut.
    results_ : GeneralizedOrdinalResults
        The model's own results.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray
        Their names, if `X` had names that are all text.

    Notes
    -----
    By default ``P(y <= k) = F(cut[k] - x @ b)``, for the inverse link F. The fit minimises the
    weighted sum of the rows' losses plus ``alpha / 2 * sum(b**2)``.

    References
    ----------
    McCullagh, P. (1980). Regression models for ordinal data. *Journal of the Royal Statistical
    Society, Series B*, 42, 109-142.

    Examples
    --------
    >>> X, y = np.arange(9.0)[:, None], np.repeat(["low", "mid", "high"], 3)
    >>> classifier = OrdinalClassifier(class_order=["low", "mid", "high"]).fit(X, y)
    >>> classifier.predict([[0], [4], [8]]).tolist()
    ['low', 'mid', 'high']
    """

    # For estimators that were pickled before these options existed.
    constraints: Any = None
    bias_reduction = False

    def __init__(
        self,
        *,
        class_order: Any = None,
        class_weight: Any = None,
        link: str = "logit",
        loss: str = "cumulative_link",
        margin: str = "logistic",
        free_features: Any = None,
        constraints: Any = None,
        bias_reduction: bool = False,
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
        self.class_weight = class_weight
        self.link = link
        self.loss = loss
        self.margin = margin
        self.free_features = free_features
        self.constraints = constraints
        self.bias_reduction = bias_reduction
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
        return issubclass(FAMILIES[choose("loss", self.loss, FAMILIES)], Likelihood)

    def _which(self) -> str:
        which = super()._which()
        return which if self._has_probabilities() else "label"

    def _support(self, X: Any) -> np.ndarray:
        if self._has_probabilities():
            return super()._support(X)
        predictor = self._predict(X, "linpred")
        cuts = self.results_.estimates.params[self.results_.definition.layout.blocks.cuts]
        margins = predictor.reshape(len(predictor), -1) - cuts
        # In falling order, the running sum peaks at the number of cuts passed, which is the label.
        falling = np.sort(margins, axis=1)[:, ::-1]
        totals = np.pad(falling.cumsum(axis=1), ((0, 0), (1, 0)))
        return self.results_.levels.widen(special.softmax(totals, axis=1))

    def _make_model(self, y: np.ndarray, X: Any, **data: Any) -> GeneralizedOrdinalModel:
        return GeneralizedOrdinalModel(
            y,
            X,
            link=self.link,
            loss=self.loss,
            margin=self.margin,
            free_features=self.free_features,
            constraints=self.constraints,
            bias_reduction=self.bias_reduction,
            alpha=self.alpha,
            allow_crossing=self.allow_crossing,
            threshold_structure=self.threshold_structure,
            **data,
        )

    def _fit_model(self, model: GeneralizedOrdinalModel) -> Any:
        results = model.fit(
            method=self.method,
            maxiter=self.max_iter,
            tol=self.tol,
            learning_rate=self.learning_rate,
        )
        self.n_iter_ = results.mle_retvals["iterations"]
        self.coef_ = _slopes(results)
        return results

    def _predictor(self) -> Any:
        # A classifier must answer for every row, so an omitted column has its slope in `coef_`.
        results = self.results_
        if not results.definition.estimability.aliases:
            return results
        definition = replace(results.definition, aliases={})
        return type(results)(results.model, replace(results.refits, definition=definition))


def _slopes(results: Any) -> np.ndarray:
    """Return a row for each cut and a column for each of the design's, zero for an omitted one."""
    definition, names = results.definition, results.definition.names.columns
    slopes = np.zeros((definition.layout.n_cuts, len(names)))
    slopes[:, definition.layout.columns] = definition.layout.effective(results.estimates.params)
    if infinite := {each.name: each.slope for each in definition.end_categories}:
        where = [j for j, name in enumerate(names) if name in infinite]
        slopes[:, where] = [infinite[names[j]] for j in where]
    return slopes


class NeuralOrdinalClassifier(BaseOrdinalClassifier):
    """:class:`~ordstat.NeuralOrdinalModel` as a scikit-learn classifier.

    Parameters
    ----------
    class_order : list or str, optional
        Every level, lowest first, written as in `y`. It is needed unless sorting the labels
        gives their order, as it does for numbers.
    class_weight : dict or "balanced", optional
        A weight for each label, by default 1, which multiplies ``sample_weight``. "balanced"
        gives every class the same total weight.
    head : {"coral", "corn", "cheng"}, default "coral"
        What the network's output for each cut means.
    hidden : int or sequence of int, default 32
        The size of each hidden layer.
    activation : str, default "tanh"
        The function of the hidden units.
    alpha : float, default 1
        The strength of the L2 penalty on the network's weights.
    prediction : {"mode", "median"}, default "mode"
        The mode has the best accuracy, and the median the least rank error.
    max_iter : int, default 300
        The most epochs, which is ``maxiter`` in the model's ``fit``.
    tol : float, default 0.001
        The relative fall in the loss that counts as progress.
    learning_rate : float, default 0.03
        The step size of Adam.
    batch_size : int, optional
        The number of rows in each step.
    early_stopping : bool, default True
        Whether to stop by the loss on rows that are held out.
    folds : int, default 5
        With early stopping, the number of networks, each with one fold held out.
    patience : int, default 10
        How many epochs in a row may pass without progress.
    random_state : int, Generator or RandomState, optional
        The seed of the initial weights, the folds and the batches.
    verbose : bool, default False
        Show progress.

    Attributes
    ----------
    levels_ : ndarray
        The labels, lowest first.
    classes_ : ndarray
        The labels sorted, as scikit-learn expects: the columns of ``predict_proba``.
    results_ : NeuralOrdinalResults
        The model's own results.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray
        Their names, if `X` had names that are all text.

    Notes
    -----
    The network has a logit for each cut. The fit minimises the weighted sum over rows and cuts
    of the logistic loss of ``y > k``, plus ``alpha / 2`` times the sum of the squared weights.

    References
    ----------
    Cao, W., Mirjalili, V. and Raschka, S. (2020). Rank consistent ordinal regression for neural
    networks with application to age estimation. *Pattern Recognition Letters*, 140, 325-331.

    Examples
    --------
    >>> X, y = np.arange(90.0)[:, None], np.repeat(["low", "mid", "high"], 30)
    >>> network = NeuralOrdinalClassifier(class_order="low, mid, high", random_state=0)
    >>> network.fit(X, y).predict([[0], [45], [89]]).tolist()
    ['low', 'mid', 'high']
    """

    def __init__(
        self,
        *,
        class_order: Any = None,
        class_weight: Any = None,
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
        self.class_weight = class_weight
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

    def _make_model(self, y: np.ndarray, X: Any, **data: Any) -> NeuralOrdinalModel:
        return NeuralOrdinalModel(
            y,
            X,
            head=self.head,
            hidden=self.hidden,
            activation=self.activation,
            alpha=self.alpha,
            **data,
        )

    def _fit_model(self, model: NeuralOrdinalModel) -> Any:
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
