"""Newton's method for a smooth function plus an L1 term, with linear constraints.

With the signs of its variables fixed, the L1 term is linear. Each step is therefore Newton's on
one *face*: some variables are held at exactly zero, and the others keep a sign. A variable
leaves zero when its gradient outweighs its cost, and returns there when a step would take it
across. Many change at once, as in the primal-dual active set method (Hintermüller, Ito and
Kunisch, 2002). Where that gains too little, the step is cut short instead, which always descends.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from ordstat.linalg.dense import DenseHessian
from ordstat.linalg.hessian import Factor, Hessian
from ordstat.solvers.common import ROUNDING, Evaluation, Function, Progress, Solution, silent
from ordstat.solvers.constraints import Constraints

# A Hessian is used again while each step's gain is below this share of the last one's.
_FAST = 0.03
# The damping limits a step along a flat direction to about 1 / _DAMPING, in standardised units.
_DAMPING = 0.3
# Less damping than this hardly slows the steps.
_SLIGHT = 1e-4
# With this many variables or fewer, the Hessian is dense and its active part is factorised.
_FEW_VARIABLES = 1_000
_OVERWHELMING = 1e30


@dataclass(frozen=True, eq=False)
class L1Term:
    """What a unit of each variable costs `above` and `below` zero. Infinity forbids that side.

    Attributes
    ----------
    sizes : ndarray
        The order of magnitude of the smooth function's second derivative in each variable.
    total : float
        That of its value.
    """

    above: np.ndarray
    below: np.ndarray
    sizes: np.ndarray
    total: float

    @cached_property
    def has_kink(self) -> np.ndarray:
        """Marks the variables that have a cost."""
        return (self.above > 0) | (self.below > 0)

    def gradient(self, signs: np.ndarray) -> np.ndarray:
        """Return the term's gradient on the face that has these signs."""
        return np.where(signs > 0, self.above, np.where(signs < 0, -self.below, 0))

    def costs(self, variables: np.ndarray) -> np.ndarray:
        """Return each variable's part of the term."""
        return self.gradient(variables) * variables

    def least_subgradient(self, variables: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return the whole objective's subgradient nearest to zero, which it is at an optimum."""
        at_zero = np.minimum(gradient + self.above, 0) + np.maximum(gradient - self.below, 0)
        return np.where(variables == 0, at_zero, gradient + self.gradient(variables))


def proximal_newton(
    function: Function,
    term: L1Term,
    start: np.ndarray,
    constraints: Constraints,
    tolerance: float,
    maxiter: int,
    progress: Progress = silent,
) -> Solution:
    """Minimise from an allowed `start`, until a step would gain less than `tolerance`."""

    def evaluate(point: np.ndarray, order: int) -> Evaluation:
        """Add the L1 term to the value. The derivatives are the smooth function's."""
        smooth = function(point, order)
        return smooth._replace(value=smooth.value + term.costs(point).sum())

    here, previous, history = evaluate(start, 2), np.inf, list[float]()
    while len(history) < maxiter:
        if is_fresh := here.hessian is not None:
            model = _Model(term, here.hessian, constraints, tolerance)
        # Slow progress can be the damping's doing, as where one far row overstates the sizes.
        target, violation = model.minimise(here, _DAMPING * 0.5 ** (len(history) // 10))
        if target is None:
            break
        gain = model.linear_gain(here, target)
        if gain <= tolerance and violation <= tolerance:
            value = here.value - gain / 2
            return Solution(target, value, True, [*history, value])
        is_fast = model.is_worth_keeping and gain < _FAST * previous
        if better := _line_search(evaluate, here, target, gain, 1 if is_fast else 2):
            here, previous = better, gain
            history.append(here.value)
            progress(here.value)
        elif is_fresh:
            break
        else:
            here = evaluate(here.point, 2)
    return Solution(here.point, here.value, False, history)


def _line_search(
    function: Function, here: Evaluation, target: np.ndarray, gain: float, order: int
) -> Evaluation | None:
    """Backtrack from `target`. A shortened step comes with a new Hessian, whatever the `order`."""
    ceiling, length = here.value + ROUNDING * abs(here.value), 1.0
    there = function(target, order)
    while there.value > ceiling - 1e-4 * length * gain:
        if (length := length / 2) < 1e-15:
            return None
        there = function(here.point + length * (target - here.point), 0)
    return there if length == 1 else function(there.point, 2)


class _Model:
    """The smooth function's quadratic model with one Hessian, plus the L1 term."""

    def __init__(
        self, term: L1Term, hessian: Hessian, constraints: Constraints, tolerance: float
    ) -> None:
        self.term, self.constraints, self.tolerance = term, constraints, tolerance
        self.is_worth_keeping = len(term.sizes) <= _FEW_VARIABLES
        self._hessian = DenseHessian(hessian.dense()) if self.is_worth_keeping else hessian
        self._last: _FaceFactor | None = None

    def linear_gain(self, here: Evaluation, end: np.ndarray) -> float:
        """Return the fall in the objective on the way to `end`, if the smooth part were linear."""
        costs = self.term.costs
        return float(np.sum(costs(here.point) - costs(end) - here.gradient * (end - here.point)))

    def _gain(self, here: Evaluation, end: np.ndarray) -> float:
        step = end - here.point
        return self.linear_gain(here, end) - step @ (self._hessian @ step) / 2

    def minimise(self, here: Evaluation, multiple: float) -> tuple[np.ndarray | None, float]:
        """Return a better point, and how far this one is from meeting the L1 term's conditions."""
        term, start = self.term, here.point
        residual = term.least_subgradient(start, here.gradient - self._reaction(here))
        violations = np.where(term.has_kink, residual**2 / term.sizes, 0)
        # A tie, as between equal columns, must not be broken by rounding.
        is_entering = (start == 0) & (violations > self.tolerance / 10 / len(start))
        signs = np.where(is_entering, -np.sign(residual), np.sign(start)) * term.has_kink
        # More columns than rows make a face flat. Damping that vanishes with the violations
        # bounds the step, and keeps the fast convergence (Yue, Zhou and So, 2019).
        damping = multiple * np.sqrt(violations.sum() / term.total)

        def settle(signs: np.ndarray, may_return: np.ndarray | bool) -> np.ndarray | None:
            """Solve on a face, holding at zero whichever of some variables take the wrong sign."""
            while (end := self._on_face(here, signs, damping)) is not None:
                if not (is_wrong := (end * signs < 0) & may_return).any():
                    break
                signs = np.where(is_wrong, 0, signs)
            return end

        end = settle(signs, True)
        if end is None or self._gain(here, end) < violations.max() / 10:
            end = settle(signs, is_entering)
            end = end if end is None else self._shortened(here, end)
        return end, float(violations.sum())

    def _reaction(self, here: Evaluation) -> np.ndarray | float:
        """Return the part of the gradient that the binding constraints take up."""
        if not len(rows := self.constraints.binding(here.point, 1e-9)):
            return 0.0
        is_free, roots = (here.point != 0) | ~self.term.has_kink, np.sqrt(self.term.sizes)
        wanted = (here.gradient + self.term.gradient(here.point)) / roots
        return optimize.nnls((rows / roots).T[is_free], wanted[is_free])[0] @ rows

    def _on_face(self, here: Evaluation, signs: np.ndarray, damping: float) -> np.ndarray | None:
        """Return the model's least allowed point on the face, extended across its edges."""
        is_free = (signs != 0) | ~self.term.has_kink
        if (factor := self._factor(is_free, damping)) is None:
            return None
        base, gradient = here.point * is_free, here.gradient + self.term.gradient(signs)
        if (base != here.point).any():
            gradient += self._hessian @ (base - here.point)
        there = here._replace(point=base, gradient=gradient * is_free)
        # The violations judge convergence, so an iterative factor has nothing to prove.
        step, local = self.constraints.newton_step(there, factor, 0.0)
        return (base + local.unwhiten(step)) * is_free

    def _factor(self, is_free: np.ndarray, damping: float) -> Factor | None:
        """Factorise on a face, unless the last factor will do."""
        added = damping * self.term.sizes * self.term.has_kink
        if not isinstance(self._hessian, DenseHessian):
            # Overwhelming curvature holds a variable still, and keeps the Hessian's structure.
            held = np.where(is_free, added, _OVERWHELMING * self.term.sizes)
            return self._hessian.plus_diagonal(held).damped_factor()
        last = self._last
        if last and last.damping < max(damping, _SLIGHT) and np.array_equal(last.is_free, is_free):
            return last
        matrix = self._hessian.matrix[is_free][:, is_free]
        matrix[np.diag_indices_from(matrix)] += added[is_free]
        factor = DenseHessian(matrix).damped_factor()
        self._last = None if factor is None else _FaceFactor(factor, is_free, damping)
        return self._last

    def _shortened(self, here: Evaluation, end: np.ndarray) -> np.ndarray:
        """Go towards `end`, stopping each variable at zero, at least until the first gets there."""
        start = here.point
        if not (is_crossing := self.term.has_kink & (start * end < 0)).any():
            return end
        reach = np.where(is_crossing, start / (start - end), np.inf)
        lengths = np.quantile(reach[is_crossing], [0, 0.1, 0.3, 0.6, 1], method="lower")
        first, *others = (np.where(reach <= t, 0, start + t * (end - start)) for t in lengths)
        allowed = [first, *filter(self.constraints.allow, others)]
        return max(allowed, key=lambda point: self._gain(here, point))


@dataclass(frozen=True, eq=False)
class _FaceFactor(Factor):
    """The factor of the free variables' part of a Hessian. The others do not move."""

    factor: Factor
    is_free: np.ndarray
    damping: float

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        return self.factor.whiten(gradient[self.is_free])

    def unwhiten(self, step: np.ndarray) -> np.ndarray:
        moves = np.zeros((len(self.is_free), *step.shape[1:]))
        moves[self.is_free] = self.factor.unwhiten(step)
        return moves
