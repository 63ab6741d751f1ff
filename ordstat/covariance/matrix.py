"""The covariance of the estimates, held as a square root.

Variances of predictions and contrasts are then sums of squares, which keep their digits where
a quadratic form in the matrix would cancel them away, as it does with a year and its square.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ordstat.limits import refuse_too_many


@dataclass(frozen=True, eq=False)
class Covariance:
    """The matrix ``root @ root.T``, plus the inverse of ``L @ L.T`` on the cut points.

    L is lower bidiagonal, and `chain` is its band. With it, nothing of size levels by levels
    exists until it is asked for. `notes` say what a reader of the errors has to be told.
    """

    root: np.ndarray
    chain: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def variances(self) -> np.ndarray:
        """The diagonal."""
        variances = np.einsum("ij,ij->i", self.root, self.root)
        if self.chain is not None:
            pivots, links = self.chain[0], self.chain[-1]
            # Each cut's variance is its own, 1 / pivot^2, plus a share of the next cut's.
            recurrence = np.array([np.ones(len(pivots)), -((links / pivots) ** 2)])
            own = lapack.dtbtrs(recurrence, pivots**-2.0, uplo="L", trans="T")[0]
            variances[-len(pivots) :] += own
        return variances

    def project(self, rows: np.ndarray) -> np.ndarray:
        """Return a square root of the covariance of ``rows @ params``."""
        root = rows @ self.root
        if self.chain is not None and len(rows):
            cuts = lapack.dtbtrs(self.chain, rows[:, -self.chain.shape[1] :].T, uplo="L")[0]
            root = np.hstack([root, cuts.T])
        # What a constraint holds fixed is left with only rounding error.
        root[np.linalg.norm(root, axis=1) < 1e-13 * (np.abs(rows) @ np.sqrt(self.variances))] = 0
        return root

    def full_root(self) -> np.ndarray:
        """Return a square root of the whole matrix."""
        if self.chain is None:
            return self.root
        refuse_too_many(len(self.root), "The full covariance")
        return self.project(np.eye(len(self.root)))
