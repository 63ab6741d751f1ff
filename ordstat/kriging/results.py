"""The results of a kriging fit."""

import copy
import numbers
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ordstat.data.columns import read_numbers
from ordstat.data.training import Rows, TrainingData
from ordstat.exceptions import DataWarning, NotAvailableError, warn
from ordstat.io.storable import Storable
from ordstat.kriging.estimates import Estimates
from ordstat.kriging.inputs import decode, encode
from ordstat.kriging.naming import write_parameters
from ordstat.kriging.prediction import KrigingPrediction, by_row
from ordstat.kriging.predictor import Predictor
from ordstat.kriging.slices import level_slices
from ordstat.kriging.summary import summarise
from ordstat.kriging.surface import Parameters, Structure, Surface
from ordstat.kriging.warps import Embedding, Ordinal
from ordstat.options import non_negative, reject_unknown
from ordstat.report import Summary

if TYPE_CHECKING:
    from ordstat.kriging.model import WarpedKriging


def check_noise(noise: np.ndarray) -> np.ndarray:
    """Return variances as they are, unless one is negative."""
    if (noise < 0).any():
        raise ValueError(
            f"noise has {np.count_nonzero(noise < 0):,} negative value(s), but it is a variance."
        )
    return noise


class WarpedKrigingResults(Storable):
    """A fitted :class:`~ordstat.WarpedKriging`.

    Parameters
    ----------
    model : WarpedKriging
        The model that was fitted.
    parameters : Parameters
        The ranges, warps and noise as the computation takes them; `params` names them.
    estimates : Estimates
        The figures that outlive the training rows.

    Attributes
    ----------
    model, parameters, estimates
        As above.
    llf : float
        The log-likelihood, without the penalty.
    objective : float
        The minimised value: the penalty minus `llf`.
    converged : bool
        Whether the search ended at an optimum. True where there was nothing to search for.
    nobs : int
        The number of rows, with exact copies counted once.
    variance : float
        The variance of the process about its trend.
    noise_variance : float or None
        The variance of the noise, unless it was given and differs by row.
    loo_rmse : float
        The root mean square of the leave-one-out errors.
    """

    def __init__(
        self, model: "WarpedKriging", parameters: Parameters, estimates: Estimates
    ) -> None:
        self.model = model
        self.parameters, self.estimates = parameters, estimates
        self.llf, self.objective = estimates.llf, estimates.penalty - estimates.llf
        self.converged, self.nobs = estimates.converged, estimates.nobs
        self.variance, self.noise_variance = estimates.variance, estimates.noise_variance
        self.loo_rmse = estimates.loo_rmse

    @classmethod
    def of(cls, model: "WarpedKriging", surface: Surface, **search: Any) -> Self:
        """Make the results of a surface, as the model's ``fit`` does.

        Parameters
        ----------
        model : WarpedKriging
            The model that was fitted.
        surface : Surface
            That model, conditioned on its rows.
        **search
            How the search went, as fields of `estimates`.

        Returns
        -------
        WarpedKrigingResults
            Results that reuse the surface's factorisation.
        """
        estimates = Estimates.of(surface, **search)
        results = cls(model, surface.parameters, estimates)
        results._predictor = Predictor(surface)
        return results

    @property
    def training_data(self) -> TrainingData:
        """The model's clean rows, and what describes them."""
        return self.model.training_data

    @property
    def structure(self) -> Structure:
        """The model's inputs with their warps, its kernel, trend and source of noise."""
        return self.model.structure

    def _require_rows(self) -> Rows:
        if self.training_data.rows is None:
            raise NotAvailableError(
                "A Gaussian process predicts from its training rows, and remove_data() dropped "
                "them. Fit again, or pass these params to the model's fit_fixed."
            )
        return self.training_data.rows

    @cached_property
    def _predictor(self) -> Predictor:
        self._require_rows()
        return Predictor(Surface(self.structure, self.model.observations, self.parameters))

    @property
    def _surface(self) -> Surface:
        return self._predictor.surface

    @property
    def _new_noise(self) -> float | None:
        """The variance of the noise in a new row, if that is known."""
        is_estimated = self.structure.noise == "estimated"
        return self._predictor.expected_noise if is_estimated else self.noise_variance

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.training_data.response_name

    @property
    def endog(self) -> Any:
        """The response in the training rows."""
        rows = self._require_rows()
        return by_row(rows.response.copy(), rows.index, self.endog_names)

    @property
    def exog(self) -> pd.DataFrame:
        """The inputs in the training rows, with levels by label."""
        rows, inputs = self._require_rows(), self.structure.inputs
        return decode(inputs, encode(inputs, rows.matrices["exog"]), rows.index)

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """How the search went."""
        names = ("method", "converged", "iterations", "n_starts")
        return {name: getattr(self.estimates, name) for name in names}

    @property
    def params(self) -> pd.Series:
        """The ranges, the warps' parameters, and the noise ratio or the variance."""
        return write_parameters(self.structure, self.parameters, self.estimates.scale)

    @property
    def trend(self) -> pd.DataFrame:
        """The trend's ``coef`` and ``std err``. A slope is for the whole of an input's span."""
        return self.estimates.trend_table(self.structure)

    @property
    def level_positions(self) -> dict[str, pd.Series]:
        """For each ordered input, the positions of its levels from 0 to 1, by label."""
        return {
            each.name: pd.Series(
                each.warp.positions(shape)
                if isinstance(each.warp, Ordinal)
                else np.linspace(0, 1, len(each.label_texts)),
                each.labels,
                name=each.name,
            )
            for each, shape in zip(self.structure.inputs, self.parameters.shapes, strict=True)
            if each.is_ordered
        }

    @property
    def embeddings(self) -> dict[str, pd.DataFrame]:
        """For each unordered input, the point of each level that has rows. Near means alike."""
        return {
            each.name: pd.DataFrame(
                shape.reshape(-1, each.warp.dimension),
                pd.Index(each.labels)[each.warp.seen],
                [f"axis{axis + 1}" for axis in range(each.warp.dimension)],
                copy=True,
            )
            for each, shape in zip(self.structure.inputs, self.parameters.shapes, strict=True)
            if isinstance(each.warp, Embedding)
        }

    @property
    def fittedvalues(self) -> Any:
        """The mean at each training row."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """The response minus `fittedvalues`. To judge the fit, use `leave_one_out`."""
        rows = self._require_rows()
        return by_row(rows.response - np.asarray(self.predict()), rows.index, "resid")

    def _predict(self, exog: Any, with_se: bool) -> tuple[np.ndarray, np.ndarray, pd.Index | None]:
        self._require_rows()
        matrix, index = self.training_data.new_rows(exog)
        complete = ~np.isnan(matrix).any(axis=1)
        mean, se = np.full((2, len(matrix)), np.nan)
        values = encode(self.structure.inputs, matrix[complete])
        if with_se:
            mean[complete], se[complete] = self._predictor.mean_and_se(values)
        else:
            mean[complete] = self._predictor.mean(values)
        return mean, se, index

    def predict(self, exog: Any = None, **unknown: Any) -> Any:
        """Predict the mean of the response.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            By default, the training rows.
        **unknown
            Refused, with the nearest valid name.

        Returns
        -------
        Series or ndarray
            NaN for a row with a missing value.
        """
        reject_unknown(unknown, self.predict)
        mean, _, index = self._predict(exog, with_se=False)
        return by_row(mean, index, self.endog_names)

    def get_prediction(self, exog: Any = None, *, noise: Any = None) -> KrigingPrediction:
        r"""Predict with standard errors and intervals.

        The errors include the uncertainty of the trend, and of whichever ranges, warps and
        noise were estimated.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            By default, the training rows.
        noise : float, array_like or str, optional
            The variance of the noise in these rows, or the column of `exog` that holds it, for
            intervals that cover new observations. By default, that of the fit, with an allowance
            for the error in its estimate.

        Returns
        -------
        KrigingPrediction
            The means, their standard errors and their intervals.

        Notes
        -----
        Let :math:`m_\theta` and :math:`v_\theta` be the universal kriging mean and variance at
        the ranges, warps and noise :math:`\theta`. The prediction is :math:`m_{\hat\theta}`.
        For :math:`n` rows and :math:`p` trend coefficients, integrating out the process's
        variance gives the factor :math:`c = n / (n - p - 2)`; where the noise is given, that
        variance is part of :math:`\theta` and :math:`c = 1`. On few rows the squared error is
        averaged over draws from the posterior of :math:`\theta`,

        .. math:: \mathrm{se}^2 = E[c\,v_\theta + (m_\theta - m_{\hat\theta})^2 \mid y].

        On more, the delta method gives :math:`c\,v_{\hat\theta} + g' I^{-1} g`, for the
        mean's gradient :math:`g` and the information :math:`I`. After ``fit_fixed``, it is
        :math:`v_\theta`.

        References
        ----------
        Handcock, M. S. and Stein, M. L. (1993). A Bayesian analysis of kriging.
        *Technometrics*, 35, 403-410.

        Zimmerman, D. L. and Cressie, N. (1992). Mean squared prediction error in the spatial
        linear model with estimated covariance parameters. *Annals of the Institute of
        Statistical Mathematics*, 44, 27-43.

        Examples
        --------
        >>> from ordstat import WarpedKriging
        >>> x = np.linspace(0, 1, 10)
        >>> prediction = WarpedKriging(np.sin(3 * x), x).fit().get_prediction([0.25])
        >>> lower, upper = prediction.conf_int()[0]
        >>> bool(lower < np.sin(0.75) < upper)
        True
        """
        mean, se, index = self._predict(exog, with_se=True)
        if noise is None:
            own = self._require_rows().extras.get("noise") if exog is None else None
            noise = self._new_noise if own is None else own
        elif isinstance(noise, numbers.Real):
            noise = non_negative("noise", noise)
        else:
            rows = pd.DataFrame(index=range(len(mean)) if index is None else index)
            table = self.training_data.new_table(rows if exog is None else exog)
            noise = check_noise(read_numbers("noise", table.align("noise", noise)).copy())
        return KrigingPrediction(mean, se, noise, index, self._predictor.df)

    def level_means(
        self, name: str | None = None, against: str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Tabulate the mean for each level of one input along a continuous one, if there is any.

        The other inputs stand at their median, or at their commonest level.

        Parameters
        ----------
        name, against : str, optional
            The input with levels and the continuous input, by default the first of each kind.
        alpha : float, default 0.05
            The intervals cover ``1 - alpha``.

        Returns
        -------
        DataFrame
            A prediction's ``summary_frame``, indexed by the two inputs.
        """
        inputs = self.structure.inputs
        values, varying = level_slices(inputs, self._surface.data.values, name, against)
        shown = decode(inputs, values).iloc[:, varying]
        index = shown.set_index(list(shown.columns)).index
        mean, se = self._predictor.mean_and_se(values)
        prediction = KrigingPrediction(mean, se, self._new_noise, index, self._predictor.df)
        return prediction.summary_frame(alpha)

    def leave_one_out(self) -> pd.DataFrame:
        r"""Predict each training row from all the others, in closed form.

        The trend is estimated afresh for each row. The ranges, warps and variances are not,
        so the errors are somewhat optimistic on a small sample.

        Returns
        -------
        DataFrame
            ``predicted``, ``error`` (the response minus that), the error's ``se``, which
            includes the noise, and their ratio ``z``.

        Notes
        -----
        For the covariance :math:`K` and the trend's columns :math:`F`, let
        :math:`Q = K^{-1} - K^{-1} F (F' K^{-1} F)^{-1} F' K^{-1}`. The error of row :math:`i` is
        :math:`(Q y)_i / Q_{ii}`, and its variance is :math:`1 / Q_{ii}`.

        References
        ----------
        Dubrule, O. (1983). Cross validation of kriging in a unique neighborhood. *Mathematical
        Geology*, 15, 687-699.
        """
        rows, data = self._require_rows(), self._surface.data
        errors, variances = self._surface.process.leave_one_out()
        error, se = data.scale * errors[data.row_of], data.scale * np.sqrt(variances[data.row_of])
        frame = pd.DataFrame({"predicted": rows.response - error, "error": error, "se": se})
        frame["z"] = frame["error"] / frame["se"]
        return frame if rows.index is None else frame.set_axis(rows.index)

    def summary(self) -> Summary:
        """Describe the fit, each input's warp and range, and the positions of the levels.

        Returns
        -------
        Summary
            Tables that print as text, HTML or LaTeX.
        """
        return summarise(
            self.training_data,
            self.structure,
            self.parameters,
            self.estimates,
            self.level_positions,
            self.embeddings,
        )

    def remove_data(self) -> None:
        """Drop every training row, keeping `summary`, `params` and the positions.

        Unlike the other models, this one cannot predict afterwards: a Gaussian process
        predicts from its training rows, and they can be recovered from anything that does.
        """
        model = copy.copy(self.model)
        model.remove_data()
        warn(
            "A Gaussian process predicts from its training rows, so without them these results "
            "keep their summary and parameters but cannot predict.",
            DataWarning,
        )
        self.model = model
        vars(self).pop("_predictor", None)
