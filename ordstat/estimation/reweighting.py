"""Refitting a model to reweighted rows, which leave the optimum near where it was."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordstat.estimation.column_moments import measure_moments
from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.methods import NEAR
from ordstat.estimation.problem import Problem
from ordstat.exceptions import SeparationError
from ordstat.objective.blocks import Block, MemoryBlocks

# The squared error that a replicate may keep, over its squared distance from the fit.
_TOLERANCE = 1e-16
# Steps whose squared lengths shrink more slowly than this cost more than Newton's would.
_SLOW = 0.2


@dataclass(frozen=True, eq=False)
class Refitter:
    """Finds the optimum of a fit's problem under other weights."""

    fit: Fit

    def __call__(self, rows: MemoryBlocks) -> np.ndarray | None:
        """Return the reported parameters, or None if these rows don't determine them all."""
        problem = self.fit.problem
        if self._is_stationary and _determines_slopes(problem, rows.whole):
            with np.errstate(all="ignore"):
                point = self._follow(rows)
            if point is not None:
                return problem.coordinates.report(point)
        again = _solve_again(problem, self.fit.params, rows)
        return None if again is None else again.params

    @cached_property
    def _is_stationary(self) -> bool:
        """Whether the fit is simply a zero of the gradient, as a replicate then is too."""
        fit, problem = self.fit, self.fit.problem
        if fit.directions or problem.spec.family.has_flat_regions or len(fit.binding):
            return False
        if problem.spec.bias_reduction:  # Its adjustment can be zero here and not in a replicate.
            return False
        if problem.is_matrix_free or fit.factor is None or fit.factor.damping:
            return False
        gradient = problem.objective(fit.solution.point, 1).gradient
        return bool(gradient @ fit.factor.solve(gradient) < NEAR * problem.mean_weight)

    def _follow(self, rows: MemoryBlocks) -> np.ndarray | None:
        """Take Newton's steps with the whole sample's Hessian, or give up if they are slow.

        They need only gradients. In a large sample each gains about two digits.
        """
        fit, point = self.fit, self.fit.solution.point
        assert fit.factor is not None
        objective, lengths = replace(fit.problem.objective, blocks=rows), list[float]()
        while True:
            here = objective(point, 1)
            if not np.isfinite(here.value):
                return None
            step = fit.factor.solve(here.gradient)
            point = point - step
            lengths.append(step @ here.gradient)
            if not fit.constraints.allow(point):
                return None
            if len(lengths) > 1:
                rate = lengths[-1] / lengths[-2]
                if not rate < _SLOW:
                    return None
                if rate * lengths[-1] < _TOLERANCE * lengths[0]:
                    return point


def _solve_again(problem: Problem, start: np.ndarray, rows: MemoryBlocks) -> Fit | None:
    """Fit reweighted rows, or return None if they don't determine every parameter."""
    counts = rows.whole.level_totals(len(problem.counts))
    # A lost category leaves a Hessian that rounding can make look regular.
    if not problem.spec.penalty and problem.cells and not _determines_slopes(problem, rows.whole):
        return None
    try:
        fit = solve(replace(problem, blocks=rows, counts=counts), start=start)
    except SeparationError:
        return None
    is_singular = fit.factor is not None and fit.factor.damping and not len(fit.binding)
    return fit if fit.solution.converged and (problem.spec.penalty or not is_singular) else None


def _determines_slopes(problem: Problem, block: Block) -> bool:
    """Tell whether the columns are still independent in these of the problem's rows."""
    if block.n_rows == problem.blocks.n_rows:
        return True
    block = block._replace(weights=None, sampling=None)
    # A thin sample of the rows nearly always settles it.
    stride = block.n_rows // max(2_000, 20 * len(block.exog))
    few = block.rows(np.arange(0, block.n_rows, stride)) if stride > 2 else None
    return (few is not None and _has_full_rank(problem, few)) or _has_full_rank(problem, block)


def _has_full_rank(problem: Problem, block: Block) -> bool:
    spec, moments = problem.spec, measure_moments(MemoryBlocks(block), problem.counts)
    slopes = [] if spec.penalty else list(spec.layout.columns)
    return all(
        len(each.independent_columns(kept)) == len(kept)
        for each, kept in ((moments.exog, slopes), (moments.scale, list(spec.layout.scale)))
        if each is not None and kept
    )
