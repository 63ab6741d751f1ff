"""Sequential Monte Carlo for a posterior whose prior is standard normal.

Particles set out from the prior and the likelihood is tempered in, so that they find every mode
that matters without being told where any is.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

_PARTICLES = 256
_MOVES_PER_STAGE = 4
_TARGET_ACCEPTANCE = 0.35


def sample_posterior(
    loglike: Callable[[np.ndarray], np.ndarray], dimension: int, n_draws: int
) -> np.ndarray:
    """Draw from the posterior. The seed is fixed, so the same likelihood gives the same draws.

    Parameters
    ----------
    loglike : callable
        Maps a matrix with a point in each row to the log-likelihood of each.
    dimension : int
        The length of a point.
    n_draws : int
        How many of the particles to return, evenly spread among their ancestors.

    Returns
    -------
    ndarray
        An equally weighted draw in each row.

    References
    ----------
    Del Moral, P., Doucet, A. and Jasra, A. (2006). Sequential Monte Carlo samplers. *Journal of
    the Royal Statistical Society B*, 68, 411-436.
    """
    rng = np.random.default_rng(0)
    points = rng.normal(size=(_PARTICLES, dimension))
    values = loglike(points)
    remaining, step = 1.0, 0.6
    while remaining > 0:
        increment, weights = _next_stage(values, remaining)
        remaining -= increment
        center, root = _normal_approximation(points, weights)
        kept = weights.cumsum().searchsorted((np.arange(_PARTICLES) + 0.5) / _PARTICLES)
        points, values = points[kept], values[kept]
        white = np.linalg.solve(root, (points - center).T).T
        for _ in range(_MOVES_PER_STAGE):
            # A Crank-Nicolson proposal leaves the normal approximation invariant, so the
            # acceptance ratio is that of the tempered posterior over the approximation.
            new_white = np.sqrt(1 - step**2) * white + step * rng.normal(size=white.shape)
            new_points = center + new_white @ root.T
            new_values = loglike(new_points)
            log_ratio = (1 - remaining) * (new_values - values)
            log_ratio += 0.5 * (points**2 - new_points**2 + new_white**2 - white**2).sum(axis=1)
            moved = rng.exponential(size=_PARTICLES) > -log_ratio
            points[moved], white[moved] = new_points[moved], new_white[moved]
            values[moved] = new_values[moved]
            step = min(1.0, step * np.exp(moved.mean() - _TARGET_ACCEPTANCE))
    return points[np.arange(n_draws) * _PARTICLES // n_draws]


def _next_stage(values: np.ndarray, increment: float) -> tuple[float, np.ndarray]:
    """Shrink a rise in the likelihood's power until its weights keep half the effective sample."""
    while True:
        weights = special.softmax(increment * values)
        if not weights @ weights > 2 / len(values):
            return increment, weights
        increment *= 0.8


def _normal_approximation(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean, and the Cholesky factor of the covariance."""
    center = weights @ points
    covariance = (weights * (points - center).T) @ (points - center)
    # The particles measure correlations poorly in many dimensions, so those are shrunk.
    shrinkage = len(center) / (len(center) + len(points) / 4)
    diagonal = np.diag(shrinkage * covariance.diagonal() + 1e-12)
    return center, np.linalg.cholesky((1 - shrinkage) * covariance + diagonal)
