"""Correlation functions of one coordinate. A kernel is their product over coordinates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_ROOT_3, _ROOT_5 = math.sqrt(3), math.sqrt(5)


@dataclass(frozen=True)
class Kernel:
    """A correlation and the derivative of its log, as functions of a signed difference."""

    correlation: Callable[[np.ndarray], np.ndarray]
    log_derivative: Callable[[np.ndarray], np.ndarray]

    def between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Correlate each row of `left` with each row of `right`, both in units of range."""
        product = self.correlation(left[:, :1] - right[:, 0])
        for j in range(1, left.shape[1]):
            product *= self.correlation(left[:, j, None] - right[:, j])
        return product


def _matern5_2(difference: np.ndarray) -> np.ndarray:
    d = _ROOT_5 * np.abs(difference)
    return (1 + d * (1 + d * (1 / 3))) * np.exp(-d)


def _matern5_2_log_derivative(difference: np.ndarray) -> np.ndarray:
    d = _ROOT_5 * np.abs(difference)
    linear = 1 + d
    return -5 * difference * linear / (3 * linear + d * d)


def _matern3_2(difference: np.ndarray) -> np.ndarray:
    d = _ROOT_3 * np.abs(difference)
    return (1 + d) * np.exp(-d)


KERNELS = {
    "matern5_2": Kernel(_matern5_2, _matern5_2_log_derivative),
    "matern3_2": Kernel(_matern3_2, lambda h: -3 * h / (1 + _ROOT_3 * np.abs(h))),
    "gauss": Kernel(lambda h: np.exp(-0.5 * h * h), np.negative),
    "exp": Kernel(lambda h: np.exp(-np.abs(h)), lambda h: -np.sign(h)),
}
