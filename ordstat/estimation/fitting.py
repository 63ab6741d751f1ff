"""Choosing a solver and its starts, and judging where it ended."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordstat.estimation import hinge
from ordstat.estimation.ordering import TIE, build_constraints, crossing_rate
from ordstat.estimation.problem import Problem
from ordstat.estimation.separation import check_separation
from ordstat.estimation.starts import (
    curved_hessian,
    first_start,
    further_starts,
    neighbouring_starts,
    robust_start,
)
from ordstat.linalg.arrow import Cholesky
from ordstat.objective.function import Evaluation
from ordstat.solvers.adam import AdamSettings, adam
from ordstat.solvers.common import Progress, Solution, silent
from ordstat.solvers.constraints import Constraints
from ordstat.solvers.newton import newton, quasi_newton
from ordstat.solvers.statsmodels_optimizers import OPTIMIZERS, run_optimizer
from ordstat.threads import serial_blas

METHODS = ("newton", "interior_point", "adam", *OPTIMIZERS)

# A first-order fit has converged within this squared distance of the optimum, in standard errors.
_NEAR = 1e-6
# Under the hinge, it has converged within this share of the least objective.
_NEAR_HINGE = 5e-5
_PILOT_FROM_ROWS = 12_000


@dataclass(frozen=True)
class Solver:
    """How to solve. Whatever is None takes the default of the method, or of the loss."""

    method: str | None = None
    maxiter: int | None = None
    tol: float | None = None
    learning_rate: float | None = None
    progress: Progress = silent

    def settings(self, **names: str) -> dict:
        """Return the settings that were given, under the names that a solver calls them."""
        values = {name: getattr(self, field) for name, field in names.items()}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True, eq=False)
class Fit:
    """A problem's solution. `directions` says whether each ``mo()`` term rises or falls."""

    problem: Problem
    solution: Solution
    method: str
    constraints: Constraints
    directions: tuple[int, ...] = ()

    @cached_property
    def params(self) -> np.ndarray:
        """The reported parameters."""
        spec, point = self.problem.spec, self.solution.point
        params = self.problem.coordinates.report(point)
        # The first constraints are the steps of mo(). One that binds is zero but for rounding.
        steps = np.array([position for term in spec.step_positions for position in term], int)
        params[steps[self.constraints.rows[: len(steps)] @ point < TIE]] = 0
        return params

    @cached_property
    def factor(self) -> Cholesky | None:
        """The factor of the Hessian at the solution, damped if it has to be."""
        if self.solution.factor is not None or self.problem.spec.is_hinge:
            return self.solution.factor
        point = self.solution.point
        return self.constraints.factor(self.problem.objective(point, 2).hessian, point)

    @cached_property
    def crossing_rate(self) -> float:
        """The weighted share of rows whose cut predictors are out of order."""
        return crossing_rate(self.problem, self.solution.point)

    @property
    def tie(self) -> float:
        """How close to a constraint counts as on it, given the method's accuracy."""
        return TIE if self.is_exact else 1e-4

    @property
    def is_exact(self) -> bool:
        """Whether the method is the one that goes to full accuracy."""
        return self.method == self.problem.spec.exact_method

    @property
    def binds_crossing(self) -> bool:
        """Whether the curves would cross if they were allowed to."""
        spec = self.problem.spec
        if spec.allow_crossing or not spec.layout.freed:
            return False
        rows = self.constraints.rows[sum(map(len, spec.monotone)) :]
        return bool((rows @ self.solution.point < self.tie).any())

    @property
    def binds(self) -> bool:
        """Whether any constraint holds with equality."""
        return bool(len(self.constraints.binding(self.solution.point, self.tie)))


