"""Choosing which terms to free, by tests of equal slopes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.covariance.base import CovarianceEstimator
from ordstat.estimation.fitting import Fit
from ordstat.estimation.problem import Problem
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.inference.equal_slopes import refit_freeing, why_not_wald
from ordstat.inference.estimand import Estimand
from ordstat.inference.hypotheses import wald_test
from ordstat.inference.reference import Reference
from ordstat.inference.score import score_tests_of_freeing
from ordstat.inference.uncertainty import comparison_covariance, estimate_covariance

_SEPARATED = "separated when freed"


class Decision(NamedTuple):
    """One row of the trace."""

    step: int
    term: str
    statistic: float
    pvalue: float
    df: int
    free: bool
    note: str


def select_freed(
    problem: Problem,
    candidates: dict[str, list[int]],
    estimator: CovarianceEstimator,
    reference: Reference,
    level: float,
) -> tuple[Fit, pd.DataFrame]:
    """Return the chosen fit, which does not cross, and the decision on each candidate."""
    reason = why_not_wald(problem, problem.spec.freeable, reference)
    select: Callable = _backward
    if reason and problem.spec.family.is_smooth:
        select = partial(_forward, note=f"score test, since {reason}")
    try:
        fit, trace = select(problem, dict(candidates), estimator, reference, level)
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
            fit = refit_freeing(problem, fit, frozenset().union(*terms.values()))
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
        contrasts = fit.problem.spec.layout.equal_slope_contrasts
        covariance = comparison_covariance(fit, estimator) or estimate_covariance(fit, estimator)
        tests = {
            term: wald_test(Estimand.linear(contrasts(columns), fit.params), covariance, reference)
            for term, columns in terms.items()
        }
        note = "tested with allow_crossing=False" if fit.binds_crossing else ""
        weakest = max(tests, key=lambda term: tests[term].pvalue)
        if tests[weakest].pvalue <= level:
            return fit, trace + [Decision(step, term, *tests[term], True, note) for term in tests]
        trace.append(Decision(step, weakest, *tests[weakest], False, note))
        del terms[weakest]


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
    fit, trace = refit_freeing(problem, None, ()), list[Decision]()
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
