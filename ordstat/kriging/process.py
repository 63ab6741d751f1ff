"""A Gaussian process conditioned on its observations. It knows nothing of warps."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ordstat.kriging.kernels import Kernel

# Added to the correlations' diagonal, so that close rows leave it positive definite.
JITTER = 1e-10
_BLOCK_CELLS = 2**13
_BLOCK_COLUMNS = 8


class Process:
    """The process ``response ~ N(basis @ trend, variance * (R + diag(noise_ratio)))``.

    Parameters
    ----------
    kernel : Kernel
    points : ndarray
        The coordinates of each row, in units of range.
    basis : ndarray
        The trend's columns.
    response : ndarray
    noise_ratio : float or ndarray
        The variance of the noise, as a share of the process's.
    variance : float, optional
        By default it is profiled out.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: np.ndarray,
        basis: np.ndarray,
        response: np.ndarray,
        noise_ratio: float | np.ndarray,
        variance: float | None = None,
    ) -> None:
        self.kernel, self.points, self.noise_ratio = kernel, points, noise_ratio
        n_rows = len(points)
        # Only the lower triangle is ever read.
        self._correlation = np.zeros((n_rows, n_rows), order="F")
        for rows, columns in _lower_blocks(n_rows):
            self._correlation[rows, columns] = kernel.between(points[columns], points[rows]).T
        np.fill_diagonal(self._correlation, 1 + JITTER + noise_ratio)
        self._factor = linalg.cholesky(self._correlation, lower=True, check_finite=False)

        self._span, triangle = np.linalg.qr(self._solve(basis))
        # A trial step to the limits of two warps can make their columns of the basis equal.
        invert = np.linalg.inv if triangle.diagonal().all() else np.linalg.pinv
        self._trend_root = invert(triangle)
        self.trend, self.weights, squares = self.regress(response)
        self._squares = float(squares)
        self.variance = self._squares / n_rows if variance is None else variance

    def regress(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Krige columns: return their trend, their weights, and their residual sums of squares.

        Generalised least squares is ordinary least squares on whitened columns.
        """
        white = self._solve(columns)
        projection = self._span.T @ white
        residuals = white - self._span @ projection
        weights = self._solve(residuals, transposed=True)
        return self._trend_root @ projection, weights, residuals.T @ residuals

    def _solve(self, right: np.ndarray, transposed: bool = False) -> np.ndarray:
        return lapack.dtrtrs(self._factor, right, lower=True, trans=transposed)[0]

    def _inverse(self) -> np.ndarray:
        """Return the lower triangle of the inverse of ``R + diag(noise_ratio)``."""
        return lapack.dpotri(self._factor, lower=True)[0]

    @cached_property
    def loglike(self) -> float:
        """The log-likelihood, which is infinite if the trend leaves nothing to explain."""
        if self.variance == 0:
            return np.inf
        log_determinant = 2 * np.log(self._factor.diagonal()).sum()
        log_scale = len(self.points) * np.log(2 * np.pi * self.variance)
        return float(-0.5 * (log_scale + log_determinant + self._squares / self.variance))

    @property
    def trend_covariance(self) -> np.ndarray:
        """The covariance of the trend's coefficients."""
        return self.variance * self._trend_root @ self._trend_root.T

    def gradients(self) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Differentiate the log-likelihood.

        Returns
        -------
        by_points, by_basis : ndarray
        by_log_ratio : float
            For a common factor on `noise_ratio`.
        by_log_variance : float
            With `noise_ratio` held still.
        """
        points, inverse = self.points, self._inverse()
        scaled = self.weights / self.variance
        by_points = np.zeros_like(points)
        for rows, columns in _lower_blocks(len(points)):
            # The derivative by the log of each correlation.
            by_pair = np.outer(self.weights[columns], scaled[rows]) - inverse[rows, columns].T
            by_pair *= self._correlation[rows, columns].T
            by_pair[:, : len(by_pair)] = np.triu(by_pair[:, : len(by_pair)])  # each pair once
            for j in range(points.shape[1]):
                difference = points[columns, j, None] - points[rows, j]
                by_difference = by_pair * self.kernel.log_derivative(difference)
                by_points[columns, j] += by_difference.sum(axis=1)
                by_points[rows, j] -= by_difference.sum(axis=0)
        by_diagonal = 0.5 * (scaled * self.weights - inverse.diagonal())
        return (
            by_points,
            np.outer(scaled, self.trend),
            float(np.sum(by_diagonal * self.noise_ratio)),
            0.5 * (self._squares / self.variance - len(points)),
        )

    def mean_at(self, correlation: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Predict new rows from their correlations with the training rows, and their basis."""
        return basis @ self.trend + correlation @ self.weights

    def variance_at(self, correlation: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return the variance of `mean_at`'s error, the trend's uncertainty included."""
        white = self._solve(correlation.T)
        from_trend = basis @ self._trend_root - white.T @ self._span
        share = 1 - np.einsum("ij,ij->j", white, white) + (from_trend**2).sum(axis=1)
        return self.variance * np.maximum(share, 0)

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's error when the others predict it, and that error's variance."""
        from_trend = self._solve(self._span, transposed=True)
        precision = self._inverse().diagonal() - (from_trend**2).sum(axis=1)
        # A row that alone fixes a trend coefficient cannot be predicted without itself.
        precision[precision <= 1e-9 * (from_trend**2).sum(axis=1)] = np.nan
        return self.weights / precision, self.variance / precision


def _lower_blocks(n_rows: int) -> Iterator[tuple[slice, slice]]:
    """Cover the lower triangle with strips whose temporaries stay in cache."""
    width = max(_BLOCK_CELLS // n_rows, _BLOCK_COLUMNS)
    for first in range(0, n_rows, width):
        yield slice(first, None), slice(first, first + width)
