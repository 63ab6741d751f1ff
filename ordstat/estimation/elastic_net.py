"""The fit under an L1 penalty, which only ever takes the Hessian of a working set of columns.

The working set holds the shared columns whose slopes are not zero, and those nearest to leaving
zero. After each solve, one gradient over all the columns checks the optimality conditions of
the others, and any that fail join the set. Freed columns are always in it.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ordstat.estimation.matrix_free import implicit_columns
from ordstat.estimation.methods import SolverOptions, newton_tolerance
from ordstat.estimation.ordering import build_constraints
from ordstat.estimation.problem import Problem
from ordstat.estimation.starts import first_start
from ordstat.linalg.arrow import ArrowMatrix
from ordstat.linalg.columns import dense_part, stack, to_dense, with_dense_part
from ordstat.linalg.rank import is_constant
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.coordinates import Coordinates, Whitening
from ordstat.objective.function import Objective, RowLoss
from ordstat.objective.layout import Layout
from ordstat.objective.parameter_map import ParameterMap
from ordstat.objective.penalty import Penalty, SplitRidge, semi_parallel
from ordstat.solvers.common import Solution
from ordstat.solvers.constraints import Constraints
from ordstat.solvers.proximal_newton import L1Term, proximal_newton

MAX_STEPS = 1_000
# The working set grows by at most this many columns at once, or by as many as are selected.
_FEW_COLUMNS = 40
# A column whose gradient is this share of its cost may soon be selected.
_NEARLY = 0.85


def fit_elastic_net(
    problem: Problem, options: SolverOptions, start: np.ndarray | None, directions: tuple[int, ...]
) -> Solution:
    """Minimise from the reported parameters `start`, with each ``mo()`` term rising or falling."""
    net = _ElasticNet(problem, directions)
    params, slopes = net.allowed(start), problem.spec.layout.blocks.shared
    tolerance = newton_tolerance(problem, options.tol, problem.moments.exog.total)
    maxiter = MAX_STEPS if options.maxiter is None else options.maxiter
    working = np.zeros(len(net.costs), bool)
    history: list[float] = []
    solution, is_final = None, False
    while True:
        ratios, is_selected = net.gradient_ratios(params), (params[slopes] != 0) | net.is_spared
        n_violated = int(np.sum((ratios > 1 + 1e-9) & ~working & ~is_selected))
        if solution is not None and (not solution.converged or (is_final and not n_violated)):
            return Solution(
                problem.coordinates.locate(params), solution.value, solution.converged, history
            )
        room = max(_FEW_COLUMNS, int(is_selected.sum()))
        candidates = np.flatnonzero((ratios > _NEARLY) & ~is_selected)
        working = is_selected
        working[candidates[np.argsort(-ratios[candidates])[:room]]] = True
        # While columns still wait for room, a rough solution is enough to rank them.
        is_final = len(candidates) <= room or n_violated <= room / 2
        accuracy = tolerance if is_final else max(tolerance, 1e-2 * problem.mean_weight)
        part = _WorkingSet(net, np.flatnonzero(working))
        solution = proximal_newton(
            part.objective(),
            part.term(),
            part.locate(params),
            part.constraints(),
            accuracy,
            maxiter - len(history),
            options.progress,
        )
        params, history = part.report(solution.point), history + solution.history


def largest_useful_alpha(problem: Problem, params: np.ndarray) -> float:
    """Return the least alpha that selects nothing, given the `params` of the empty model."""
    net, layout, penalty = _ElasticNet(problem, ()), problem.spec.layout, problem.spec.penalty
    by_cut = layout.freed_slopes(net.gradient(params))
    # A freed column can start with a common slope, or with a slope at one cut.
    sizes = np.maximum(np.abs(by_cut.sum(axis=1)), np.abs(by_cut).max(axis=1))
    freed = _over(sizes, penalty.lasso(layout.freed))
    return penalty.alpha * max(net.gradient_ratios(params).max(initial=0), freed.max(initial=0))


def _over(gradients: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return np.divide(gradients, costs, out=np.zeros(len(costs)), where=costs > 0)


class _ElasticNet:
    """The whole problem. Its arrays have an entry for each shared column.

    Attributes
    ----------
    costs : ndarray
        Of a unit of each slope.
    sides : ndarray
        1 or -1 for a step of an ``mo()`` term, which must have that sign, and otherwise 0.
    """

    def __init__(self, problem: Problem, directions: tuple[int, ...]) -> None:
        spec, moments = problem.spec, problem.moments.exog
        self.problem, self.layout = problem, spec.layout
        self.columns = np.arange(len(moments.mean))[spec.layout.selectors[0]]
        self.costs = spec.penalty.lasso(self.columns)
        self.is_spared = self.costs == 0
        self.is_constant = is_constant(moments.spread, moments.mean)
        self.sides = np.zeros(len(self.columns))
        for number, direction in enumerate(directions):
            self.sides[spec.step_positions[number]] = direction

    def allowed(self, start: np.ndarray | None) -> np.ndarray:
        """Return `start` with its ``mo()`` steps on their side, or else a start with no slopes."""
        problem, blocks = self.problem, self.layout.blocks
        if start is not None:
            params = start.copy()
            params[blocks.shared][params[blocks.shared] * self.sides < 0] = 0
            point = problem.coordinates.locate(params)
            if np.isfinite(self._loss(point, 0).value) and build_constraints(problem).allow(point):
                return params
        layout = Layout((), (), (), self.layout.n_cuts)
        empty = problem.changed(layout=layout, monotone=(), penalty=Penalty())
        params = np.zeros(self.layout.size)
        params[blocks.cuts] = empty.coordinates.report(first_start(empty, 0).point)
        return params

    @cached_property
    def _loss(self) -> Objective:
        return replace(self.problem.objective, penalty=Penalty())

    def gradient(self, params: np.ndarray) -> np.ndarray:
        """Return the loss's gradient in the reported parameters, as if columns were centred."""
        coordinates, blocks = self.problem.coordinates, self.layout.blocks
        by_point = self._loss(coordinates.locate(params), 1).gradient
        gradient = self.layout.to_reported(coordinates.free.expand_directions(by_point))
        # The cuts' gradient is nearly zero, but a column far from zero would magnify it.
        mean = self.problem.moments.exog.mean[self.columns]
        gradient[blocks.shared] += mean * gradient[blocks.cuts].sum()
        return gradient

    def gradient_ratios(self, params: np.ndarray) -> np.ndarray:
        """Return each slope's gradient over its L1 penalty. Up to 1, a slope of zero is optimal."""
        gradient = self.gradient(params)[self.layout.blocks.shared]
        falls = np.where(self.sides == 0, np.abs(gradient), -self.sides * gradient)
        return _over(falls * ~self.is_constant[self.columns], self.costs)


