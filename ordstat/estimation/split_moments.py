"""The moments of partly sparse columns, for which no dense covariance matrix is formed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ordstat.limits import MAX_DENSE_PARAMETERS, refuse_too_many
from ordstat.linalg.bordered import BorderedMatrix
from ordstat.linalg.columns import dense_part, stack, to_sparse, with_dense_part
from ordstat.linalg.dense import DenseHessian
from ordstat.linalg.echelon import null_vectors, reduced_echelon
from ordstat.linalg.rank import are_dummies
from ordstat.objective.blocks import Block, Blocks
from ordstat.objective.coordinates import Whitening

if TYPE_CHECKING:
    from ordstat.estimation.column_moments import ColumnMoments


@dataclass(frozen=True, eq=False)
class SplitMoments:
    """What `ColumnMoments` tell, with the products of sparse columns taken only on request.

    Attributes
    ----------
    dense : ColumnMoments
        Of the columns that are not sparse.
    is_sparse, is_exclusive : ndarray of bool
        As in `SplitColumns`.
    """

    total: float
    mean: np.ndarray
    spread: np.ndarray
    dense: "ColumnMoments"
    is_sparse: np.ndarray
    is_exclusive: np.ndarray
    blocks: Blocks
    _grams: dict = field(default_factory=dict)

    @property
    def is_well_conditioned(self) -> bool:
        """Whether the dense columns can be used as they are."""
        return self.dense.is_well_conditioned

    @property
    def is_dummy(self) -> np.ndarray:
        """Marks the columns whose moments are those of zeros and ones."""
        return are_dummies(self.mean, self.spread)

    @cached_property
    def _dense_places(self) -> np.ndarray:
        return np.cumsum(~self.is_sparse) - 1

    @cached_property
    def _sparse_products(self) -> sparse.csr_array:
        return self.blocks.total(_sparse_products)

    def overlaps(self, others: list[int], column: int) -> bool:
        """Tell whether a dummy may have a row in common with some others that are held alike."""
        kinds = [(self.is_sparse[j], self.is_exclusive[j]) for j in (others[0], column)]
        if kinds[0] != kinds[1] or self.is_exclusive[column]:
            return kinds[0] != kinds[1]
        if not self.is_sparse[column]:
            return self.dense.overlaps(
                self._dense_places[others].tolist(), self._dense_places[column]
            )
        products = self._sparse_products
        return bool(
            np.isin(products.indices[slice(*products.indptr[column : column + 2])], others).any()
        )

    def whitening(self, columns: Any, penalty: np.ndarray | float = 0.0) -> Whitening:
        """Return the map that whitens the dense ones of these columns, and leaves the others."""
        columns = np.asarray(columns, int)
        whitening = Whitening(np.zeros(len(columns)), np.eye(len(columns)))
        if len(where := np.flatnonzero(~self.is_sparse[columns])):
            places = self._dense_places[columns[where]]
            own = self.dense.whitening(tuple(places), np.broadcast_to(penalty, len(columns))[where])
            whitening.centre[where], whitening.matrix[np.ix_(where, where)] = own
        return whitening

    def gram(self, columns: np.ndarray, ridge: np.ndarray) -> tuple[BorderedMatrix, np.ndarray]:
        """Return the mean products of some columns and then a constant, with their ridge.

        The dense columns are whitened first, by the matrix that is returned too.
        """
        key = columns.tobytes(), ridge.tobytes()
        if key not in self._grams:
            is_dense, is_exclusive = ~self.is_sparse[columns], self.is_exclusive[columns]
            refuse_too_many(int(np.sum(~is_exclusive)), "Looking for collinear columns")
            whitening = self.whitening(columns[is_dense], ridge[is_dense])
            gram = self.blocks.total(partial(_gram, columns, whitening))
            rest = np.diag(np.append(ridge[~is_exclusive], 0))
            where = np.ix_(*[np.flatnonzero(is_dense[~is_exclusive])] * 2)
            rest[where] = whitening.matrix.T @ rest[where] @ whitening.matrix
            gram = gram.plus(ridge[is_exclusive], DenseHessian(rest)) * (1 / self.total)
            self._grams[key] = gram, whitening.matrix
        return self._grams[key]

    def inverse_root(self, columns: Sequence[int], ridge: np.ndarray) -> Any:
        """Return W, as an operator, where W W' is the inverse covariance, counting the ridge.

        Where that is too costly to be worth it, W has no columns.
        """
        which = np.asarray(columns, int)
        if np.count_nonzero(~self.is_exclusive[which]) > MAX_DENSE_PARAMETERS // 5:
            return np.empty((len(which), 0))
        gram, matrix = self.gram(which, ridge)
        factor, is_dense = gram.damped_factor(), ~self.is_sparse[which]
        assert factor is not None

        def to_slopes(step: np.ndarray) -> np.ndarray:
            slopes = factor.unwhiten(step.ravel())[:-1]
            slopes[is_dense] = matrix @ slopes[is_dense]
            return slopes

        def from_covariances(covariances: np.ndarray) -> np.ndarray:
            working = covariances.flatten()
            working[is_dense] = working[is_dense] @ matrix
            return factor.whiten(np.append(working, 0))

        shape = len(which), len(which) + 1
        return LinearOperator(shape, to_slopes, from_covariances, dtype=float)

    @cached_property
    def _is_empty(self) -> np.ndarray:
        return self.is_sparse & (self.mean == 0) & (self.spread == 0)

    @cached_property
    def _relations(self) -> sparse.csr_array:
        """A basis of the constant combinations of the columns, apart from the empty ones."""
        size, dense = len(self.mean), np.flatnonzero(~self.is_sparse)
        kept = self.dense.independent_columns()
        omitted = np.setdiff1d(np.arange(len(dense)), kept)
        among_dense = np.eye(len(dense))[omitted] - self.dense.loadings(kept)
        columns = np.setdiff1d(np.flatnonzero(~self._is_empty), dense[omitted], assume_unique=True)
        gram, matrix = self.gram(columns, np.zeros(len(columns)))
        found, is_sparse = null_vectors(gram)[:, :-1], self.is_sparse[columns]
        places = sparse.eye_array(size, format="csr")
        others = found[:, is_sparse] @ places[columns[is_sparse]]
        others += sparse.csr_array(found[:, ~is_sparse] @ matrix.T) @ places[dense[kept]]
        return sparse.vstack([sparse.csr_array(among_dense) @ places[dense], others], format="csr")

    def _dependent(self, first: Sequence[int] | np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """Return the columns that follow from earlier ones if these go first, and how they do."""
        order = np.append(first, np.setdiff1d(np.arange(len(self.mean)), first)).astype(int)
        if not self._relations.shape[0]:
            return order[:0], self._relations
        units = np.where(self.spread > 0, self.spread, 1)
        ends, rows = reduced_echelon((self._relations * units).tocsr()[:, order])
        rows = rows[:, np.argsort(order)] / units * units[order[ends], None]
        return order[ends], rows.tocsr()

    def independent_columns(self, order: Sequence[int] | None = None) -> list[int]:
        """Return the columns, taken in `order`, that are not constant given the earlier ones."""
        columns = np.arange(len(self.mean)) if order is None else np.asarray(order, int)
        is_dependent = self._is_empty.copy()
        is_dependent[self._dependent(columns)[0]] = True
        return columns[~is_dependent[columns]].tolist()

    def loadings(self, kept: Sequence[int]) -> sparse.csr_array:
        """Return a row for each other column: what it is of those `kept`, but for a constant."""
        places = sparse.eye_array(len(self.mean), format="csr")
        dependent, rows = self._dependent(kept)
        rows = (places[dependent] - rows) * np.isin(np.arange(len(self.mean)), kept)
        by_column = (places[dependent].T @ rows).tocsr()
        by_column.eliminate_zeros()
        return by_column[np.setdiff1d(np.arange(len(self.mean)), kept)]


def _sparse_products(block: Block) -> sparse.csr_array:
    columns = to_sparse(block.exog).tocsr()
    return columns @ columns.T


def _gram(columns: np.ndarray, whitening: Whitening, block: Block) -> BorderedMatrix:
    chosen = block.exog[columns]
    whitened = with_dense_part(chosen, whitening(dense_part(chosen)))
    return BorderedMatrix.gram(stack([whitened, np.ones((1, block.n_rows))]), block.weights)
