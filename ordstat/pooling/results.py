"""The results of a model that was fitted to each of several imputed data sets."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from ordstat.distribution import OrdinalDistribution
from ordstat.exceptions import NotAvailableError
from ordstat.inference.hypotheses import ChiSquareTest, EqualSlopesTest
from ordstat.inference.reference import Reference
from ordstat.inference.restrictions import read_restrictions, selecting
from ordstat.io.storable import Storable
from ordstat.limits import refuse_too_many
from ordstat.margins.table import MarginsTable
from ordstat.options import choose, flag, non_negative, proportion, reject_unknown, whole_number
from ordstat.pooling import brant, margins, summary
from ordstat.pooling.checks import require_poolable
from ordstat.pooling.model import PooledModel
from ordstat.pooling.parameters import PooledParameters
from ordstat.pooling.rubin import LARGE_DF, FTest, describe_d1, mean_of
from ordstat.report import Summary, Table
from ordstat.results.parameters import ParameterTable
from ordstat.results.thresholds import ThresholdResults
from ordstat.threads import serial_blas


def pool(results: Iterable[Any] | Any, *, df_complete: float | None = None) -> "PooledResults":
    """Combine the fits to several imputed data sets, by Rubin's rules.

    Parameters
    ----------
    results : iterable of results, MICE or MICEResults
        One plain, mixed or fixed-effects fit for each imputation; or statsmodels' ``MICE``, once
        it is fitted.
    df_complete : float, optional
        The degrees of freedom if no value were missing. By default they are those of the fits'
        clusters or survey design, or else their `df_resid`. ``np.inf`` gives Rubin's (1987).

    Returns
    -------
    PooledResults
        The estimates, with their tests, margins and reports.

    Raises
    ------
    ValueError
        If the fits' parameters differ, in name or in meaning, as when a spline's knots were
        taken from imputed values.
    NotAvailableError
        If a fit has no covariance, crosses, or has an ``mo()`` term.

    Notes
    -----
    With m imputations, the estimate is the mean of theirs. Its covariance is
    ``T = U + (1 + 1 / m) B``, where U is the mean of their covariances and B the covariance of
    their estimates. The standard deviations of random effects are pooled as logarithms, and their
    correlations as Fisher's z.

    References
    ----------
    Rubin, D. B. (1987). *Multiple Imputation for Nonresponse in Surveys*. Wiley.

    Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation.
    *Biometrika* 86, 948-955.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> from statsmodels.imputation.mice import MICEData
    >>> from ordstat.formula.api import ordinal
    >>> anes = sm.datasets.anes96.load_pandas().data[["PID", "selfLR", "age"]]
    >>> imputer = MICEData(anes.assign(age=anes["age"].where(anes.index % 4 > 0)))
    >>> pooled = pool(ordinal("PID ~ selfLR + age", imputer.next_sample()).fit() for _ in range(3))
    >>> pooled.n_imputations, pooled.df_complete
    (3, 936.0)
    """
    # MICE keeps its fits in a list, and its results keep it as their model.
    results = getattr(getattr(results, "model", results), "results_list", results)
    fits = list(results) if isinstance(results, Iterable) else [results]
    require_poolable(fits)
    if df_complete is None:
        df_complete = min(fit.df_inference if fit.use_t else fit.df_resid for fit in fits)
        if df_complete <= 0:  # A continuous outcome's cut points are as many as its rows.
            df_complete = min(fit.nobs - fit.df_model - 1 for fit in fits)
    df_complete = non_negative("df_complete", min(df_complete, LARGE_DF), zero=False)
    # Copies, so that a later change to a fit, such as remove_data, leaves the pool alone.
    return PooledResults([copy.copy(fit) for fit in fits], df_complete)


def _absent(what: str, remedy: str) -> Any:
    def refuse(self: Any) -> NoReturn:
        raise NotAvailableError(f"A pooled fit has no {what}. {remedy}")

    return property(refuse, doc=f"Not available: a pooled fit has no {what}.")


def _pooled_table(name: str) -> Any:
    """Make the method that pools the tables which each fit's method of this name gives."""

    def method(self: "PooledResults", *args: Any, **kwargs: Any) -> MarginsTable:
        tables = [getattr(fit, name)(*args, **kwargs) for fit in self.fits]
        return margins.pool_tables(tables, self.reference)

    method.__name__, method.__qualname__ = name, f"PooledResults.{name}"
    method.__doc__ = f"""Pool what each fit's ``{name}`` gives, on its own imputed rows.

        Parameters
        ----------
        *args, **kwargs
            As in :meth:`GeneralizedOrdinalResults.{name}`.

        Returns
        -------
        MarginsTable
            Its contrasts are pooled too, and its joint tests are those of :meth:`wald_test`.
        """
    return method


