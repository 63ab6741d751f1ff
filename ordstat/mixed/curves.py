"""A mixed model's probabilities: averaged over groups, given a group, or with no effects.

In each case a row's random part is normal. An effect that is known adds to its mean, and one
that is not adds to its variance. The probabilities are then a weighted sum of a plain model's,
with the random part at each node as one more column.
"""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ordstat.families import Likelihood
from ordstat.inference.estimand import Estimand
from ordstat.linalg.columns import stack, to_dense
from ordstat.linear.curves import LinearCurves
from ordstat.margins.estimability import Changes
from ordstat.mixed.structure import RandomStructure
from ordstat.objective.blocks import Block
from ordstat.options import listing

NOTES = {
    "marginal": "Population-averaged: the random effects are integrated out.",
    "conditional": (
        "Conditional on each known group's estimated effects; other groups' are integrated out. "
        "A single row's error allows for the uncertainty of those effects, and an average's "
        "takes them as known."
    ),
    "zero": "The random effects are set to zero, as for a median group.",
}
_MAX_NODES_A_SIDE = 1_000


class GroupEffects(NamedTuple):
    """One factor's conditional modes and their covariances, with the groups on the last axis."""

    modes: np.ndarray
    covariances: np.ndarray


class _RandomPart(NamedTuple):
    """Each row's mean and standard deviation, and the latter's gradient; or their derivatives."""

    mean: np.ndarray
    sd: np.ndarray
    sd_gradient: np.ndarray

    def columns(self, node: float) -> np.ndarray:
        """Return the value at a node, and its derivative in each variance parameter."""
        return np.vstack([self.mean + node * self.sd, node * self.sd_gradient])


