"""The part of a covariance that only the categories of one long term have."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ordstat.linalg.columns import Columns, SplitColumns, squared, to_sparse
from ordstat.linalg.products import weighted_gram


@dataclass(frozen=True, eq=False)
class OwnCovariance:
    """The covariance of some parameters given all the others, which is nearly diagonal.

    It is ``diag(diagonal) + links @ diag(weights) @ links.T - explained @ explained.T``.

    Attributes
    ----------
    positions : ndarray
        Of those parameters among the reported ones.
    links : csr_array
        A column for each cluster or stratum that has rows in several categories.
    explained : ndarray
        What the other parameters account for of the rest, which is nothing unless in a sandwich.
    """

    positions: np.ndarray
    diagonal: np.ndarray
    links: sparse.csr_array
    weights: np.ndarray
    explained: np.ndarray

    @classmethod
    def independent(cls, positions: np.ndarray, variances: np.ndarray) -> Self:
        """Make a diagonal one."""
        shape = len(positions), 0
        return cls(positions, variances, sparse.csr_array(shape), np.empty(0), np.empty(shape))

    @cached_property
    def variances(self) -> np.ndarray:
        """The diagonal of the whole."""
        explained = np.einsum("ij,ij->i", self.explained, self.explained)
        return self.diagonal + self.links.power(2) @ self.weights - explained

    def of(self, jacobian: Columns) -> np.ndarray:
        """Return the covariance of some figures, given their gradients in these parameters."""
        rows = SplitColumns.of_sparse(to_sparse(jacobian).T)
        linked = SplitColumns.of_sparse(rows.sparse @ self.links)
        explained = rows @ self.explained
        matrix = weighted_gram(rows, self.diagonal) - explained @ explained.T
        return matrix + weighted_gram(linked, self.weights) if len(self.weights) else matrix

    def variances_of(self, jacobian: Columns) -> np.ndarray:
        """Return the diagonal of :meth:`of`."""
        gradients = to_sparse(jacobian)
        if np.diff(gradients.indptr).max(initial=0) <= 1:
            return self.variances @ gradients.power(2)
        linked = self.weights @ (self.links.T @ gradients).power(2)
        explained = ((self.explained.T @ jacobian) ** 2).sum(axis=0)
        return self.diagonal @ squared(jacobian) + linked - explained

    def with_independent(self, which: np.ndarray, variances: np.ndarray) -> Self:
        """Give some of the parameters these variances, and no covariance with the others."""
        is_kept, diagonal = np.ones((len(self.positions), 1)), self.diagonal.copy()
        is_kept[which], diagonal[which] = 0, variances
        if not is_kept.any():
            return self.independent(self.positions, diagonal)
        links = sparse.csr_array(self.links * is_kept)
        links.eliminate_zeros()
        return replace(self, diagonal=diagonal, links=links, explained=self.explained * is_kept)
