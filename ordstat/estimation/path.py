"""Fits at falling values of alpha, each started from those before it.

The problems here need only their columns' means and standard deviations.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ordstat.estimation.column_moments import measure_moments, needs_only_marginals
from ordstat.estimation.elastic_net import largest_useful_alpha
from ordstat.estimation.fitting import Fit, solve_each_direction
from ordstat.estimation.matrix_free import MANY_COLUMNS
from ordstat.estimation.methods import SolverOptions, exact_method
from ordstat.estimation.problem import Problem
from ordstat.linalg.hessian import Factor
from ordstat.linalg.rank import is_constant
from ordstat.objective.blocks import MemoryBlocks

# No column's gradient outweighs a penalty this strong.
_PROHIBITIVE = 1e100


class Step(NamedTuple):
    """The reported parameters at one alpha."""

    params: np.ndarray
    converged: bool


def with_alpha(problem: Problem, alpha: float) -> Problem:
    """Return the problem whose penalty has this strength."""
    return problem.changed(penalty=replace(problem.spec.penalty, alpha=float(alpha)))


def default_alphas(problem: Problem, n_alphas: int, min_ratio: float | None) -> np.ndarray:
    """Return values that fall by a constant factor, from one that leaves no slope to speak of."""
    penalty, moments = problem.spec.penalty, problem.moments.exog
    if penalty.selects:
        prohibited = with_alpha(problem, _PROHIBITIVE)
        largest = largest_useful_alpha(prohibited, _fit(prohibited, None, None, None).params)
        # With more columns than rows, the fit soon reproduces every row. A small l1_ratio
        # raises the largest value, but not the least one that is of use.
        is_wide = len(moments.mean) >= moments.total / problem.weight_unit
        ratio = (1e-2 if is_wide else 1e-3) * penalty.l1_ratio
    else:
        # A ridge halves a slope when it equals the information, about a third of rows * variance.
        ridge = with_alpha(problem, 1).spec.penalty.ridge(np.arange(len(moments.mean)))
        counts = (ridge > 0) & ~is_constant(moments.spread, moments.mean)
        sizes = moments.total * moments.spread[counts] ** 2 / ridge[counts]
        # The information is spread over as many directions as there are columns, or rows if fewer.
        rank = min(max(len(sizes), 1), moments.total / problem.weight_unit)
        largest, ratio = 100 * sizes.sum() / rank, 1e-6
    # If no column has any bearing on the outcome, every alpha gives the same fit.
    return (largest or 1.0) * np.geomspace(1, min_ratio or ratio, n_alphas)


def follow_path(problem: Problem, alphas: np.ndarray, tol: float | None = None) -> Iterator[Step]:
    """Yield the fit at each of `alphas`, which fall."""
    if _is_wide_ridge(problem):
        return _follow_in_principal_components(problem, alphas, tol)
    if not needs_only_marginals(problem.spec, problem.blocks):
        problem = replace(problem, moments=measure_moments(problem.blocks, problem.counts))
    return _follow(problem, alphas, tol)


def _follow(problem: Problem, alphas: np.ndarray, tol: float | None) -> Iterator[Step]:
    places, found, factor = np.log(alphas), list[np.ndarray](), None
    for number, alpha in enumerate(alphas):
        here, start = with_alpha(problem, alpha), found[-1] if found else None
        if len(found) == 2:
            before, last, now = places[number - 2 : number + 1]
            start = _extrapolated(here, found[0], found[1], min((now - last) / (last - before), 1))
        fit = _fit(here, start, tol, factor)
        found = [*found[-1:], fit.params]
        # Whitening depends on alpha, and conjugate gradients leave no factor.
        if here.coordinates.location is None and not here.is_matrix_free:
            factor = fit.solution.factor
        yield Step(fit.params, bool(fit.solution.converged))


def _fit(
    problem: Problem, start: np.ndarray | None, tol: float | None, factor: Factor | None
) -> Fit:
    options = SolverOptions(exact_method(problem.spec.family), tol=tol)
    with np.errstate(all="ignore"):
        fits = solve_each_direction(problem, options, start, factor)
    return min(fits, key=lambda fit: fit.solution.value)


def _extrapolated(
    problem: Problem, before: np.ndarray, last: np.ndarray, reach: float
) -> np.ndarray:
    """Continue the line through the last two fits, unless constraints could stand in its way."""
    spec = problem.spec
    if spec.monotone or spec.can_cross:
        return last
    params = last + reach * (last - before)
    if spec.penalty.selects:
        slopes = spec.layout.blocks.slopes
        params[slopes][params[slopes] * last[slopes] <= 0] = 0
    cuts = spec.layout.blocks.cuts
    return last if spec.family.can_cross and (np.diff(params[cuts]) < 0).any() else params


def _is_wide_ridge(problem: Problem) -> bool:
    """Tell whether there are many dense columns for the rows, and nothing tells them apart."""
    spec, blocks = problem.spec, problem.blocks
    return (
        isinstance(blocks, MemoryBlocks)
        and isinstance(blocks.whole.exog, np.ndarray)
        and 2 * len(spec.layout.shared) > blocks.n_rows
        and min(len(spec.layout.shared), blocks.n_rows) <= 2 * MANY_COLUMNS
        and not (spec.penalty.selects or spec.layout.freed or spec.monotone or spec.has_equalities)
    )


def _follow_in_principal_components(
    problem: Problem, alphas: np.ndarray, tol: float | None
) -> Iterator[Step]:
    """Fit the penalised columns' components, which are orthogonal and no more than the rows.

    A ridge is blind to rotation, and leaves no slope outside the span of the rows (Hastie and
    Tibshirani, 2004).
    """
    assert isinstance(problem.blocks, MemoryBlocks)
    layout, block = problem.spec.layout, problem.blocks.whole
    columns = np.array(layout.shared)
    ridge = with_alpha(problem, 1).spec.penalty.ridge(columns)
    is_penalized, moments = ridge > 0, problem.moments.exog
    penalized, roots = columns[is_penalized], np.sqrt(ridge[is_penalized])[:, None]
    mean = moments.mean[penalized]
    scaled = (block.exog[penalized] - mean[:, None]) / roots
    scaled[is_constant(moments.spread[penalized], mean)] = 0
    axes, sizes, scores = linalg.svd(scaled, full_matrices=False, check_finite=False)
    rank = np.count_nonzero(sizes > 1e-12 * sizes.max(initial=0))
    exog = np.vstack([sizes[:rank, None] * scores[:rank], block.exog[columns[~is_penalized]]])
    blocks, p = MemoryBlocks(block._replace(exog=exog)), len(exog)
    weights = (np.arange(p) < rank) / problem.weight_unit
    rotated = problem.changed(
        layout=replace(layout, shared=tuple(range(p))),
        penalty=replace(problem.spec.penalty, weights=weights, units=None),
    )
    rotated = replace(rotated, blocks=blocks, moments=measure_moments(blocks, problem.counts))
    loadings = axes[:, :rank] / roots
    for own, converged in _follow(rotated, alphas, tol):
        slopes = np.empty(len(columns))
        slopes[is_penalized], slopes[~is_penalized] = loadings @ own[:rank], own[rank:p]
        params = np.append(slopes, own[p:])
        params[layout.blocks.cuts] += mean @ slopes[is_penalized]
        yield Step(params, converged)
