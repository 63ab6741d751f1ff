"""Minimising the objective: several starts, then a check on the best of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from tqdm.auto import tqdm

from ordstat.kriging.objective import Objective
from ordstat.solvers.moments import AdamMoments

# Past this size the starts compete on a subset, and only the winner sees every row.
_SCREENING_ROWS = 400
# Tolerances on the gradient, in log-likelihood for each unit of a log parameter.
_SCREENING_TOLERANCE, _FINAL_TOLERANCE, _STATIONARY = 2e-2, 1e-5, 2e-3
_NEGLIGIBLE_GAIN = 1e-3
_ADAM_RATE = 0.1

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Descent:
    """Where a descent ended, and whether it was the limit on iterations that ended it."""

    free: np.ndarray
    value: float
    gradient: np.ndarray
    iterations: int
    ran_out: bool


def _steepness(free: np.ndarray, gradient: np.ndarray, bounds: np.ndarray) -> float:
    """Return the largest part of the gradient that the bounds leave room to follow."""
    return float(np.abs(np.clip(free - gradient, *bounds.T) - free).max(initial=0))


def _quasi_newton(
    function: Function, start: np.ndarray, bounds: np.ndarray, maxiter: int, tolerance: float
) -> Descent:
    # L-BFGS-B first tries a whole gradient's length, which can land on the plateau where all
    # is noise. In these units that step is at most 1.
    first = function(start)
    unit = np.sqrt(max(np.linalg.norm(first[1]), 1.0))
    origin = start * unit

    def rescaled(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = first if np.array_equal(point, origin) else function(point / unit)
        return value, gradient / unit

    options = {"maxiter": maxiter, "gtol": tolerance / unit, "ftol": 1e-11, "maxcor": 30}
    found = optimize.minimize(
        rescaled, origin, jac=True, method="L-BFGS-B", bounds=bounds * unit, options=options
    )
    return Descent(found.x / unit, found.fun, found.jac * unit, found.nit, found.status == 1)


def _lbfgs(objective: Objective, start: np.ndarray, maxiter: int, tolerance: float) -> Descent:
    """Descend on ranges, noise and warps at once."""
    return _quasi_newton(objective, start, objective.bounds, maxiter, tolerance)


def _bfgs_adam(objective: Objective, start: np.ndarray, maxiter: int, tolerance: float) -> Descent:
    """Take Adam's steps on the warps, and after each settle the ranges and noise by BFGS."""
    split, bounds = objective.n_scales, objective.bounds
    tolerance = max(tolerance, _STATIONARY)

    def settle(free: np.ndarray, tolerance: float) -> Descent:
        gradients = {}

        def at_scales(scales: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradients[value] = objective(np.append(scales, free[split:]))
            return value, gradients[value][:split]

        found = _quasi_newton(at_scales, free[:split], bounds[:split], 100, tolerance)
        settled = np.append(found.free, free[split:])
        return replace(found, free=settled, gradient=gradients[found.value])

    best = current = settle(start, tolerance)
    moments, rate, idle = AdamMoments(start[split:]), _ADAM_RATE, 0
    for iteration in range(maxiter):
        steepness = _steepness(current.free, current.gradient, bounds)
        if steepness <= tolerance or rate < 1e-5:
            final = current if steepness <= tolerance else best
            return replace(final, iterations=iteration, ran_out=False)
        step = np.append(np.zeros(split), moments.step(current.gradient[split:], rate))
        # The ranges need be no nearer their optimum than the warps are to theirs.
        current = settle(np.clip(current.free + step, *bounds.T), max(steepness, tolerance) / 3)
        best, idle = (current, 0) if current.value < best.value - 1e-9 else (best, idle + 1)
        if idle == 15:  # circling the optimum, so go back to the best with shorter steps
            current, moments, rate, idle = best, AdamMoments(start[split:]), rate / 3, 0
    return replace(best, iterations=maxiter, ran_out=True)


METHODS = {"lbfgs": _lbfgs, "bfgs+adam": _bfgs_adam}


def search(
    objective: Objective, method: str, n_starts: int, maxiter: int, disp: bool
) -> tuple[Descent, bool]:
    """Return the best descent, and whether it ended at an optimum."""
    descend, screening = METHODS[method], objective
    if len(objective.data) > _SCREENING_ROWS:
        screening = replace(objective, data=objective.data.thinned(_SCREENING_ROWS))
    # A subset can miss the few rows where the response moves.
    screening = screening if np.ptp(screening.data.response) else objective
    starts = [objective.start(attempt) for attempt in range(n_starts)]
    with tqdm(total=n_starts + 1, desc="Kriging", unit="descent", disable=not disp) as progress:
        descents = []
        for start in starts:
            descents.append(descend(screening, start, maxiter, _SCREENING_TOLERANCE))
            progress.update()
        winner = min(descents, key=lambda descent: descent.value)
        free = winner.free
        if screening is not objective:
            # A subset can take fine detail for noise, so the starts themselves compete again.
            candidates = [*(descent.free for descent in descents), *starts]
            free = min(candidates, key=lambda candidate: objective(candidate)[0])
        final, converged = _finish(objective, method, free, maxiter)
        progress.update()
    return replace(final, iterations=winner.iterations + final.iterations), converged


def _finish(
    objective: Objective, method: str, free: np.ndarray, maxiter: int
) -> tuple[Descent, bool]:
    """Descend until the gradient vanishes, or a fresh descent gains nothing.

    The second test is for the kinks of the exp kernel, and for the rounding in a nearly
    singular correlation matrix. Both can stop a line search where the gradient is not zero.
    """
    previous, iterations = np.inf, 0
    while True:
        found = METHODS[method](objective, free, maxiter - iterations, _FINAL_TOLERANCE)
        iterations += max(found.iterations, 1)
        is_flat = _steepness(found.free, found.gradient, objective.bounds) <= _STATIONARY
        is_stuck = not found.ran_out and previous - found.value < _NEGLIGIBLE_GAIN
        if is_flat or is_stuck or iterations >= maxiter:
            return replace(found, iterations=iterations), bool(is_flat or is_stuck)
        free, previous = found.free, found.value
