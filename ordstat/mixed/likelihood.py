"""A mixed model's likelihood as a function of its parameters.

A *point* holds the free entries of the effects' lower triangular root L, and then the pooled
model's own point. L belongs to the whitened columns of the random terms, so their units and
origins do not matter.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ordstat.estimation.problem import Problem
from ordstat.linalg.columns import to_dense
from ordstat.linalg.dense import upper_root
from ordstat.mixed.elimination import Elimination
from ordstat.mixed.modes import Integrand, Mode, find_mode
from ordstat.mixed.quadrature import Integral, Rule, laplace, quadrature
from ordstat.mixed.structure import RandomStructure
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.layout import Layout
from ordstat.objective.predictor import Predictor


class MixedRows:
    """The rows of a problem, sorted by their first factor and in working coordinates.

    Attributes
    ----------
    order : ndarray
        Where each row stands in the problem.
    present : list of ndarray
        Each factor's groups that have rows, since those at an end level are left out.
    block, layout
        The working columns of the fixed part, and which is which.
    design, index : ndarray
        For each effect, its whitened column and the unknown that each row touches.
    whitening : ndarray
        The lower triangular matrix that made `design` from the columns of the random terms.
    """

    def __init__(self, problem: Problem, structure: RandomStructure) -> None:
        assert isinstance(problem.blocks, MemoryBlocks)
        self.problem, self.structure, block = problem, structure, problem.blocks.whole
        assert block.groups is not None
        self.order = np.argsort(block.groups[0], kind="stable")
        counts = [np.bincount(codes) for codes in block.groups]
        self.present = [np.flatnonzero(each) for each in counts]
        self.group_sizes = counts[0][self.present[0]]
        ranks = [np.cumsum(n > 0)[codes] - 1 for n, codes in zip(counts, block.groups, strict=True)]
        sizes = [len(self.present[factor]) for factor in structure.factor_of]
        firsts = np.cumsum([0, *sizes[:-1]])[:, None]
        self.index = np.array(ranks)[structure.factor_of].take(self.order, 1) + firsts
        self.elimination = Elimination(self.index, sizes)

        block = block if (np.diff(self.order) > 0).all() else block.rows(self.order)
        shared, freed, scale = problem.coordinates.columns(block)
        exog = np.vstack([shared, freed]) if len(freed) else shared
        self.block = Block(exog, scale, block.levels, block.offset, block.weights)
        self.layout = _in_order(problem.spec.layout)
        design = structure.design(block)
        self.whitening = _whitening(design, block.weigh(np.ones(block.n_rows)), structure)
        self.design = self.whitening @ design
        self._rules: dict[int, Rule] = {}

    def rule(self, n_nodes: int) -> Rule:
        """Return the quadrature rule with so many nodes for each effect."""
        if n_nodes not in self._rules:
            self._rules[n_nodes] = Rule.of(n_nodes, len(self.design), self.group_sizes)
        return self._rules[n_nodes]

    def split(self, point: np.ndarray) -> list[np.ndarray]:
        """Return the entries of L and the pooled model's point, along axis 0."""
        return [point[: self.structure.size], point[self.structure.size :]]

    def contract(self, derivatives: np.ndarray) -> np.ndarray:
        """Turn derivatives in L and the coefficients into those for the point, along axis 0."""
        of_root, of_coefficients = self.split(derivatives)
        return np.concatenate([of_root, self.problem.coordinates.free.contract(of_coefficients)])

    def predictor(
        self, point: np.ndarray, block: Block, leading: np.ndarray | None = None
    ) -> Predictor:
        """Return the fixed part's predictor, with any `leading` shared columns at a slope of 0."""
        coefficients = self.problem.coordinates.free.expand(self.split(point)[1])
        layout = self.layout
        if leading is not None:
            layout = _in_order(layout, len(leading))
            block = block._replace(exog=np.vstack([leading, block.exog]))
            coefficients = np.append(np.zeros(len(leading)), coefficients)
        adjacent = self.problem.spec.family.adjacent
        return Predictor(block, Coordinates(layout), coefficients, adjacent)

    def evaluate(self, point: np.ndarray, n_nodes: int, near: Mode | None) -> "State | None":
        """Integrate, starting from the mode at another point; None if the point is not allowed."""
        state = self.at(point, n_nodes, near)
        return state if state and np.isfinite(state.value + state.gradient.sum()) else None

    def at(self, point: np.ndarray, n_nodes: int, near: Mode | None) -> "State | None":
        """Do as :meth:`evaluate`, but leave the integral until it is asked for."""
        predictor, root = self.predictor(point, self.block), self.root(point)
        design = self.design if predictor.precision is None else self.design * predictor.precision
        family, loadings = self.problem.spec.family, np.dot(root.T, design)
        integrand = Integrand(
            family, self.block, predictor.t, loadings, self.index, self.elimination
        )
        if (mode := find_mode(integrand, near)) is None:
            return None
        return State(self, point, n_nodes, predictor, design, integrand, mode)

    # The way to the reported parameters, and back

    def root(self, point: np.ndarray) -> np.ndarray:
        """Return L."""
        return self.structure.triangle(self.split(point)[0])

    def _growth(self, fixed: np.ndarray) -> float:
        """Return the factor by which the effects grow when the scale's origin moves back."""
        coordinates = self.problem.coordinates
        return coordinates.scale_factors(fixed)[coordinates.layout.blocks.cuts][0]

    def reported_root(self, point: np.ndarray) -> np.ndarray:
        """Return the matrix that turns standardised effects into those of the user's columns."""
        fixed = self.problem.coordinates.report(self.split(point)[1])
        return self._growth(fixed) * self.whitening.T @ self.root(point)

    def report(self, point: np.ndarray) -> np.ndarray:
        """Return the reported parameters: the pooled model's, and then the random terms'."""
        fixed = self.problem.coordinates.report(self.split(point)[1])
        return np.append(fixed, self.structure.report(self.reported_root(point)))

    def report_directions(self, point: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the derivatives of :meth:`report` along each column of `directions`."""
        coordinates, root = self.problem.coordinates, self.reported_root(point)
        (of_root, of_fixed), pooled = self.split(directions), self.split(point)[1]
        fixed = coordinates.report_directions(pooled, of_fixed)
        moves = np.array([self.structure.triangle(each) for each in of_root.T])
        moves = self._growth(coordinates.report(pooled)) * self.whitening.T @ moves
        if coordinates.scale is not None:
            rates = coordinates.scale.centre @ fixed[coordinates.layout.blocks.scale]
            moves += rates[:, None, None] * root
        return np.vstack([fixed, self.structure.report_moves(root, moves)])

    def locate(self, params: np.ndarray) -> np.ndarray:
        """Return the point of reported parameters."""
        fixed, random = np.split(params, [self.layout.size])
        sds, root = random[self.structure.is_sd], np.zeros_like(self.whitening)
        correlations = self.structure.covariance(np.where(self.structure.is_sd, 1.0, random))
        for term in range(len(self.structure.terms)):
            effects = np.flatnonzero(self.structure.term_of == term)
            values, vectors = np.linalg.eigh(correlations[np.ix_(effects, effects)])
            if values[0] < -1e-6 or sds.min() < 0:
                raise ValueError(
                    f"The parameters of {self.structure.terms[term]} are not standard deviations "
                    "and correlations of any covariance matrix."
                )
            root[np.ix_(effects, effects)] = sds[effects, None] * vectors * np.sqrt(values.clip(0))
        root = upper_root(linalg.solve_triangular(self.whitening.T, root).T).T
        entries = root[self.structure.entries] / self._growth(fixed)
        return np.append(entries, self.problem.coordinates.locate(fixed))


def _in_order(layout: Layout, n_more: int = 0) -> Layout:
    """Return the layout of a matrix with the shared columns, and so many more, before the freed."""
    n_shared = len(layout.shared) + n_more
    freed, scale = range(n_shared, n_shared + len(layout.freed)), range(len(layout.scale))
    return replace(layout, shared=tuple(range(n_shared)), freed=tuple(freed), scale=tuple(scale))


def _whitening(design: np.ndarray, weights: np.ndarray, structure: RandomStructure) -> np.ndarray:
    weighted = design * np.sqrt(weights / weights.sum())
    roots = [upper_root(weighted[structure.term_of == j].T) for j in range(len(structure.terms))]
    upper = linalg.block_diag(*(root * np.sign(root.diagonal())[:, None] for root in roots))
    return linalg.solve_triangular(upper, np.eye(len(upper))).T


@dataclass(frozen=True, eq=False)
class State:
    """Minus the log-likelihood at a point. `design` is the rows', over their scale."""

    rows: MixedRows
    point: np.ndarray
    n_nodes: int
    predictor: Predictor
    design: np.ndarray
    integrand: Integrand
    mode: Mode

    @cached_property
    def integral(self) -> Integral:
        """The value, with its derivatives for each row."""
        if self.n_nodes == 1:
            return laplace(self.integrand, self.mode)
        return quadrature(self.integrand, self.mode, self.rows.rule(self.n_nodes))

    @property
    def value(self) -> float:
        """Minus the log-likelihood."""
        return float(self.integral.value)

    def _by_log_scale(self) -> np.ndarray:
        """Return the part of the derivative in each row's log scale that goes through A."""
        return -(self.integral.by_loadings * self.integrand.loadings).sum(axis=0)

    @cached_property
    def gradient(self) -> np.ndarray:
        """Its gradient."""
        rows, integral = self.rows, self.integral
        fixed = self.predictor.gradient(integral.by_t)
        if rows.layout.scale:
            rows.layout.split(fixed)[1][:] += self.predictor.scale @ self._by_log_scale()
        of_root = (self.design @ integral.by_loadings.T)[rows.structure.entries]
        return rows.contract(np.append(of_root, fixed))

    def row_gradients(self) -> np.ndarray:
        """Return a column for each row of the problem.

        Summed over rows that share no group with any other, they are those rows' gradient.
        """
        rows, integral = self.rows, self.integral
        fixed = to_dense(self.predictor.row_gradients(integral.by_t))
        if rows.layout.scale:
            rows.layout.split(fixed)[1][:] += self.predictor.scale * self._by_log_scale()
        effects, columns = rows.structure.entries
        of_root = self.design[effects] * integral.by_loadings[columns]
        return rows.contract(np.vstack([of_root, fixed])).take(np.argsort(rows.order), axis=1)

    def moved(self, point: np.ndarray) -> "State | None":
        """Return the state at another point, or None if that is not allowed."""
        return self.rows.evaluate(point, self.n_nodes, self.mode)
