"""The Hessian of the random effects, ``I + A' W A``: its factor, and parts of its inverse.

The unknowns come in stages, one for each effect of each grouping factor, and a row of data
touches one unknown in each stage. A stage whose own block is diagonal is eliminated, which leaves
a Schur complement on the later ones. With one factor, or nested ones, every stage goes that way,
in linear time. What crossed factors leave is factorised as a dense matrix.

The upper triangle lives in one flat array, in which each entry has a *slot*.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordstat.exceptions import SizeError
from ordstat.linalg.hessian import Factor

MAX_DENSE_EFFECTS = 8_000
MAX_PAIRS = 50_000_000
# A dense product does about this many multiplications in the time that one listed pair takes.
_DENSE_SPEEDUP = 100


class _Stage(NamedTuple):
    """The unknowns of one diagonal block, and their entries, or *cells*, in later columns.

    Eliminating an unknown changes the entry in slot `targets` for each pair of its cells, `left`
    and `right`. If those are None, the cells fill a dense matrix instead.
    """

    unknowns: slice
    diagonal: slice
    cells: slice
    owners: np.ndarray
    columns: np.ndarray
    indptr: np.ndarray
    left: np.ndarray | None = None
    right: np.ndarray | None = None
    targets: np.ndarray | None = None
    pair_indptr: np.ndarray | None = None


class Elimination:
    """Where the entries are, worked out once for all the values that they will take.

    Parameters
    ----------
    index : ndarray
        The unknown that each row of data touches, with a row for each stage.
    sizes : list of int
        The number of unknowns in each stage.
    """

    def __init__(self, index: np.ndarray, sizes: list[int]) -> None:
        self.size, self.stages = sum(sizes), list[_Stage]()
        self.n_dense = self.n_slots = 0
        self._ends = list(accumulate(sizes))
        self._upper = np.triu_indices(len(sizes))
        rows, columns = (index[side].ravel() for side in self._upper)
        self._slots = self._place(rows, columns, 0).reshape(-1, index.shape[1])
        self.stages.reverse()
        n_pairs = sum(len(each.left) for each in self.stages if each.left is not None)
        self.is_costly = n_pairs + self.n_dense**3 / _DENSE_SPEEDUP > 10 * index.size

    def _place(self, rows: np.ndarray, columns: np.ndarray, first: int) -> np.ndarray:
        """Return the slots of some entries, none of which is before the unknown `first`."""
        if first == self.size:
            return rows
        end = next(each for each in self._ends if each > first)
        is_diagonal, is_own = rows == columns, rows < end
        is_cell = is_own & ~is_diagonal
        if (columns[is_cell] < end).any():
            return self._place_dense(rows, columns, first)
        n_own, n_later, start = end - first, self.size - end, self.n_slots
        keys = (rows[is_cell] - first) * n_later + columns[is_cell] - end
        keys, cell_of = np.unique(keys, return_inverse=True)
        owners, later = np.divmod(keys, max(n_later, 1))
        indptr = np.searchsorted(owners, np.arange(n_own + 1))
        self.n_slots += n_own + len(keys)
        diagonal, cells = slice(start, start + n_own), slice(start + n_own, self.n_slots)
        stage = _Stage(slice(first, end), diagonal, cells, owners, later, indptr)

        slots = rows + (start - first)
        slots[is_cell] = cells.start + cell_of
        rest = rows[~is_own], columns[~is_own]
        partners = indptr[owners + 1] - np.arange(len(keys))
        if _prefers_dense(n_own, n_later, partners.sum()):
            slots[~is_own] = self._place_dense(*rest, end)
        else:
            left, right, firsts = _pairs(partners)
            filled = (np.append(rest[0], later[left] + end), np.append(rest[1], later[right] + end))
            slots[~is_own], targets = np.split(self._place(*filled, end), [len(rest[0])])
            targets = targets - cells.stop
            stage = stage._replace(left=left, right=right, targets=targets, pair_indptr=firsts)
        self.stages.append(stage)
        return slots

    def _place_dense(self, rows: np.ndarray, columns: np.ndarray, first: int) -> np.ndarray:
        self.n_dense, start = self.size - first, self.n_slots
        if self.n_dense > MAX_DENSE_EFFECTS:
            raise SizeError(
                f"The crossed grouping factors, apart from the largest, have {self.n_dense:,} "
                f"random effects; the limit is {MAX_DENSE_EFFECTS:,}. If one factor is meant to "
                "lie within another, write (1 | school/class)."
            )
        self.n_slots += self.n_dense**2
        return start + (rows - first) * self.n_dense + (columns - first)

    def dense_part(self, entries: np.ndarray) -> np.ndarray:
        """Return a view of the dense block as LAPACK takes it: the lower triangle, by columns."""
        return entries[self.n_slots - self.n_dense**2 :].reshape(self.n_dense, self.n_dense).T

    def factor(self, loadings: np.ndarray, weights: np.ndarray) -> "EffectsFactor | None":
        """Factorise, given each row's part of A and of W; None if not positive definite."""
        products = (loadings * weights)[self._upper[0]] * loadings[self._upper[1]]
        entries = np.bincount(self._slots.ravel(), products.ravel(), self.n_slots)
        pivots, multipliers, dense = [], [], self.dense_part(entries)
        for stage in self.stages:
            pivot, cells = entries[stage.diagonal] + 1, entries[stage.cells]
            if not pivot.min() > 0:
                return None
            ratios, later = cells / pivot[stage.owners], entries[stage.cells.stop :]
            shape = len(pivot), self.size - stage.unknowns.stop
            matrix: Any = None
            if stage.targets is None:
                matrix = np.zeros(shape)
                matrix[stage.owners, stage.columns] = ratios
                dense -= (matrix.T * pivot) @ matrix
            elif len(cells):
                matrix = sparse.csr_array((ratios, stage.columns, stage.indptr), shape)
                changes = ratios[stage.left] * cells[stage.right]
                later -= np.bincount(stage.targets, changes, len(later))
            pivots.append(pivot)
            multipliers.append(matrix)
        if self.n_dense:
            dense[np.diag_indices(self.n_dense)] += 1
            dense, failed = lapack.dpotrf(dense, lower=1, clean=0, overwrite_a=1)
            if failed or not np.isfinite(dense.trace()):
                return None
        return EffectsFactor(self, pivots, multipliers, dense)

    def by_row(self, entries: np.ndarray) -> np.ndarray:
        """Return each row's block of a symmetric matrix, in the shape (stages, stages, rows)."""
        n_stages = len(self._ends)
        positions = np.empty((n_stages, n_stages), int)
        positions[self._upper] = positions[self._upper[::-1]] = range(len(self._slots))
        return entries.take(self._slots)[positions]


