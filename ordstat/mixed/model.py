"""The mixed ordinal model."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from tqdm.auto import tqdm

from ordstat.data.read_options import ReadOptions
from ordstat.data.reading import caller_namespace
from ordstat.data.training import TrainingData
from ordstat.exceptions import ConvergenceWarning, NotAvailableError, SeparationWarning, warn
from ordstat.inference.reference import read_use_t
from ordstat.io.disclosure import refuse_disclosure
from ordstat.linear import fit_checks, predictions
from ordstat.linear.base import LinearModel, reject_unknown_with_formula, show_step
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.mixed import summary
from ordstat.mixed.definition import MixedDefinition, read_quadrature, refuse_unsupported
from ordstat.mixed.estimation import estimate, read_covariance
from ordstat.mixed.fitting import settled_state
from ordstat.mixed.identification import require_identified
from ordstat.mixed.likelihood import MixedRows, State
from ordstat.mixed.reading import read_mixed_arrays, read_mixed_formula
from ordstat.mixed.results import MixedOrdinalResults, with_groups
from ordstat.options import reject_unknown, whole_number
from ordstat.threads import serial_blas

_UNSUPPORTED = {
    "bias_reduction": "bias reduction",
    **dict.fromkeys(("alpha", "l1_ratio", "penalty_weights", "standardize"), "a penalty"),
    "sampling_weights": "sampling weights, which it would need for each level of the design",
}


class MixedOrdinalModel(LinearModel):
    r"""Ordinal regression with normal random effects, for grouped rows.

    With the defaults this is the ordered logit with a random intercept. A positive slope always
    means higher levels.

    Parameters
    ----------
    endog : array_like
        The outcome's labels.
    exog : array_like, DataFrame or None
        The predictors, without a constant: the cut points play its part.
    groups : array_like, DataFrame or dict
        Each row's group, with a column for each grouping factor if there are several. Equal
        labels are one group, so nested groups need labels of their own.
    exog_re : array_like, DataFrame or dict, optional
        What the random effects multiply; by default an intercept. As in statsmodels' ``MixedLM``,
        include a column of ones to keep the intercept. With several factors, a dict by factor.
    quadrature : int, optional
        The nodes for each effect, where 1 is Laplace's approximation. By default nodes are added
        until the estimates settle. Several factors, or over three effects, always use Laplace's.
    class_order : list or str, optional
        The labels, lowest first. Not needed for an ordered Categorical or for numbers.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The distribution F.
    loss : str, default "cumulative_link"
        Any of the likelihoods of :class:`GeneralizedOrdinalModel`.
    free_features : str, int, list or dict, optional
        The columns that get a slope for each cut.
    constraints : str, list of str or tuple, optional
        Linear equalities among the slopes, scale terms and cut points, as in the plain model.
    allow_crossing : bool, default True
        If false, no training row's cumulative curves may cross.
    exog_scale : array_like or DataFrame, optional
        The columns of the log scale.
    threshold_structure : {"flexible", "symmetric", "equidistant"}
        A pattern for the cut points, and for each freed column's slopes.
    offset, freq_weights : array_like, optional
        A frequency weight repeats a row within its group.
    missing : {"raise", "drop"}
        What to do with rows that have a missing value or group.
    **unknown
        Refused, with the nearest known keyword.

    See Also
    --------
    ordstat.formula.api.ordinal : The same model from a formula with random terms.

    Notes
    -----
    A row in group g has the cut predictor

    .. math:: t_k = (\theta_k - x'\beta - z'\gamma_k - o - w'u_g) / \exp(s'\zeta),
        \qquad u_g \sim N(0, \Sigma),

    with one such effect for each random term, and the rest as in
    :class:`GeneralizedOrdinalModel`. The likelihood integrates the effects out.

    References
    ----------
    Hedeker, D. and Gibbons, R. D. (1994). A random-effects ordinal regression model for
    multilevel analysis. *Biometrics* 50, 933-944.

    Liu, Q. and Pierce, D. A. (1994). A note on Gauss-Hermite quadrature. *Biometrika* 81, 624-629.

    Bates, D., Maechler, M., Bolker, B. and Walker, S. (2015). Fitting linear mixed-effects models
    using lme4. *Journal of Statistical Software* 67(1), 1-48.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> person, x = np.arange(2000) // 5, random.normal(size=2000)
    >>> latent = x + 2 * random.normal(size=400)[person] + random.logistic(size=2000)
    >>> result = MixedOrdinalModel(np.digitize(latent, [-1, 1]), x, person).fit()
    >>> result.model.exog_names
    ['x1', 'cut[0|1]', 'cut[1|2]', 'sd[Intercept|group]']
    >>> result.params.round().tolist()
    [1.0, -1.0, 1.0, 2.0]
    """

    definition: MixedDefinition  # type: ignore[assignment]

    def __init__(
        self,
        endog: Any,
        exog: Any,
        groups: Any,
        exog_re: Any = None,
        *,
        quadrature: int | None = None,
        class_order: Any = None,
        link: str = "logit",
        loss: str = "cumulative_link",
        free_features: Any = None,
        constraints: Any = None,
        allow_crossing: bool = True,
        exog_scale: Any = None,
        threshold_structure: str = "flexible",
        offset: Any = None,
        freq_weights: Any = None,
        missing: str = "raise",
        **unknown: Any,
    ) -> None:
        reject_unknown(_without_unsupported(unknown), MixedOrdinalModel.__init__)
        with serial_blas():
            data, structure = endog, groups
            if not isinstance(data, TrainingData):
                reading = _read_options(missing, class_order, offset, freq_weights, free_features)
                data, structure = read_mixed_arrays(
                    endog, exog, groups, exog_re, reading, exog_scale
                )
            quadrature = read_quadrature(quadrature, structure)
            pooled = GeneralizedOrdinalModel(
                data,
                link=link,
                loss=loss,
                free_features=free_features,
                constraints=constraints,
                allow_crossing=allow_crossing,
                threshold_structure=threshold_structure,
            )
            definition = MixedDefinition.of(pooled.definition, structure, quadrature)
            refuse_unsupported(definition)
            block = definition.problem("A mixed model").blocks.whole  # type: ignore[attr-defined]
            require_identified(structure, block, definition.layout)
            self.definition = definition

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        scale: str | None = None,
        missing: str = "drop",
        eval_env: int | Mapping[str, Any] = 0,
        **options: Any,
    ) -> Self:
        """Make the model from a formula with random terms, as lme4 writes them.

        Parameters
        ----------
        formula : str
            As in ``"y ~ arm * week + (1 + week | patient) + (1 | site)"``. ``(0 + x | id)`` has no
            intercept, ``(x || id)`` no correlations, and ``(1 | school/class)`` nests its factors.
        data : DataFrame
            From pandas or polars, or a mapping of columns.
        subset : array_like, optional
            A boolean mask, or the index labels of the rows to use.
        scale : str, optional
            A one-sided formula for the log scale, such as ``"~ sex"``.
        missing : {"drop", "raise"}
            What to do with rows that have a missing value or group.
        eval_env : int or mapping
            Where to find the formula's functions: so many frames above the caller, or here.
        **options
            As for the class. Weights and offsets may be column names.

        Returns
        -------
        MixedOrdinalModel
            The model, to be fitted.
        """
        reject_unknown_with_formula(_without_unsupported(options), MixedOrdinalModel)
        given = {
            name: options.pop(name, None) for name in ("class_order", "offset", "freq_weights")
        }
        reading = _read_options(missing, free_features=options.get("free_features"), **given)
        namespace = caller_namespace(eval_env)
        with serial_blas():
            training, structure = read_mixed_formula(
                formula, data, reading, namespace, subset, scale
            )
        return cls(training, None, structure, **options)

    quadrature = property(
        lambda self: self.definition.quadrature, doc="The nodes for each effect, if they are fixed."
    )

    def fit(
        self,
        start_params: Any = None,
        maxiter: int | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        disp: bool = False,
        use_t: bool | None = None,
        **unknown: Any,
    ) -> MixedOrdinalResults:
        """Estimate the parameters by maximum likelihood.

        Parameters
        ----------
        start_params : array_like, optional
            In the order of ``exog_names``. By default they come from the pooled fit.
        maxiter : int, optional
            The most steps, 200 by default.
        cov_type : {"nonrobust", "cluster"}, optional
            The inverse of the observed information, or a sandwich.
        cov_kwds : dict, optional
            For "cluster", ``groups``: by default the top level's, or else a column name or values
            that keep every group whole; and statsmodels' ``use_correction`` and ``df_correction``.
        disp : bool, default False
            Show progress.
        use_t : bool, optional
            Whether tests and intervals use t and F. By default they do with clusters.
        **unknown
            Refused, with the nearest known keyword.

        Returns
        -------
        MixedOrdinalResults
            The estimates, with their tests, predictions and reports.

        Raises
        ------
        SizeError
            At once, if the random effects or the nodes are past a limit.

        Notes
        -----
        BFGS follows the exact gradient of the quadrature or of Laplace's approximation. By default
        nodes are added until that moves the estimates by under 0.01 standard errors and the
        log-likelihood by under 0.01. A last Newton step verifies the optimum. Its Hessian comes
        from Louis's identity, or with fixed nodes or scale terms from differences of the gradient.

        References
        ----------
        Louis, T. A. (1982). Finding the observed information matrix when using the EM algorithm.
        *Journal of the Royal Statistical Society B* 44, 226-233.
        """
        reject_unknown(unknown, self.fit)
        definition = self.definition
        definition.training_data.require_rows("Fitting")
        estimator = read_covariance(definition, cov_type, cov_kwds)
        maxiter = 200 if maxiter is None else whole_number("maxiter", maxiter, 0)
        use_t = read_use_t(use_t, estimator.df)
        start = definition.parameter_table.read_start(start_params, self._object_to_start)
        if disp:
            with tqdm(desc="mixed model", unit=" steps") as bar:
                fit = estimate(definition, estimator, start, maxiter, partial(show_step, bar))
        else:
            fit = estimate(definition, estimator, start, maxiter)
        if definition.end_categories:
            warn(fit_checks.describe_infinite_slopes(definition), SeparationWarning)
        if not fit.estimates.converged:
            warn(
                f"The mixed model did not converge: after {len(fit.estimates.history)} steps it "
                "has not reached a verified optimum. Raise maxiter, or use fewer random effects.",
                ConvergenceWarning,
            )
        elif not fit.is_settled:
            warn(summary.describe_unsettled(fit.n_nodes), ConvergenceWarning)
        fit_checks.warn_of_crossing(fit.estimates.crossing_rate)
        return MixedOrdinalResults(self, fit, estimator, use_t)

    @serial_blas()
    @np.errstate(all="ignore")
    def _object_to_start(self, params: np.ndarray) -> str | None:
        rows = MixedRows(self.definition.problem("Fitting"), self.definition.structure)
        if rows.evaluate(rows.locate(params), 1, None) is None:
            return (
                "The likelihood cannot be computed at start_params: cut points are out of order, "
                "or some row has no probability."
            )
        return None

    @serial_blas()
    @np.errstate(all="ignore")
    def _state(self, params: Any) -> State | None:
        definition = self.definition
        rows = MixedRows(definition.problem("The likelihood"), definition.structure)
        point = rows.locate(definition.parameter_table.read("params", params))
        return settled_state(rows, point, definition.quadrature)

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood, with the random effects integrated out.

        Parameters
        ----------
        params : array_like
            In the order of ``exog_names``.

        Returns
        -------
        float
            Minus infinity if some row has no probability.
        """
        state = self._state(params)
        return -np.inf if state is None else -state.value

    def score(self, params: Any) -> np.ndarray:
        """Return the gradient of :meth:`loglike`.

        Parameters
        ----------
        params : array_like
            In the order of ``exog_names``.

        Returns
        -------
        ndarray
            In the same order, with 0 for a parameter at the end of its range.
        """
        table = self.definition.parameter_table
        if (state := self._state(params)) is None:
            return np.full(table.size, np.nan)
        moves = state.rows.report_directions(state.point, np.eye(len(state.point)))
        return table.widen(-np.linalg.lstsq(moves.T, state.gradient, rcond=1e-300)[0], 0)

    def predict(
        self,
        params: Any,
        exog: Any = None,
        which: str | None = None,
        *,
        effects: str = "marginal",
        exog_re: Any = None,
        **rows: Any,
    ) -> Any:
        """Predict at any parameters.

        Parameters
        ----------
        params : array_like
            In the order of ``exog_names``.
        exog, which : optional
            As in :meth:`MixedOrdinalResults.predict`.
        effects : {"marginal", "zero"}
            Integrate the random effects out, or set them to zero.
        exog_re : array_like, optional
            For the new rows of a model from arrays.
        **rows
            Their ``offset`` and ``exog_scale``, and any ``threshold``, ``q`` or ``codes``.

        Returns
        -------
        DataFrame, Series or ndarray
            Pandas in, pandas out, with the caller's index and labels.
        """
        reject_unknown(rows.keys() - predictions.KEYWORDS, [*predictions.KEYWORDS, "effects"])
        definition = self.definition.given(effects, None)
        params = definition.parameter_table.read("params", params)
        return predictions.predict(
            definition, params, with_groups(exog, None, exog_re), which, **rows
        )

    def remove_data(self) -> None:
        """Drop every training row and the groups' labels. The model can then only predict.

        Raises
        ------
        StorageError
            If what remains would tell about an individual. Nothing is then removed.
        """
        refuse_disclosure(self.training_data, has_freed_columns=bool(self.free_features))
        self.definition = self.definition.without_rows()


def _read_options(
    missing: str, class_order: Any, offset: Any, freq_weights: Any, free_features: Any
) -> ReadOptions:
    extras = {"offset": offset, "freq_weights": freq_weights}
    return ReadOptions(missing, class_order, extras=extras, check_order=free_features is None)


def _without_unsupported(options: Mapping[str, Any]) -> list[str]:
    """Return the options' names, refusing any of the plain model's that a mixed model lacks."""
    for name, lack in _UNSUPPORTED.items():
        value = options.get(name)
        if value is not None and not (np.isscalar(value) and value == 0):
            raise NotAvailableError(
                f"A mixed model cannot have {lack}. Leave out {name}, or fit without random terms "
                'and with cov_type="cluster".'
            )
    return [name for name in options if name not in _UNSUPPORTED]
