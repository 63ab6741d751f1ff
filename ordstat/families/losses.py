"""Losses: from cut predictors and levels to each row's cost and its derivatives.

`t` has one column for each row of data. Its rows are every cut, or, for a loss that is
`adjacent`, the cuts below and above the row's level, infinite past the ends.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ordstat.families.links import Link
from ordstat.families.margins import Margin

# Rows less probable than this are recomputed in logarithms. No probability is ever floored.
_TAIL_PROBABILITY = 1e-9


class Terms(NamedTuple):
    """Each row's cost, and its derivatives with respect to `t`.

    A row's Hessian is ``diag(curvature) + coupling * [[1, -1], [-1, 1]]``. Between close cuts
    the coupling is huge but cancels for the slopes, so keeping it apart keeps their accuracy.
    """

    cost: np.ndarray
    slope: np.ndarray | None = None
    curvature: np.ndarray | None = None
    coupling: np.ndarray | None = None


@dataclass(frozen=True)
class CumulativeLink:
    """Minus the log of the probability between a row's two cuts."""

    link: Link
    adjacent = True

    def __call__(self, t: np.ndarray, levels: np.ndarray, order: int) -> Terms:
        """Return the terms up to derivative `order`. Cuts out of order cost NaN or infinity."""
        clipped = self.link.clip(t)
        cdf, survival, density = self.link.tails(clipped)
        # This equals the difference of the two F, and is accurate in either tail.
        probability = cdf[1] * survival[0]
        probability -= cdf[0] * survival[1]
        cost = np.log(probability)
        np.negative(cost, out=cost)
        ratio = np.divide(density, probability, out=density) if order else density
        log_slope = self.link.log_slope(clipped, cdf) if order > 1 else cdf
        if probability.min() < _TAIL_PROBABILITY:
            far = np.flatnonzero(probability < _TAIL_PROBABILITY)
            cost[far], ratio[:, far], log_slope[:, far] = self._in_logs(t[:, far])
        if not order:
            return Terms(cost)
        slope = ratio
        np.negative(slope[1], out=slope[1])
        if order == 1:
            return Terms(cost, slope)
        log_slope += slope[0] + slope[1]
        return Terms(
            cost, slope, np.multiply(log_slope, slope, out=log_slope), -slope[0] * slope[1]
        )

    def _in_logs(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_cdf, log_survival, log_density = self.link.log_tails(t)
        is_upper_tail = log_survival[0] < log_cdf[1]
        outer = np.where(is_upper_tail, log_survival[0], log_cdf[1])
        inner = np.where(is_upper_tail, log_survival[1], log_cdf[0])
        log_probability = outer + np.log(-np.expm1(inner - outer))
        # Between cuts this close, the density is more accurate than any difference.
        width = t[1] - t[0]
        log_probability = np.where(
            width < 1e-7, np.log(width) + log_density.mean(axis=0), log_probability
        )
        ratio = np.where(np.isfinite(t), np.exp(log_density - log_probability), 0)
        log_slope = np.where(ratio > 0, self.link.log_slope(t, np.exp(log_cdf)), 0)
        return -log_probability, ratio, log_slope


@dataclass(frozen=True)
class ThresholdLoss:
    """The sum of one margin for each cut: all of them, or the two `adjacent` ones."""

    margin: Margin
    adjacent: bool

    def __call__(self, t: np.ndarray, levels: np.ndarray, order: int) -> Terms:
        """Return the terms up to derivative `order`."""
        signs = wrong_side(self.adjacent, len(t), levels)
        cost, *derivatives = self.margin(signs * t, order)
        if order:
            derivatives[0] *= signs
        return Terms(cost.sum(axis=0), *derivatives)


Loss = CumulativeLink | ThresholdLoss


def wrong_side(adjacent: bool, n_cuts: int, levels: np.ndarray) -> np.ndarray:
    """Return 1 for the cuts below each row's level, where `t` should be negative, else -1."""
    if adjacent:
        return np.array([[1.0], [-1.0]])
    return np.sign(levels - 0.5 - np.arange(n_cuts, dtype=float)[:, None])
