"""Predicting many rows, in blocks, with every source of error."""

from functools import cached_property

import numpy as np

from ordstat.kriging.sensitivity import Sensitivity
from ordstat.kriging.surface import Surface
from ordstat.threads import row_slices, thread_map

# Matrices of a block's rows by the observations that are held at once.
_TEMPORARIES = 4


class Predictor:
    """The mean of a surface at encoded rows, and its standard error."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface

    @cached_property
    def _sensitivity(self) -> Sensitivity | None:
        return None if self.surface.parameters.free is None else Sensitivity(self.surface)

    def __call__(self, values: np.ndarray, with_se: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean, and its standard error or else NaN, in the caller's units."""
        warps, data = self.surface.structure.warps, self.surface.data
        n_guesses = np.max([warp.guesses_needed(values[:, j]) for j, warp in enumerate(warps)], 0)
        groups = [np.flatnonzero(n_guesses == count) for count in np.unique(n_guesses)]
        width = _TEMPORARIES * len(data)
        blocks = [group[rows] for group in groups for rows in row_slices(len(group), width)]
        mean, variance = np.empty((2, len(values)))

        def fill(block: np.ndarray) -> None:
            mean[block], variance[block] = self._mixture(
                values[block], n_guesses[block[0]], with_se
            )

        list(thread_map(fill, blocks))
        return data.center + data.scale * mean, data.scale * np.sqrt(variance)

    def _mixture(
        self, values: np.ndarray, n_guesses: int, with_se: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance over guesses at where the levels without rows lie."""
        process = self.surface.process
        # Each input takes its guesses in its own order, so that they do not move together.
        orders = [np.random.default_rng(j).permutation(n_guesses) for j in range(values.shape[1])]
        means, variances = np.full((2, n_guesses, len(values)), np.nan)
        for k, guesses in enumerate(zip(*orders, strict=True)):
            rows = self.surface.relate(values, guesses)
            means[k] = process.mean_at(rows.correlation, rows.basis)
            if with_se:
                variances[k] = process.variance_at(rows.correlation, rows.basis)
            if with_se and self._sensitivity is not None:
                variances[k] += self._sensitivity.variance(rows)
        return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)
