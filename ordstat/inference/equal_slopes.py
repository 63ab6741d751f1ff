"""Tests of equal slopes that use the joint model, and the selection built on them."""

import functools
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.problem import Problem
from ordstat.exceptions import NotAvailableError, SeparationError, SizeError
from ordstat.inference.covariance import Covariance, estimate_covariance, one_step
from ordstat.inference.hypotheses import (
    ChiSquareTest,
    EqualSlopesTest,
    adjusted,
    chi_square,
    tabulate,
    wald,
)
from ordstat.inference.sampling import Sampling
from ordstat.objective.layout import Layout
from ordstat.options import listing

REFITTED = "The free fit's curves cross, so this rests on the fit with allow_crossing=False."


def equal_slopes(
    layout: Layout,
    params: np.ndarray,
    covariance: Covariance,
    design_df: int | None,
    columns: Iterable[int],
) -> ChiSquareTest:
    """Return the Wald test that these freed columns have the same slope at every cut."""
    contrasts = layout.equal_slope_contrasts(columns)
    return adjusted(wald(contrasts @ params, covariance.project(contrasts)), design_df)


def _refitter(problem: Problem, anchor: Fit | None) -> Callable[[frozenset[int]], Fit]:
    """Return a function that fits, without crossing, the model that frees given columns."""

    @functools.cache
    def refit(freed: frozenset[int]) -> Fit:
        other = problem.freeing(freed)
        start = None
        if anchor is not None:
            start = other.spec.layout.embed(anchor.params, anchor.problem.spec.layout)
        fit = solve(other, start=start)
        if not fit.solution.converged:
            raise NotAvailableError("the fit did not converge")
        return fit

    return refit


def parallel_test(fit: Fit, kind: str, sampling: Sampling) -> EqualSlopesTest:
    """Test freeing each column and term, with all others as the model has them."""
    problem = fit.problem
    spec, layout = problem.spec, problem.spec.layout
    refit, freed = _refitter(problem, fit), frozenset(layout.freed)
    notes = [f"Covariance: {sampling.analytic().description}."] if kind == "score" else []

    def test(columns: tuple[int, ...]) -> ChiSquareTest:
        if not set(columns) <= set(spec.freeable):
            raise NotAvailableError("an mo() term cannot be freed")
        try:
            fits = [refit(freed.difference(columns))]
            fits += [refit(freed.union(columns))] if kind == "lr" else []
            wider = problem.freeing(freed.union(columns))
        except SeparationError as error:
            raise NotAvailableError(
                f"with it freed, {listing(error.columns)} is separated"
            ) from None
        except SizeError as error:
            raise NotAvailableError(str(error).rstrip(".")) from None
        if REFITTED not in notes and any(each.binds_crossing for each in fits):
            notes.append(REFITTED)
        if kind == "lr":
            gain = fits[0].solution.value - fits[1].solution.value
            return chi_square(2 * gain, wider.spec.n_free - fits[0].problem.spec.n_free)
        params = wider.spec.layout.embed(fits[0].params, fits[0].problem.spec.layout)
        stepped, root = one_step(wider, params, sampling)
        # Its scores are not centred, which already makes it conservative on few clusters.
        return equal_slopes(wider.spec.layout, stepped, Covariance(root), None, columns)

    title = f"{'Likelihood-ratio' if kind == 'lr' else 'Score'} test of equal slopes"
    df_each = spec.n_free_cuts - 1
    return tabulate(title, test, layout.columns, layout.freed, problem.names, df_each, notes)


def select_freed(problem: Problem, sampling: Sampling, level: float) -> tuple[Fit, pd.DataFrame]:
    """Free every term, then share the least significant one until all left are significant.

    Returns the last fit, which does not cross, and a row for each term: those that were shared,
    in order, and then those left free.
    """
    terms, trace = problem.names.by_term(problem.spec.freeable), []
    fit, step = None, 0
    while True:
        step += 1
        try:
            fit = _refitter(problem, fit)(frozenset().union(*terms.values()))
        except SeparationError as error:
            culprits = [
                term
                for term, columns in terms.items()
                if any(problem.names.columns[column] in error.columns for column in columns)
            ]
            if not culprits:
                raise
            trace.append((step, culprits[0], np.nan, np.nan, 0, False, "separated when freed"))
            del terms[culprits[0]]
            continue
        if not terms:
            break
        layout, covariance = fit.problem.spec.layout, estimate_covariance(fit, sampling)
        test = functools.partial(equal_slopes, layout, fit.params, covariance, sampling.design_df)
        try:
            tests = {term: test(columns) for term, columns in terms.items()}
        except NotAvailableError as error:
            raise NotAvailableError(f"autofit cannot test every term: {error}.") from None
        note = "tested with allow_crossing=False" if fit.binds_crossing else ""
        weakest = max(tests, key=lambda term: tests[term].pvalue)
        if tests[weakest].pvalue <= level:
            trace += [(step, term, *found, True, note) for term, found in tests.items()]
            break
        trace.append((step, weakest, *tests[weakest], False, note))
        del terms[weakest]
    columns = ["step", "term", "statistic", "pvalue", "df", "free", "note"]
    return fit, pd.DataFrame(trace, columns=columns)
