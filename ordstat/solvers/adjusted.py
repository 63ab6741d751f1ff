"""Equations that are a function's gradient less an adjustment, which need not be a gradient.

Newton's steps leave out the adjustment's derivative, so Anderson's extrapolation makes up for it.
A step is judged by the function less the adjustment's integral along that step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ordstat.linalg.hessian import Hessian
from ordstat.solvers.common import Progress, Solution, silent
from ordstat.solvers.constraints import Constraints

_MEMORY = 8
# With no function that has to fall, extrapolation can go in circles. Half steps break out of them.
_CAUTIOUS_STEPS = range(50, 110)


class Adjusted(NamedTuple):
    """The function at a point. The equations are ``gradient = adjustment``."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    adjustment: np.ndarray
    hessian: Hessian

    @property
    def residual(self) -> np.ndarray:
        """What is left of the equations."""
        return self.gradient - self.adjustment


# It gives None at a point where the equations do not exist.
Equations = Callable[[np.ndarray], Adjusted | None]


def solve_adjusted(
    equations: Equations,
    here: Adjusted,
    constraints: Constraints,
    tolerance: float,
    maxiter: int = 200,
    progress: Progress = silent,
) -> Solution:
    """Step until the residual's squared length, along the constraints, is below `tolerance`."""
    history, past = list[float](), list[tuple[np.ndarray, np.ndarray]]()
    while factor := constraints.factor(here.hessian, here.point):
        whitened = constraints.project(here.point, -factor.whiten(here.residual), factor)
        # On a constraint, rounding leaves more of the residual.
        limit = tolerance * (1e3 if len(constraints.binding(here.point)) else 1)
        step = factor.unwhiten(whitened)
        if whitened @ whitened <= limit:  # So short a step is taken on trust.
            value = here.value + here.gradient @ step
            return Solution(here.point + step, value, True, [*history, value], factor)
        if len(history) == maxiter:
            break
        if len(history) in _CAUTIOUS_STEPS:
            past, step = [], step / 2
        past, better = [*past[-_MEMORY:], (here.point, step)], None
        if len(past) > 1:
            point = _extrapolate(past, here.hessian)
            if here.residual @ (point - here.point) < 0 and constraints.allow(point):
                better = _if_better(here, equations(point))
            past = past[-1:] if better is None else past
        if (better := better or _line_search(equations, here, step)) is None:
            break
        here = better
        history.append(here.value)
        progress(here.value)
    return Solution(here.point, here.value, False, history, factor)


def _extrapolate(past: list[tuple[np.ndarray, np.ndarray]], hessian: Hessian) -> np.ndarray:
    """Take the step from the combination of past points whose own step would be shortest."""
    points, steps = map(np.array, zip(*past, strict=True))
    moves, changes = np.diff(points, axis=0), np.diff(steps, axis=0)
    weighted = changes @ hessian.dense()
    sizes = np.sqrt(np.abs((weighted * changes).sum(axis=1))).clip(1e-150)
    gram = weighted @ changes.T / np.outer(sizes, sizes)
    shares = np.linalg.lstsq(gram, weighted @ steps[-1] / sizes, rcond=1e-12)[0] / sizes
    return points[-1] + steps[-1] - shares @ (moves + changes)


def _if_better(here: Adjusted, trial: Adjusted | None) -> Adjusted | None:
    if trial is None:
        return None
    step = trial.point - here.point
    descent, rise = -here.residual @ step, trial.value - here.value
    if descent < 1e-8 * abs(here.value):  # The difference of the values is then mostly rounding.
        rise = (here.gradient + trial.gradient) @ step / 2
    rise -= (here.adjustment + trial.adjustment) @ step / 2
    return trial if rise <= -0.05 * descent else None


def _line_search(equations: Equations, here: Adjusted, step: np.ndarray) -> Adjusted | None:
    length = 1.0
    while length > 1e-40:
        if better := _if_better(here, equations(here.point + length * step)):
            return better
        length /= 2 if length > 0.1 else 8
    return None
