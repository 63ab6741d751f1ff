"""Simulated panels, and their likelihood by brute force."""

import numpy as np
import pandas as pd
from scipy import special

from validation.simulation.populations import level_probabilities


def panel(n_groups=60, size=6, sd=1.0, slope_sd=0.0, seed=0, cuts=(-1, 0.3, 1.5)):
    """Return rows in no order, with ``id`` within ``site`` and crossed with ``item``."""
    random = np.random.default_rng(seed)
    ids = random.permutation(np.repeat(np.arange(n_groups), size))
    n_rows = len(ids)
    x, z = random.normal(size=(2, n_rows))
    arm = random.integers(2, size=n_rows)
    intercepts, slopes = random.normal(size=(2, n_groups))[:, ids]
    latent = (0.8 + slope_sd * slopes) * x + 0.5 * arm + sd * intercepts
    columns = {"y": np.digitize(latent + random.logistic(size=n_rows), cuts), "x": x, "z": z}
    columns |= {"arm": arm, "id": ids, "site": ids // 5, "item": random.integers(8, size=n_rows)}
    return pd.DataFrame(columns).assign(w=random.integers(1, 4, n_rows))


def normal_grid(covariance, n_points):
    """Return an even grid of random effects, a row for each point, and its probabilities."""
    axes = np.meshgrid(*[np.linspace(-7, 7, n_points)] * len(covariance))
    standard = np.reshape(axes, (len(covariance), -1)).T
    weights = np.exp(-(standard**2).sum(axis=1) / 2)
    return standard @ np.linalg.cholesky(covariance).T, weights / weights.sum()


def integrate(data, t, design, covariance, scale=1.0, n_points=201, **family):
    """Return each group's log-likelihood, given each row's predictors without random effects."""
    effects, weights = normal_grid(covariance, n_points)
    shifted = (t - (effects @ design.T)[..., None]) / np.reshape(scale, (-1, 1))
    own = level_probabilities(shifted, **family)[:, np.arange(len(data)), data["y"]]
    logs = pd.DataFrame(np.log(own.clip(1e-300)).T).groupby(data["id"].to_numpy()).sum()
    return special.logsumexp(logs, b=weights, axis=1)
