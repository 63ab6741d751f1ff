"""Choosing which terms to free, by tests of equal slopes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.covariance.base import CovarianceEstimator
from ordstat.covariance.matrix import Covariance
from ordstat.estimation.fitting import Fit
from ordstat.estimation.problem import Problem
from ordstat.estimation.specification import Specification
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.inference.equal_slopes import refit_freeing, smallest_cell, why_not_wald
from ordstat.inference.estimand import Estimand
from ordstat.inference.hypotheses import ChiSquareTest, wald_test
from ordstat.inference.reference import Reference
from ordstat.inference.score import score_tests_of_freeing
from ordstat.inference.uncertainty import (
    ConstrainedEstimate,
    comparison_covariance,
    estimate_covariance,
)

_SEPARATED = "separated when freed"
# With cells this large, a term whose p-value is this many times the level needs no refit.
_LARGE_CELL, _CLEAR = 500, 1.5


class Decision(NamedTuple):
    """One row of the trace."""

    step: int
    term: str
    statistic: float
    pvalue: float
    df: int
    free: bool
    note: str


def selectable(spec: Specification) -> list[int]:
    """Return the columns that may be freed or shared: those that no constraint names."""
    named = set() if spec.constraints is None else spec.constraints.columns
    return [column for column in spec.freeable if column not in named]


def always_freed(spec: Specification) -> set[int]:
    """Return the freed columns that may not be shared."""
    return {*spec.layout.freed} - {*selectable(spec)}


def select_freed(
    problem: Problem,
    candidates: dict[str, list[int]],
    estimator: CovarianceEstimator,
    reference: Reference,
    level: float,
) -> tuple[Fit, pd.DataFrame]:
    """Return the chosen fit, which does not cross, and the decision on each candidate."""
    tested = {*problem.tested_columns}
    candidates = {name: each for name, each in candidates.items() if tested.issuperset(each)}
    reason = why_not_wald(problem, problem.spec.freeable, reference)
    select: Callable = _backward
    if reason and problem.spec.family.is_smooth:
        select = partial(_forward, note=f"score test, since {reason}")
    try:
        fit, trace = select(problem, candidates, estimator, reference, level)
    except NotAvailableError as error:
        raise NotAvailableError(
            f"autofit cannot test every term: {str(error).rstrip('.')}."
        ) from None
    return fit, pd.DataFrame(trace, columns=Decision._fields)


def _backward(
    problem: Problem,
    terms: dict[str, list[int]],
    estimator: CovarianceEstimator,
    reference: Reference,
    level: float,
) -> tuple[Fit, list[Decision]]:
    """Free every term, then share the least significant until all that are left are significant."""
    fit, trace = None, list[Decision]()
    while True:
        step = len(trace) + 1
        try:
            fit = refit_freeing(problem, fit, always_freed(problem.spec).union(*terms.values()))
        except SeparationError as error:
            named = {j for j, name in enumerate(problem.names.columns) if name in error.columns}
            culprit = next((term for term in terms if named.intersection(terms[term])), None)
            if culprit is None:
                raise
            trace.append(Decision(step, culprit, np.nan, np.nan, 0, False, _SEPARATED))
            del terms[culprit]
            continue
        if not terms:
            return fit, trace
        covariance = comparison_covariance(fit, estimator) or estimate_covariance(fit, estimator)
        estimates = _Estimates(fit, fit.params, covariance)
        tests = estimates.tests(terms, reference)
        note = "tested with allow_crossing=False" if fit.binds_crossing else ""
        weakest = max(tests, key=lambda term: tests[term].pvalue)
        if tests[weakest].pvalue <= level:
            return fit, trace + [Decision(step, term, *tests[term], True, note) for term in tests]
        trace.append(Decision(step, weakest, *tests[weakest], False, note))
        shared = terms.pop(weakest)
        while terms and estimates.is_nearly_linear:
            estimates = estimates.sharing(shared)
            tests = estimates.tests(terms, reference)
            weakest = max(tests, key=lambda term: tests[term].pvalue)
            if tests[weakest].pvalue <= _CLEAR * level:
                break
            note = f"updated from the fit of step {step}"
            trace.append(Decision(len(trace) + 1, weakest, *tests[weakest], False, note))
            shared = terms.pop(weakest)


@dataclass(frozen=True, eq=False)
class _Estimates:
    """The parameters of a fit, after any terms have been shared without refitting it.

    `bread` is then a root of the inverse Hessian along the equal slopes.
    """

    fit: Fit
    params: np.ndarray
    covariance: Covariance
    bread: np.ndarray | None = None

    @property
    def is_nearly_linear(self) -> bool:
        """Whether :meth:`sharing` gives what a refit would, to two or three digits."""
        problem = self.fit.problem
        if not problem.spec.family.is_smooth or len(self.fit.binding) or problem.shared_long_terms:
            return False
        return smallest_cell(problem, problem.spec.layout.freed) >= _LARGE_CELL

    def tests(self, terms: dict[str, list[int]], reference: Reference) -> dict[str, ChiSquareTest]:
        """Return the Wald test of each term's equal slopes."""
        contrasts = self.fit.problem.spec.layout.equal_slope_contrasts
        return {
            term: wald_test(
                Estimand.linear(contrasts(columns), self.params), self.covariance, reference
            )
            for term, columns in terms.items()
        }

    def sharing(self, columns: list[int]) -> "_Estimates":
        """Share these columns in the objective's quadratic model (Lawless and Singhal, 1978)."""
        rows, bread = self.fit.problem.spec.layout.equal_slope_contrasts(columns), self.bread
        if bread is None:
            bread = ConstrainedEstimate(self.fit).model_based().full_root()
        projection = np.eye(len(bread)) - bread @ np.linalg.pinv(rows @ bread, 1e-9) @ rows
        covariance = Covariance(self.covariance.project(projection))
        return _Estimates(self.fit, projection @ self.params, covariance, projection @ bread)


def _forward(
    problem: Problem,
    terms: dict[str, list[int]],
    estimator: CovarianceEstimator,
    reference: Reference,
    level: float,
    note: str,
) -> tuple[Fit, list[Decision]]:
    """Share every term, then free the most significant while it is significant.

    This never fits the model that frees everything, whose Wald tests need much data.
    """
    fit, trace = refit_freeing(problem, None, always_freed(problem.spec)), list[Decision]()
    while terms:
        shared = [column for columns in terms.values() for column in columns]
        test = score_tests_of_freeing(fit, shared, estimator, reference)
        step, tests = len(trace) + 1, {term: test(columns) for term, columns in terms.items()}
        strongest = min(tests, key=lambda term: tests[term].pvalue)
        if tests[strongest].pvalue > level:
            return fit, trace + [Decision(step, t, *tests[t], False, note) for t in tests]
        try:
            freed = {*fit.problem.spec.layout.freed, *terms.pop(strongest)}
            fit = refit_freeing(problem, fit, freed)
            trace.append(Decision(step, strongest, *tests[strongest], True, note))
        except SeparationError:
            trace.append(Decision(step, strongest, *tests[strongest], False, _SEPARATED))
    return fit, trace