def _prefers_dense(n_own: int, n_later: int, n_pairs: int) -> bool:
    """Tell whether a stage's cells are best held in a dense matrix, for time or for space."""
    if n_pairs > MAX_PAIRS and n_own * n_later <= 2 * MAX_PAIRS:
        return True
    return n_own * n_later**2 < _DENSE_SPEEDUP * n_pairs


def _pairs(partners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair each cell with so many from itself onwards; return where its pairs start, too."""
    if partners.sum() > MAX_PAIRS:
        raise SizeError(
            f"The crossed grouping factors link {partners.sum():,} pairs of random effects; the "
            f"limit is {MAX_PAIRS:,}. Use fewer random slopes, or fewer rows."
        )
    cells, firsts = np.arange(len(partners)), np.append(0, np.cumsum(partners))
    right = np.arange(firsts[-1]) - (firsts[:-1] - cells).repeat(partners)
    return cells.repeat(partners), right, firsts


@dataclass(eq=False)
class EffectsFactor(Factor):
    """Each stage's pivots, and its cells over those; and the dense block's Cholesky factor."""

    elimination: Elimination
    pivots: list[np.ndarray]
    multipliers: list[Any]
    lower: np.ndarray
    damping = 0.0

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.sqrt(np.concatenate(self.pivots))

    @cached_property
    def _transposes(self) -> list[Any]:
        return [each if each is None else each.T for each in self.multipliers]

    @property
    def half_log_determinant(self) -> float:
        """The logarithm of the factor's determinant."""
        return np.log(self._roots).sum() + np.log(self.lower.diagonal()).sum()

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """Return L^-1 `gradient`."""
        result, n_sparse = gradient.copy(), len(self._roots)
        for stage, matrix in zip(self.elimination.stages, self._transposes, strict=True):
            if matrix is not None:
                result[stage.unknowns.stop :] -= matrix @ result[stage.unknowns]
        result.T[..., :n_sparse] /= self._roots
        if len(self.lower):
            result[n_sparse:] = lapack.dtrtrs(self.lower, result[n_sparse:], lower=1)[0]
        return result

    def unwhiten(self, step: np.ndarray) -> np.ndarray:
        """Return L^-T `step`."""
        result, n_sparse = step.copy(), len(self._roots)
        result.T[..., :n_sparse] /= self._roots
        if len(self.lower):
            result[n_sparse:] = lapack.dtrtrs(self.lower, result[n_sparse:], lower=1, trans=1)[0]
        for stage, matrix in zip(
            self.elimination.stages[::-1], self.multipliers[::-1], strict=True
        ):
            if matrix is not None:
                result[stage.unknowns] -= matrix @ result[stage.unknowns.stop :]
        return result

    @cached_property
    def inverse_by_row(self) -> np.ndarray:
        """The block of the inverse among each row's own unknowns.

        Takahashi's recursion needs the inverse only where the factor has entries.
        """
        elimination = self.elimination
        entries = np.empty(elimination.n_slots)
        dense = elimination.dense_part(entries)
        if elimination.n_dense:
            dense[:] = lapack.dpotri(self.lower, lower=1)[0]
        parts = zip(elimination.stages, self.pivots, self.multipliers, strict=True)
        for stage, pivot, matrix in reversed(list(parts)):
            entries[stage.diagonal] = 1 / pivot
            if matrix is None:
                continue
            if stage.targets is None:
                ratios = matrix[stage.owners, stage.columns]
                whole = np.tril(dense) + np.tril(dense, -1).T
                products = (matrix @ whole)[stage.owners, stage.columns]
            else:
                ratios, known = matrix.data, entries[stage.cells.stop :].take(stage.targets)
                # Each pair stands for both of its orders, and a cell with itself for one.
                firsts = stage.pair_indptr
                assert firsts is not None
                pairs = sparse.csr_array((known, stage.right, firsts), (len(ratios),) * 2)
                products = pairs @ ratios + ratios @ pairs - known[firsts[:-1]] * ratios
            entries[stage.cells] = -products
            entries[stage.diagonal] += np.bincount(stage.owners, ratios * products, len(pivot))
        return elimination.by_row(entries)
