"""Maximising a mixed model's likelihood, with as many nodes as it takes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ordstat.estimation.ordering import build_constraints
from ordstat.exceptions import SizeError
from ordstat.linalg.dense import DenseHessian
from ordstat.linalg.hessian import Factor
from ordstat.mixed.information import (
    average_information,
    differenced_hessian,
    louis_information,
)
from ordstat.mixed.likelihood import MixedRows, State
from ordstat.solvers.common import Progress, silent
from ordstat.solvers.constraints import Constraints

# The nodes for each effect that are tried in turn, by the number of effects in a group.
NODES = {
    1: (5, 9, 15, 25, 41, 67, 101, 151),
    2: (5, 7, 11, 15, 21, 31, 45),
    3: (3, 5, 7, 10, 14, 19),
}
MAX_NODES = 151
MAX_NODE_CELLS = 100_000_000
# More nodes are not needed once they move the estimates by less than this many standard errors,
# and the log-likelihood by less than this.
SETTLED = 0.01
# The squared distance from the optimum, in standard errors, at which more nodes are tried.
_ROUGH = 1e-2
# An entry of L is zero below this, in units of the latent error.
_ZERO = 1e-4


class MixedFit(NamedTuple):
    """Where the search ended.

    Attributes
    ----------
    factor : Factor or None
        Of the Hessian, unless that is not positive definite along the constraints.
    is_settled : bool
        False if the nodes ran out while the estimates were still moving.
    """

    state: State
    value: float
    factor: Factor | None
    constraints: Constraints
    converged: bool
    is_settled: bool
    history: list[float]


def node_counts(rows: MixedRows, quadrature: int | None) -> list[int]:
    """Return the numbers of nodes to try, refusing a given one that is past the limit."""
    n_effects, family = len(rows.design), rows.problem.spec.family
    width = 2 if family.adjacent else rows.layout.n_cuts
    sizes = rows.group_sizes
    cells = max(len(sizes), sizes.max() * width * 4, sizes.sum() * width / 20)
    if quadrature is not None:
        if quadrature > 1 and cells * quadrature**n_effects > MAX_NODE_CELLS:
            most = max(int((MAX_NODE_CELLS / cells) ** (1 / n_effects)), 1)
            raise SizeError(
                f"quadrature={quadrature} gives {quadrature**n_effects:,} nodes in each group. "
                f"With these rows the limit is quadrature={most}."
            )
        return [quadrature]
    if not rows.structure.allows_quadrature:
        return [1]
    counts = [n for n in NODES[n_effects] if cells * n**n_effects <= MAX_NODE_CELLS]
    return counts if len(counts) > 1 else [1]


def settled_state(rows: MixedRows, point: np.ndarray, quadrature: int | None) -> State | None:
    """Evaluate at a point, adding nodes until the value stops moving."""
    state = None
    for n_nodes in node_counts(rows, quadrature):
        coarse, state = state, rows.evaluate(point, n_nodes, state and state.mode)
        if state is None or (coarse and abs(state.value - coarse.value) < SETTLED / 100):
            break
    return state


def starting_point(rows: MixedRows, pooled: np.ndarray) -> np.ndarray:
    """Return variances from the pooled fit's scores by group, and that fit scaled up to match.

    With a variance s, a group's score has the variance ``i + s i^2``, for its information i.
    """
    structure, free = rows.structure, rows.problem.coordinates.free
    predictor = rows.predictor(np.append(np.zeros(structure.size), pooled), rows.block)
    family, block = rows.problem.spec.family, rows.block
    assert block.levels is not None
    terms = family.terms(predictor.t, block.levels, 1)
    assert terms.gradient is not None
    first, variances = terms.gradient.sum(axis=0), []
    for unknowns, column in zip(rows.index, rows.design, strict=True):
        scores = np.bincount(unknowns, block.weigh(first * column))
        own = np.bincount(unknowns, block.weigh((first * column) ** 2))
        expected = np.bincount(unknowns, block.weigh(column**2)) * np.mean(first**2)
        weights = 1 / (1 + expected) ** 2
        variances.append(weights @ (scores**2 - own) / (weights @ expected**2))
    shares = np.clip(np.nan_to_num(variances) / family.link.spread**2, 0.02, 0.7)
    shares *= min(1, 0.7 / shares.sum())
    # Constraints that set the unit leave nothing to scale up.
    growth = 1 / np.sqrt(1 - shares.sum()) if free.origin is None else 1.0
    coefficients = growth * free.expand(pooled)
    rows.layout.split(coefficients)[1][:] /= growth
    root = np.diag(growth * family.link.spread * np.sqrt(shares))
    return np.append(root[structure.entries], free.nearest(coefficients))


@dataclass(eq=False)
class _Search:
    """BFGS steps within linear constraints, from a `hessian` that is kept from call to call."""

    state: State
    hessian: np.ndarray
    constraints: Constraints
    maxiter: int
    progress: Progress
    history: list[float] = field(default_factory=list)

    def newton_step(self, factor: Factor) -> tuple[np.ndarray, float]:
        """Return the allowed step, and its squared length in standard errors."""
        step = -factor.whiten(self.state.gradient)
        step = self.constraints.project(self.state.point, step, factor)
        return factor.unwhiten(step), step @ step

    @property
    def factor(self) -> Factor:
        """The factor of the approximate Hessian."""
        factor = DenseHessian(self.hessian).damped_factor()
        assert factor is not None
        return factor

    def descend(self, tolerance: float) -> None:
        """Step until the optimum seems to be within `tolerance`, or no step helps."""
        while len(self.history) < self.maxiter:
            step, decrement = self.newton_step(self.factor)
            if decrement < tolerance or (better := self.line_search(step, decrement)) is None:
                return
            step, change = better.point - self.state.point, better.gradient - self.state.gradient
            # Powell's damping keeps the matrix positive definite where the objective is concave.
            expected = self.hessian @ step
            curvature, found = step @ expected, step @ change
            if found < 0.2 * curvature:
                change = expected + 0.8 * curvature / (curvature - found) * (change - expected)
            gained, lost = np.outer(change, change), np.outer(expected, expected)
            self.hessian = self.hessian + gained / (step @ change) - lost / curvature
            self.accept(better)

    def line_search(self, step: np.ndarray, decrement: float) -> State | None:
        """Return a better state along `step`, which may at most about double the variances."""
        here = self.state
        moves, entries = (np.abs(here.rows.split(each)[0]).max() for each in (step, here.point))
        length, noise = min(1.0, max(entries, 0.5) / moves), 1e-11 * abs(here.value)
        for _ in range(25):
            trial = here.moved(here.point + length * step)
            if trial and trial.value <= here.value - 1e-4 * length * decrement + noise:
                return trial
            length /= 3
        return None

    def accept(self, state: State) -> None:
        """Move to a better state."""
        self.state = state
        self.history.append(state.value)
        self.progress(state.value)

    def add_nodes(self, n_nodes: int) -> bool:
        """Go on with more nodes; tell whether the fit had already settled without them."""
        coarse = self.state
        if (finer := coarse.rows.evaluate(coarse.point, n_nodes, coarse.mode)) is None:
            return False
        self.state = finer
        self.progress(finer.value)
        distance = np.linalg.norm(self.factor.whiten(finer.gradient - coarse.gradient))
        return max(float(distance), abs(finer.value - coarse.value)) < SETTLED


def maximize(
    rows: MixedRows,
    start: np.ndarray,
    counts: list[int],
    maxiter: int = 200,
    progress: Progress = silent,
) -> MixedFit:
    """Fit from the point `start`, trying the numbers of nodes in `counts`."""
    # The gradient cannot lead away from a variance of zero.
    diagonal = np.flatnonzero(rows.structure.is_sd)
    start = start.copy()
    start[diagonal] = np.copysign(np.abs(start[diagonal]).clip(0.1), start[diagonal])
    if (state := rows.evaluate(start, counts[0], None)) is None:
        raise ValueError(
            "The likelihood cannot be computed at the start: cut points are out of order, or some "
            "row has no probability. Pass other start_params."
        )
    constraints = build_constraints(rows.problem).after(rows.structure.size)
    search = _Search(state, _positive(average_information(state)), constraints, maxiter, progress)
    is_settled = False
    for n_nodes in counts[1:]:
        search.descend(_ROUGH)
        if search.add_nodes(n_nodes):
            checked = rows.root(search.state.point)
            # Louis's identity describes the exact likelihood, and so needs enough nodes.
            factor, converged = _finish(search, by_louis=not rows.layout.scale)
            # On a flat likelihood the last steps can reach variances that take more nodes.
            moves = np.abs(rows.root(search.state.point) - checked)
            if is_settled := moves.max() < 0.1 * max(np.abs(checked).max(), 1):
                break
    if not is_settled:
        factor, converged = _finish(search, by_louis=False)
    is_settled = bool(is_settled) or len(counts) == 1
    value = search.history[-1] if converged else search.state.value
    return MixedFit(search.state, value, factor, constraints, converged, is_settled, search.history)


def _finish(search: _Search, by_louis: bool) -> tuple[Factor | None, bool]:
    """Verify the optimum by the Hessian, and take Newton's last step."""
    # At d standard errors from the optimum, the Hessian is off by about d / sqrt(groups).
    factor, tolerance = None, np.clip(1e-8 * min(map(len, search.state.rows.present)), 1e-7, 1e-4)
    for _ in range(6):
        search.descend(tolerance)
        state, is_spent = search.state, len(search.history) >= search.maxiter
        if by_louis:
            hessian: np.ndarray | None = louis_information(state)
        else:
            hessian = differenced_hessian(state, search.factor, search.progress)
        if hessian is None or not np.isfinite(hessian).all():
            return None, False
        factor = search.constraints.factor(DenseHessian(hessian), state.point)
        if factor is not None and factor.damping < 1e-8:
            step, decrement = search.newton_step(factor)
            point = _snapped(state, step)
            if decrement < 100 * tolerance and (
                last := state.rows.at(point, state.n_nodes, state.mode)
            ):
                # So short a step gains what its quadratic model says, with no further integral.
                search.state = last
                search.history.append(state.value + state.gradient @ step + decrement / 2)
                return factor, True
        else:
            factor = None
            if not is_spent:
                _leave_saddle(search, hessian)
        if is_spent:
            break
        search.hessian, by_louis = _positive(hessian), False
    return factor, False


