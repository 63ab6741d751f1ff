"""What a solver needs of a Hessian and of its factor, whatever their structure."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

_DAMPINGS = (1e-12, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 2, 10, 1e2, 1e4, 1e8)


class Factor(ABC):
    """A factor L of a positive definite matrix H = L L'.

    Each method takes a vector, or a matrix of column vectors.

    Attributes
    ----------
    damping : float
        The multiple of its diagonal that was added to make H positive definite, or 0.
    is_complete : bool
        False if an iteration gave up, so that a short step proves nothing.
    """

    damping: float
    is_complete: bool = True

    @abstractmethod
    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """Return L^-1 `gradient`."""

    @abstractmethod
    def unwhiten(self, step: np.ndarray) -> np.ndarray:
        """Return L^-T `step`, which takes a step from whitened coordinates to the parameters."""

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """Return H^-1 `gradient`."""
        return self.unwhiten(self.whiten(gradient))

    def approximation(self) -> "Factor":
        """Return a factor that whitens cheaply, where roughly is enough."""
        return self

    def for_step(
        self, gradient: np.ndarray, rows: np.ndarray, value: float, tolerance: float
    ) -> "Factor":
        """Return a factor that serves one Newton step, under constraints with these `rows`.

        A direct factor serves every step. An iterative one has yet to do its work, and judges
        how much is needed from the objective's `value` and the `tolerance` on the decrement.
        """
        return self


class Hessian(ABC):
    """A symmetric matrix. Two of the same structure can be added."""

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def __mul__(self, multiple: float) -> Self: ...

    @abstractmethod
    def __matmul__(self, vector: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def plus_diagonal(self, entries: np.ndarray) -> Self:
        """Add a diagonal matrix."""

    @abstractmethod
    def dense(self) -> np.ndarray:
        """Return the whole matrix."""

    @abstractmethod
    def factor(self, damping: float = 0.0) -> Factor | None:
        """Factorise, or return None if the matrix is not positive definite.

        `damping` adds that multiple of the diagonal's size, so that units do not matter.
        """

    def damped_factor(self) -> Factor | None:
        """Factorise with little more damping than it takes; None if entries are not finite."""
        if exact := self.factor():
            return exact
        for damping in _DAMPINGS:
            if self.factor(damping):
                # Barely enough would leave the matrix nearly singular.
                return self.factor(2 * damping)
        return None


def diagonal_sizes(diagonal: np.ndarray) -> np.ndarray:
    """Return the positive numbers that damping multiplies."""
    return np.where(diagonal == 0, 1.0, np.abs(diagonal))
