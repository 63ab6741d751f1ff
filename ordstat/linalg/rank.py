"""Which columns are constant, and which are combinations of others."""

from typing import NamedTuple

import numpy as np

# A column is collinear if less than this share of its spread is its own, as in R's lm.
COLLINEAR = 1e-7
# It is constant if its spread is this small beside its size, which is rounding.
CONSTANT = 1e-14


def is_constant(spread: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Mark the columns whose spread is no more than the rounding error of their centre."""
    return spread <= CONSTANT * np.abs(centre)


def are_dummies(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Mark the columns whose moments are those of zeros and ones."""
    return np.abs(mean * (1 - mean) - spread**2) < 1e-9 * spread**2


def negligible_spread(spread: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return how much of each column may be left unexplained if it is to count as collinear."""
    return np.maximum(COLLINEAR * spread, CONSTANT * np.abs(mean))


def independent_columns(root: np.ndarray, mean: np.ndarray) -> list[int]:
    """Return the columns that are neither constant nor combinations of earlier ones.

    ``root.T @ root`` is their covariance, so `root` may be the centred rows over sqrt(rows).
    """
    kept: list[int] = []
    basis = np.empty_like(root.T)
    floors = negligible_spread(np.linalg.norm(root, axis=0), mean)
    for position, column in enumerate(root.T):
        for _ in range(2):  # twice makes Gram-Schmidt accurate
            column = column - (basis[: len(kept)] @ column) @ basis[: len(kept)]
        if (length := np.linalg.norm(column)) > floors[position]:
            basis[len(kept)] = column / length
            kept.append(position)
    return kept


class Combination(NamedTuple):
    """Columns as ``intercepts + basis @ loadings``, and which of them that leaves unexplained."""

    intercepts: np.ndarray
    loadings: np.ndarray
    is_outside: np.ndarray


def combine(
    basis: np.ndarray, basis_mean: np.ndarray, targets: np.ndarray, target_mean: np.ndarray
) -> Combination:
    """Write `targets` in a constant and an independent `basis`, both given as `root` is above."""
    orthonormal, triangle = np.linalg.qr(basis)
    along = orthonormal.T @ targets
    loadings = np.linalg.solve(triangle, along)
    left = np.linalg.norm(targets - orthonormal @ along, axis=0)
    # The test that chose the basis passed these columns only just, in the worst case.
    floors = 10 * negligible_spread(np.linalg.norm(targets, axis=0), target_mean)
    return Combination(target_mean - basis_mean @ loadings, loadings, left > floors)


def centred(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a root of the covariance of a matrix's columns, and their means."""
    mean = columns.mean(axis=0)
    deviations = columns - mean
    error = deviations.mean(axis=0)  # the rounding error of the mean
    return (deviations - error) / np.sqrt(len(columns)), mean + error


def row_space(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the combinations of some figures that have unit variance, and those that have none.

    The figures' covariance is ``root @ root.T``. Each combination is a row, and the figures'
    units do not matter.
    """
    errors = np.linalg.norm(root, axis=1)
    errors[errors == 0] = 1
    vectors, values, _ = np.linalg.svd(root / errors[:, None], root.shape[0] > root.shape[1])
    rank = np.count_nonzero(values > 1e-10 * values.max(initial=0))
    combinations = vectors.T / errors
    return combinations[:rank] / values[:rank, None], combinations[rank:]
