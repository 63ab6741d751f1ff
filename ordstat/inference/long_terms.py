"""Inference on some parameters, where there are more than a dense covariance could hold."""

import numpy as np
from scipy.linalg import lapack

from ordstat.covariance.matrix import Covariance
from ordstat.covariance.own import OwnCovariance
from ordstat.exceptions import NotAvailableError
from ordstat.inference.hypotheses import ChiSquareTest, wald_statistic
from ordstat.inference.reference import Reference
from ordstat.inference.restrictions import selecting
from ordstat.limits import MAX_DENSE_PARAMETERS
from ordstat.linalg.columns import Columns, SplitColumns, stack, to_dense
from ordstat.linalg.hessian import Factor
from ordstat.linalg.products import weighted_gram
from ordstat.threads import row_slices

# Up to this many categories a dense covariance is as quick, and can drop redundant restrictions.
_FEW = 300


def partial_root(factor: Factor, positions: np.ndarray, size: int) -> np.ndarray:
    """Return the few columns of a root of the inverse Hessian in which these parameters move."""
    return factor.unwhiten(np.linalg.qr(factor.whiten(selecting(positions, size).T))[0])


def zero_test(
    covariance: Covariance, params: np.ndarray, positions: np.ndarray, reference: Reference
) -> ChiSquareTest:
    """Test that some slopes or scale terms are all zero, however many they are."""
    own = covariance.own or OwnCovariance.independent(positions[:0], params[:0])
    n_own, df = np.isin(positions, own.positions).sum(), len(positions)
    if (
        n_own > max(_FEW, min(len(own.weights), MAX_DENSE_PARAMETERS // 5))
        or df > MAX_DENSE_PARAMETERS
    ):
        reference.wald_pvalue(0.0, df)  # With too few clusters, say so first.
        statistic = _long_statistic(covariance, own, params, positions)
    else:
        statistic, df = wald_statistic(params[positions], covariance.root_of(positions))
    return ChiSquareTest(statistic, reference.wald_pvalue(statistic, df), df)


def _long_statistic(
    covariance: Covariance, own: OwnCovariance, params: np.ndarray, positions: np.ndarray
) -> float:
    """Return ``b @ inv(C) @ b``, where C is the covariance of the parameters b at these positions.

    C is D + V' S V, with D diagonal, S signs, and few rows in V. As in Woodbury's identity,
    ``x = inv(C) @ b`` follows from ``u = S V x``, which solves a small system: an equation for
    each row of V, and one for each parameter at which D is zero.
    """
    root, errors = covariance.root, np.sqrt(covariance.variances)
    which = np.flatnonzero(np.isin(own.positions, positions))
    is_zero = own.diagonal[which] <= 1e-10 * errors[own.positions[which]] ** 2
    others = np.setdiff1d(positions, own.positions)
    weights = np.concatenate(
        [np.ones(root.shape[1]), own.weights, -np.ones(own.explained.shape[1])]
    )
    if len(weights) + is_zero.sum() + len(others) > MAX_DENSE_PARAMETERS:
        raise NotAvailableError(
            f"its {len(positions):,} restrictions have a dense covariance, and the limit is "
            f"{MAX_DENSE_PARAMETERS:,}"
        )

    def vectors(some: np.ndarray) -> Columns:
        links = SplitColumns.of_sparse(own.links[some].T)
        return stack([root[own.positions[some]].T, links, own.explained[some].T])

    among, pulls, total = np.zeros((len(weights),) * 2), np.zeros(len(weights)), 0.0
    for rows in row_slices(len(regular := which[~is_zero]), len(weights), 4 * len(weights)):
        some = regular[rows]
        each, values, inverse = vectors(some), params[own.positions[some]], 1 / own.diagonal[some]
        among += weighted_gram(each, inverse)
        pulls += each @ (inverse * values)
        total += inverse @ values**2
    held, sizes = np.append(own.positions[which[is_zero]], others), np.sqrt(np.abs(weights))
    of_others = np.pad(root[others].T, ((0, len(weights) - root.shape[1]), (0, 0)))
    with np.errstate(all="ignore"):
        border = (
            sizes[:, None]
            * np.hstack([to_dense(vectors(which[is_zero])), of_others])
            / errors[held]
        )
        right = np.append(sizes * pulls, params[held] / errors[held])
    among = among * np.outer(sizes, sizes) + np.diag(np.copysign(1, weights))
    system = np.block([[among, border], [border.T, np.zeros((len(held),) * 2)]])
    return float(total - _inverse_form(system, right, len(positions)))


def _inverse_form(system: np.ndarray, right: np.ndarray, n_restrictions: int) -> float:
    # The entries grow with the number of categories, so the rows are scaled first.
    sizes = np.sqrt(np.abs(system).max(axis=1))
    factor, _, solution, is_singular = lapack.dgesv(system / np.outer(sizes, sizes), right / sizes)
    if is_singular or not np.isfinite(factor).all() or lapack.dgecon(factor, 1.0)[0] < 1e-13:
        raise NotAvailableError(
            f"the covariance of the {n_restrictions:,} restrictions is singular, as it is with too "
            "few clusters or replicates, or where constraints fix them"
        )
    return (right / sizes) @ solution
