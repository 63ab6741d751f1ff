"""The posterior of the ranges, warps and noise, for intervals on few rows.

Few rows leave the likelihood flat, skewed or with several modes: the same rows may be a smooth
surface with noise, or a rough one without. No expansion about one optimum sees that.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordstat.kriging.kernels import KERNELS
from ordstat.kriging.objective import Objective
from ordstat.kriging.process import JITTER
from ordstat.kriging.smc import sample_posterior
from ordstat.kriging.surface import Surface
from ordstat.threads import serial_blas

_DRAWS = 64
# An inverse range is exponential, with a rate of this times the root of the number of inputs.
_INVERSE_RANGE_RATE = 0.4
# The scales of half-Cauchy priors: on the noise's standard deviation over the process's, or,
# where the noise is given, on that of the standardised process.
_AMPLITUDE_SCALES = {"estimated": 0.1, "given": 1.0, "zero": 1.0}
# Beyond this, the normal distribution function rounds to 1.
_LARGEST_SCORE = 8.0
_BLOCK_CELLS = 2**14


@dataclass(frozen=True)
class Posterior:
    """The posterior of an objective's free parameters.

    The trend has a flat prior and is integrated out, as is the log variance unless the noise is
    given. The other priors do not depend on the strength of the fit's penalty.
    """

    objective: Objective

    def surfaces(self) -> list[Surface]:
        """Condition on the data at each of some draws.

        Returns
        -------
        list of Surface
            Equally weighted surfaces.
        """
        objective = self.objective
        with serial_blas():
            scores = sample_posterior(
                lambda scores: self.loglike(self.from_normal(scores)), len(objective.bounds), _DRAWS
            )
            return [
                Surface(objective.structure, objective.data, objective.parameters(free))
                for free in self.from_normal(scores)
            ]

    def from_normal(self, scores: np.ndarray) -> np.ndarray:
        """Turn standard normal vectors into draws from the prior.

        Parameters
        ----------
        scores : ndarray
            A vector in each row.

        Returns
        -------
        ndarray
            The free parameters of each row, within their bounds.
        """
        objective, data = self.objective, self.objective.data
        warps = objective.structure.warps
        scores = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        exponential = -special.log_ndtr(-scores[:, : len(warps)])
        half_cauchy = np.tan(np.pi / 2 * special.ndtr(scores[:, objective.amplitude_slice]))
        parts = [
            np.log(_INVERSE_RANGE_RATE * np.sqrt(len(warps)) / exponential),
            2 * np.log(_AMPLITUDE_SCALES[objective.structure.noise] * half_cauchy),
            *(
                warp.from_normal(scores[:, at], data.values[:, j], data.response)
                for j, (warp, at) in enumerate(zip(warps, objective.warp_slices, strict=True))
            ),
        ]
        return np.hstack(parts).clip(*objective.bounds.T)

    def loglike(self, free: np.ndarray) -> np.ndarray:
        """Evaluate the restricted log-likelihood, up to a constant, at many points at once.

        Parameters
        ----------
        free : ndarray
            Free parameters, a vector in each row.

        Returns
        -------
        ndarray
            A value for each row.
        """
        structure, data = self.objective.structure, self.objective.data
        parameters = self.objective.parameters(free)
        located = [
            np.broadcast_to(
                warp.locate(data.values[:, j], parameters.shapes[j]),
                (len(free), len(data), warp.n_coordinates),
            )
            for j, warp in enumerate(structure.warps)
        ]
        points = np.dstack(
            [each / parameters.ranges[:, j, None, None] for j, each in enumerate(located)]
        )
        basis = structure.basis(located)
        columns = np.dstack([basis, np.tile(data.response, (len(free), 1))])
        amplitude = parameters.amplitude.sum(axis=1, keepdims=True)
        noise_ratio = data.noise / amplitude if structure.noise == "given" else amplitude

        log_determinant, white = np.empty(len(free)), np.empty_like(columns)
        size = max(2 * _BLOCK_CELLS // len(data) ** 2, 1)
        for first in range(0, len(free), size):
            at = slice(first, first + size)
            log_determinant[at], white[at] = self._whiten(points[at], noise_ratio[at], columns[at])
        lengths = _orthogonal_lengths(white)
        # The basis moves with the warps, and dividing by its own lengths keeps its scale out.
        log_determinant += 2 * np.log(lengths[:, :-1] / _orthogonal_lengths(basis)).sum(axis=1)
        squares, df = lengths[:, -1] ** 2, len(data) - basis.shape[-1]
        if structure.noise == "given":
            variance = amplitude[:, 0]
            return -0.5 * (log_determinant + df * np.log(variance) + squares / variance)
        return -0.5 * (log_determinant + df * np.log(squares))

    def _whiten(
        self, points: np.ndarray, noise_ratio: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each correlation matrix's log-determinant, and its factor's solve of `columns`."""
        n_draws, n_rows, n_columns = columns.shape
        kernel, is_below = (
            KERNELS[self.objective.structure.kernel],
            np.tri(n_rows, k=-1, dtype=bool),
        )
        below, above = is_below.nonzero()
        correlation = np.ones((n_draws, len(below)))
        for coordinate in np.moveaxis(points, -1, 0):
            correlation *= kernel.correlation(coordinate[:, below] - coordinate[:, above])
        # NumPy has no stacked triangular solve. But with the columns as a border, the Cholesky
        # factor holds the solve; the corner only has to keep the matrix positive definite.
        bordered = np.zeros((n_draws, n_rows + n_columns, n_rows + n_columns))
        rows = np.arange(n_rows)
        bordered[:, below, above] = correlation
        bordered[:, rows, rows] = 1 + JITTER + noise_ratio
        bordered[:, n_rows:, :n_rows] = columns.swapaxes(1, 2)
        bordered[:, n_rows:, n_rows:] = 1e30 * np.eye(n_columns)
        factor = np.linalg.cholesky(bordered)
        log_determinant = 2 * np.log(factor[:, rows, rows]).sum(axis=1)
        return log_determinant, factor[:, n_rows:, :n_rows].swapaxes(1, 2)


def _orthogonal_lengths(columns: np.ndarray) -> np.ndarray:
    """Return the length of what each column adds to those before it, for a stack of matrices."""
    return np.abs(np.linalg.qr(columns, mode="r")).diagonal(axis1=1, axis2=2)
