"""Profile-likelihood intervals."""

from functools import partial

import numpy as np

from ordstat.estimation.fitting import Fit, Solver, solve_each_direction
from ordstat.estimation.problem import refuse_too_many
from ordstat.exceptions import ConvergenceWarning, warn
from ordstat.linalg.arrow import ArrowMatrix
from ordstat.objective.function import Evaluation
from ordstat.options import critical_value
from ordstat.solvers.newton import newton

# How much stiffer than the likelihood the spring is that holds a parameter near its target.
_STIFFNESS = 1e4


def profile_intervals(fit: Fit, positions: list[int], alpha: float) -> np.ndarray:
    """Return the values at which each parameter's profile deviance reaches its critical value."""
    refuse_too_many(len(fit.solution.point), "A profile interval")
    fits, critical = [fit], critical_value(alpha)
    if fit.problem.spec.monotone:  # The other direction may be within reach too.
        fits = solve_each_direction(fit.problem, Solver(fit.method), None)
    ends = []
    for each in fits:
        if (room := critical**2 - 2 * (each.solution.value - fit.solution.value)) > 0:
            top = each.problem.objective(each.solution.point, 2)
            reach = np.sqrt(room)
            ends.append([[_end(each, top, j, side * reach) for side in (-1, 1)] for j in positions])
    limits = np.column_stack([np.min(ends, axis=0)[:, 0], np.max(ends, axis=0)[:, 1]])
    if np.isnan(limits).any():
        warn("Some profile limits could not be found, and are NaN.", ConvergenceWarning)
    return limits


def _end(fit: Fit, top: Evaluation, position: int, critical: float) -> float:
    """Find where the signed root of the deviance is `critical`.

    A stiff spring pulls the parameter towards a target. Wherever the fit then comes to rest is
    exactly on the profile, and the spring's tension there is the profile's slope. No start can
    leave the allowed points, and a parameter that meets a constraint simply stops.
    """
    assert fit.factor is not None
    value, gradient = _parameter(fit, position, top.point)
    error = np.linalg.norm(fit.factor.whiten(gradient))
    spring, side = _STIFFNESS / error**2, np.sign(critical)
    here, inside, outside = top, value, side * np.inf
    goal, force = value + critical * error, critical / error
    for _ in range(60):
        pull = partial(_with_spring, fit, position, spring, goal + force / spring)
        tolerance = 1e-9 * fit.problem.mean_weight
        rest = newton(partial(_pulled, fit, pull), pull(here), fit.constraints, tolerance)
        previous, value = value, _parameter(fit, position, rest.point)[0]
        here = fit.problem.objective(rest.point, 2)
        force = spring * (goal + force / spring - value)
        root = side * np.sqrt(2 * max(here.value - top.value, 0))
        step = (critical - root) * root / force if force * side > 0 else np.nan
        if abs(critical - root) < 1e-4 and np.isfinite(step):
            return value + step
        if abs(root) < abs(critical) and abs(value - previous) < 1e-9 * error:
            return value
        inside, outside = (value, outside) if abs(root) < abs(critical) else (inside, value)
        if abs(outside - inside) < 1e-7 * error:  # The profile jumps here, to another optimum.
            return inside
        start = fit.params[position]
        if abs(inside - start) > 1e6 * error:
            return side * np.inf
        limit = outside if np.isfinite(outside) else start + 4 * (goal - start)
        goal = value + step
        if not min(inside, limit) < goal < max(inside, limit):
            goal = (inside + limit) / 2 if np.isfinite(outside) else limit
    return np.nan


def _parameter(fit: Fit, position: int, point: np.ndarray) -> tuple[float, np.ndarray]:
    coordinates = fit.problem.coordinates
    gradient = coordinates.report_directions(point, np.eye(len(point)))[position]
    return coordinates.report(point)[position], gradient


def _with_spring(
    fit: Fit, position: int, spring: float, target: float, here: Evaluation
) -> Evaluation:
    value, direction = _parameter(fit, position, here.point)
    energy = spring * (value - target) ** 2 / 2
    total = here.value + energy if np.isfinite(energy) else np.inf
    if here.hessian is None:
        return here._replace(value=total)
    return Evaluation(
        here.point,
        total,
        here.gradient + spring * (value - target) * direction,
        ArrowMatrix.unstructured(here.hessian.dense() + spring * np.outer(direction, direction)),
    )


def _pulled(fit: Fit, pull: partial, point: np.ndarray, order: int) -> Evaluation:
    return pull(fit.problem.objective(point, order))
