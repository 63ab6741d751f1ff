"""Which columns depend on earlier ones, read from the sparse relations that hold among them."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from ordstat.linalg.bordered import BorderedMatrix

# Sums of squares keep half the digits that rows do, so this is looser than `rank.COLLINEAR`.
_COLLINEAR_SQUARE = 1e-11
_ROUNDING = 1e-8


def null_vectors(gram: BorderedMatrix) -> sparse.csr_array:
    """Return rows that span a Gram matrix's null space, but for zeros on its diagonal block."""
    marks = gram.is_diagonal
    sizes = np.empty(len(marks))
    sizes[marks], sizes[~marks] = np.sqrt(gram.diagonal), np.sqrt(gram.rest.dense().diagonal())
    sizes[sizes == 0] = 1
    units = sizes[~marks]
    scaled = gram.schur_complement() / np.outer(units, units)
    root, order, rank, _ = lapack.dpstrf(scaled, _COLLINEAR_SQUARE)
    rank = rank if scaled.diagonal().max() > _COLLINEAR_SQUARE else 0  # LAPACK always takes one.
    loadings = solve_triangular(root[:rank, :rank], root[:rank, rank:], check_finite=False)
    of_rest = np.vstack([-loadings, np.eye(len(units) - rank)])[np.argsort(order)].T / units
    rows = [sparse.csr_array((0, len(marks)))]
    for each in of_rest:
        vector = np.empty(len(marks))
        vector[~marks], vector[marks] = each, -(each @ gram.border) / sizes[marks] ** 2
        rows.append(sparse.csr_array(_cleaned(vector * sizes)[None] / sizes))
    return sparse.vstack(rows, format="csr")


def reduced_echelon(relations: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
    """Recombine independent rows, so that each ends in a 1 where all the others have 0.

    Return where they end, in order, and the rows. If the rows are the relations among some
    columns, those are the columns that are combinations of earlier ones.
    """
    size = relations.shape[1]
    ending: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def keep(vector: np.ndarray) -> None:
        used = np.flatnonzero(_cleaned(vector))
        ending[used[-1]] = used, vector[used] / vector[used[-1]]

    def subtract(vector: np.ndarray, end: int) -> None:
        used, values = ending[end]
        vector[used] -= vector[end] * values

    # Short rows go first, or one long row would fill in all the others.
    for row in np.argsort(np.diff(relations.indptr), kind="stable"):
        vector = _cleaned(relations[[row]].toarray()[0])
        rounding = _ROUNDING * np.abs(vector).max()
        while (end := size - 1 - (np.abs(vector[::-1]) > rounding).argmax()) in ending:
            subtract(vector, end)
        vector[end + 1 :] = 0
        keep(vector)
    ends = np.array(sorted(ending), int)
    for end in ends:
        used, values = ending[end]
        if len(earlier := np.intersect1d(used[:-1], ends, assume_unique=True)):
            vector = np.bincount(used, values, size)
            for other in earlier:
                subtract(vector, other)
            keep(vector)
    reduced = (ending[end] for end in ends)
    rows = [sparse.csr_array((v, u, [0, len(u)]), (1, size)) for u, v in reduced]
    return ends, sparse.vstack([relations[:0], *rows], format="csr")


def _cleaned(vector: np.ndarray) -> np.ndarray:
    return np.where(np.abs(vector) > _ROUNDING * np.abs(vector).max(), vector, 0)
