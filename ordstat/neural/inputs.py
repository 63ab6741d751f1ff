"""Preparing rows for a network: merged, in a fixed order, and standardised."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from ordstat.data.training import Rows
from ordstat.linalg.columns import Matrix, SplitColumns, SplitMatrix, to_sparse
from ordstat.linalg.rank import is_constant
from ordstat.neural.network import Inputs

# In standard deviations. Beyond this an input grows only with the logarithm of its distance.
_LINEAR_RANGE = 5.0


@dataclass(frozen=True)
class DistinctRows:
    """The distinct rows of a training set.

    They are sorted, so that a fit depends neither on the order of the rows nor on whether
    repeats are written out or given as frequency weights.

    Attributes
    ----------
    exog, codes : ndarray
        The design's matrix, and the position of each row's level.
    weights : ndarray
        Frequency weights times sampling weights, the latter rescaled to average 1.
    repeats : ndarray
        How many observations each row stands for, and so can be spread over the folds.
    """

    exog: Matrix
    codes: np.ndarray
    weights: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Sort and merge training rows.

        Parameters
        ----------
        rows : Rows
            The training rows.

        Returns
        -------
        DistinctRows
            One row for each combination of columns and level.
        """
        exog, codes = rows.matrices["exog"], rows.response
        frequencies = rows.extras.get("freq_weights", np.ones(len(codes)))
        weights = frequencies
        if "sampling_weights" in rows.extras:
            sampling = rows.extras["sampling_weights"]
            weights = frequencies * (sampling / np.average(sampling, weights=frequencies))
        keys = exog if isinstance(exog, np.ndarray) else _row_keys(exog)
        order = np.lexsort([*keys.T, codes])
        keys, codes = keys[order], codes[order]
        differs = (keys[1:] != keys[:-1]).any(axis=1) | (codes[1:] != codes[:-1])
        firsts = np.flatnonzero(np.append(True, differs))
        repeats = np.add.reduceat(np.maximum(frequencies[order].round(), 1), firsts)
        weights = np.add.reduceat(weights[order], firsts)
        repeats = np.minimum(repeats, 2**53).astype(np.int64)
        return cls(exog[order[firsts]], codes[firsts], weights, repeats)


def _row_keys(exog: SplitMatrix) -> np.ndarray:
    """Return a column that ranks the rows by their entries, without writing the rows out."""
    rows = to_sparse(exog.T).sorted_indices()
    entries = [
        rows.indices[first:end].tobytes() + rows.data[first:end].tobytes()
        for first, end in pairwise(rows.indptr.tolist())
    ]
    return np.unique(np.array(entries, object), return_inverse=True)[1][:, None]


@dataclass(frozen=True)
class Scaling:
    """The centre and spread of each of the `columns` that vary; the others are left out."""

    columns: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def learn(cls, exog: Matrix, weights: np.ndarray) -> Self:
        """Measure each column, without letting a far outlier flatten the rest of it.

        Parameters
        ----------
        exog : ndarray or SplitMatrix, of shape (n_rows, n_columns)
            The design's matrix.
        weights : ndarray of shape (n_rows,)
            The rows' weights.

        Returns
        -------
        Scaling
            Weighted means and standard deviations, after winsorising far outliers. A sparse
            column keeps its zeros, and is divided by the mean size of its other entries.
        """
        if isinstance(exog, SplitMatrix):
            return cls._learn_split(exog.T, weights)
        columns = np.flatnonzero(~is_constant(np.ptp(exog, axis=0), exog[0]))
        centre, spread = np.empty((2, len(columns)))
        for position, column in enumerate(columns):
            values = exog[:, column]
            low, high = np.quantile(values, [0.05, 0.95], method="nearest")
            if high > low:
                values = np.clip(values, low - 3 * (high - low), high + 3 * (high - low))
            centre[position] = np.average(values, weights=weights)
            extent = np.ptp(values)  # divided out, so that squares stay in range in any units
            squares = ((values - centre[position]) / extent) ** 2
            spread[position] = extent * np.sqrt(np.average(squares, weights=weights))
        return cls(columns, centre, spread)

    @classmethod
    def _learn_split(cls, exog: SplitColumns, weights: np.ndarray) -> Self:
        # With unit variance, each rare word would be a huge input that singles out its rows.
        dense, sizes = cls.learn(exog.dense.T, weights), abs(exog.sparse)
        centre, spread = np.zeros((2, len(exog)))
        where = np.flatnonzero(~exog.is_sparse)[dense.columns]
        centre[where], spread[where] = dense.centre, dense.spread
        totals = sizes.sign() @ weights
        spread[exog.is_sparse] = sizes @ weights / np.where(totals > 0, totals, 1)
        columns = np.flatnonzero(spread)
        return cls(columns, centre[columns], spread[columns])

    def apply(self, exog: Matrix) -> Inputs:
        """Standardise the columns, and compress far values logarithmically.

        Parameters
        ----------
        exog : ndarray or SplitMatrix, of shape (n_rows, n_columns)
            The design's matrix.

        Returns
        -------
        ndarray or csr_array, of shape (n_rows, n_inputs)
            The network's inputs.
        """
        if isinstance(exog, np.ndarray):
            inputs = exog[:, self.columns]
            inputs -= self.centre
            inputs /= self.spread
            _compress(inputs)
            return inputs
        centres = sparse.csr_array(np.ones((len(exog), 1))) @ sparse.csr_array(self.centre[None])
        entries = to_sparse(exog.T).T[:, self.columns] - centres
        entries.data /= self.spread[entries.indices]
        _compress(entries.data)
        return entries


def _compress(inputs: np.ndarray) -> None:
    far = np.abs(inputs) > _LINEAR_RANGE
    excess = np.abs(inputs[far]) - _LINEAR_RANGE
    inputs[far] = np.copysign(_LINEAR_RANGE + np.log1p(excess), inputs[far])
