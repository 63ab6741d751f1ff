"""One descent of the objective from one start, by either method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from ordstat.kriging.objective import Objective
from ordstat.solvers.adam_update import AdamMoments

_ADAM_RATE, _LEAST_ADAM_RATE, _ADAM_PATIENCE = 0.1, 1e-5, 15
_INNER_ITERATIONS = 100

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]
# Tells from a vector and its value that a descent need go no further.
Halt = Callable[[np.ndarray, float], bool]


@dataclass(frozen=True)
class Descent:
    """Where a descent ended, and whether it was the limit on iterations that ended it."""

    free: np.ndarray
    value: float
    gradient: np.ndarray
    iterations: int
    hit_maxiter: bool

    def gradient_norm(self, bounds: np.ndarray) -> float:
        """Return the largest part of the gradient that the bounds leave room to follow."""
        return float(np.abs(np.clip(self.free - self.gradient, *bounds.T) - self.free).max())


def _quasi_newton(
    function: Function,
    start: np.ndarray,
    bounds: np.ndarray,
    maxiter: int,
    tolerance: float,
    halt: Halt | None = None,
) -> Descent:
    # L-BFGS-B first tries a whole gradient's length, which can land on the plateau where all
    # is noise. In these units that step is at most 1.
    first = function(start)
    unit = np.sqrt(np.maximum(np.linalg.norm(first[1]), 1))
    origin = start * unit
    evaluated = {origin.tobytes(): first}

    def rescaled(point: np.ndarray) -> tuple[float, np.ndarray]:
        key = point.tobytes()
        value, gradient = evaluated[key] = evaluated.get(key) or function(point / unit)
        return value, gradient / unit

    def watch(intermediate_result: optimize.OptimizeResult) -> None:
        if halt is not None and halt(intermediate_result.x / unit, intermediate_result.fun):
            raise StopIteration

    found = optimize.minimize(
        rescaled,
        origin,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds * unit,
        callback=watch,
        options={"maxiter": maxiter, "gtol": tolerance / unit, "ftol": 1e-11, "maxcor": 30},
    )
    # After a failed line search, SciPy reports the value of its last trial, not of `x`.
    value, gradient = rescaled(found.x)
    return Descent(found.x / unit, value, gradient * unit, found.nit, found.status == 1)


def lbfgs(
    objective: Objective,
    start: np.ndarray,
    maxiter: int,
    tolerance: float,
    halt: Halt | None = None,
) -> Descent:
    """Descend on ranges, noise and warps at once."""
    return _quasi_newton(objective, start, objective.bounds, maxiter, tolerance, halt)


def bfgs_adam(
    objective: Objective,
    start: np.ndarray,
    maxiter: int,
    tolerance: float,
    halt: Halt | None = None,
) -> Descent:
    """Take Adam's steps on the warps, and after each optimise the ranges and noise by BFGS."""
    split, bounds = objective.n_scales, objective.bounds

    def profile(free: np.ndarray, tolerance: float) -> Descent:
        gradients = {}

        def at_scales(scales: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradients[value] = objective(np.append(scales, free[split:]))
            return value, gradients[value][:split]

        found = _quasi_newton(at_scales, free[:split], bounds[:split], _INNER_ITERATIONS, tolerance)
        profiled = np.append(found.free, free[split:])
        return replace(found, free=profiled, gradient=gradients[found.value])

    best = current = profile(start, tolerance)
    moments, rate, idle = AdamMoments(start[split:]), _ADAM_RATE, 0
    for iteration in range(maxiter):
        gradient_norm = current.gradient_norm(bounds)
        is_halted = halt is not None and halt(current.free, current.value)
        if gradient_norm <= tolerance or rate < _LEAST_ADAM_RATE or is_halted:
            return replace(current, iterations=iteration, hit_maxiter=False)
        step = np.append(np.zeros(split), moments.step(current.gradient[split:], rate))
        # The ranges need be no nearer their optimum than the warps are to theirs.
        current = profile(np.clip(current.free + step, *bounds.T), gradient_norm / 3)
        best, idle = (current, 0) if current.value < best.value - 1e-9 else (best, idle + 1)
        if idle == _ADAM_PATIENCE:  # circling the optimum, so go back to it with shorter steps
            current, moments, rate, idle = best, AdamMoments(start[split:]), rate / 3, 0
    return replace(best, iterations=maxiter, hit_maxiter=True)


METHODS = {"lbfgs": lbfgs, "bfgs+adam": bfgs_adam}
