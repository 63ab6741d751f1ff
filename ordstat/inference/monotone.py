"""The test that an ``mo()`` term has no effect.

The fit searches both directions under order constraints, so the total effect over its standard
error is not normal. The Wald statistic of the better direction follows a mixture of chi-squares
in each direction (Kudo's chi-bar-square), and the p-value is twice that mixture's tail.
"""

import contextlib

import numpy as np
from scipy import optimize, special

from ordstat.estimation.fitting import Fit, solve
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.inference.covariance import estimate_covariance, one_step
from ordstat.inference.sampling import Sampling
from ordstat.linalg.arrow import upper_root

_DRAWS = 4_000


def monotone_tests(fit: Fit, sampling: Sampling) -> list[tuple[float, float]]:
    """Return each term's statistic and p-value, or NaN where there is no covariance to use."""
    spec = fit.problem.spec
    try:
        params, root = _without_order(fit, sampling)
    except (NotAvailableError, SeparationError):
        return [(np.nan, np.nan)] * len(spec.monotone)
    return [_chi_bar_square(params[where], root[where]) for where in spec.step_positions]


def _without_order(fit: Fit, sampling: Sampling) -> tuple[np.ndarray, ...]:
    """Return unconstrained estimates and a root of their covariance.

    One Newton step is enough, and exists even where the plain dummies are separated.
    """
    if not fit.problem.spec.is_hinge:
        with contextlib.suppress(NotAvailableError):
            return one_step(fit.problem, fit.params, sampling)
    free = solve(fit.problem.changed(monotone=()), start=fit.params)
    return free.params, estimate_covariance(free, sampling).root


def _chi_bar_square(steps: np.ndarray, root: np.ndarray) -> tuple[float, float]:
    if np.linalg.matrix_rank(root) < len(steps):
        return np.nan, np.nan
    whiten = np.linalg.inv(upper_root(root.T).T)
    observed = whiten @ steps
    misfit = min(optimize.nnls(whiten, sign * observed)[1] for sign in (1, -1))
    statistic = max(observed @ observed - misfit**2, 0.0)
    # The weight of each chi-square is the chance of that many non-zero steps under the null.
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(steps)))
    counts = [np.count_nonzero(optimize.nnls(whiten, draw)[0]) for draw in draws]
    weights = np.bincount(counts, minlength=len(steps) + 1).astype(float)
    for half in (weights[::2], weights[1::2]):  # each is known to sum to one half
        half /= 2 * half.sum()
    tail = weights[1:] @ special.chdtrc(np.arange(1, len(steps) + 1), statistic)
    return float(statistic), float(min(2 * tail, 1.0))
