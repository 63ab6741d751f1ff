"""A fit's estimates, and the figures that take further fits, each computed once."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.estimation.fitting import Fit, solve
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.inference.equal_slopes import REFITTED, equal_slopes
from ordstat.inference.hypotheses import (
    ChiSquareTest,
    EqualSlopesTest,
    chi_square,
    tabulate,
    z_table,
)
from ordstat.inference.monotone import monotone_tests
from ordstat.inference.sampling import Sampling
from ordstat.linear import ordered_terms
from ordstat.linear.definition import Definition
from ordstat.linear.estimates import Estimates
from ordstat.objective.layout import Layout
from ordstat.threads import serial_blas


@dataclass(eq=False)
class Findings:
    """What the results report. `_known` keeps the figures that need rows, for when those go."""

    definition: Definition
    estimates: Estimates
    sampling: Sampling
    _fit: Fit | None = None
    _known: dict[str, Any] = field(default_factory=dict)

    def exact_fit(self) -> Fit:
        """Return the optimum to full accuracy, with no crossing."""
        fit = self._fit
        if fit is None or not (fit.is_exact and fit.solution.converged) or fit.crossing_rate:
            problem = self.definition.problem("This")
            if self.estimates.crossing_rate:
                self.definition.sample.require_rows("Testing a fit that crosses")
            fit = solve(problem.changed(allow_crossing=False), start=self.estimates.params)
            self._fit = fit
        return fit

    @property
    def valid(self) -> Estimates:
        """The estimates that tests rest on: this fit's, unless its curves cross."""
        if not self.estimates.crossing_rate:
            return self.estimates
        if "valid" not in self._known:
            with serial_blas():
                try:
                    self._known["valid"] = Estimates.of(self.exact_fit(), self.sampling)
                except (NotAvailableError, SeparationError) as error:
                    self._known["valid"] = str(error)
        if isinstance(self._known["valid"], str):
            raise NotAvailableError(self._known["valid"])
        return self._known["valid"]

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        self.definition.require_likelihood("The log-likelihood")
        return -self.estimates.loss

    @property
    def llnull(self) -> float:
        """The log-likelihood with no columns."""
        definition, spec = self.definition, self.definition.spec
        definition.require_likelihood("The null log-likelihood")
        if spec.structure is None and "offset" not in definition.sample.extra_names:
            counts = definition.levels.counts[definition.levels.fitted]
            return float(counts @ np.log(counts / counts.sum()))
        if "llnull" not in self._known:
            empty = Layout((), (), (), spec.layout.n_cuts)
            problem = definition.problem("llnull").changed(layout=empty, monotone=())
            self._known["llnull"] = -float(solve(problem).solution.value)
        return self._known["llnull"]

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R2."""
        return 1 - self.llf / self.llnull

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.definition.spec.n_free - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self.definition.spec.n_free * np.log(self.definition.sample.nobs) - 2 * self.llf

    @property
    def model_test(self) -> ChiSquareTest:
        """The likelihood-ratio test against the model with no columns."""
        self.definition.require_likelihood_ratio("The likelihood-ratio test")
        return chi_square(2 * (-self.valid.loss - self.llnull), self.definition.spec.df_model)

    @property
    def monotone_effects(self) -> pd.DataFrame:
        """The total effect and test of each ``mo()`` term."""
        if self.definition.spec.monotone and "monotone" not in self._known:
            with serial_blas():
                self._known["monotone"] = monotone_tests(self.exact_fit(), self.sampling)
        tests = self._known.get("monotone", [])
        return ordered_terms.total_effects(self.definition, self.estimates, tests)

    def coefficients(self, alpha: float) -> pd.DataFrame:
        """Return the estimates with their tests and intervals, which may be NaN."""
        estimates = self.estimates
        errors = np.full(len(estimates.params), np.nan)
        if estimates.has_covariance:
            errors = np.sqrt(estimates.covariance.variances)
        table = z_table(estimates.params, errors, self.definition.param_names, alpha)
        for term, where in ordered_terms.step_positions(self.definition).items():
            # A step counts as found only if its term does, which keeps the test's size.
            steps = table.index[where]
            floor = self.monotone_effects.at[term, "pvalue"]
            own = table.loc[steps, "pvalue"].where(estimates.params[where] != 0, 1.0)
            table.loc[steps, "pvalue"] = np.maximum(own, floor)
        return table

    def free_feature_test(self) -> EqualSlopesTest:
        """Return the Wald tests that the freed slopes are equal."""
        spec, layout = self.definition.spec, self.definition.layout
        if not layout.freed or layout.n_cuts < 2:
            raise NotAvailableError(
                "free_feature_test needs freed columns and three levels. To test shared columns, "
                "use brant_test or parallel_test."
            )
        test = partial(
            equal_slopes, layout, self.valid.params, self.valid.covariance, self.sampling.design_df
        )
        notes = self.sampling.notes + ([REFITTED] if self.estimates.crossing_rate else [])
        title, names = "Wald test of equal slopes", self.definition.names
        return tabulate(title, test, layout.freed, layout.freed, names, spec.n_free_cuts - 1, notes)

    def _learn_all(self) -> None:
        for name in ("valid", "llnull", "monotone_effects"):
            try:
                getattr(self, name)
            except NotAvailableError:
                continue

    def without_rows(self) -> "Findings":
        """Return the findings with all that a summary needs, and no training row."""
        self._learn_all()
        definition = self.definition.without_rows()
        sampling = replace(self.sampling, groups=None, stratum_of_unit=None, grouped=None)
        return Findings(definition, self.estimates, sampling, None, self._known)
