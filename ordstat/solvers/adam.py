"""Full-batch Adam, in coordinates where one learning rate suits every problem.

Adam runs in rounds. Each begins at the best point so far, with the coordinates whitened by the
Hessian there and measured in the distance that is left. Units, origins and correlations then
make no difference, and the steps shrink as the optimum nears.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordstat.core.arrow import Cholesky
from ordstat.core.objective import Evaluation
from ordstat.solvers.common import ROUNDING, Function, Progress, Solution, silent
from ordstat.solvers.constraints import Constraints
from ordstat.solvers.moments import AdamMoments

_ROUND_LENGTH = 20


@dataclass(frozen=True)
class AdamSettings:
    """The most steps, the relative change at which to ask for a verdict, and the rate."""

    maxiter: int = 500
    tol: float = 1e-7
    learning_rate: float = 0.1


def adam(
    function: Function,
    start: Evaluation,
    constraints: Constraints,
    settings: AdamSettings,
    is_optimal: Callable[[Evaluation, float], bool],
    progress: Progress = silent,
    stand_in: Callable[[int], Function] | None = None,
) -> Solution:
    """Minimise, and return the best point.

    Parameters
    ----------
    is_optimal : callable
        Gives the verdict on a point, given also its squared whitened gradient. A small change
        in the objective proves nothing by itself.
    stand_in : callable, optional
        For an objective with kinks: gives the smoothed objective to descend in each round.
    """
    best = anchor = start
    history: list[float] = []
    caution, remaining = 1.0, np.inf
    for round_number in range(-(-settings.maxiter // _ROUND_LENGTH)):
        descended = function if stand_in is None else stand_in(round_number)
        here = anchor = descended(anchor.point, 2)
        factor = here.hessian.damped_factor()
        if factor is None:
            break
        gradient = _allowed_gradient(here, factor, constraints)
        # At the default rate, the first steps cover a quarter of a typical coordinate's way.
        unit = 2.5 * caution * np.sqrt(np.mean(gradient**2)) or 1.0
        moments, first_value = AdamMoments(gradient), here.value
        for _ in range(min(_ROUND_LENGTH, settings.maxiter - len(history))):
            step = unit * moments.step(gradient / unit, settings.learning_rate)
            here = _advance(descended, here, step, factor, constraints)
            gradient = _allowed_gradient(here, factor, constraints)
            actual = here if stand_in is None else function(here.point, 0)
            change = abs(actual.value - (history[-1] if history else start.value))
            history.append(actual.value)
            progress(actual.value)
            if here.value <= anchor.value:
                anchor = here
            if actual.value <= best.value + ROUNDING * abs(best.value):
                best, remaining = actual, gradient @ gradient
            if change < settings.tol * abs(actual.value) and is_optimal(best, remaining):
                return Solution(best.point, best.value, True, history)
        if anchor.value >= first_value:
            caution /= 4
        else:  # A round that ends at its best point could have gone further.
            caution = min(caution * 4, 16.0) if anchor is here else min(caution * 2, 1.0)
    return Solution(best.point, best.value, is_optimal(best, 0.0), history)


def _allowed_gradient(here: Evaluation, factor: Cholesky, constraints: Constraints) -> np.ndarray:
    """Return the whitened gradient without the part that only presses on constraints."""
    return -constraints.project(here.point, -factor.whiten(here.gradient), factor)


def _advance(
    function: Function,
    here: Evaluation,
    step: np.ndarray,
    factor: Cholesky,
    constraints: Constraints,
) -> Evaluation:
    """Take a step, halving it while it leaves the objective's domain or doubles its value."""
    move = factor.unwhiten(constraints.project(here.point, step, factor))
    for halvings in range(60):
        trial = function(here.point + move / 2**halvings, 1)
        if trial.value <= 2 * here.value:
            return trial
    return here
