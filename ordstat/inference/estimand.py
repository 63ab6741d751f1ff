"""Figures that are functions of the parameters, held with their Jacobian for the delta method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ordstat.covariance.matrix import Covariance


@dataclass(frozen=True, eq=False)
class Estimand:
    """An array of figures. `jacobian` has a first axis of parameters, and then their shape.

    A figure that is not estimable is NaN. One without a standard error has a NaN gradient.
    """

    value: np.ndarray
    jacobian: np.ndarray

    @classmethod
    def linear(cls, rows: np.ndarray, params: np.ndarray) -> "Estimand":
        """Make the figures ``rows @ params``."""
        return cls(rows @ params, rows.T)

    @classmethod
    def stack(cls, parts: Sequence["Estimand"]) -> "Estimand":
        """Join figures of one shape along a new first axis."""
        jacobians = np.stack([part.jacobian for part in parts], axis=1)
        return cls(np.stack([part.value for part in parts]), jacobians)

    @classmethod
    def concatenate(cls, parts: Sequence["Estimand"]) -> "Estimand":
        """Join lists of figures along their first axis."""
        jacobians = np.concatenate([part.jacobian for part in parts], axis=1)
        return cls(np.concatenate([part.value for part in parts]), jacobians)

    def __getitem__(self, position: int | np.ndarray) -> "Estimand":
        return Estimand(self.value[position], self.jacobian[:, position])

    def __add__(self, other: "Estimand") -> "Estimand":
        return Estimand(self.value + other.value, self.jacobian + other.jacobian)

    def __sub__(self, other: "Estimand") -> "Estimand":
        return Estimand(self.value - other.value, self.jacobian - other.jacobian)

    def __mul__(self, factors: float | np.ndarray) -> "Estimand":
        return Estimand(self.value * factors, self.jacobian * factors)

    def shifted(self, constant: float | np.ndarray) -> "Estimand":
        """Add something that does not depend on the parameters."""
        return Estimand(self.value + constant, self.jacobian)

    def mapped(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Estimand":
        """Apply a linear function that works along the last axes."""
        return Estimand(linear(self.value), linear(self.jacobian))

    def combined(self, weights: sparse.csr_array, axis: int = -1) -> "Estimand":
        """Replace the figures along an axis, counted from the last, by ``weights @`` them."""

        def multiply(values: np.ndarray) -> np.ndarray:
            values = values.swapaxes(0, axis)
            products = weights @ values.reshape(len(values), -1)
            return products.reshape(len(products), *values.shape[1:]).swapaxes(0, axis)

        return self.mapped(multiply)

    def root(self, covariance: Covariance) -> np.ndarray:
        """Return a square root of the figures' covariance, with a row for each, flattened."""
        return covariance.project(self.jacobian.reshape(len(self.jacobian), -1).T)

    def errors(self, covariance: Covariance | None) -> np.ndarray:
        """Return the standard errors, which are NaN without a covariance."""
        if covariance is None:
            return np.full(self.value.shape, np.nan)
        return np.linalg.norm(self.root(covariance), axis=1).reshape(self.value.shape)
