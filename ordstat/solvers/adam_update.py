"""Adam's update rule, for every model that trains with it."""

import numpy as np

_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-8


class AdamMoments:
    """The running moments of the gradient, which turn each gradient into a step."""

    def __init__(self, like: np.ndarray) -> None:
        self._mean = np.zeros_like(like)
        self._square = np.zeros_like(like)
        self._count = 0

    def step(self, gradient: np.ndarray, learning_rate: float) -> np.ndarray:
        """Take in a gradient, and return the bias-corrected step to add to the parameters."""
        self._count += 1
        self._mean += (1 - _MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - _SQUARE_DECAY) * (gradient * gradient - self._square)
        spread = np.sqrt(self._square / (1 - _SQUARE_DECAY**self._count)) + _EPSILON
        return -learning_rate / (1 - _MEAN_DECAY**self._count) * self._mean / spread
