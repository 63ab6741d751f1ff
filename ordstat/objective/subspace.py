"""The reported parameters that a model's patterns and equality constraints allow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from ordstat.exceptions import NotAvailableError
from ordstat.objective.layout import Layout

# A sum this small beside its own terms is zero. Such a test does not depend on any units.
_CANCELLED = 1e-12


class InfeasibleError(NotAvailableError):
    """No parameters meet all of a model's constraints."""


@dataclass(frozen=True, eq=False)
class Equalities:
    """``rows @ params = values``, on the reported parameters of `layout`, with a label each."""

    layout: Layout
    rows: np.ndarray
    values: np.ndarray
    labels: Sequence[str]

    def rows_for(self, layout: Layout) -> np.ndarray:
        """Return the rows on another layout's parameters.

        What it leaves out is zero. If it frees a shared column, the mean slope is constrained.
        """
        if layout == self.layout:
            return self.rows
        source, rows = self.layout, np.zeros((len(self.rows), layout.size))
        rows[:, layout.blocks.cuts] = self.rows[:, source.blocks.cuts]
        if layout.scale:
            rows[:, layout.blocks.scale] = self.rows[:, source.blocks.scale]
        for column in self.columns.intersection(layout.columns):
            own, positions = (each.slope_positions[column] for each in (source, layout))
            part = self.rows[:, own]
            if len(own) != len(positions):
                part = part.sum(axis=1, keepdims=True) / len(positions)
            rows[:, positions] = part
        return rows

    @cached_property
    def columns(self) -> set[int]:
        """The columns whose slopes are named."""
        is_named = np.abs(self.rows).sum(axis=0) > 0
        return {j for j, where in self.layout.slope_positions.items() if is_named[where].any()}

    @property
    def names_cuts(self) -> bool:
        """Whether any cut point is named."""
        return bool(self.rows[:, self.layout.blocks.cuts].any())

    @property
    def fixes_unit(self) -> bool:
        """Whether multiplying all slopes and cut points by one number would break some row."""
        scale, rows = self.layout.blocks.scale, self.rows
        is_location = np.delete(rows, scale, axis=1).any(axis=1)
        return bool((is_location & (rows[:, scale].any(axis=1) | (self.values != 0))).any())

    def select(self, which: Iterable[int]) -> Self:
        """Return some of the rows."""
        kept = list(which)
        labels = [self.labels[j] for j in kept]
        return replace(self, rows=self.rows[kept], values=self.values[kept], labels=labels)

    def homogeneous(self) -> Self:
        """Return the constraints on a move from one allowed point to another."""
        return replace(self, values=np.zeros(len(self.values)))


@dataclass(frozen=True, eq=False)
class Subspace:
    """The parameters ``origin + basis @ free``, from which ``free = inverse @ params``.

    The basis comes from elimination, so that a fixed parameter has a row of exact zeros, and
    parameters that are equal have the same row.
    """

    origin: np.ndarray
    basis: np.ndarray
    inverse: np.ndarray

    @classmethod
    def spanned_by(cls, blocks: Sequence[np.ndarray]) -> Self:
        """Keep each run of consecutive parameters in the span of its own block's columns."""
        basis = linalg.block_diag(*blocks)
        inverses = [np.linalg.solve(each.T @ each, each.T) for each in blocks]
        return cls(np.zeros(len(basis)), basis, linalg.block_diag(*inverses))

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return self.basis.shape[1]

    @property
    def is_fixed(self) -> np.ndarray:
        """Marks the parameters that can take only one value."""
        return np.abs(self.basis).sum(axis=1) == 0

    def where(self, rows: np.ndarray, values: np.ndarray, units: np.ndarray | None = None) -> Self:
        """Return the part in which ``rows @ params = values``, or raise `InfeasibleError`.

        Each row eliminates the free parameter that does least to the fit in meeting it, given
        what a unit of each parameter does. The others then keep all their digits.
        """
        origin, basis, inverse = self.origin, self.basis.copy(), self.inverse
        weights = np.ones(len(basis)) if units is None else units
        is_free = np.ones(self.size, bool)
        for row, value in zip(rows, values, strict=True):
            named = np.flatnonzero(row)
            slopes = _sum(row[named, None] * basis[named])
            gap = _sum(np.append(value, -row[named] * origin[named]))
            if not len(moved := np.flatnonzero(slopes)):
                if gap:
                    raise InfeasibleError("the constraints contradict each other")
                continue
            costs = np.linalg.norm(weights[:, None] * basis[:, moved], axis=0)
            pivot = moved[np.argmax(np.abs(slopes[moved]) / costs)]
            move = basis[:, pivot] / slopes[pivot]
            origin = _sum(np.array([origin, gap * move]))
            basis[:, moved] = _sum(np.array([basis[:, moved], -np.outer(move, slopes[moved])]))
            is_free[pivot] = False
        return type(self)(origin, basis[:, is_free], inverse[is_free])

    def snap(self, params: np.ndarray) -> np.ndarray:
        """Remove the rounding error from parameters that lie in the subspace."""
        return self.origin + self.snap_moves(params)

    def snap_moves(self, moves: np.ndarray) -> np.ndarray:
        """Do the same for moves within it, along axis 0."""
        return self.basis @ (self.inverse @ moves)


def _sum(terms: np.ndarray) -> np.ndarray:
    """Add along axis 0, giving exactly zero where the terms cancel."""
    total = terms.sum(axis=0)
    return np.where(np.abs(total) > _CANCELLED * np.abs(terms).sum(axis=0), total, 0.0)