def _snapped(state: State, step: np.ndarray) -> np.ndarray:
    """Take a step, and make exactly zero any column of L that is so but for rounding."""
    point, structure = state.point + step, state.rows.structure
    is_zero = np.abs(state.rows.root(point)).max(axis=0) < _ZERO
    point[: structure.size][is_zero[structure.entries[1]]] = 0
    return point


def _leave_saddle(search: _Search, hessian: np.ndarray) -> None:
    """Move along the most negative curvature. Every variance of zero is a stationary point."""
    factor = search.factor
    direction = np.linalg.eigh(factor.whiten(factor.whiten(hessian).T))[1][:, 0]
    direction *= -1 if direction @ factor.whiten(search.state.gradient) > 0 else 1
    step = factor.unwhiten(search.constraints.project(search.state.point, direction, factor))
    if better := search.line_search(step, 0.0):
        search.accept(better)


def _positive(hessian: np.ndarray) -> np.ndarray:
    """Return the matrix with its eigenvalues made positive, whatever the parameters' units."""
    sizes = np.sqrt(np.abs(hessian.diagonal()).clip(1e-300))
    values, vectors = np.linalg.eigh(hessian / np.outer(sizes, sizes))
    vectors *= sizes[:, None]
    return (vectors * np.abs(values).clip(1e-10)) @ vectors.T
