"""Symmetric matrices without structure, and square roots of them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ordstat.linalg.hessian import Factor, Hessian, diagonal_sizes


@dataclass(frozen=True, eq=False)
class DenseHessian(Hessian):
    """Any symmetric matrix."""

    matrix: np.ndarray

    def __add__(self, other: Hessian) -> "DenseHessian":
        return DenseHessian(self.matrix + other.dense())

    __radd__ = __add__

    def __mul__(self, multiple: float) -> "DenseHessian":
        return DenseHessian(self.matrix * multiple)

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        return self.matrix @ vector

    def plus_diagonal(self, entries: np.ndarray) -> "DenseHessian":
        """Add a diagonal matrix."""
        return DenseHessian(self.matrix + np.diag(entries))

    def dense(self) -> np.ndarray:
        """Return the whole matrix."""
        return self.matrix

    def factor(self, damping: float = 0.0) -> "DenseCholesky | None":
        """Factorise, or return None if the matrix is not positive definite."""
        matrix = self.matrix
        if damping:
            matrix = matrix + np.diag(damping * diagonal_sizes(matrix.diagonal()))
        lower, failed = lapack.dpotrf(matrix, lower=1)
        return DenseCholesky(lower, damping) if np.isfinite(lower.trace()) and not failed else None


@dataclass(frozen=True, eq=False)
class DenseCholesky(Factor):
    """A lower triangular factor."""

    lower: np.ndarray
    damping: float

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """Return L^-1 `gradient`."""
        return lapack.dtrtrs(self.lower, gradient, lower=1)[0] if gradient.size else gradient

    def unwhiten(self, step: np.ndarray) -> np.ndarray:
        """Return L^-T `step`."""
        return lapack.dtrtrs(self.lower, step, lower=1, trans=1)[0] if step.size else step


def upper_root(rows: np.ndarray) -> np.ndarray:
    """Return the upper triangular R with ``R.T @ R == rows.T @ rows``, without squaring."""
    return np.asarray(np.linalg.qr(rows, mode="r"))
