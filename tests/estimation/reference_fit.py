"""The cumulative link model fitted from its definition, with none of ordstat's code."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, stats

from tests.simulated import jacobian
from validation.simulation.sweep_reference import log_probability_between

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "cauchit": stats.cauchy,
}


class Optimum(NamedTuple):
    """Parameters are the shared slopes, the freed column's slope at each cut, and the cuts."""

    params: np.ndarray
    bse: np.ndarray
    llf: float
    crossing_rate: float


def reference_fit(y, shared, freed=None, weights=1.0, link="logit", allow_crossing=True, slope=0.0):
    """Return the optimum that SLSQP reaches from `slope`, polished by Newton's method."""
    y = np.unique(y, return_inverse=True)[1]
    n_rows, n_cuts = len(y), y.max()
    weights = np.broadcast_to(weights, n_rows)

    def design(cut):
        """The derivatives of each row's predictor at the given cut, by parameter."""
        own = (np.broadcast_to(cut, n_rows)[:, None] == np.arange(n_cuts)) * 1.0
        by_cut = [] if freed is None else [-own * np.asarray(freed)[:, None]]
        return np.hstack([-np.asarray(shared, float), *by_cut, own])

    # Work with orthonormal columns, so that no unit or origin troubles the optimiser.
    ends = np.stack([design(y - 1), design(y)])
    beyond = np.stack([np.where(y == 0, -np.inf, 0), np.where(y == n_cuts, np.inf, 0)])
    root = np.linalg.qr(ends[beyond == 0], mode="r")
    to_params = linalg.solve_triangular(root, np.eye(len(root)))
    ends = ends @ to_params

    def loss(point):
        value = -weights @ log_probability_between(link, ends @ point + beyond)
        return value if np.isfinite(value) else 1e12

    def gradient(point):
        t = ends @ point + beyond
        log_density = np.where(beyond == 0, DISTRIBUTIONS[link].logpdf(t), -np.inf)
        lower, upper = weights * np.exp(log_density - log_probability_between(link, t))
        return lower @ ends[0] - upper @ ends[1]

    gaps = np.zeros((0, n_rows, len(root)))
    if freed is not None:
        gaps = np.diff([design(cut) for cut in range(n_cuts)], axis=0) @ to_params
    ordered = gaps[:0, 0] if allow_crossing else gaps[:, [freed.argmin(), freed.argmax()]]
    ordered = ordered.reshape(-1, len(root))
    constraint = optimize.LinearConstraint(ordered, lb=0) if len(ordered) else ()
    cuts = DISTRIBUTIONS[link].ppf(np.cumsum(np.bincount(y))[:-1] / n_rows)
    start = np.append(np.full(len(root) - n_cuts, slope), cuts)
    with np.errstate(all="ignore"):
        point = root @ start
        for _ in range(5):  # SLSQP stalls beside a level with one row, until it is restarted.
            point = optimize.minimize(
                loss, point, jac=gradient, method="SLSQP", constraints=constraint, tol=1e-10
            ).x
        face = linalg.null_space(np.vstack([0 * point, ordered[ordered @ point < 1e-7]]))
        for _ in range(3):
            inverse = np.linalg.inv(face.T @ jacobian(gradient, point, 1e-6) @ face)
            point = point - face @ inverse @ face.T @ gradient(point)
        np.testing.assert_allclose(face.T @ gradient(point), 0, atol=1e-8)
        variances = np.diag(to_params @ face @ inverse @ face.T @ to_params.T)
        crossing_rate = np.average((gaps @ point < -1e-7).any(axis=0), weights=weights)
        return Optimum(to_params @ point, np.sqrt(variances), -loss(point), crossing_rate)