def solve(problem: Problem, solver: Solver = Solver(), start: np.ndarray | None = None) -> Fit:
    """Fit from the reported parameters `start`, or from starts of its own.

    Raises `SeparationError` if there is no finite optimum.
    """
    exact = problem.spec.exact_method
    solver = replace(solver, method=solver.method or exact)
    with serial_blas(), np.errstate(all="ignore"):
        fits = solve_each_direction(problem, solver, start)
        fit = min(fits, key=lambda fit: fit.solution.value)
        witness, goes_all_the_way = fit, solver.method == exact and solver.maxiter is None
        if not (fit.solution.converged or goes_all_the_way):
            # Only a solver that goes all the way can tell slow progress from separation.
            witness = _solve_one(problem, Solver(exact), None, fit.directions)
        check_separation(problem, witness.factor, witness.solution.converged, fit.directions)
    return fit


def solve_each_direction(problem: Problem, solver: Solver, start: np.ndarray | None) -> list[Fit]:
    """Fit with each ``mo()`` term rising and falling, in every combination."""
    every = itertools.product((1, -1), repeat=len(problem.spec.monotone))
    return [_solve_one(problem, solver, start, directions) for directions in every]


def exact_tolerance(problem: Problem) -> float:
    """Return the squared Newton decrement that leaves standard errors right to 7 digits."""
    return problem.mean_weight * min(1e-16 * problem.blocks.n_rows, 1e-12)


def _solve_one(
    problem: Problem, solver: Solver, params: np.ndarray | None, directions: tuple[int, ...]
) -> Fit:
    assert solver.method is not None
    constraints, is_newton = build_constraints(problem, directions), solver.method == "newton"
    start = factor = None
    if params is not None:
        given = problem.objective(problem.coordinates.locate(params), 2 if is_newton else 0)
        start = given if np.isfinite(given.value) and constraints.allow(given.point) else None
    if start is None and is_newton:
        start, factor = _pilot(problem, directions, constraints)
    is_cold = start is None
    if start is None:
        start = first_start(problem, 2) if is_newton else robust_start(problem)
    solution = _run(problem, solver, start, constraints, factor)
    if is_cold and not problem.spec.is_convex:
        solution = _search_optima(problem, solver, solution, constraints, directions)
    if problem.spec.margin != "logistic" and solution.converged:
        solution = hinge.centre_cuts(problem, solution, constraints)
    return Fit(problem, solution, solver.method, constraints, directions)


def _search_optima(
    problem: Problem,
    solver: Solver,
    solution: Solution,
    constraints: Constraints,
    directions: tuple[int, ...],
) -> Solution:
    """Return a better optimum than `solution`, if Newton's method finds one from other starts."""
    margin = 10 * _NEAR * problem.mean_weight
    if solver.method != "newton":
        best = _solve_one(problem, Solver("newton"), None, directions).solution
        if best.value < solution.value - margin and (solution.converged or solver.maxiter is None):
            return _run(problem, solver, problem.objective(0.9 * best.point, 0), constraints, None)
        return solution

    def best_of(starts: list[Evaluation], incumbent: Solution) -> Solution:
        allowed = [start for start in starts if constraints.allow(start.point)]
        found = [_run(problem, solver, start, constraints, None) for start in allowed]
        # Of solutions that agree but for the method's accuracy, prefer one that is verified.
        return min([incumbent, *found], key=lambda each: each.value - margin * each.converged)

    solution = best_of(further_starts(problem), solution)
    if not solution.converged:
        return solution
    return best_of(neighbouring_starts(problem, solution), solution)


