"""The generalised ordinal model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from statsmodels.base.data import ModelData
from statsmodels.base.model import LikelihoodModel
from tqdm.auto import tqdm

from ordstat.data.reading import ReadOptions, caller_namespace, read_arrays, read_formula
from ordstat.data.table import is_dask
from ordstat.data.training import TrainingData
from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.problem import refuse_too_many
from ordstat.inference.equal_slopes import select_freed
from ordstat.inference.sampling import Sampling
from ordstat.io.storable import Storable
from ordstat.linear import fit_checks, predictions
from ordstat.linear.cov_options import read_sampling
from ordstat.linear.definition import Definition
from ordstat.linear.estimates import Estimates
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.linear.specify import check_options, specify, training_block, training_blocks
from ordstat.objective.blocks import MemoryBlocks
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.function import Evaluation, Objective, RowLoss
from ordstat.options import import_extra, proportion, reject_unknown
from ordstat.threads import serial_blas

_ROW_OPTIONS = ("offset", "freq_weights", "sampling_weights")


class _Data(ModelData):
    """statsmodels' data holder. Names are made on request, as there can be one for each row."""

    def __init__(self, definition: Definition, endog: np.ndarray, exog: np.ndarray) -> None:
        super().__init__(endog, exog, hasconst=False)
        self._definition = definition

    ynames = property(lambda self: self._definition.sample.response_name)
    xnames = param_names = property(lambda self: list(self._definition.param_names))


