"""The Wald statistic of more parameters than a dense covariance could hold."""

import numpy as np
from scipy.linalg import lapack

from ordstat.covariance.matrix import Covariance
from ordstat.covariance.own import OwnCovariance
from ordstat.exceptions import NotAvailableError
from ordstat.limits import MAX_DENSE_PARAMETERS
from ordstat.linalg.columns import stack, to_dense
from ordstat.linalg.products import weighted_gram

# Up to here, the dense covariance is as quick, and can also leave out what repeats.
_FEW = 300


def is_long(covariance: Covariance, positions: np.ndarray) -> bool:
    """Tell whether :func:`long_wald_statistic` is the better way to test these parameters."""
    n_links = 0 if covariance.own is None else len(covariance.own.weights)
    if len(positions) <= max(_FEW, min(n_links, MAX_DENSE_PARAMETERS // 5)):
        return False
    return covariance.own is not None or len(positions) > MAX_DENSE_PARAMETERS


def long_wald_statistic(covariance: Covariance, positions: np.ndarray, values: np.ndarray) -> float:
    """Return ``values @ inv(C) @ values``, where C is the covariance of these parameters.

    C is D + V' S V, with D diagonal, S signs, and few rows in V. As in Woodbury's identity,
    ``x = inv(C) @ values`` follows from ``u = S V x``, which solves a small system: an equation
    for each row of V, and one for each parameter at which D is zero.
    """
    own, errors = covariance.own, np.sqrt(covariance.variances)
    own = own or OwnCovariance.independent(positions[:0], values[:0])
    is_own = np.isin(positions, own.positions)
    first, others = positions[is_own], positions[~is_own]
    which = np.searchsorted(own.positions, first)
    vectors, weights = own.low_rank(which)
    vectors = stack([covariance.root[first].T, vectors])
    weights = np.append(np.ones(covariance.root.shape[1]), weights)
    is_zero = own.diagonal[which] <= 1e-10 * errors[first] ** 2
    if len(weights) + is_zero.sum() + len(others) > MAX_DENSE_PARAMETERS:
        raise NotAvailableError(
            f"its {len(positions):,} restrictions have a dense covariance, and the limit is "
            f"{MAX_DENSE_PARAMETERS:,}"
        )
    inverse = np.divide(1, own.diagonal[which], out=np.zeros(len(which)), where=~is_zero)
    of_others = np.pad(
        covariance.root[others].T, ((0, len(weights) - covariance.root.shape[1]), (0, 0))
    )
    units = errors[np.append(first[is_zero], others)]
    roots, of_own = np.sqrt(np.abs(weights)), values[is_own]
    with np.errstate(all="ignore"):
        held = roots[:, None] * np.hstack([to_dense(vectors[:, is_zero]), of_others]) / units
        targets = np.append(of_own[is_zero], values[~is_own]) / units
    among = weighted_gram(vectors, inverse) * np.outer(roots, roots) + np.diag(
        np.copysign(1, weights)
    )
    system = np.block([[among, held], [held.T, np.zeros((len(units), len(units)))]])
    right = np.append(roots * (vectors @ (inverse * of_own)), targets)
    # The small system's entries grow with the number of categories, so its rows are scaled.
    sizes = np.sqrt(np.abs(system).max(axis=1))
    system, right = system / np.outer(sizes, sizes), right / sizes
    factor, _, solution, is_singular = lapack.dgesv(system, right)
    if is_singular or not np.isfinite(factor).all() or lapack.dgecon(factor, 1.0)[0] < 1e-13:
        raise NotAvailableError(
            f"the covariance of the {len(positions):,} restrictions is singular, as it is with too "
            "few clusters or replicates, or where constraints fix them"
        )
    return float(inverse @ of_own**2 - right @ solution)
