"""A primal-dual interior-point method for sums of hinges, with Mehrotra's corrector.

It minimises ``sum(weights * max(0, excess(x))) + smooth(x)`` subject to ``G x >= 0``, where
`excess` is affine and `smooth` is quadratic. Each hinge has a height above zero and a height above
its excess, whose multipliers sum to one; eliminating them leaves a system with the Hessian's own
structure.
"""

from typing import Protocol

import numpy as np

from ordstat.linalg.dense import DenseHessian
from ordstat.linalg.hessian import Hessian
from ordstat.solvers.common import Evaluation, Progress, Solution, silent


class Hinges(Protocol):
    """The terms of the sum, as a linear operator A with ``excess(x) = A x + constant``."""

    weights: np.ndarray
    constant: np.ndarray

    def smooth(self, point: np.ndarray) -> Evaluation:
        """Return the quadratic part of the objective."""

    def apply(self, point: np.ndarray) -> np.ndarray:
        """Return A x."""

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        """Return A' v."""

    def gram(self, values: np.ndarray) -> Hessian:
        """Return A' diag(v) A."""


def interior_point(
    hinges: Hinges,
    start: np.ndarray,
    rows: np.ndarray,
    tolerance: float = 1e-11,
    maxiter: int = 100,
    progress: Progress = silent,
) -> Solution:
    """Minimise until the duality gap is below `tolerance`, relative to the objective."""
    weights, n = hinges.weights, len(hinges.weights)
    point, excess = start, hinges.apply(start) + hinges.constant
    height = np.maximum(excess, 0) + 1
    # Complementary pairs: height with its multiplier, then height over excess, then constraints.
    primal = np.concatenate([height, height - excess, np.maximum(rows @ start, 1)])
    dual = np.full(len(primal), 0.5)
    row_weight = weights.mean() * np.sqrt(n)
    pair_weights = np.concatenate([weights, weights, np.full(len(rows), row_weight)])
    history: list[float] = []
    infeasibility = 1.0
    while True:
        gap = pair_weights @ (primal * dual)
        value = weights @ np.maximum(excess, 0) + hinges.smooth(point).value
        if infeasibility < 1:
            history.append(value)
            progress(value)
        error = max(gap / (value + 1e-6 * weights.mean()), infeasibility)
        system = None
        if error > tolerance and len(history) < maxiter:
            system = _System(hinges, rows, row_weight, point, primal, dual)
        if system is None or system.factor is None:
            return Solution(point, value, error <= max(tolerance, 1e-8), history)
        *_, d_primal, d_dual = system.direction(-primal)
        length = _longest_step(primal, d_primal, dual, d_dual)
        reachable = pair_weights @ ((primal + length * d_primal) * (dual + length * d_dual))
        centre = (reachable / gap) ** 3 * gap / pair_weights.sum()
        d_point, d_excess, d_primal, d_dual = system.direction(
            (centre - d_primal * d_dual) / dual - primal
        )
        length = 0.995 * _longest_step(primal, d_primal, dual, d_dual)
        point, excess = point + length * d_point, excess + length * d_excess
        primal += length * d_primal
        dual += length * d_dual
        infeasibility *= 1 - length


def _longest_step(
    primal: np.ndarray, d_primal: np.ndarray, dual: np.ndarray, d_dual: np.ndarray
) -> float:
    return 1 / max(1.0, -(d_primal / primal).min(), -(d_dual / dual).min())


class _System:
    """The Newton system at one iterate, factorised once for predictor and corrector."""

    def __init__(
        self,
        hinges: Hinges,
        rows: np.ndarray,
        row_weight: float,
        point: np.ndarray,
        primal: np.ndarray,
        dual: np.ndarray,
    ) -> None:
        n = len(hinges.weights)
        self._hinges, self._rows, self._row_weight = hinges, rows, row_weight
        self._parts = floor, slant, limit = slice(n), slice(n, 2 * n), slice(2 * n, None)
        self._ratio, self._dual = primal / dual, dual
        self._curvature = 1 / (self._ratio[floor] + self._ratio[slant])
        self._smooth = hinges.smooth(point)
        self._slack_error = rows @ point - primal[limit]
        matrix = self._smooth.hessian + hinges.gram(hinges.weights * self._curvature)
        if len(rows):
            barrier = row_weight * (rows.T / self._ratio[limit]) @ rows
            matrix = DenseHessian(matrix.dense() + barrier)
        self.factor = matrix.damped_factor()

    def direction(self, target: np.ndarray) -> tuple[np.ndarray, ...]:
        """Solve for the step in which ``d_primal + ratio * d_dual`` equals `target`."""
        assert self.factor is not None
        hinges, (floor, slant, limit) = self._hinges, self._parts
        d_dual = np.empty_like(target)
        d_dual[slant] = self._curvature * (target[slant] - target[floor])
        d_dual[limit] = (target[limit] - self._slack_error) / self._ratio[limit]
        residual = self._smooth.gradient + hinges.adjoint(
            hinges.weights * (self._dual[slant] + d_dual[slant])
        )
        residual -= self._row_weight * (self._dual[limit] + d_dual[limit]) @ self._rows
        d_point = -self.factor.solve(residual)
        d_excess = hinges.apply(d_point)
        d_dual[slant] += self._curvature * d_excess
        d_dual[floor] = -d_dual[slant]
        d_dual[limit] -= self._rows @ d_point / self._ratio[limit]
        return d_point, d_excess, target - self._ratio * d_dual, d_dual
