"""The linear classifier that chooses its own penalty."""

from typing import Any, ClassVar, Self

import numpy as np

from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.options import choose
from ordstat.sklearn.linear import BaseLinearClassifier


class OrdinalClassifierCV(BaseLinearClassifier):
    """:class:`OrdinalClassifier` with its alpha chosen by cross-validation along a path.

    Parameters
    ----------
    class_order : list or str, optional
        Every level, lowest first, written as in `y`. It is needed unless sorting the labels
        gives their order, as it does for numbers.
    class_weight : dict or "balanced", optional
        A weight for each label, which multiplies ``sample_weight`` in the fits and in the
        held-out loss.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default "logit"
        The link of the cumulative probabilities.
    loss : str, default "cumulative_link"
        The likelihood or threshold loss, as in the model. It also scores the held-out rows.
    margin : str, default "logistic"
        The cost that a threshold loss puts on a margin.
    free_features : list, str or dict, optional
        The features that get a slope at each cut. An L1 penalty selects among them.
    constraints : str, list of str or tuple, optional
        Linear equalities among the parameters, for a ridge.
    l1_ratio : float, default 0
        The penalty's L1 share: 0 is a ridge, and 1 the lasso.
    penalty_weights : dict or array_like, optional
        Each feature's multiple of the penalty, by default 1.
    alphas : array_like, optional
        The strengths to try. By default the path chooses them.
    n_alphas : int, default 30
        The number of default values.
    alpha_min_ratio : float, optional
        The smallest default value over the largest. Without it, a path over more than 1,000
        features ends once the held-out loss is well past its minimum.
    cv : int, splitter or iterable, default 5
        A number of shuffled folds, which are stratified, or keep whole any ``groups`` that
        :meth:`fit` is given; a splitter; or pairs of training and test indices.
    rule : {"best", "best_1se"}, default "best"
        Take the alpha with the least held-out loss, or the largest within one standard error
        of that.
    standardize : bool, default True
        Penalise each slope per standard deviation of its feature, as measured in each fold.
        Features that share a unit, such as TF-IDF weights, often do better without.
    allow_crossing : bool, default True
        Whether free slopes may make the cumulative curves cross.
    threshold_structure : str, default "flexible"
        A pattern for the cut points, as in the model.
    prediction : {"mode", "median"}, default "mode"
        The mode has the best accuracy, and the median the least rank error.
    random_state : int, Generator or RandomState, default 0
        For dealing the rows or groups into a number of folds.
    verbose : bool, default False
        Show progress.

    Attributes
    ----------
    alpha_ : float
        The chosen strength.
    alphas_ : ndarray
        The strengths that were tried, from the largest down.
    path_ : RegularizationPath
        The fits at all of them, with ``cv_loss`` and ``plot()``.
    levels_ : ndarray
        The labels, lowest first.
    classes_ : ndarray
        The labels sorted, as scikit-learn expects: the columns of ``predict_proba``.
    coef_ : ndarray of shape (n_cuts, n_features)
        Each column's slope at each cut, in its own unit.
    results_ : GeneralizedOrdinalResults
        The fit to all the rows at `alpha_`.
    n_iter_ : int
        The number of iterations of that fit, which starts from the path.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray
        Their names, if `X` had names that are all text.

    See Also
    --------
    ordstat.GeneralizedOrdinalModel.regularization_path : What it wraps.

    Notes
    -----
    Each fold follows the whole path, from the strongest penalty down, with alpha times its share
    of the rows' weight. The held-out loss of a likelihood is the log loss.

    References
    ----------
    Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized
    linear models via coordinate descent. *Journal of Statistical Software* 33(1), 1-22.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 30))
    >>> y = np.digitize(2 * X[:, 0] - 2 * X[:, 1] + rng.logistic(size=200), [-1, 1])
    >>> classifier = OrdinalClassifierCV(l1_ratio=1, rule="best_1se").fit(X, y)
    >>> np.flatnonzero(classifier.coef_[0]).tolist()
    [0, 1, 9, 12, 29]
    """

    # Groups that were routed nowhere would leak between folds, so they are asked for by default.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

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
        l1_ratio: float = 0.0,
        penalty_weights: Any = None,
        alphas: Any = None,
        n_alphas: int = 30,
        alpha_min_ratio: float | None = None,
        cv: Any = 5,
        rule: str = "best",
        standardize: bool = True,
        allow_crossing: bool = True,
        threshold_structure: str = "flexible",
        prediction: str = "mode",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.class_order = class_order
        self.class_weight = class_weight
        self.link = link
        self.loss = loss
        self.margin = margin
        self.free_features = free_features
        self.constraints = constraints
        self.l1_ratio = l1_ratio
        self.penalty_weights = penalty_weights
        self.alphas = alphas
        self.n_alphas = n_alphas
        self.alpha_min_ratio = alpha_min_ratio
        self.cv = cv
        self.rule = rule
        self.standardize = standardize
        self.allow_crossing = allow_crossing
        self.threshold_structure = threshold_structure
        self.prediction = prediction
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha, and fit all the rows with it. Rows are matched by position.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame, of shape (n_samples, n_features)
            The features. A DataFrame may have text and categorical columns.
        y : array_like of shape (n_samples,)
            Numbers, or the labels that `class_order` lists.
        sample_weight : array_like of shape (n_samples,), optional
            Multiplies each row's loss, in the fits and when it is held out.
        groups : array_like of shape (n_samples,), optional
            The rows of one group are held out together.

        Returns
        -------
        self
            The fitted classifier.
        """
        return self._fit(X, y, sample_weight, groups=None if groups is None else np.asarray(groups))

    def _make_model(self, y: np.ndarray, X: Any, **data: Any) -> GeneralizedOrdinalModel:
        # Any penalty keeps the model from omitting collinear columns. The path sets its strength.
        return super()._make_model(y, X, alpha=1.0, **data)

    def _fit_model(self, model: GeneralizedOrdinalModel, groups: Any = None) -> Any:
        rule = choose("rule", self.rule, ("best", "best_1se"))
        self.path_ = path = model.regularization_path(
            self.alphas,
            self.n_alphas,
            5 if self.cv is None else self.cv,
            groups,
            self.standardize,
            self.random_state,
            alpha_min_ratio=self.alpha_min_ratio,
            disp=bool(self.verbose),
        )
        results = path.best if rule == "best" else path.best_1se
        self.alpha_, self.alphas_ = results.model.alpha, path.alphas
        return self._keep_slopes(results)
