"""Predicting many rows, in blocks, with every source of error."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ordstat.kriging.objective import Objective
from ordstat.kriging.posterior import Posterior
from ordstat.kriging.process import JITTER
from ordstat.kriging.sensitivity import Sensitivity
from ordstat.kriging.surface import NewRows, Surface
from ordstat.threads import row_slices, serial_blas, thread_map

Moments = tuple[np.ndarray, np.ndarray]

# Matrices of a block's rows by the observations that are held at once.
_TEMPORARIES = 4
# The delta method needs this many rows, and this many for each parameter. Past the last number
# it serves regardless, since sampling the posterior would take too long.
_DELTA_ROWS, _DELTA_ROWS_PER_PARAMETER, _MOST_SAMPLED_ROWS = 40, 2.25, 100


class Predictor:
    """The mean of a surface at encoded rows, and its standard error.

    The error allows for parameters that a search found: by draws from their posterior on few
    rows, and by the delta method on more.
    """

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._is_estimated = surface.parameters.free is not None

    @property
    def df(self) -> float:
        """The degrees of freedom of an error, which are infinite at given parameters."""
        if not self._is_estimated:
            return np.inf
        # With fewer than three, Student's t has no variance to report.
        return max(len(self.surface.data) - len(self.surface.process.trend), 3)

    @property
    def _variance_factor(self) -> float:
        """The posterior mean of a profiled variance, over its maximum-likelihood estimate."""
        if not self._is_estimated or self.surface.structure.noise == "given":
            return 1.0
        return len(self.surface.data) / (self.df - 2)

    @cached_property
    def _draws(self) -> list[Surface]:
        """Surfaces from the posterior, or none where they are not needed."""
        objective = Objective(self.surface.structure, self.surface.data)
        enough = max(_DELTA_ROWS, _DELTA_ROWS_PER_PARAMETER * len(objective.bounds))
        is_needed = self._is_estimated and len(objective.data) < min(enough, _MOST_SAMPLED_ROWS)
        return Posterior(objective).surfaces() if is_needed else []

    @cached_property
    def _sensitivity(self) -> Sensitivity | None:
        return Sensitivity(self.surface) if self._is_estimated and not self._draws else None

    @cached_property
    def expected_noise(self) -> float:
        """The variance of a new row's noise, allowing for the error in its estimate."""
        processes = [each.process for each in self._draws or [self.surface]]
        noise = np.mean([(each.noise_ratio + JITTER) * each.variance for each in processes])
        return float(self._variance_factor * noise * self.surface.data.scale**2)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Predict the mean.

        Parameters
        ----------
        values : ndarray
            Encoded rows.

        Returns
        -------
        ndarray
            The mean of each row, in the caller's units.
        """
        return self._in_blocks(values, self._imputed)[0]

    def mean_and_se(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predict the mean with its standard error.

        Parameters
        ----------
        values : ndarray
            Encoded rows.

        Returns
        -------
        mean, se : ndarray
            A value for each row, in the caller's units.
        """
        if self._draws:
            with serial_blas():  # many small solves, each of which would wait on threads
                return self._in_blocks(values, self._sampled)
        sensitivity, factor = self._sensitivity, self._variance_factor

        def variance(rows: NewRows) -> np.ndarray:
            kriging = factor * self.surface.process.variance_at(rows.correlation, rows.basis)
            return kriging if sensitivity is None else kriging + sensitivity.variance(rows)

        return self._in_blocks(values, partial(self._imputed, variance=variance))

    def _in_blocks(
        self, values: np.ndarray, predict: Callable[[np.ndarray, int], Moments]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predict blocks of rows that need equally many imputations; return the mean and error."""
        warps, data = self.surface.structure.warps, self.surface.data
        counts = np.max([warp.count_imputations(values[:, j]) for j, warp in enumerate(warps)], 0)
        groups = [np.flatnonzero(counts == count) for count in np.unique(counts)]
        width = _TEMPORARIES * len(data)
        blocks = [group[rows] for group in groups for rows in row_slices(len(group), width)]
        mean, variance = np.empty((2, len(values)))

        def fill(block: np.ndarray) -> None:
            mean[block], variance[block] = predict(values[block], counts[block[0]])

        list(thread_map(fill, blocks))
        return data.center + data.scale * mean, data.scale * np.sqrt(variance)

    def _imputed(
        self,
        values: np.ndarray,
        count: int,
        variance: Callable[[NewRows], np.ndarray] | None = None,
    ) -> Moments:
        """Return the mean and variance over imputations of where the levels without rows lie."""
        means, variances = np.zeros((2, count, len(values)))
        for k, imputations in enumerate(_imputation_orders(count, values.shape[1])):
            rows = self.surface.correlate(values, imputations)
            means[k] = self.surface.process.mean_at(rows.correlation, rows.basis)
            if variance is not None:
                variances[k] = variance(rows)
        return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)

    def _sampled(self, values: np.ndarray, count: int) -> Moments:
        """Return the fitted mean, and its expected squared error under the posterior."""
        mean, squares = self._imputed(values, count)[0], np.zeros(len(values))
        orders = _imputation_orders(len(self._draws), values.shape[1])
        for draw, imputations in zip(self._draws, orders, strict=True):
            rows = draw.correlate(values, imputations)
            squares += self._variance_factor * draw.process.variance_at(
                rows.correlation, rows.basis
            )
            squares += (draw.process.mean_at(rows.correlation, rows.basis) - mean) ** 2
        return mean, squares / len(self._draws)


def _imputation_orders(count: int, n_inputs: int) -> list[tuple[int, ...]]:
    """Give each input its imputations in its own order, so that they do not move together."""
    orders = [np.random.default_rng(j).permutation(count) for j in range(n_inputs)]
    return list(zip(*orders, strict=True))