@dataclass(frozen=True, eq=False)
class MixedCurves(LinearCurves):
    """`params` are those of the fixed part. Jacobians cover `random_params` too, after them."""

    family: Likelihood
    structure: RandomStructure
    random_params: np.ndarray
    effects: str
    known: Sequence[GroupEffects] | None

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        """Which effects these probabilities have."""
        return [NOTES[self.effects]]

    n_params = property(lambda self: self.layout.size + self.structure.size)  # type: ignore[assignment]

    def moved(self, move: np.ndarray) -> Self:
        """Return the curves at other parameters."""
        fixed, random = np.split(move, [self.layout.size])
        return replace(super().moved(fixed), random_params=self.random_params + random)

    # The random part

    def _codes(self, block: Block) -> np.ndarray:
        """Return each row's group for each factor, or -1 where its effects are not known."""
        if self.effects != "conditional":
            return np.full((len(self.structure.factors), 1), -1)
        if block.groups is None:
            raise ValueError(
                f'effects="conditional" needs each row\'s group. Give the rows their '
                f"{listing(list(self.structure.factors))}, as columns or by groups=. Rows on Dask "
                "and the row of means have none."
            )
        return block.groups

    def _split(self, block: Block, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the part of `design` times the effects that is known, and the columns left."""
        codes, mean = self._codes(block), np.zeros(block.n_rows)
        for number, (own, known) in enumerate(zip(codes, self.known or (), strict=False)):
            columns = design[self.structure.factor_of == number]
            mean += (columns * known.modes[:, own]).sum(axis=0) * (own >= 0)
        return mean, design * ((codes[self.structure.factor_of] < 0) & (self.effects != "zero"))

    @cached_property
    def _covariances(self) -> np.ndarray:
        """The effects' covariance, and then its derivative in each parameter."""
        structure, params = self.structure, self.random_params
        return np.vstack([[structure.covariance(params)], structure.covariance_derivatives(params)])

    def _forms(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("man,an->mn", self._covariances @ left, right)

    def _random_part(self, block: Block) -> _RandomPart:
        mean, unknown = self._split(block, self.structure.design(block))
        forms = self._forms(unknown, unknown)
        sd = np.sqrt(np.maximum(forms[0], 0))
        return _RandomPart(mean, sd, forms[1:] / (2 * np.where(sd > 0, sd, np.inf)))

    def _rate(self, block: Block, part: _RandomPart, moves: dict[int, np.ndarray]) -> _RandomPart:
        """Return the derivative of the random part, given those of the slopes' columns."""
        rates = np.zeros((len(self.structure.columns), block.n_rows))
        for rate, column in zip(rates, self.structure.columns, strict=True):
            rate += moves.get(column, 0)
        mean, unknown = self._split(block, rates)
        forms = self._forms(unknown, self._split(block, self.structure.design(block))[1])
        divisor = np.where(part.sd > 0, part.sd, np.inf)
        sd = forms[0] / divisor
        return _RandomPart(mean, sd, (forms[1:] - part.sd_gradient * sd) / divisor)

    def location_errors(self, block: Block) -> sparse.csr_array | None:
        """Return a root of the known part's covariance given the parameters, a column an effect."""
        if self.effects != "conditional" or not self.known:
            return None
        design, parts = self.structure.design(block), []
        for number, (own, known) in enumerate(zip(self._codes(block), self.known, strict=True)):
            columns, (groups, place) = (
                design[self.structure.factor_of == number],
                np.unique(own, return_inverse=True),
            )
            values, vectors = np.linalg.eigh(np.moveaxis(known.covariances[..., groups], -1, 0))
            roots = vectors * np.sqrt(values.clip(0))[:, None] * (groups >= 0)[:, None, None]
            entries, width = np.einsum("an,nab->nb", columns, roots[place]), len(columns)
            positions = (place[:, None] * width + np.arange(width)).ravel()
            parts.append(
                sparse.csr_array((entries.ravel(), positions, width * np.arange(len(own) + 1)))
            )
        return sparse.hstack(parts, format="csr")

    def _nodes(self, block: Block, part: _RandomPart) -> Iterator[tuple[float, float]]:
        """Yield the trapezoidal rule's nodes and weights, for an error under about 1e-7.

        Unlike Gauss-Hermite's, its nodes need grow only in proportion to the standard deviation.
        """
        precision, link = self.predictor(block).precision, self.family.link
        widest = np.nan_to_num(part.sd if precision is None else part.sd * precision).max(initial=0)
        spread = self.family.spread(self.layout.n_cuts)
        step = min(0.7, spread * (0.45 if link.is_log_concave else 0.22) / max(widest, 1e-9))
        count = min(int(np.ceil(7 / step)), _MAX_NODES_A_SIDE)
        nodes = np.linspace(-7, 7, 2 * count + 1) if widest else np.zeros(1)
        weights = np.exp(-(nodes**2) / 2)
        return zip(nodes, weights / weights.sum(), strict=True)

    # A plain model with further columns

    def _widened(self, block: Block, n_more: int) -> tuple[LinearCurves, np.ndarray]:
        """Return curves with more shared columns, and where our parameters stand among theirs.

        The first has a slope of 1, and the others of 0.
        """
        layout, first = self.layout, len(self.layout.shared)
        shared = (*layout.shared, *range(len(block.exog), len(block.exog) + n_more))
        params = np.insert(self.params, first, np.eye(n_more)[0])
        fixed = np.delete(np.arange(len(params)), range(first, first + n_more))
        curves = LinearCurves(
            replace(layout, shared=shared), self.family, params, self.estimability
        )
        return curves, np.append(fixed, first + 1 + np.arange(self.structure.size))

    def location(self, block: Block) -> np.ndarray:
        """Return the slopes times the columns, plus the offset and any known effects."""
        return super().location(block) + self._split(block, self.structure.design(block))[0]

    def probabilities(self, block: Block) -> tuple[np.ndarray, int]:
        """Return the level probabilities, and the number of rows repaired for crossing."""
        part, total = self._random_part(block), np.zeros((self.n_levels, block.n_rows))
        offset = part.mean if block.offset is None else part.mean + block.offset
        for node, weight in self._nodes(block, part):
            table, crossed = super().probabilities(block._replace(offset=offset + node * part.sd))
            total += weight * table
        return total, crossed

    def cumulative(self, block: Block) -> np.ndarray:
        """Return P(y <= k), with a row for each cut and without any repair."""
        part, total = self._random_part(block), np.zeros((self.layout.n_cuts, block.n_rows))
        offset = part.mean if block.offset is None else part.mean + block.offset
        for node, weight in self._nodes(block, part):
            total += weight * super().cumulative(block._replace(offset=offset + node * part.sd))
        return total

    def row_gradients(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """Return each row's gradient of a weighted sum over cuts, as a column."""
        part, (curves, ours) = (
            self._random_part(block),
            self._widened(block, self.structure.size + 1),
        )
        total = np.zeros((curves.n_params, block.n_rows))
        for node, weight in self._nodes(block, part):
            rows = _with_columns(block, part.columns(node))
            total += weight * to_dense(curves.row_gradients(rows, weights))
        return total[ours]

    def cumulative_moves(self, root: np.ndarray, block: Block) -> Iterable[np.ndarray]:
        """Return how each row's P(y <= k) moves along each column of `root`, and one more.

        The last is the error of the known effects themselves.
        """
        part, errors = self._random_part(block), self.location_errors(block)
        uncertainty = 0 * part.sd if errors is None else np.sqrt(errors.power(2).sum(axis=1))
        curves, ours = self._widened(block, self.structure.size + 2)
        wide = np.zeros((curves.layout.size, root.shape[1] + 1))
        wide[ours, :-1], wide[ours[-1] + 1, -1] = root, 1
        total = np.zeros((self.layout.n_cuts, wide.shape[1], block.n_rows))
        for node, weight in self._nodes(block, part):
            rows = _with_columns(block, part.columns(node), uncertainty)
            for own, moves in zip(total, curves.cumulative_moves(wide, rows), strict=True):
                own += weight * moves
        return total

    def total_cumulative(self, block: Block) -> Estimand:
        """Return the weighted sum of P(y <= k) over the rows, for each cut."""
        part, (curves, ours) = (
            self._random_part(block),
            self._widened(block, self.structure.size + 1),
        )
        parts = (
            curves.total_cumulative(_with_columns(block, part.columns(node))) * weight
            for node, weight in self._nodes(block, part)
        )
        total = functools.reduce(operator.add, parts)
        return Estimand(total.value, total.jacobian[ours])

    def total_derivatives(self, block: Block, variables: list[Changes]) -> Estimand:
        """Return that sum's derivative in each variable, which may have random slopes too."""
        part, (curves, ours) = (
            self._random_part(block),
            self._widened(block, self.structure.size + 1),
        )
        rates = [
            self._rate(block, part, moves["random"]) if moves.get("random") else None
            for moves in variables
        ]

        def at(node: float) -> Estimand:
            changes = [
                {
                    **moves,
                    "exog": moves["exog"] | dict(enumerate(rate.columns(node), len(block.exog))),
                }
                if rate
                else moves
                for moves, rate in zip(variables, rates, strict=True)
            ]
            return curves.total_derivatives(_with_columns(block, part.columns(node)), changes)

        parts = (at(node) * weight for node, weight in self._nodes(block, part))
        total = functools.reduce(operator.add, parts)
        return Estimand(total.value, total.jacobian[ours])


def _with_columns(block: Block, *columns: np.ndarray) -> Block:
    return block._replace(exog=stack([block.exog, np.vstack(columns)]))
