"""Warped kriging as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import column_or_1d

from ordstat.kriging import WarpedKriging
from ordstat.kriging.inputs import Warping
from ordstat.sklearn.base import refuse_missing, validate_features


class WarpedKrigingRegressor(RegressorMixin, BaseEstimator):
    """:class:`~ordstat.WarpedKriging` as a scikit-learn regressor.

    Parameters
    ----------
    warping : str, list or dict, optional
        How each input is warped, as in the model. In cross-validation, declare an input's
        levels, by a Categorical or as ``"ordinal(L)"``, so that a fold can predict a level
        that it did not see.
    kernel : str, default "matern5_2"
        The correlation function.
    trend : str, default "constant"
        The form of the mean.
    noise : float, optional
        The variance of the noise. By default it is estimated.
    alpha : float, default 1
        The strength of the penalty on the warps and ranges.
    method : str, optional
        The optimiser, as in the model's ``fit``.
    max_iter : int, optional
        The most iterations, which is ``maxiter`` in the model's ``fit``.
    n_starts : int, optional
        The number of starting points.

    Attributes
    ----------
    results_ : WarpedKrigingResults
        The model's own results.
    level_positions_ : dict of str to Series
        Where each ordinal input's levels were placed.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray
        Their names, if `X` had names that are all text.

    Notes
    -----
    The response is a trend, plus a Gaussian process with covariance
    ``variance * kernel(w(x), w(x'))`` for the fitted warping w, plus independent noise.

    References
    ----------
    Rasmussen, C. E. and Williams, C. K. I. (2006). *Gaussian Processes for Machine Learning*.
    MIT Press.

    Examples
    --------
    >>> X = np.linspace(0, 3, 12)[:, None]
    >>> regressor = WarpedKrigingRegressor().fit(X, np.sin(X[:, 0]))
    >>> regressor.predict([[np.pi / 2]]).round(2).tolist()
    [1.0]
    """

    def __init__(
        self,
        warping: Warping = None,
        *,
        kernel: str = "matern5_2",
        trend: str = "constant",
        noise: float | None = None,
        alpha: float = 1.0,
        method: str | None = None,
        max_iter: int | None = None,
        n_starts: int | None = None,
    ) -> None:
        self.warping = warping
        self.kernel = kernel
        self.trend = trend
        self.noise = noise
        self.alpha = alpha
        self.method = method
        self.max_iter = max_iter
        self.n_starts = n_starts

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model. Rows are matched by position, as everywhere in scikit-learn.

        Parameters
        ----------
        X : array_like or DataFrame of shape (n_samples, n_features)
            The features. A DataFrame may have text and categorical columns.
        y : array_like of shape (n_samples,)
            The response.

        Returns
        -------
        self
            The fitted regressor.
        """
        X = validate_features(self, X, reset=True, ensure_min_samples=3)
        model = WarpedKriging(
            column_or_1d(y, warn=True),
            X,
            self.warping,
            self.kernel,
            trend=self.trend,
            noise=self.noise,
            alpha=self.alpha,
        )
        self.results_ = model.fit(self.method, self.max_iter, n_starts=self.n_starts)
        self.level_positions_ = self.results_.level_positions
        self.n_iter_ = self.results_.mle_retvals["iterations"]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean of the response.

        Parameters
        ----------
        X : array_like or DataFrame of shape (n_samples, n_features)
            The features.
        return_std : bool, default False
            Also return the standard error of that mean.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The prediction for each row.
        std : ndarray of shape (n_samples,)
            Its standard error, only if `return_std` is true.
        """
        X = validate_features(self, X, reset=False)
        prediction = self.results_.get_prediction(X) if return_std else None
        mean = np.array(self.results_.predict(X) if prediction is None else prediction.predicted)
        refuse_missing(mean)
        return mean if prediction is None else (mean, np.array(prediction.se))
