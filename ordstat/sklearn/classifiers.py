"""The linear and the neural ordinal model as scikit-learn classifiers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.neural import NeuralOrdinalModel
from ordstat.sklearn.base import BaseOrdinalClassifier
from ordstat.sklearn.linear import BaseLinearClassifier


class OrdinalClassifier(BaseLinearClassifier):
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
        The distribution F, for the likelihoods.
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
        The strength of the penalty. Unlike the model's, it is positive by default, so
        that a separated fold still has a fit. 0 gives maximum likelihood. With many
        features, let :class:`OrdinalClassifierCV` choose it.
    l1_ratio : float, default 0
        The penalty's L1 share: 0 is a ridge, and 1 the lasso.
    penalty_weights : dict or array_like, optional
        Each feature's multiple of the penalty, by default 1.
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

    # For estimators that were pickled before this option existed.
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
        l1_ratio: float = 0.0,
        penalty_weights: Any = None,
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
        self.l1_ratio = l1_ratio
        self.penalty_weights = penalty_weights
        self.allow_crossing = allow_crossing
        self.threshold_structure = threshold_structure
        self.prediction = prediction
        self.method = method
        self.max_iter = max_iter
        self.tol = tol
        self.learning_rate = learning_rate

    def _make_model(self, y: np.ndarray, X: Any, **data: Any) -> GeneralizedOrdinalModel:
        return super()._make_model(
            y, X, alpha=self.alpha, bias_reduction=self.bias_reduction, **data
        )

    def _fit_model(self, model: GeneralizedOrdinalModel) -> Any:
        results = model.fit(
            method=self.method,
            maxiter=self.max_iter,
            tol=self.tol,
            learning_rate=self.learning_rate,
        )
        return self._keep_slopes(results)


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
