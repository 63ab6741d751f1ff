"""The results of the generalised ordinal model: one face for the modules that do the work."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from ordstat import prediction
from ordstat.distribution import OrdinalDistribution
from ordstat.estimation.fitting import Fit
from ordstat.exceptions import CrossingWarning, NotAvailableError, warn
from ordstat.inference import brant, equal_slopes, profile
from ordstat.inference.hypotheses import ChiSquareTest, EqualSlopesTest, chi_square
from ordstat.inference.sampling import Sampling
from ordstat.io.storable import Storable
from ordstat.linear import goodness, marginal, ordered_terms, predictions, restrictions, summary
from ordstat.linear.definition import Definition
from ordstat.linear.estimates import Estimates
from ordstat.linear.findings import Findings
from ordstat.linear.fit_checks import require_slopes_to_compare
from ordstat.linear.nesting import require_nested
from ordstat.options import choose, critical_value, flag, proportion, reject_unknown
from ordstat.report import FrameSummary, Summary
from ordstat.threads import serial_blas


class GeneralizedOrdinalResults(Storable, LikelihoodModelResults):
    """A fitted :class:`GeneralizedOrdinalModel`.

    Parameters come in this order: shared slopes ``x``, freed slopes ``x[low|medium]``, scale
    terms ``scale[z]``, cut points ``cut[low|medium]``. They are pandas objects if the input
    had names. A figure that does not exist for the fit, such as the likelihood of a threshold
    loss, raises :class:`~ordstat.exceptions.NotAvailableError`.

    Attributes
    ----------
    model : GeneralizedOrdinalModel
    selection_trace : DataFrame or None
        The steps of ``autofit``, if it chose the model.
    """

    _use_t, scale, k_constant = False, 1.0, 0

    def __init__(
        self, model: Any, estimates: Estimates, sampling: Sampling, fit: Fit | None = None
    ) -> None:
        self.model = model
        self.selection_trace: pd.DataFrame | None = None
        self._findings = Findings(model._definition, estimates, sampling, fit)

    @property
    def _definition(self) -> Definition:
        return self._findings.definition

    @property
    def _estimates(self) -> Estimates:
        return self._findings.estimates

    def _tested(self) -> Estimates:
        """Return the estimates that a test may rest on, warning if they are not this fit's."""
        if self.crossing_rate:
            warn(equal_slopes.REFITTED, CrossingWarning)
        return self._findings.valid

    # Estimates

    @property
    def params(self) -> Any:
        """The estimates."""
        return self._definition.label(self._estimates.params)

    @property
    def bse(self) -> Any:
        """Their standard errors."""
        return self._definition.label(np.sqrt(self._estimates.covariance.variances))

    @property
    def tvalues(self) -> Any:
        """The estimates over their standard errors."""
        with np.errstate(all="ignore"):
            return self.params / self.bse

    @property
    def pvalues(self) -> Any:
        """Two-sided normal p-values. An ``mo()`` step's is never below that of its whole term."""
        return self._definition.label(self._findings.coefficients(0.05)["pvalue"].to_numpy())

    @cached_property
    def normalized_cov_params(self) -> Any:
        """The covariance matrix, as :meth:`cov_params` returns it."""
        root, names = self._estimates.covariance.full_root(), self._definition.param_names
        matrix = root @ root.T
        return pd.DataFrame(matrix, names, names) if self._definition.sample.is_labelled else matrix

    def cov_params(self, r_matrix: Any = None, column: Any = None, **kwargs: Any) -> Any:
        """Return the covariance matrix, or with statsmodels' arguments a part or product of it."""
        if r_matrix is None and column is None and not kwargs:
            return self.normalized_cov_params.copy()
        if column is not None:
            column = np.reshape(self._definition.positions("column", column), np.shape(column))
        kwargs.setdefault("cov_p", np.asarray(self.normalized_cov_params))
        return super().cov_params(r_matrix, column, **kwargs)

    def conf_int(
        self, alpha: float = 0.05, cols: Sequence | None = None, method: str = "wald"
    ) -> Any:
        """Return confidence intervals.

        Parameters
        ----------
        alpha : float, default 0.05
        cols : list of str or int, optional
            The parameters wanted; by default all.
        method : {"wald", "profile"}
            Profile-likelihood intervals rest on the likelihood, whatever the `cov_type`.

        Returns
        -------
        DataFrame or ndarray
            The lower and upper limits, in columns 0 and 1.
        """
        names, alpha = self._definition.param_names, proportion("alpha", alpha)
        where = self._definition.positions("cols", cols)
        if choose("method", method, ("wald", "profile")) == "profile" and where:
            self._definition.require_likelihood_ratio("A profile interval")
            self._definition.sample.require_rows("A profile interval")
            self._tested()
            with serial_blas(), np.errstate(all="ignore"):
                limits = profile.profile_intervals(self._findings.exact_fit(), where, alpha)
        else:
            reach = critical_value(alpha) * np.sqrt(self._estimates.covariance.variances)
            limits = (self._estimates.params[:, None] + np.outer(reach, [-1, 1]))[where]
        if self._definition.sample.is_labelled:
            return pd.DataFrame(limits, [names[j] for j in where])
        return limits

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficient table as a tidy DataFrame, with a row for each parameter.

        Its columns are ``kind`` ("shared", "freed", "scale" or "cut"), ``term``, ``cut``,
        ``estimate``, ``std_error``, ``z``, ``pvalue``, ``ci_lower`` and ``ci_upper``.
        """
        return pd.concat(
            [summary.roles(self._definition), self._findings.coefficients(alpha)], axis=1
        )

    def odds_ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Return each slope's odds ratio for a higher level, with its error and interval.

        Only the logit link has them. With scale terms they hold where those terms are zero.
        `method` is as in :meth:`conf_int`.
        """
        self._definition.require_likelihood("An odds ratio")
        if self.model.link != "logit":
            raise NotAvailableError(f"Odds ratios need the logit link, not {self.model.link}.")
        slopes = list(range(self._definition.layout.scale_positions.start))
        table = self._findings.coefficients(alpha).iloc[slopes]
        limits = np.asarray(self.conf_int(alpha, slopes, method))
        with np.errstate(over="ignore"):
            ratios = np.exp(table["estimate"].to_numpy())
            columns = {"odds_ratio": ratios, "std_error": ratios * table["std_error"]}
            columns |= {"pvalue": table["pvalue"]}
            columns |= {"ci_lower": np.exp(limits[:, 0]), "ci_upper": np.exp(limits[:, 1])}
        return pd.DataFrame(columns)

    # The structure of the fit

    training_data = property(lambda self: self.model.training_data, doc="The training set.")
    levels = property(
        lambda self: self._definition.levels,
        doc="The levels: ``labels``, lowest first, their ``ordering`` and their ``counts``.",
    )
    free_features = property(
        lambda self: self.model.free_features, doc="The freed columns' names, in column order."
    )
    crossing_rate = property(
        lambda self: self._estimates.crossing_rate,
        doc="The weighted share of training rows whose cumulative curves cross.",
    )

    @property
    def thresholds(self) -> pd.Series:
        """The cut points, indexed like "low|medium"."""
        cuts = self._estimates.params[self._definition.layout.cut_positions]
        return pd.Series(cuts, self.levels.cut_names, copy=True)

    def _by_cut(self, values: np.ndarray) -> pd.DataFrame:
        layout, names = self._definition.layout, self._definition.names.columns
        columns = [names[column] for column in layout.columns]
        return pd.DataFrame(layout.effective(values), self.levels.cut_names, columns)

    @property
    def effective_coefficients(self) -> pd.DataFrame:
        """Each column's slope at each cut: a row for each cut and a column for each feature."""
        return self._by_cut(self._estimates.params)

    @property
    def effective_bse(self) -> pd.DataFrame:
        """The standard errors of `effective_coefficients`."""
        return self._by_cut(np.asarray(self.bse))

    @property
    def free_feature_spread(self) -> pd.DataFrame:
        """The ``min``, ``max`` and ``spread`` of each freed column's slopes, widest first."""
        slopes = self.effective_coefficients[self.free_features]
        table = pd.DataFrame({"min": slopes.min(), "max": slopes.max()})
        table["spread"] = table["max"] - table["min"]
        return table.sort_values("spread", ascending=False, kind="stable")

    @property
    def level_positions(self) -> dict[str, pd.Series]:
        """For each ``mo()`` predictor, the positions of its levels from 0 to 1, by label."""
        return ordered_terms.level_positions(self._definition, self._estimates.params)

    @property
    def monotone_effects(self) -> pd.DataFrame:
        """For each ``mo()`` term, its total effect, and a test that allows for the search."""
        return self._findings.monotone_effects

    # How the fit went

    converged = property(
        lambda self: self._estimates.converged, doc="True only at a verified optimum."
    )
    objective = property(
        lambda self: self._estimates.objective, doc="The minimised value, penalty included."
    )
    cov_type = property(lambda self: self._findings.sampling.kind, doc="The covariance's type.")
    nobs = property(lambda self: self.model.nobs, doc="The rows used, by frequency weight.")

    @property
    def cov_kwds(self) -> dict[str, Any]:
        """A description of the covariance."""
        return {"description": self._findings.sampling.description}

    @property
    def mle_settings(self) -> dict[str, Any]:
        """The ``optimizer`` that was used."""
        return {"optimizer": self._estimates.method}

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """``converged``, ``iterations``, ``fopt``, and the objective's ``history`` by step."""
        history = self._estimates.history.copy()
        return {
            "converged": self.converged,
            "iterations": len(history),
            "fopt": self.objective,
            "history": history,
        }

    @property
    def df_model(self) -> int:
        """The number of parameters estimated, apart from the cut points."""
        return self._definition.spec.df_model

    @property
    def df_resid(self) -> float:
        """The observations less all the parameters estimated."""
        return self.nobs - self._definition.spec.n_free

    llf = property(lambda self: self._findings.llf, doc="The log-likelihood, without the penalty.")
    llnull = property(
        lambda self: self._findings.llnull, doc="That of the model with only cut points and offset."
    )
    llr = property(
        lambda self: self._findings.model_test.statistic,
        doc="The likelihood-ratio statistic against the null model, from a fit without crossing.",
    )
    llr_pvalue = property(lambda self: self._findings.model_test.pvalue, doc="Its p-value.")
    prsquared = property(lambda self: self._findings.prsquared, doc="McFadden's pseudo-R2.")
    aic = property(lambda self: self._findings.aic, doc="Akaike's criterion, counting cut points.")
    bic = property(lambda self: self._findings.bic, doc="The Bayesian information criterion.")

    def fit_statistics(self) -> pd.Series:
        """Return the log-likelihoods, information criteria and usual pseudo-R2 measures."""
        return goodness.fit_statistics(self._findings)

    def classification_table(self) -> pd.DataFrame:
        """Return the weighted training rows by observed level (rows) and predicted (columns)."""
        return goodness.classification_table(self._definition, self._estimates.params)

    pred_table = classification_table

    def residuals(self, kind: str = "probability_scale", random_state: Any = 0) -> Any:
        """Return a residual for each training row.

        Parameters
        ----------
        kind : {"probability_scale", "surrogate"}
            The first is the fitted chance of a lower level minus that of a higher one. The
            second is a draw of the standardised latent error given the row's level, which
            follows the link's distribution if the model is right.
        random_state : int or Generator, default 0
        """
        return goodness.residuals(self._definition, self._estimates.params, kind, random_state)

    # Tests

    def t_test(self, r_matrix: Any, **unknown: Any) -> ContrastResults:
        """Test linear restrictions one by one, given as in statsmodels: ``"age = educ"``."""
        reject_unknown(unknown)
        if self.crossing_rate:
            warn(
                "This fit's curves cross, so its z-tests are not reliable. Use wald_test, or fit "
                "with allow_crossing=False.",
                CrossingWarning,
            )
        given = restrictions.read_restrictions(r_matrix, self._definition.param_names)
        return restrictions.t_test(self._estimates, *given, self.df_resid)

    def t_test_pairwise(self, *args: Any, **kwargs: Any) -> None:
        """Not available: name the two categories' parameters in :meth:`t_test`."""
        raise NotAvailableError('Compare categories with t_test, as in t_test("g[T.b] = g[T.c]").')

    def wald_test(self, r_matrix: Any, scalar: bool = True, **unknown: Any) -> ContrastResults:
        """Test linear restrictions together, by chi-square. The statistic is always a scalar."""
        reject_unknown(unknown)
        given = restrictions.read_restrictions(r_matrix, self._definition.param_names)
        return restrictions.as_contrast(restrictions.joint_test(self._tested(), *given))

    def f_test(self, r_matrix: Any) -> ContrastResults:
        """Return :meth:`wald_test` as an F test."""
        test = self.wald_test(r_matrix)
        df = test.df_denom
        return ContrastResults(F=test.statistic / df, df_denom=self.df_resid, df_num=df)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test that each term has no effect at any cut; the arguments are statsmodels'."""
        return restrictions.term_tests(
            self._definition,
            self._tested(),
            self.monotone_effects,
            skip_single,
            extra_constraints or (),
            combine_terms or (),
        )

    def brant_test(self) -> EqualSlopesTest:
        """Test equal slopes by comparing the separate binary fits at each cut.

        It covers every column, shared or freed, and follows the chosen covariance.

        Raises
        ------
        NotAvailableError
            If a binary fit is separated. The message names the column.
        """
        definition, sampling = self._definition, self._findings.sampling
        require_slopes_to_compare(definition.spec, "Brant's test")
        is_unweighted = "sampling_weights" not in definition.sample.extra_names
        if sampling.kind == "HC0" and not definition.spec.is_likelihood and is_unweighted:
            # The threshold loss needed its sandwich; the binary fits are likelihoods and don't.
            sampling = replace(sampling, kind="nonrobust", description="nonrobust")
        with serial_blas():
            problem = definition.problem("Brant's test")
            return brant.brant_test(problem, sampling, self.levels.cut_names)

    def free_feature_test(self) -> EqualSlopesTest:
        """Test that each freed column's slopes are equal, by Wald tests on the joint fit."""
        self._tested()
        return self._findings.free_feature_test()

    def parallel_test(self, kind: str = "lr") -> EqualSlopesTest:
        """Test freeing each column and term, with the others as the model has them.

        Parameters
        ----------
        kind : {"lr", "score"}
            The likelihood-ratio test refits the model. The score test follows the chosen
            covariance, and also serves weighted samples and smooth threshold losses.
        """
        kind, definition = choose("kind", kind, ("lr", "score")), self._definition
        require_slopes_to_compare(definition.spec, "parallel_test")
        definition.sample.require_rows("parallel_test")
        if kind == "lr" or definition.spec.is_hinge:
            definition.require_likelihood_ratio(f"parallel_test({kind!r})")
        with serial_blas():
            return equal_slopes.parallel_test(
                self._findings.exact_fit(), kind, self._findings.sampling
            )

    def compare_lr_test(self, restricted: Self) -> ChiSquareTest:
        """Test a nested model against this one, by their likelihood ratio.

        Both must use the same rows. A fit that crosses is replaced by the one that does not.

        Returns
        -------
        statistic, pvalue, df
        """
        if not isinstance(restricted, GeneralizedOrdinalResults):
            raise TypeError("restricted must be the fitted results of a GeneralizedOrdinalModel.")
        for each in (self, restricted):
            each._definition.require_likelihood_ratio("A likelihood-ratio test")
            if not each.converged:
                raise NotAvailableError(
                    "A likelihood-ratio test needs both fits to have converged."
                )
        require_nested(self._definition, restricted._definition)
        gain = restricted._tested().loss - self._tested().loss
        if gain < -1e-4:
            raise ValueError("The restricted model fits better, so the models are not nested.")
        return chi_square(2 * gain, round(restricted.df_resid - self.df_resid))

    # Prediction

    def predict(
        self,
        exog: Any = None,
        which: str | None = None,
        *,
        offset: Any = None,
        exog_scale: Any = None,
        **unknown: Any,
    ) -> Any:
        """Predict for new rows, or for the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            Columns are matched by name. A row with a missing value gives a missing row. A Dask
            DataFrame gives a lazy result.
        which : {"prob", "cumprob", "label", "mode", "median", "linpred"}, optional
            Each level's probability (the default), ``P(y <= level)``, the most probable label
            (also "mode"; the default for a threshold loss), the median label, or the slopes times
            the columns plus the offset, which has a column for each cut if any are freed.
        offset, exog_scale : array_like, optional
            For the new rows, unless the model finds them in `exog` by name.

        Returns
        -------
        DataFrame, Series or ndarray
            Pandas in, pandas out, with the caller's index and labels.
        """
        reject_unknown(unknown, self.predict)
        params = self._estimates.params
        return predictions.predict(self._definition, params, exog, which, offset, exog_scale)

    @property
    def fittedvalues(self) -> Any:
        """The default prediction for the training rows."""
        return self.predict()

    def predict_distribution(
        self, exog: Any = None, *, offset: Any = None, exog_scale: Any = None
    ) -> OrdinalDistribution:
        """Return each row's distribution over the levels; arguments are as in :meth:`predict`."""
        self._definition.require_likelihood("predict_distribution")
        block, index = predictions.read_rows(self._definition, exog, offset, exog_scale)
        table = predictions.probabilities(self._definition.curves(self._estimates.params), block)
        return prediction.distribution(table, self.levels, index)

    def get_prediction(
        self, exog: Any = None, which: str = "prob", *, offset: Any = None, exog_scale: Any = None
    ) -> predictions.Prediction:
        """Return "prob" or "cumprob" with standard errors and intervals inside [0, 1]."""
        self._definition.require_likelihood("get_prediction")
        which, estimates = choose("which", which, ("prob", "cumprob")), self._estimates
        rows = predictions.read_rows(self._definition, exog, offset, exog_scale)
        return predictions.get_prediction(
            self._definition, estimates.params, estimates.covariance, which, *rows
        )

    def average_prediction(self, at: Any = None, which: str = "prob") -> predictions.Prediction:
        """Return probabilities averaged over the training rows, as Stata's ``margins`` does.

        Parameters
        ----------
        at : dict, str or list of str, optional
            Values to give some variables, such as ``{"age": [30, 60], "sex": "female"}``. The
            result has a row for each combination. A categorical variable's name alone stands
            for all its categories.
        which : {"prob", "cumprob"}
        """
        which = choose("which", which, ("prob", "cumprob"))
        return marginal.average_prediction(self._definition, self._estimates, at or {}, which)

    def get_margeff(
        self,
        at: Any = "overall",
        atexog: Mapping[str, Any] | None = None,
        dummy: bool = False,
        **unknown: Any,
    ) -> marginal.MarginalEffects:
        """Return each original variable's effect on the probability of each level.

        A numeric variable has one derivative, through every term that it enters. A
        categorical one has the change from its base to each other category.

        Parameters
        ----------
        at : {"overall", "mean"}, dict or DataFrame
            Average over the training rows; evaluate at the variables' means, with categories at
            their shares; average with some variables fixed; or average over the given rows.
        atexog : dict, optional
            Variables to fix, whatever `at` is.
        dummy : bool, default False
            Give a numeric variable of zeros and ones its change from 0 to 1.
        """
        reject_unknown(unknown, self.get_margeff)
        dummy = flag("dummy", dummy)
        return marginal.get_margeff(self._definition, self._estimates, at, atexog, dummy)

    # Reports

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return a report of the fit, which renders as text, HTML, LaTeX and CSV."""
        return summary.summarize(self._findings, alpha, title)

    def summary2(self, alpha: float = 0.05, title: str | None = None) -> FrameSummary:
        """Return the same report with its ``tables`` as DataFrames."""
        return summary.summarize_in_frames(self._findings, alpha, title)

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        table = self._findings.coefficients(0.05)
        return table.set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis=1)

    def __maketables_stat__(self, key: str) -> Any:
        return summary.table_statistics(self._findings).get(key)

    __maketables_depvar__ = property(lambda self: self.model.endog_names)
    __maketables_vcov_info__ = property(lambda self: {"vcov_type": self.cov_type})
    __maketables_default_stat_keys__ = property(
        lambda self: ["N", "ll", "pseudo_r2"] if self._definition.spec.is_likelihood else ["N"]
    )

    # Storage

    def remove_data(self) -> None:
        """Drop every training row. ``summary()`` and predictions for new rows still work."""
        self._findings = self._findings.without_rows()
        self.model = copy.copy(self.model)
        self.model._define(self._findings.definition)
