"""Predictions with their standard errors and intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat.exceptions import NotAvailableError
from ordstat.options import flag, proportion


def by_row(values: np.ndarray, index: pd.Index | None, name: str) -> Any:
    """Return a Series where the rows came with an index, and otherwise the array."""
    return values if index is None else pd.Series(values, index, name=name)


class KrigingPrediction:
    """The predicted mean at some rows, and how far off it may be.

    Parameters
    ----------
    mean, se : ndarray
        The mean of each row, and its standard error.
    noise : float, ndarray or None
        The variance of each row's noise, if it is known.
    index : Index or None
        The labels of the rows, without which the results are arrays.
    df : float, default inf
        The degrees of freedom of the errors.

    Attributes
    ----------
    predicted : Series or ndarray
        The mean of the response.
    se : Series or ndarray
        The standard error of that mean.
    df : float
        The degrees of freedom of the intervals, infinite if the parameters were given.

    Notes
    -----
    An error is taken as Student's t, scaled to have `se` as its standard deviation. So the
    limits are ``predicted +- t(1 - alpha / 2, df) * sqrt(1 - 2 / df) * se``. At 95% that
    multiplier is at most 2.0, so ``predicted +- 1.96 * se`` is nearly the same interval.
    """

    # The value for pickles that hold none.
    df: float = np.inf

    def __init__(
        self,
        mean: np.ndarray,
        se: np.ndarray,
        noise: Any,
        index: pd.Index | None,
        df: float = np.inf,
    ) -> None:
        self.predicted = by_row(mean, index, "mean")
        self.se = by_row(se, index, "mean_se")
        self._noise, self._index, self.df = noise, index, df

    @property
    def se_obs(self) -> Any:
        """The standard error for a new observation, which adds the noise."""
        if self._noise is None:
            raise NotAvailableError(
                "The noise was given row by row, so that of new rows is unknown. Pass it as "
                "get_prediction(exog, noise=...)."
            )
        return by_row(np.sqrt(np.asarray(self.se) ** 2 + self._noise), self._index, "obs_se")

    def conf_int(self, alpha: float = 0.05, obs: bool = False) -> Any:
        """Return the lower and upper limit for each row.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals cover ``1 - alpha``.
        obs : bool, default False
            Cover a new observation, rather than the mean.

        Returns
        -------
        DataFrame or ndarray
            The lower limits, then the upper, as two columns.
        """
        se = self.se_obs if flag("obs", obs) else self.se
        quantile = special.stdtrit(self.df, 1 - proportion("alpha", alpha) / 2)
        half = quantile * np.sqrt(1 - 2 / self.df) * np.asarray(se)
        limits = np.asarray(self.predicted)[:, None] + np.outer(half, [-1, 1])
        if self._index is None:
            return limits
        return pd.DataFrame(limits, self._index, ["lower", "upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the mean, its standard error and both intervals, as statsmodels' OLS does.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals cover ``1 - alpha``.

        Returns
        -------
        DataFrame
            Without the columns for a new observation if its noise is unknown.
        """
        columns = {"mean": np.asarray(self.predicted), "mean_se": np.asarray(self.se)}
        for kind in ["mean"] if self._noise is None else ["mean", "obs"]:
            limits = np.asarray(self.conf_int(alpha, obs=kind == "obs"))
            columns[f"{kind}_ci_lower"], columns[f"{kind}_ci_upper"] = limits.T
        return pd.DataFrame(columns, self._index)
