"""The part of a row's Hessian in the cut predictors that lies off the diagonal.

A row's Hessian is described by its `curvature`, which is the sum of each of its rows, and a
`Coupling`, which gives the entries off the diagonal in one of three ways:

- None: they are zero.
- An array with a row for each pair of consecutive cuts: entry (k, k + 1) is ``-coupling[k]``.
- `AllPairs`: entry (j, k) is ``lower[j] * upper[k]`` for every j < k.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class AllPairs:
    """A coupling of every pair of cuts, held as two factors in the shape of `t`.

    Like an array, it can be multiplied by the rows' weights, indexed and reshaped.
    """

    lower: np.ndarray
    upper: np.ndarray

    def __mul__(self, weights: np.ndarray) -> "AllPairs":
        return AllPairs(self.lower * weights, self.upper)

    def __getitem__(self, index: Any) -> "AllPairs":
        return AllPairs(self.lower[index], self.upper[index])

    def reshape(self, *shape: int) -> "AllPairs":
        """Reshape both factors."""
        return AllPairs(self.lower.reshape(shape), self.upper.reshape(shape))

    def times(self, moves: np.ndarray | float) -> np.ndarray:
        """Multiply each row's entries off the diagonal by its column of `moves`."""
        before = np.tri(len(self.lower), k=-1)
        product = self.upper * (before @ (self.lower * moves))
        product += self.lower * (before.T @ (self.upper * moves))
        return product


Coupling = np.ndarray | AllPairs | None


def hessian_times(curvature: np.ndarray, coupling: Coupling, moves: np.ndarray) -> np.ndarray:
    """Multiply each row's Hessian by its column of `moves`, which has the shape of `t`."""
    product = curvature * moves
    if isinstance(coupling, AllPairs):
        product += coupling.times(moves) - coupling.times(1.0) * moves
    elif coupling is not None:
        coupled = coupling * np.diff(moves, axis=0)
        product[:-1] -= coupled
        product[1:] += coupled
    return product
