"""Warped kriging as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ordstat.exceptions import MissingDataError
from ordstat.kriging import WarpedKriging
from ordstat.kriging.inputs import Warping


class WarpedKrigingRegressor(RegressorMixin, BaseEstimator):
    """:class:`~ordstat.WarpedKriging` as a scikit-learn regressor.

    Parameters
    ----------
    warping, kernel, trend, alpha
        As in the model. In cross-validation, declare an input's levels, by a Categorical or as
        ``"ordinal(L)"``, so that a fold can predict a level that it did not see.
    noise : float, optional
        The variance of the noise. By default it is estimated.
    method, max_iter, n_starts
        As in the model's ``fit``, where `max_iter` is ``maxiter``.

    Attributes
    ----------
    results_ : WarpedKrigingResults
    level_positions_ : dict of str to Series
    n_iter_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.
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
            A DataFrame may have text and categorical columns.
        y : array_like of shape (n_samples,)

        Returns
        -------
        self
        """
        X = validate_data(self, X, skip_check_array=hasattr(X, "columns"), ensure_min_samples=3)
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
        return_std : bool, default False
            Also return the standard error of that mean.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only if `return_std` is true.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, skip_check_array=hasattr(X, "columns"))
        prediction = self.results_.get_prediction(X) if return_std else None
        mean = np.array(self.results_.predict(X) if prediction is None else prediction.predicted)
        if np.isnan(mean).any():
            raise MissingDataError("X has missing values (NaN). Impute them, or drop those rows.")
        return mean if prediction is None else (mean, np.array(prediction.se))
