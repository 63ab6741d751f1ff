"""P-values and critical values that hold for a family of figures together."""

from functools import cached_property

import numpy as np
from scipy import optimize, special

from ordstat.limits import refuse_too_many
from ordstat.margins.figures import Figures

ADJUSTMENTS = {
    "bonferroni": "P-values and intervals have Bonferroni's adjustment",
    "holm": "P-values have Holm's adjustment, and intervals Bonferroni's,",
    "single_step": "P-values and intervals have the single-step (max-t) adjustment",
}
_N_DIRECTIONS, _N_BINS = 2**16, 2**9


class Family:
    """The figures that have a test, adjusted by one of `ADJUSTMENTS`, or by None."""

    def __init__(self, figures: Figures, method: str | None) -> None:
        self.figures, self.method = figures, method

    @cached_property
    def _is_member(self) -> np.ndarray:
        return (self.figures.errors > 0) & np.isfinite(self.figures.estimates)

    @property
    def size(self) -> int:
        """The number of tests."""
        return max(int(self._is_member.sum()), 1)

    def pvalues(self, ratios: np.ndarray) -> np.ndarray:
        """Return the p-values of the figures' test statistics."""
        raw = self.figures.reference.pvalues(ratios)
        if self.method is None:
            return raw
        if self.method == "holm":
            order = np.argsort(raw)[: self.size]
            raw[order] = np.maximum.accumulate(raw[order] * np.arange(self.size, 0, -1))
            return raw.clip(max=1)
        bound = (raw * self.size).clip(max=1)
        if self.method == "bonferroni" or self.size == 1:
            return bound
        return self._tail(np.abs(ratios), self.figures.reference.df).clip(raw, bound)

    def critical_values(self, alpha: float) -> np.ndarray:
        """Return each interval's half-width in standard errors, or one for them all."""
        reference = self.figures.reference
        bound = reference.critical_value(alpha)
        if self.method is not None:
            bound = reference.critical_value(alpha / self.size)
        if self.method != "single_step" or self.size == 1:
            return np.asarray(bound)

        def solve(df: float | None) -> float:
            if df is not None and np.isnan(df):
                return np.nan
            return optimize.brentq(
                lambda c: self._tail(np.array(c), df) - alpha, 0, 2 * np.nanmax(bound)
            )

        if isinstance(reference.df, np.ndarray):
            return np.minimum(np.vectorize(solve)(reference.df), bound)
        return np.minimum(solve(reference.df), bound)

    @cached_property
    def _reaches(self) -> tuple[np.ndarray, int]:
        """The largest statistic along evenly spread unit directions, and their dimension."""
        from scipy.stats import qmc  # which is slow to import

        figures, members = self.figures, self._is_member
        root = figures.root()[members] / figures.errors[members, None]
        refuse_too_many(min(root.shape), "The single-step adjustment")
        vectors, values, _ = np.linalg.svd(root, full_matrices=False)
        root = (vectors * values)[:, values > 1e-6 * values[0]]
        draws, reaches = qmc.MultivariateNormalQMC(np.zeros(root.shape[1]), rng=0), []
        at_once = _N_BINS if len(root) > _N_BINS else _N_DIRECTIONS // 8
        for _ in range(_N_DIRECTIONS // at_once):
            points = draws.random(at_once)
            reaches.append(np.abs(root @ points.T).max(axis=0) / np.linalg.norm(points, axis=1))
        return np.sort(reaches, axis=None).reshape(_N_BINS, -1).mean(axis=1), root.shape[1]

    def _tail(self, statistics: np.ndarray, df: float | np.ndarray | None) -> np.ndarray:
        """Return the chance that the largest statistic exceeds each of these.

        The distance along a direction is integrated exactly, so small p-values keep their digits.
        """
        reaches, rank = self._reaches
        squares = (statistics[..., None] / reaches) ** 2
        if df is None:
            return special.chdtrc(rank, squares).mean(axis=-1)
        return special.fdtrc(rank, np.minimum(df, 1e9)[..., None], squares / rank).mean(axis=-1)