_OF_EACH = "Each of its fits has one."


class PooledResults(Storable, ThresholdResults):
    """The fits to several imputations, combined by :func:`ordstat.pool`.

    Each estimate is referred to t on its own degrees of freedom. Joint tests are the D1 of Li,
    Raghunathan and Rubin (1991), with the degrees of freedom of Reiter (2007).

    Parameters
    ----------
    fits : sequence of results
        One for each imputation.
    df_complete : float
        The degrees of freedom if no value were missing.

    Attributes
    ----------
    fits : list of results
    df_complete : float
    model : PooledModel
    """

    _title = "Pooled Ordinal Model Results"

    def __init__(self, fits: Sequence[Any], df_complete: float) -> None:
        self.fits, self.df_complete = list(fits), df_complete
        self.model = PooledModel([fit.model for fit in fits])

    @cached_property
    def _parameters(self) -> PooledParameters:
        return PooledParameters(self.fits, self.reference)

    # What the results of every model ask for

    @property
    def parameter_table(self) -> ParameterTable:
        """What each parameter is."""
        return self._parameters.table

    training_data = property(  # type: ignore[assignment]
        lambda self: self.model.training_data, doc="The first data set, and its description."
    )
    cov_estimator = property(  # type: ignore[assignment]
        lambda self: self.fits[0].cov_estimator, doc="The first fit's covariance estimator."
    )
    n_imputations = property(lambda self: len(self.fits), doc="The number of fits.")
    nobs = property(lambda self: mean_of(fit.nobs for fit in self.fits), doc="The fits' mean.")
    df_model = property(lambda self: self.fits[0].df_model, doc="As in each fit.")
    df_resid = property(lambda self: min(fit.df_resid for fit in self.fits), doc="The fits' least.")
    converged = property(
        lambda self: all(fit.converged for fit in self.fits), doc="Whether every fit has."
    )
    crossing_rate = property(lambda self: 0.0, doc="Zero, since fits that cross are not pooled.")
    use_t = property(lambda self: True, doc="Always true.")  # type: ignore[assignment]

    def _reference(self, use_t: bool | None) -> Reference:
        """Return the distributions that would hold if no value were missing."""
        if use_t is not None and not flag("use_t", use_t):
            raise ValueError(
                "Pooled tests are always t and F. For large-sample ones, pool with "
                "df_complete=np.inf."
            )
        first = self.fits[0]
        return Reference(self.df_complete, is_design=first.reference.is_design)

    @property
    def _n_free_cuts(self) -> int:
        return len(self.levels.cut_names)

    def _require_odds_ratios(self) -> None:
        self.fits[0].odds_ratios()

    @property
    def _odds(self) -> str | None:
        return self.fits[0].odds_ratios().columns.name

    llf = llnull = prsquared = objective = _absent("likelihood", _OF_EACH)
    aic = bic = _absent("information criterion", _OF_EACH)
    mle_retvals = mle_settings = _absent("solver", _OF_EACH)
    llr = llr_pvalue = compare_lr_test = _absent("likelihood ratio", "Use wald_test.")
    lipsitz_test = hosmer_lemeshow_test = _absent("test of fit", _OF_EACH)
    parallel_test = _absent("parallel_test", "Use brant_test, or free_feature_test.")

    # Estimates

    def _label(self, values: np.ndarray) -> Any:
        return self.parameter_table.label(values)

    params = property(lambda self: self._label(self._parameters.each.estimates), doc="The means.")
    bse = property(
        lambda self: self._label(self._parameters.each.errors),
        doc="Their standard errors. A parameter that has none in some fit has NaN.",
    )
    tvalues = property(
        lambda self: self._label(self._coefficients(0.05)["z"].to_numpy()),
        doc="The estimates over their standard errors.",
    )
    df = property(
        lambda self: self._label(self._parameters.each.df),
        doc="Each parameter's degrees of freedom, by Barnard and Rubin's formula.",
    )
    missing_share = property(
        lambda self: self._label(self._parameters.each.missing_share),
        doc="The share of each variance that is due to missing values: ``(1 + 1 / m) B / T``.",
    )
    fraction_missing_info = property(
        lambda self: self._label(self._parameters.each.fraction_missing_info),
        doc="``s + (1 - s) 2 / (df + 3)``, where s is `missing_share`.",
    )

    @cached_property
    def normalized_cov_params(self) -> Any:
        """The total covariance, as :meth:`cov_params` returns it."""
        table, matrix = self.parameter_table, self._parameters.covariance()
        return pd.DataFrame(matrix, table.index, table.index) if table.is_labelled else matrix

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        return self._parameters.coefficients(alpha)

    def conf_int(
        self, alpha: float = 0.05, cols: Sequence | None = None, method: str = "wald"
    ) -> Any:
        """Return confidence intervals, each on its parameter's degrees of freedom.

        Parameters
        ----------
        alpha : float, default 0.05
            Each interval covers ``1 - alpha``.
        cols : list of str or int, optional
            The parameters wanted; by default all.
        method : {"wald"}
            Profiles cannot be pooled.

        Returns
        -------
        DataFrame or ndarray
            The lower and upper limits, in columns 0 and 1.
        """
        choose("A pooled fit's method", method, ("wald",))
        table, frame = self.parameter_table, self._coefficients(proportion("alpha", alpha))
        limits = frame[["ci_lower", "ci_upper"]].iloc[table.positions("cols", cols)]
        return limits.set_axis([0, 1], axis=1) if table.is_labelled else limits.to_numpy()

    @property
    def thresholds(self) -> pd.Series:
        """The cut points, indexed like "low|medium"."""
        return mean_of(fit.thresholds for fit in self.fits)

    @property
    def variance_components(self) -> pd.DataFrame:
        """A mixed model's standard deviations and correlations, with their intervals."""
        tables = [fit.variance_components for fit in self.fits]
        pooled = self._coefficients(0.05).loc[tables[0].index].drop(columns=["z", "pvalue"])
        at_boundary = np.any([table["at_boundary"] for table in tables], axis=0)
        return tables[0].assign(**pooled, at_boundary=at_boundary)

    # Tests

    def t_test(self, r_matrix: Any, use_t: bool | None = None, **unknown: Any) -> ContrastResults:
        """Test linear restrictions one by one.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As in statsmodels: text such as ``"age = educ"``, a matrix R, or a pair ``(R, q)``.
        use_t : bool, optional
            It cannot be false.
        **unknown
            Refused, with the nearest known keyword.

        Returns
        -------
        ContrastResults
            The type that statsmodels returns. Its ``df_denom`` has an entry for each restriction.

        Notes
        -----
        Each restriction is pooled as a parameter is, and has its own degrees of freedom.

        References
        ----------
        Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple
        imputation. *Biometrika* 86, 948-955.
        """
        reject_unknown(unknown, self.t_test)
        self._reference(use_t)
        rows, values = read_restrictions(r_matrix, self.parameter_table.names)
        each = [self._parameters.combined(row[None]) for row in rows]
        columns = [np.array([x.estimates, x.errors, x.reference.df]) for x in each]
        effects, errors, df = np.hstack(columns)
        errors[errors == 0] = np.nan
        shape = (1, 1) if len(rows) == 1 else (-1,)  # as statsmodels has them
        ratios, errors = ((effects - values) / errors).reshape(shape), errors.reshape(shape)
        return ContrastResults(t=ratios, effect=effects, sd=errors, df_denom=df.squeeze()[()])

    def _f_test(self, rows: np.ndarray, values: Any = 0.0) -> FTest:
        return self._parameters.restrictions(rows, values).f_test()

    def _wald_contrast(self, r_matrix: Any, reference: Reference) -> ContrastResults:
        test = self._f_test(*read_restrictions(r_matrix, self.parameter_table.names))
        return ContrastResults(F=test.statistic, df_denom=test.df_denom, df_num=test.df_num)

    def _test_terms(self, groups: dict[str, list[int]], extra: dict[str, Any]) -> WaldTestResults:
        table, tests = self.parameter_table, {}
        is_tested = self._parameters.each.errors > 0
        for name, where in groups.items():
            tested = [j for j in where if is_tested[j]]
            refuse_too_many(len(tested), f"The pooled test of {name}")
            tests[name] = self._attempt(selecting(tested, table.size))
        tests |= {name: self._attempt(*given) for name, given in extra.items()}
        headings = ["statistic", "pvalue", "df_constraint", "df_denom"]
        return WaldTestResults(None, "F", None, table=pd.DataFrame(tests.values(), tests, headings))

    def _attempt(self, rows: np.ndarray, values: Any = 0.0) -> FTest:
        try:
            return self._f_test(rows, values)
        except NotAvailableError:
            return FTest(np.nan, np.nan, len(rows), np.nan)

    @serial_blas()
    def brant_test(self, form: str | None = None) -> EqualSlopesTest:
        """Test equal slopes, by pooling the binary models at each cut.

        Parameters
        ----------
        form : {"wald", "score"}, optional
            As in a single fit. By default it is "score" if any fit would choose that.

        Returns
        -------
        EqualSlopesTest
            The tests by column, by term and together, and the mean of the binary fits.

        Notes
        -----
        The differences between consecutive cuts' slopes are tested as in :meth:`wald_test`.

        References
        ----------
        Li, K.-H., Raghunathan, T. E. and Rubin, D. B. (1991). Large-sample significance levels
        from multiply imputed data using moment-based statistics and an F reference distribution.
        *Journal of the American Statistical Association* 86, 1065-1073.
        """
        return brant.brant_test(self.fits, self.reference, form)

    def free_feature_test(self) -> EqualSlopesTest:
        def test(rows: np.ndarray) -> ChiSquareTest:
            return self._parameters.restrictions(rows).test()

        return self._test_freed_slopes(test, [describe_d1(self.n_imputations)])

    free_feature_test.__doc__ = ThresholdResults.free_feature_test.__doc__

    # Predictions and margins

    get_prediction = _pooled_table("get_prediction")
    average_prediction = _pooled_table("average_prediction")
    get_margeff = _pooled_table("get_margeff")
    delta_method = _pooled_table("delta_method")
    win_probability = _pooled_table("win_probability")

    def predict(self, exog: Any = None, which: str | None = None, **options: Any) -> Any:
        """Average the fits' predictions. Labels and quantiles come from the mean probabilities.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New rows. By default each fit predicts for its own imputed rows.
        which : str, optional
            As in a single fit's ``predict``.
        **options
            Likewise.

        Returns
        -------
        DataFrame, Series or ndarray
            Pandas in, pandas out, with the caller's index and labels.
        """
        return margins.predict(self.fits, exog, which, **options)

    def predict_distribution(self, exog: Any = None, **options: Any) -> OrdinalDistribution:
        """Return each row's distribution over the levels, averaged over the fits.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            As in :meth:`predict`.
        **options
            Likewise.

        Returns
        -------
        OrdinalDistribution
            With quantiles, prediction sets and measures of confidence.
        """
        return margins.predict_distribution(self.fits, exog, **options)

    def classification_table(self, endog: Any = None, exog: Any = None, **options: Any) -> Any:
        """Add up the rows' weights by observed and predicted level, and average over the fits.

        Parameters
        ----------
        endog, exog : optional
            New rows. By default each fit classifies its own imputed rows.
        **options
            As in :meth:`GeneralizedOrdinalResults.classification_table`.

        Returns
        -------
        DataFrame
            With a row for each observed level and a column for each predicted one.
        """
        return mean_of(fit.classification_table(endog, exog, **options) for fit in self.fits)

    def fit_statistics(self) -> pd.Series:
        """Return the means of the fits' pseudo-R2 measures and Somers' D.

        Returns
        -------
        Series
            Named as in a single fit, without its likelihoods and information criteria.
        """
        means = mean_of(fit.fit_statistics() for fit in self.fits)
        return means[~means.index.str.match("ll|aic|bic")]

    def simulate(self, exog: Any = None, n: int = 1, random_state: Any = None, **rows: Any) -> Any:
        """Draw outcomes, taking each sample from one of the fits at random.

        Parameters
        ----------
        exog, n, random_state : optional
            As in :meth:`GeneralizedOrdinalResults.simulate`.
        **rows
            Likewise.

        Returns
        -------
        Series, DataFrame or ndarray
            A label for each row, and if `n` is above 1 a column for each sample.
        """
        random = np.random.default_rng(random_state)
        chosen = random.integers(self.n_imputations, size=whole_number("n", n))
        samples = [self.fits[j].simulate(exog, 1, random, **rows) for j in chosen]
        if n == 1:
            return samples[0]
        if isinstance(samples[0], np.ndarray):
            return np.column_stack(samples)
        return pd.concat(samples, axis=1, ignore_index=True)

    # Reports

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficient table as a tidy DataFrame, with a row for each parameter.

        Parameters
        ----------
        alpha : float, default 0.05
            Each interval covers ``1 - alpha``.

        Returns
        -------
        DataFrame
            With a single fit's columns, and then ``df`` and ``fraction_missing_info``.
        """
        each = self._parameters.each
        frame = super().summary_frame(alpha)
        return frame.assign(df=each.df, fraction_missing_info=each.fraction_missing_info)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return a report of the pooled fit.

        Parameters
        ----------
        alpha : float, default 0.05
            Each interval covers ``1 - alpha``.
        title : str, optional
            In place of the usual one.

        Returns
        -------
        Summary
            It renders as text, HTML, LaTeX, CSV, Markdown and Word.
        """
        tables, notes = summary.coefficient_tables(self, alpha)
        tables.insert(0, Table.facts(self._facts()))
        return Summary(title or self._title, tables, [*notes, *self.caveats])

    def _facts(self) -> dict[str, str]:
        return summary.facts(self)

    @property
    def caveats(self) -> list[str]:
        """What a reader of the coefficients and their errors has to be told."""
        return summary.caveats(self)

    def _fit_table_statistics(self) -> dict[str, Any]:
        groups = self.fits[0].table_statistics().get("groups")
        return {"imputations": self.n_imputations} | ({"groups": groups} if groups else {})

    # Storage

    def remove_data(self) -> None:
        """Drop every fit's training rows. ``summary()`` and predictions for new rows still work.

        Raises
        ------
        StorageError
            If what remains would tell about an individual. Nothing is then removed.
        """
        fits = [copy.copy(fit) for fit in self.fits]
        for fit in fits:
            fit.remove_data()
        self.fits, self.model = fits, PooledModel([fit.model for fit in fits])
        self._parameters = replace(self._parameters, fits=fits)