class GeneralizedOrdinalModel(Storable, LikelihoodModel):
    """Ordinal regression with shared or cut-specific slopes.

    Every loss sees the data through the cut predictor
    ``t[k] = (cut[k] - x @ b - z @ g[k] - offset) / exp(s @ d)``, where `x` holds the shared
    columns, `z` the freed ones and `s` the scale columns. With the default loss,
    ``P(y <= k) = F(t[k])``. A positive slope always means higher levels.

    Parameters
    ----------
    endog : array_like
        The outcome's labels.
    exog : array_like or DataFrame, optional
        The predictors, without a constant: the cut points play its part.
    class_order : list or str, optional
        The labels, lowest first, as a list or as ``"low, medium, high"``. Not needed for an
        ordered Categorical or for labels that are all numbers.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The distribution F, for the cumulative link loss.
    loss : {"cumulative_link", "all_threshold", "immediate_threshold"}
        The likelihood, or a sum of margins over all cuts or over the two beside a row's level.
    margin : {"logistic", "hinge", "squared_hinge"}
        For the threshold losses.
    free_features : str, int or list, optional
        The columns that get a slope for each cut: column names, formula terms, 0-based
        indices, text such as ``"0, 3"``, or ``"all"``.
    alpha : float, optional
        Adds ``alpha / 2`` times the squared slopes, in the columns' own units, to the summed
        loss. By default 0 for the cumulative link loss and 1 for the others.
    allow_crossing : bool, default True
        If false, no training row's cumulative curves may cross.
    exog_scale : array_like or DataFrame, optional
        The columns of the log scale.
    threshold_structure : {"flexible", "symmetric", "equidistant"}
        A pattern for the cut points, and for each freed column's slopes.
    offset, freq_weights, sampling_weights : array_like, optional
        A Series is aligned by its index. Frequency weights give the results of repeated rows.
        Sampling weights imply a sandwich covariance. Rows of zero weight are dropped.
    missing : {"raise", "drop"}
        What to do with rows that have a missing value.

    See Also
    --------
    ordstat.formula.api.ordinal : The same model from a formula.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> anes = sm.datasets.anes96.load_pandas().data
    >>> result = GeneralizedOrdinalModel(anes["PID"], anes[["selfLR", "age"]]).fit()
    >>> result.converged
    True
    """

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        *,
        class_order: Any = None,
        link: str = "logit",
        loss: str = "cumulative_link",
        margin: str = "logistic",
        free_features: Any = None,
        alpha: float | None = None,
        allow_crossing: bool = True,
        exog_scale: Any = None,
        threshold_structure: str = "flexible",
        offset: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        missing: str = "raise",
        **unknown: Any,
    ) -> None:
        reject_unknown(unknown, GeneralizedOrdinalModel.__init__)
        options = check_options(link, loss, margin, alpha, allow_crossing, threshold_structure)
        with serial_blas():
            sample = endog
            if not isinstance(sample, TrainingData):
                extras = dict(
                    zip(_ROW_OPTIONS, (offset, freq_weights, sampling_weights), strict=True)
                )
                reading = ReadOptions(missing, class_order, extras=extras)
                sample = read_arrays(endog, exog, reading, exog_scale)
            problem = specify(sample, options, free_features)
        self._define(Definition(sample, problem.spec, problem))

    def _define(self, definition: Definition) -> None:
        self._definition = definition
        rows = definition.sample.rows
        if rows is None:
            super().__init__(np.empty(0), np.empty((0, 0)))
            self.endog = self.exog = None
        else:
            super().__init__(rows.response, rows.matrices["exog"])
            self.endog, self.exog = rows.response.view(), rows.matrices["exog"].view()
            self.endog.flags.writeable = self.exog.flags.writeable = False

    def _handle_data(self, endog: np.ndarray, exog: np.ndarray, *_: Any, **__: Any) -> _Data:
        return _Data(self._definition, endog, exog)

    @classmethod
    def _of(cls, definition: Definition) -> Self:
        model = cls.__new__(cls)
        model._define(definition)
        return model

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
        """Make the model from a patsy formula.

        Parameters
        ----------
        formula : str
            As in ``"y ~ age + C(region) + bs(income, df=4) + mo(education)"``. There is never
            an intercept. ``mo(x)`` is an ordered predictor with a monotone effect.
        data : DataFrame
            From pandas, polars or Dask, or a mapping of columns.
        subset : array_like, optional
            A boolean mask, or the index labels of the rows to use.
        scale : str, optional
            A one-sided formula for the log scale, such as ``"~ sex"``.
        missing : {"drop", "raise"}
            What to do with rows that have a missing value.
        eval_env : int or mapping
            Where to find the formula's functions: so many frames above the caller, or here.
        **options
            As for the class. Weights and offsets may be column names.

        Returns
        -------
        GeneralizedOrdinalModel
        """
        accepted = [*GeneralizedOrdinalModel.__init__.__kwdefaults__, "scale", "subset"]  # type: ignore[misc]
        accepted.remove("exog_scale")
        reject_unknown([name for name in options if name not in accepted], accepted)
        extras = {name: options.pop(name, None) for name in _ROW_OPTIONS}
        reading = ReadOptions(missing, options.pop("class_order", None), extras=extras)
        read = read_formula
        if is_dask(data):
            read = import_extra("ordstat.partitioned", "dask").read_partitioned
        with serial_blas():
            sample = read(formula, data, reading, caller_namespace(eval_env), subset, scale)
        return cls(sample, **options)

    training_data = property(lambda self: self._definition.sample, doc="The training set.")
    formula = property(lambda self: self._definition.sample.formula, doc="The formula, if any.")
    levels = property(lambda self: self._definition.levels, doc="The outcome's levels.")
    training_data = property(lambda self: self._definition.sample, doc="The clean rows.")
    nobs = property(lambda self: self._definition.sample.nobs, doc="Rows, by frequency weight.")
    link = property(lambda self: self._definition.spec.link, doc="The link's name.")
    loss = property(lambda self: self._definition.spec.loss, doc="The loss's name.")
    margin = property(lambda self: self._definition.spec.margin, doc="The margin's name.")
    alpha = property(lambda self: self._definition.spec.alpha, doc="The penalty's strength.")
    allow_crossing = property(
        lambda self: self._definition.spec.allow_crossing, doc="Whether curves may cross."
    )
    threshold_structure = property(
        lambda self: self._definition.spec.threshold_structure, doc="The cut points' pattern."
    )

    @property
    def free_features(self) -> list[str]:
        """The names of the freed columns, in column order."""
        return [self._definition.names.columns[j] for j in self._definition.layout.freed]

    def fit(
        self,
        start_params: Any = None,
        method: str | None = None,
        maxiter: int | None = None,
        tol: float | None = None,
        learning_rate: float | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        disp: bool = False,
        **unknown: Any,
    ) -> GeneralizedOrdinalResults:
        """Estimate the parameters.

        Parameters
        ----------
        start_params : array_like, optional
            In the order of ``exog_names``.
        method : str, optional
            By default the exact solver: "newton", or "interior_point" for the hinge. Also
            "adam", and statsmodels' "bfgs", "lbfgs", "cg", "ncg", "nm", "powell", "minimize"
            and "basinhopping".
        maxiter : int, optional
            The most steps; 500 for Adam and 100 for Newton.
        tol : float, optional
            For Adam, the relative change in the objective at which the optimum is checked
            for; 1e-7 by default, and 0 runs all the steps.
        learning_rate : float, optional
            Adam's, 0.1 by default. Given alone, it selects Adam.
        cov_type : {"nonrobust", "HC0", "HC1", "cluster", "survey", "bootstrap"}, optional
            By default "nonrobust", but "survey" with sampling weights and "HC0" for a
            threshold loss. The hinge has only "bootstrap".
        cov_kwds : dict, optional
            For "cluster", ``groups``: a column name or values, or a list of two. For "survey",
            ``strata`` and the sampling units, ``psu`` or ``groups``. For "bootstrap",
            ``n_boot`` (200), ``random_state`` (0) and ``groups``.
        disp : bool, default False
            Show progress.

        Returns
        -------
        GeneralizedOrdinalResults

        Raises
        ------
        SeparationError
            If some slope has no finite estimate.
        """
        reject_unknown(unknown, self.fit)
        definition = self._definition
        problem = definition.problem("Fitting")
        solver = fit_checks.read_solver(problem.spec, method, maxiter, tol, learning_rate)
        sampling = read_sampling(definition.sample, definition.spec, cov_type, cov_kwds)
        with serial_blas():
            start = fit_checks.read_start(definition, start_params)
            if disp:
                with tqdm(desc=solver.method, unit=" steps") as bar:
                    fit = solve(problem, replace(solver, progress=partial(_show, bar)), start)
            else:
                fit = solve(problem, solver, start)
            return self._results(fit, sampling, disp)

    def _results(self, fit: Fit, sampling: Sampling, disp: bool) -> GeneralizedOrdinalResults:
        fit_checks.require_reportable(fit)
        estimates = Estimates.of(fit, sampling, disp)
        fit_checks.warn_about(fit)
        return GeneralizedOrdinalResults(self, estimates, sampling, fit)

    def autofit(
        self,
        level: float = 0.05,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> GeneralizedOrdinalResults:
        """Choose which terms to free by backward selection, as Stata's ``gologit2`` does.

        All terms start freed, whatever the model's `free_features`. The one with the largest
        Wald p-value for equal slopes is then shared, until every p-value is at most `level`.
        No test rests on a fit that crosses, and neither does the result.

        Parameters
        ----------
        level : float, default 0.05
        cov_type, cov_kwds : optional
            As in :meth:`fit`. The tests follow them.

        Returns
        -------
        GeneralizedOrdinalResults
            Its ``selection_trace`` has a row for each term, with the test that decided it.
        """
        reject_unknown(unknown, self.autofit)
        definition, level = self._definition, proportion("level", level)
        definition.sample.require_rows("autofit")
        fit_checks.require_slopes_to_compare(definition.spec, "autofit")
        sampling = read_sampling(definition.sample, definition.spec, cov_type, cov_kwds)
        with serial_blas():
            fit, trace = select_freed(definition.problem("autofit"), sampling, level)
            allow_crossing = self.allow_crossing and not fit.binds_crossing
            chosen = definition.changed(
                layout=fit.problem.spec.layout, allow_crossing=allow_crossing
            )
            results = self._of(chosen)._results(fit, sampling, disp=False)
        results.selection_trace = trace
        return results

    def _row_loss(self, params: Any) -> tuple[RowLoss, np.ndarray]:
        definition = self._definition
        definition.require_likelihood("This")
        row_loss = RowLoss(definition.spec.loss_function, Coordinates(definition.layout))
        return row_loss, definition.layout.from_reported(definition.read_params("params", params))

    def _evaluate(self, params: Any, order: int) -> Evaluation:
        row_loss, point = self._row_loss(params)
        blocks = training_blocks(self._definition.sample, "The likelihood")
        return Objective(row_loss, blocks)(point, order)

    def loglike(self, params: Any) -> float:
        """Return the weighted log-likelihood at the reported parameters, without the penalty."""
        return -self._evaluate(params, 0).value

    def score(self, params: Any) -> np.ndarray:
        """Return the gradient of :meth:`loglike`."""
        return -self._definition.layout.to_reported(self._evaluate(params, 1).gradient)

    def hessian(self, params: Any) -> np.ndarray:
        """Return the Hessian of :meth:`loglike`."""
        reorder = self._definition.layout.to_reported
        refuse_too_many(self._definition.layout.size, "The Hessian")
        return -reorder(reorder(self._evaluate(params, 2).hessian.dense()).T)

    def information(self, params: Any) -> np.ndarray:
        """Return the observed information, minus :meth:`hessian`."""
        return -self.hessian(params)

    def loglikeobs(self, params: Any) -> np.ndarray:
        """Return each row's weighted share of :meth:`loglike`."""
        row_loss, point = self._row_loss(params)
        rows = MemoryBlocks(training_block(self._definition.sample, "loglikeobs"))
        cost = rows.collect(lambda block: block.weigh(row_loss.terms(point, 0, block)[1].cost))
        return np.where(np.isnan(cost), -np.inf, -cost)

    def score_obs(self, params: Any) -> np.ndarray:
        """Return each row's weighted share of :meth:`score`, as a row."""
        row_loss, point = self._row_loss(params)
        refuse_too_many(self._definition.layout.size, "score_obs")
        rows = MemoryBlocks(training_block(self._definition.sample, "score_obs"))
        gradients = rows.collect(lambda b: b.weigh(row_loss.row_gradients(point, b)), len(point))
        return -self._definition.layout.to_reported(gradients).T

    def predict(self, params: Any, exog: Any = None, which: str | None = None, **rows: Any) -> Any:
        """Predict at any parameters; see :meth:`GeneralizedOrdinalResults.predict`."""
        reject_unknown(rows.keys() - {"offset", "exog_scale"}, ["offset", "exog_scale", "which"])
        params = self._definition.read_params("params", params)
        return predictions.predict(self._definition, params, exog, which, **rows)

    def remove_data(self) -> None:
        """Drop every training row. The model can then predict, but not be fitted."""
        self._define(self._definition.without_rows())


def _show(bar: tqdm, value: float) -> None:
    bar.set_postfix_str(f"objective={value:.10g}", refresh=False)
    bar.update()
