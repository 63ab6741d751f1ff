"""Gaussian-process regression on continuous, ordered and unordered inputs."""

import numbers
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from ordstat.data.reading import ReadOptions, caller_namespace, read_arrays, read_formula
from ordstat.data.training import TrainingData
from ordstat.exceptions import (
    CollinearityWarning,
    ConvergenceWarning,
    DataWarning,
    SizeError,
    SpecificationWarning,
    warn,
)
from ordstat.io.disclosure import refuse_disclosure
from ordstat.io.storable import Storable
from ordstat.kriging.descent import METHODS
from ordstat.kriging.inputs import Input, Warping, encode, read_inputs
from ordstat.kriging.kernels import KERNELS
from ordstat.kriging.naming import parameter_names, read_parameters
from ordstat.kriging.objective import Objective
from ordstat.kriging.observations import Observations
from ordstat.kriging.process import JITTER
from ordstat.kriging.results import WarpedKrigingResults, check_noise
from ordstat.kriging.search import Search, usual_starts
from ordstat.kriging.surface import Structure, Surface
from ordstat.options import choose, flag, non_negative, reject_unknown, whole_number
from ordstat.threads import serial_blas

MAX_ROWS = 10_000
# The correlations, their factor and their inverse.
_MATRICES_HELD = 3
# On smaller matrices, BLAS threads cost more than they save.
_THREADED_ROWS = 1_000


