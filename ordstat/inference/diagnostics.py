"""How well a likelihood fit describes its rows: pseudo-R2 measures and residuals."""

import numpy as np

from ordstat.inference.curves import Curves
from ordstat.objective.blocks import Block


def likelihood_statistics(llf: float, llnull: float, nobs: float, n_free: int) -> dict[str, float]:
    """Return the pseudo-R2 measures that need only the two log-likelihoods."""
    cox_snell = -np.expm1(2 * (llnull - llf) / nobs)
    return {
        "mcfadden_r2": 1 - llf / llnull,
        "mcfadden_adjusted_r2": 1 - (llf - n_free) / llnull,
        "cox_snell_r2": cox_snell,
        "nagelkerke_r2": cox_snell / -np.expm1(2 * llnull / nobs),
    }


def count_statistics(table: np.ndarray) -> dict[str, float]:
    """Return the share of rows classified rightly, and its gain over the commonest level."""
    right, total, commonest = table.trace(), table.sum(), table.sum(axis=1).max()
    return {
        "count_r2": right / total,
        "adjusted_count_r2": (right - commonest) / (total - commonest),
    }


def mckelvey_zavoina(curves: Curves, block: Block, nobs: float) -> float:
    """Return the explained share of the latent variance, averaged over cuts if slopes differ."""
    if not np.isfinite(curves.link.variance):
        return np.nan
    location = curves.location(block)
    centred = location - np.average(location, axis=1, weights=block.weights, keepdims=True)
    explained = np.average(centred**2, axis=1, weights=block.weights) * nobs / (nobs - 1)
    precision = curves.predictor(block, adjacent=True).precision
    widening = 1.0 if precision is None else np.average(precision**-2.0, weights=block.weights)
    return float(np.mean(explained / (explained + curves.link.variance * widening)))


def probability_scale_residuals(curves: Curves, block: Block) -> np.ndarray:
    """Return the fitted chance of a lower level than the row's, minus that of a higher one."""
    cdf, survival, _ = curves.tails(curves.predictor(block, adjacent=True).t)
    return cdf[0] - survival[1]


def surrogate_residuals(curves: Curves, block: Block, random: np.random.Generator) -> np.ndarray:
    """Draw each row's standardised latent error, given its level (Liu and Zhang, 2018)."""
    t = curves.predictor(block, adjacent=True).t
    cdf = curves.tails(t)[0]
    # Far in a tail the quantile saturates, and the draw falls at the nearer cut.
    shares = (cdf[0] + random.random(block.n_rows) * (cdf[1] - cdf[0])).clip(1e-300, 1 - 1e-16)
    return curves.link.quantile(shares).clip(t[0], t[1]) - curves.link.mean