class _WorkingSet:
    """The problem with only the shared columns at some `positions`, and the dense ones centred.

    A freed column stands in it twice: first among the shared columns, with the slope that its
    cuts have in common, and again as freed, with their departures from that. The L1 part is
    then a plain sum of sizes.
    """

    def __init__(self, net: _ElasticNet, positions: np.ndarray) -> None:
        problem, whole, q = net.problem, net.layout, len(net.layout.freed)
        self.net, self.positions = net, positions
        self.columns = np.append(whole.freed, net.columns[positions]).astype(int)
        numbers = tuple(range(len(self.columns)))
        self.layout = replace(whole, shared=numbers, freed=numbers[:q])
        is_sparse = problem.moments.exog.is_sparse[self.columns]
        is_sparse[:q] = False
        self.centre = problem.moments.exog.mean[self.columns] * ~is_sparse
        pick = partial(_centred_columns, self.columns, q, self.centre[~is_sparse])
        self.blocks, implicit = problem.blocks.transformed(pick), None
        if isinstance(self.blocks, MemoryBlocks):
            spec = replace(problem.spec, layout=self.layout, monotone=(), penalty=Penalty(1.0))
            implicit = implicit_columns(spec, self.blocks.whole.exog)
        if implicit is not None:
            is_sparse[q:] = implicit[q:]
        self.coordinates = Coordinates(
            self.layout,
            scale=problem.coordinates.scale,
            free=ParameterMap.of_structure(self.layout, problem.spec.structure),
            is_sparse=is_sparse if is_sparse.any() else None,
            is_matrix_free=implicit is not None,
        )

    def objective(self) -> Objective:
        """Return the loss and the L2 part of the penalty."""
        spec = self.net.problem.spec
        ridge = spec.penalty.ridge(self.columns)
        penalty = _RidgeOnSums(float(ridge.any()), weights=ridge)
        return Objective(RowLoss(spec.family, self.coordinates), self.blocks, penalty)

    def constraints(self) -> Constraints:
        """Return those on the order of the cuts, which no shared slope enters."""
        layout, q = replace(self.net.layout, shared=()), len(self.layout.freed)
        problem = self.net.problem.changed(layout=layout, monotone=())
        centred = replace(problem.coordinates, location=Whitening(self.centre[:q], np.eye(q)))
        return build_constraints(problem, (), centred).after(len(self.columns))

    def term(self) -> L1Term:
        """Return the L1 part of the penalty."""
        net, moments, q = self.net, self.net.problem.moments.exog, len(self.layout.freed)

        def by_coefficient(by_column: np.ndarray, otherwise: float) -> np.ndarray:
            values = np.full(self.layout.size, otherwise)
            shared, _, by_cut = self.layout.split(values)
            shared[:], by_cut[:, 1:] = by_column, by_column[:q]
            return values[: self.coordinates.size]  # A structure leaves the cuts fewer.

        costs = net.problem.spec.penalty.lasso(self.columns)
        # A coefficient has the sign opposite to its slope's.
        sides = np.append(np.zeros(q), net.sides[self.positions])
        above, below = (by_coefficient(np.where(sides == s, np.inf, costs), 0.0) for s in (1, -1))
        # A spared column's departures can take any values, so it needs no common slope.
        above[:q][costs[:q] == 0] = below[:q][costs[:q] == 0] = np.inf
        variances = np.where(net.is_constant, 1, moments.spread**2)[self.columns]
        return L1Term(above, below, moments.total * by_coefficient(variances, 1.0), moments.total)

    def _shifts(self, whole: np.ndarray) -> np.ndarray:
        """Return how far centring moves each cut point."""
        q, by_cut = len(self.layout.freed), self._by_cut(whole)
        return self.centre[:q] @ by_cut + self.centre[q:] @ whole[self.positions]

    def _by_cut(self, whole: np.ndarray) -> np.ndarray:
        return self.net.layout.freed_slopes(whole)

    def locate(self, whole: np.ndarray) -> np.ndarray:
        """Return the point of the whole problem's reported parameters."""
        blocks, by_cut = self.net.layout.blocks, self._by_cut(whole)
        is_penalized = self.net.problem.spec.penalty.lasso(self.net.layout.freed) > 0
        common = semi_parallel(by_cut)[:, 0] * is_penalized
        slopes = common, whole[self.positions], (by_cut - common[:, None]).ravel()
        others = whole[blocks.scale], whole[blocks.cuts] - self._shifts(whole)
        return self.coordinates.locate(np.concatenate([*slopes, *others]))

    def report(self, point: np.ndarray) -> np.ndarray:
        """Invert :meth:`locate`."""
        params, p, q = self.coordinates.report(point), len(self.columns), len(self.layout.freed)
        whole = np.append(np.zeros(len(self.net.columns)), params[p:])
        whole[self.positions] = params[q:p]
        self._by_cut(whole)[:] += params[:q, None]
        whole[self.net.layout.blocks.cuts] += self._shifts(whole)
        return whole


class _RidgeOnSums(Penalty):
    """A ridge on a working set's freed slopes, each a common slope plus a departure."""

    def hessian(self, coordinates: Coordinates) -> ArrowMatrix | SplitRidge:
        hessian, layout = super().hessian(coordinates), coordinates.layout
        arrow = hessian.rest if isinstance(hessian, SplitRidge) else hessian
        own = np.arange(len(layout.freed))
        arrow.cross[:, 1 + own, own] = arrow.corner[own, own]
        arrow.corner[own, own] *= layout.n_cuts
        return hessian


def _centred_columns(columns: np.ndarray, n_freed: int, centre: np.ndarray, block: Block) -> Block:
    exog = block.exog[columns[n_freed:]]
    if n_freed:
        exog = stack([to_dense(block.exog[columns[:n_freed]]), exog])
    return block._replace(exog=with_dense_part(exog, dense_part(exog) - centre[:, None]))