class WarpedKriging(Storable):
    r"""Gaussian-process regression that learns where the levels of its inputs lie.

    Parameters
    ----------
    endog : array_like
        The continuous response.
    exog : array_like or DataFrame
        One column for each input, without a constant.
    warping : list, dict or str, optional
        A warp for each input, for some by name, or one for all: ``"ordinal(L)"``,
        ``"categorical(L, q)"``, ``"kumaraswamy"`` or ``"none"``. The counts are optional. By
        default an ordered Categorical is ordinal, other categories and text are categorical,
        and numbers are kumaraswamy.
    kernel : {"matern5_2", "matern3_2", "gauss", "exp"}, default "matern5_2"
        The correlation along each warped coordinate. "gauss" is the smoothest, "exp" the roughest.
    trend : {"constant", "linear"}, default "constant"
        A linear trend has a slope along each warped continuous or ordered input.
    noise : float, array_like or str, optional
        The variance of the noise: one number, one for each row, or a column's name in
        `from_formula`. Zero interpolates. By default it is estimated.
    alpha : float, default 1
        The strength of the penalty that keeps warps and ranges from overfitting a small
        sample. Zero gives plain maximum likelihood.
    missing : {"raise", "drop"}, default "raise"
        What to do with rows that have a missing value.
    **unknown
        Refused, with the nearest valid name.

    Attributes
    ----------
    training_data : TrainingData
        The clean rows, and what describes them.

    Notes
    -----
    With a warp :math:`w_j` and a range :math:`\rho_j` for each input, and the kernel :math:`k`,

    .. math::

        y(x) = f(x)'\beta + Z(x) + \varepsilon, \qquad
        \operatorname{Cov}(Z(x), Z(x')) =
        \sigma^2 \prod_j k\left(\frac{w_j(x_j) - w_j(x'_j)}{\rho_j}\right),

    where :math:`Z` is a Gaussian process and :math:`\varepsilon` is independent normal noise.
    An unordered input has one factor for each axis of its embedding. `fit` maximises the
    likelihood less `alpha` times a penalty, with :math:`\beta` from generalised least squares.

    References
    ----------
    Rasmussen, C. E. and Williams, C. K. I. (2006). *Gaussian Processes for Machine Learning*.
    MIT Press.

    Roustant, O., Padonou, E., Deville, Y., Clement, A., Perrin, G., Giorla, J. and Wynn, H.
    (2020). Group kernels for Gaussian process metamodels with categorical inputs. *SIAM/ASA
    Journal on Uncertainty Quantification*, 8, 775-806.

    Zhang, Y., Tao, S., Chen, W. and Apley, D. W. (2020). A latent variable approach to Gaussian
    process modeling with qualitative and quantitative factors. *Technometrics*, 62, 291-302.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, level = rng.random(40), np.arange(40) % 4
    >>> y = np.sin(6 * x) + np.array([0, 0.1, 0.2, 1])[level] + rng.normal(0, 0.01, 40)
    >>> model = WarpedKriging(y, np.column_stack([x, level]), ["kumaraswamy", "ordinal(4)"])
    >>> model.fit().level_positions["x2"].round(1).tolist()
    [0.0, 0.1, 0.2, 1.0]
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        warping: Warping = None,
        kernel: str = "matern5_2",
        *,
        trend: str = "constant",
        noise: Any = None,
        alpha: float = 1.0,
        missing: str = "raise",
        **unknown: Any,
    ) -> None:
        reject_unknown(unknown, WarpedKriging.__init__)
        kernel = choose("kernel", kernel, KERNELS)
        trend = choose("trend", trend, ("constant", "linear"))
        alpha = non_negative("alpha", alpha)
        is_read = isinstance(endog, TrainingData)
        self.training_data = (
            endog if is_read else read_arrays(endog, exog, _reading(missing, noise))
        )
        rows = self.training_data.require_rows("Kriging")
        _refuse_too_many(self.training_data.n_rows)
        if isinstance(noise, numbers.Real):
            rows.extras["noise"] = np.full(self.training_data.n_rows, non_negative("noise", noise))
        noise = check_noise(rows.extras["noise"]) if "noise" in rows.extras else None

        inputs = read_inputs(self.training_data.design, rows.matrices["exog"], warping)
        data = Observations.gather(encode(inputs, rows.matrices["exog"]), rows.response, noise)
        sloped = _independent_slopes(inputs, data) if trend == "linear" else []
        source = "estimated" if noise is None else "given" if noise.any() else "zero"
        self._structure = Structure(inputs, kernel, trend, sloped, source, alpha)
        self._data: Observations | None = data
        if len(data) < len(sloped) + 3:
            raise ValueError(
                f"Kriging with a {trend} trend needs at least {len(sloped) + 3} distinct rows "
                f"here, but has {len(data)}."
            )
        if noise is None and len(data) < self.training_data.n_rows:
            warn(
                f"{self.training_data.n_rows - len(data):,} row(s) are exact copies of others, "
                "response included. Each counts once, since copies would suggest that there is "
                "no noise.",
                DataWarning,
            )

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        missing: str = "drop",
        eval_env: int | Mapping[str, Any] = 0,
        **options: Any,
    ) -> Self:
        """Make a model from a formula such as ``"y ~ x + grade"``.

        Parameters
        ----------
        formula : str
            Each term is one input. Write no interactions: the model finds them.
        data : DataFrame
            The columns that the formula names.
        subset : array_like, optional
            A boolean mask, or index labels, of the rows to use.
        missing : {"drop", "raise"}, default "drop"
            What to do with rows that have a missing value.
        eval_env : int or mapping, default 0
            Where the formula's other names are found: frames above the caller, or a namespace.
        **options
            As for the constructor.

        Returns
        -------
        WarpedKriging
            The model, ready to fit.

        Examples
        --------
        >>> import pandas as pd
        >>> data = pd.DataFrame({"x": np.linspace(0, 1, 12), "kind": ["a", "b"] * 6})
        >>> data["y"] = np.sin(3 * data.x) + (data.kind == "b")
        >>> WarpedKriging.from_formula("y ~ x + kind", data).exog_names
        ['x', 'kind']
        """
        reading = _reading(missing, options.get("noise"))
        sample = read_formula(formula, data, reading, caller_namespace(eval_env), subset)
        return cls(sample, None, **options)

    @classmethod
    def from_structure(cls, training_data: TrainingData, structure: Structure) -> Self:
        """Rebuild a model from its parts, as loading does, without checking them again.

        Parameters
        ----------
        training_data : TrainingData
            Another model's ``training_data``, with or without its rows.
        structure : Structure
            That model's `structure`.

        Returns
        -------
        WarpedKriging
            The same model.
        """
        model = cls.__new__(cls)
        vars(model).update(training_data=training_data, _structure=structure, _data=None)
        return model

    def remove_data(self) -> None:
        """Drop every training row. The model keeps its names, but cannot be fitted.

        Raises
        ------
        StorageError
            If what remains would tell about an individual. Nothing is then removed.
        """
        levels = {j: each.labels for j, each in enumerate(self.structure.inputs) if each.labels}
        refuse_disclosure(self.training_data, coded_columns=levels)
        self.training_data, self._data = self.training_data.without_rows(), None

    @property
    def structure(self) -> Structure:
        """The inputs with their warps, the kernel, the trend and the source of the noise."""
        return self._structure

    @property
    def observations(self) -> Observations:
        """The training rows as the likelihood sees them."""
        if self._data is None:
            rows = self.training_data.require_rows("Kriging")
            values = encode(self.structure.inputs, rows.matrices["exog"])
            self._data = Observations.gather(values, rows.response, rows.extras.get("noise"))
        return self._data

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.training_data.response_name

    @property
    def exog_names(self) -> list[str]:
        """The names of the inputs."""
        return list(self.training_data.design.names)

    @property
    def formula(self) -> str | None:
        """The formula, if any."""
        return self.training_data.formula

    @property
    def nobs(self) -> int:
        """The number of training rows, exact copies included."""
        return self.training_data.n_rows

    @property
    def param_names(self) -> list[str]:
        """The names of the parameters that `loglike` and `fit_fixed` take, in order."""
        return parameter_names(self._structure)

    def _surface_at(self, params: Any) -> Surface:
        parameters = read_parameters(self._structure, params, self.observations.scale)
        return Surface(self.structure, self.observations, parameters)

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood, with the trend and any free variance profiled out.

        Parameters
        ----------
        params : Series, dict or array_like
            A value for each of `param_names`, as in the results' ``params``.

        Returns
        -------
        float
            The log-likelihood, without the penalty.
        """
        return self._surface_at(params).loglike

    def fit_fixed(self, params: Any) -> WarpedKrigingResults:
        """Condition on the data at given ranges, warps and noise, without a search.

        Parameters
        ----------
        params : Series, dict or array_like
            A value for each of `param_names`, as in the results' ``params``.

        Returns
        -------
        WarpedKrigingResults
            Results whose standard errors take `params` as known.
        """
        return WarpedKrigingResults.of(self, self._surface_at(params), method="fixed")

    def fit(
        self,
        method: str | None = None,
        maxiter: int | None = None,
        *,
        n_starts: int | None = None,
        disp: bool = False,
        **unknown: Any,
    ) -> WarpedKrigingResults:
        """Estimate the ranges, the warps and the noise. The same data give the same fit.

        Parameters
        ----------
        method : {"lbfgs", "bfgs+adam"}, default "lbfgs"
            L-BFGS on everything at once, or the slower Adam on the warps with BFGS on the
            ranges and noise.
        maxiter : int, default 1000
            The limit on iterations of each descent.
        n_starts : int, optional
            The number of starts. By default from 3, with many rows for each parameter, to 12,
            with few rows or a categorical input.
        disp : bool, default False
            Show progress.
        **unknown
            Refused, with the nearest valid name.

        Returns
        -------
        WarpedKrigingResults
            The best optimum that was found.

        Examples
        --------
        >>> x = np.linspace(0, 1, 15)
        >>> result = WarpedKriging(np.sin(3 * x), x).fit()
        >>> result.converged, result.predict([0.25]).round(2).tolist()
        (True, [0.68])
        """
        reject_unknown(unknown, self.fit)
        method = choose("method", "lbfgs" if method is None else method, METHODS)
        maxiter = whole_number("maxiter", 1000 if maxiter is None else maxiter)
        objective = Objective(self.structure, self.observations)
        n_starts = whole_number(
            "n_starts", usual_starts(objective) if n_starts is None else n_starts
        )
        search = Search(method, maxiter, n_starts, flag("disp", disp))
        with serial_blas() if len(self.observations) < _THREADED_ROWS else nullcontext():
            if objective.plain_surface().is_trend_exact:
                warn(
                    f"The {self._structure.trend} trend fits the response exactly, so there are no "
                    "ranges or positions to learn, and the standard errors are zero.",
                    DataWarning,
                )
                return WarpedKrigingResults.of(
                    self, objective.plain_surface(), method="exact trend"
                )
            found, converged = search.run(objective)
            surface = Surface(self.structure, self.observations, objective.parameters(found.free))
            results = WarpedKrigingResults.of(
                self,
                surface,
                method=method,
                converged=converged,
                iterations=found.iterations,
                n_starts=n_starts,
                penalty=float(objective.penalty(found.free)[0]),
            )
        if not converged:
            warn(
                f"The search had not converged after maxiter={maxiter} iterations. Raise maxiter.",
                ConvergenceWarning,
            )
        _warn_unless_interpolating(surface)
        return results