def _pilot(
    problem: Problem, directions: tuple[int, ...], constraints: Constraints
) -> tuple[Evaluation | None, Cholesky | None]:
    """Fit a subsample of a large problem, for a start and an approximate Hessian.

    Each level gets its share of rows, and a rare one more. A subsample that misleads, as a
    rare dummy or a far row can make it, shows in the objective and is dropped.
    """
    n_rows, size = problem.blocks.n_rows, problem.coordinates.size
    wanted = max(min(n_rows / 20, 1e6), 20 * size, 2_000)
    if n_rows < _PILOT_FROM_ROWS or wanted > n_rows / 4:
        return None, None
    rows_by_level = problem.counts / problem.mean_weight
    shares = np.clip(20 / rows_by_level, wanted / n_rows, 1)
    pilot = replace(problem, blocks=problem.blocks.sample(shares))
    starts = [first_start(pilot, 2), *([] if problem.spec.is_convex else further_starts(pilot))]
    # Its weights stand for all the rows, so this is a small part of its own sampling error.
    tolerance = problem.mean_weight * n_rows / wanted
    own = build_constraints(pilot, directions)
    solutions = [newton(pilot.objective, start, own, tolerance, 12) for start in starts]
    best = min(solutions, key=lambda each: each.value if each.converged else np.inf)
    if not best.converged or best.factor is None or not constraints.allow(best.point):
        return None, None
    start = problem.objective(best.point, 1)
    if start.value > 1.2 * best.value:
        return None, None
    return start, None if best.factor.damping else best.factor


def _run(
    problem: Problem,
    solver: Solver,
    start: Evaluation,
    constraints: Constraints,
    approximate: Cholesky | None,
) -> Solution:
    objective, progress = problem.objective, solver.progress
    if solver.method == "interior_point":
        settings = solver.settings(tolerance="tol", maxiter="maxiter")
        return hinge.fit_hinge(problem, start.point, constraints, progress=progress, **settings)
    if solver.method == "newton":
        tolerance, history = exact_tolerance(problem), []
        if solver.tol is not None:
            tolerance = min(max(solver.tol * start.value, tolerance), _NEAR * problem.mean_weight)
        if approximate is not None and solver.maxiter is None:
            near = quasi_newton(objective, start, approximate, constraints, tolerance, progress)
            start, history = objective(near.point, 2), near.history
        settings = solver.settings(maxiter="maxiter")
        solution = newton(objective, start, constraints, tolerance, progress=progress, **settings)
        return replace(solution, history=history + solution.history)
    is_optimal = _verifier(problem, start, constraints)
    if solver.method == "adam":
        given = solver.settings(maxiter="maxiter", tol="tol", learning_rate="learning_rate")
        stand_in = functools.partial(hinge.smoothed, problem) if problem.spec.is_hinge else None
        reference = curved_hessian(problem)
        return adam(
            objective,
            start,
            constraints,
            AdamSettings(**given),
            is_optimal,
            reference,
            progress,
            stand_in,
        )
    assert solver.method is not None
    maxiter = 20_000 if solver.maxiter is None else solver.maxiter
    solution = run_optimizer(
        objective, start, solver.method, maxiter, solver.tol or 1e-6, is_optimal, progress
    )
    if not constraints.allow(solution.point):
        raise ValueError(
            f"method={solver.method!r} cannot keep to constraints, and this fit needs them (for "
            'ordered cuts, allow_crossing=False or mo()). Use the default method, or "adam".'
        )
    return solution


def _verifier(
    problem: Problem, start: Evaluation, constraints: Constraints
) -> Callable[[Evaluation, float], bool]:
    """Return the test that a first-order method's point is at the optimum."""
    if problem.spec.is_hinge:
        # No derivative can vouch for a kink, so the exact minimum is computed, once.
        exact = functools.cache(lambda: hinge.fit_hinge(problem, start.point, constraints))
        return lambda here, _: (
            exact().converged and here.value <= (1 + _NEAR_HINGE) * exact().value + 1e-12
        )
    near = _NEAR * min(problem.mean_weight, 1.0)
    rejected: list[Evaluation] = [start._replace()]

    def is_optimal(here: Evaluation, estimate: float) -> bool:
        if estimate > near / 2 or here is rejected[0]:
            return False
        rejected[0] = here
        # Newton's method must find an optimum in a few steps, and no more to gain than this.
        tolerance = max(near * 1e-4, exact_tolerance(problem))
        check = newton(problem.objective, here, constraints, tolerance, maxiter=3)
        return check.converged and 2 * (here.value - check.value) < near + 1e-14 * here.value

    return is_optimal
