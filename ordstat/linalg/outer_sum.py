"""Weighted sums of outer products, over parameters of which one term's are too many to pair up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ordstat.linalg.bordered import BorderedMatrix
from ordstat.linalg.columns import Columns, SplitColumns, to_sparse
from ordstat.linalg.products import weighted_gram


@dataclass(frozen=True, eq=False)
class OuterSum:
    """A symmetric matrix: `single`, plus ``vectors @ diag(weights) @ vectors.T`` for some others.

    `single` adds up the vectors that touch at most one of its marked parameters. Those that touch
    `several` would fill in its diagonal block, and so are kept as they are, with their weights.
    """

    single: BorderedMatrix | None
    several: tuple[tuple[Columns, np.ndarray], ...] = ()

    __array_ufunc__ = None  # NumPy then leaves ``array @ matrix`` to this class.

    def __add__(self, other: Self) -> Self:
        single = self.single or other.single
        if self.single and other.single:
            single = self.single + other.single
        return type(self)(single, self.several + other.several)

    def __mul__(self, multiple: float) -> Self:
        several = tuple((vectors, weights * multiple) for vectors, weights in self.several)
        return type(self)(self.single and self.single * multiple, several)

    def __sub__(self, other: Self) -> Self:
        return self + other * -1.0

    def __matmul__(self, matrix: np.ndarray) -> np.ndarray:
        product = self.single @ matrix if self.single else np.zeros(matrix.shape)
        for vectors, weights in self.several:
            product += vectors @ ((matrix.T @ vectors) * weights).T
        return product

    def __rmatmul__(self, matrix: np.ndarray) -> np.ndarray:
        return (self @ matrix.T).T

    def block(self, marks: np.ndarray) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
        """Return the marked parameters' block as a diagonal, and vectors with their weights."""
        size = np.count_nonzero(marks)
        vectors = [sparse.csc_array((size, 0)), *(to_sparse(v[marks]) for v, _ in self.several)]
        weights = np.concatenate([np.empty(0), *(each for _, each in self.several)])
        diagonal = self.single.diagonal if self.single else np.zeros(size)
        return diagonal, sparse.hstack(vectors, format="csr"), weights


def outer_sum(
    vectors: Columns, weights: np.ndarray | None, marks: np.ndarray | None
) -> np.ndarray | OuterSum:
    """Return ``vectors @ diag(weights) @ vectors.T``, as an array unless there are `marks`."""
    if marks is None:
        return weighted_gram(vectors, weights)
    weights = np.ones(vectors.shape[1]) if weights is None else weights
    if not (isinstance(vectors, SplitColumns) and vectors.is_exclusive.any()):
        return OuterSum(None, ((vectors, weights),))
    is_single = np.diff(vectors[marks].sparse.indptr) <= 1
    if is_single.all():
        return OuterSum(BorderedMatrix.gram(vectors, weights))
    single = BorderedMatrix.gram(vectors[:, is_single], weights[is_single])
    return OuterSum(single, ((vectors[:, ~is_single], weights[~is_single]),))