def _reading(missing: str, noise: Any) -> ReadOptions:
    extras = {} if isinstance(noise, numbers.Real) else {"noise": noise}
    return ReadOptions(missing, ordinal=False, dummies=False, extras=extras)


def _refuse_too_many(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise SizeError(
            f"Kriging {n_rows:,} rows would need {_MATRICES_HELD * 8 * n_rows**2 / 1e9:,.1f} GB of "
            f"memory, and the limit is {MAX_ROWS:,} rows. Fit a sample of the rows, or average "
            "repeated ones and give their noise."
        )


def _warn_unless_interpolating(surface: Surface) -> None:
    """Warn if the jitter has had to stand in for noise that the caller ruled out."""
    data = surface.data
    if data.noise is not None:
        miss = JITTER * np.abs(surface.process.weights[data.noise == 0]).max(initial=0)
        if miss > 1e-3:
            warn(
                "No smooth surface passes through the rows with zero noise: the fit misses one "
                f"by {miss * data.scale:.3g}. Leave noise out to estimate it, or use a rougher "
                "kernel.",
                SpecificationWarning,
            )


def _independent_slopes(inputs: list[Input], data: Observations) -> list[int]:
    """Choose the inputs that get a slope, omitting any that earlier ones determine."""
    candidates = [j for j, each in enumerate(inputs) if each.warp.in_trend]
    sloped = data.independent(candidates)
    for j in candidates:
        if j not in sloped:
            warn(
                f"{inputs[j].name!r} is collinear with earlier inputs, so the trend omits it.",
                CollinearityWarning,
            )
    return sloped
