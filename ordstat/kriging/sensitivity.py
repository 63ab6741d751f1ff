"""The error in a prediction that comes from having estimated the ranges, warps and noise.

The usual kriging variance is too small, because it takes these as known. The delta method adds
``g' I^-1 g``, for the predicted mean's gradient g and the information I. Both follow from the
partial derivatives of the mean by the parameters, with its weights and trend held fixed: g is
their residual after kriging, and the average information is half their generalised sum of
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
        imputations = [0] * values.shape[1]
        self._trained = self._warp_jacobians(values, imputations)
        partials = np.empty((len(values), len(free)))
        for rows in row_slices(len(values), len(values)):
            partials[rows] = self._partials(surface.correlate(values[rows], imputations))
        # Where the noise is given, a larger variance means a smaller noise ratio.
        sign = -1 if surface.structure.noise == "given" else 1
        partials[:, objective.amplitude_slice] = (
            sign * (process.noise_ratio * process.weights)[:, None]
        )
        self._trend, self._weights, _ = process.regress(partials)
        sizes, axes = linalg.eigh(self._information(partials) + self._penalty_curvature())
        self._root = axes / np.sqrt(np.maximum(sizes, _LEAST_INFORMATION))

    def _information(self, partials: np.ndarray) -> np.ndarray:
        """Return the average information on the free parameters, allowing for the variance."""
        surface = self._surface
        # The variance scales the whole covariance, so its partial is the residual itself.
        *_, squares = surface.process.regress(np.column_stack([partials, surface.data.response]))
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

    def _warp_jacobians(
        self, values: np.ndarray, imputations: Sequence[int]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each input's coordinates, and their derivatives by its warp's free parameters."""
        jacobians = []
        for j, warp in enumerate(self._surface.structure.warps):
            distinct, row_of = np.unique(values[:, j], return_inverse=True)
            place = partial(_place, warp, distinct, imputations[j])
            free = self._free[self._objective.warp_slices[j]]
            jacobians.append((place(free)[row_of], _derivative(place, free)[row_of]))
        return jacobians

    def _partials(self, rows: NewRows) -> np.ndarray:
        structure, process = self._surface.structure, self._surface.process
        partials = np.zeros((len(rows.values), len(self._free)))
        weighted = rows.correlation * process.weights
        jacobians = self._warp_jacobians(rows.values, rows.imputations)
        for j, (located, jacobian) in enumerate(jacobians):
            size, own = self._surface.parameters.ranges[j], self._objective.warp_slices[j]
            trained, trained_jacobian = self._trained[j]
            for axis in range(located.shape[1]):
                difference = (located[:, axis, None] - trained[:, axis]) / size
                by_difference = weighted * process.kernel.log_derivative(difference)
                partials[:, j] -= np.einsum("ij,ij->i", by_difference, difference)
                moved = by_difference.sum(axis=1)[:, None] * jacobian[:, axis]
                partials[:, own] += (moved - by_difference @ trained_jacobian[:, axis]) / size
            if j in structure.sloped:
                partials[:, own] += process.trend[1 + structure.sloped.index(j)] * jacobian[:, 0]
        return partials

    def gradient(self, rows: NewRows) -> np.ndarray:
        """Differentiate the mean at new rows by the free parameters."""
        return self._partials(rows) - rows.basis @ self._trend - rows.correlation @ self._weights

    def variance(self, rows: NewRows) -> np.ndarray:
        """Return the variance that the parameters' errors give the mean at new rows."""
        return ((self.gradient(rows) @ self._root) ** 2).sum(axis=1)


def _place(warp: Warp, values: np.ndarray, imputation: int, free: np.ndarray) -> np.ndarray:
    return warp.place(values, warp.shape(free), imputation)


def _derivative(function: Callable[[np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
    """Differentiate a cheap, well-scaled function by central differences, along a last axis."""
    derivative = np.empty((*function(at).shape, len(at)))
    for k, step in enumerate(_STEP * np.eye(len(at))):
        derivative[..., k] = (function(at + step) - function(at - step)) / (2 * _STEP)
    return derivative
