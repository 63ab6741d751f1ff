"""The error in a prediction that comes from having estimated the ranges, warps and noise.

On a small sample the usual kriging variance is too narrow, because it takes these as known.
The delta method adds ``g' I^-1 g``, for the predicted mean's gradient g and the information I.
Both follow from one quantity, the *drift*: how the surface moves with each parameter while its
weights and trend stand still. Refitting those takes back the part of the drift that kriging
can predict, and the rest is g. The average information is half the drift's generalised sum of
squares over the training rows.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import linalg

from ordstat.kriging.objective import Objective
from ordstat.kriging.surface import NewRows, Surface
from ordstat.kriging.warps import Warp
from ordstat.threads import row_slices

_STEP = 1e-5
# Where the data say nothing of a log parameter, its standard deviation is taken as 2.
_LEAST_INFORMATION = 0.25


class Sensitivity:
    """The delta method for a surface whose parameters a search found."""

    def __init__(self, surface: Surface) -> None:
        objective, free = Objective(surface.structure, surface.data), surface.parameters.free
        assert free is not None
        self._objective, self._free, self._surface = objective, free, surface
        process, values = surface.process, surface.data.values
        guesses = [0] * values.shape[1]
        self._trained = self._motions(values, guesses)
        drift = np.empty((len(values), len(free)))
        for rows in row_slices(len(values), len(values)):
            drift[rows] = self._drift(surface.relate(values[rows], guesses))
        # Where the noise is given, a larger variance means a smaller noise ratio.
        sign = -1 if surface.structure.noise == "given" else 1
        drift[:, objective.amplitude_slice] = (
            sign * (process.noise_ratio * process.weights)[:, None]
        )
        self._trend, self._weights, _ = process.regress(drift)
        sizes, axes = linalg.eigh(self._information(drift) + self._penalty_curvature())
        self._root = axes / np.sqrt(np.maximum(sizes, _LEAST_INFORMATION))

    def _information(self, drift: np.ndarray) -> np.ndarray:
        """Return the average information on the free numbers, allowing for the variance."""
        surface = self._surface
        # The variance scales the whole covariance, whose drift is the residual itself.
        *_, squares = surface.process.regress(np.column_stack([drift, surface.data.response]))
        joint = 0.5 * squares / surface.process.variance
        if surface.structure.noise == "given":  # the variance is then the free amplitude
            along = np.eye(len(joint), len(self._free))
            along[-1, self._objective.amplitude_slice] = 1
            return along.T @ joint @ along
        return joint[:-1, :-1] - np.outer(joint[-1, :-1], joint[-1, :-1]) / joint[-1, -1]

    def _penalty_curvature(self) -> np.ndarray:
        """Return the convex part of the penalty's Hessian."""
        sizes, axes = linalg.eigh(
            _derivative(lambda at: self._objective.penalty(at)[1], self._free)
        )
        return (axes * np.maximum(sizes, 0)) @ axes.T

    def _motions(
        self, values: np.ndarray, guesses: Sequence[int]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each input's coordinates, and their derivatives by its warp's free numbers."""
        motions = []
        for j, warp in enumerate(self._surface.structure.warps):
            distinct, row_of = np.unique(values[:, j], return_inverse=True)
            place = partial(_place, warp, distinct, guesses[j])
            free = self._free[self._objective.warp_slices[j]]
            motions.append((place(free)[row_of], _derivative(place, free)[row_of]))
        return motions

    def _drift(self, rows: NewRows) -> np.ndarray:
        structure, process = self._surface.structure, self._surface.process
        drift = np.zeros((len(rows.values), len(self._free)))
        weighted = rows.correlation * process.weights
        for j, (located, motion) in enumerate(self._motions(rows.values, rows.guesses)):
            size, own = self._surface.parameters.ranges[j], self._objective.warp_slices[j]
            trained, trained_motion = self._trained[j]
            for axis in range(located.shape[1]):
                difference = (located[:, axis, None] - trained[:, axis]) / size
                force = weighted * process.kernel.log_slope(difference)
                drift[:, j] -= np.einsum("ij,ij->i", force, difference)
                moved = force.sum(axis=1)[:, None] * motion[:, axis]
                drift[:, own] += (moved - force @ trained_motion[:, axis]) / size
            if j in structure.sloped:
                drift[:, own] += process.trend[1 + structure.sloped.index(j)] * motion[:, 0]
        return drift

    def gradient(self, rows: NewRows) -> np.ndarray:
        """Differentiate the mean at new rows by the free numbers."""
        return self._drift(rows) - rows.basis @ self._trend - rows.correlation @ self._weights

    def variance(self, rows: NewRows) -> np.ndarray:
        """Return the variance that the parameters' errors give the mean at new rows."""
        return ((self.gradient(rows) @ self._root) ** 2).sum(axis=1)


def _place(warp: Warp, values: np.ndarray, guess: int, free: np.ndarray) -> np.ndarray:
    return warp.place(values, warp.shape(free), guess)


def _derivative(function: Callable[[np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
    """Differentiate a cheap, well-scaled function by central differences, along a last axis."""
    derivative = np.empty((*function(at).shape, len(at)))
    for k, step in enumerate(_STEP * np.eye(len(at))):
        derivative[..., k] = (function(at + step) - function(at - step)) / (2 * _STEP)
    return derivative
