"""The covariance of the estimates, held as a square root.

Variances of predictions and contrasts are then sums of squares, which keep their digits where
a quadratic form in the matrix would cancel them away, as it does with a year and its square.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.problem import Problem, refuse_too_many
from ordstat.exceptions import CovarianceWarning, NotAvailableError, SeparationError, warn
from ordstat.inference.sampling import Sampling
from ordstat.linalg.arrow import Cholesky, upper_root
from ordstat.objective.blocks import MemoryBlocks


@dataclass(frozen=True, eq=False)
class Covariance:
    """The matrix ``root @ root.T``, plus the inverse of ``L @ L.T`` on the cut points.

    L is lower bidiagonal, and `chain` is its band. With it, nothing of size levels by levels
    exists until it is asked for.
    """

    root: np.ndarray
    chain: np.ndarray | None = None

    @cached_property
    def variances(self) -> np.ndarray:
        """The diagonal."""
        variances = np.einsum("ij,ij->i", self.root, self.root)
        if self.chain is not None:
            pivots, links = self.chain[0], self.chain[-1]
            # Each cut's variance is its own, 1 / pivot^2, plus a share of the next cut's.
            recurrence = np.array([np.ones(len(pivots)), -((links / pivots) ** 2)])
            own = lapack.dtbtrs(recurrence, pivots**-2.0, uplo="L", trans="T")[0]
            variances[-len(pivots) :] += own
        return variances

    def project(self, rows: np.ndarray) -> np.ndarray:
        """Return a square root of the covariance of ``rows @ params``."""
        if self.chain is None or not len(rows):
            return rows @ self.root
        cuts = lapack.dtbtrs(self.chain, rows[:, -self.chain.shape[1] :].T, uplo="L")[0]
        return np.hstack([rows @ self.root, cuts.T])

    def errors(self, rows: np.ndarray) -> np.ndarray:
        """Return the standard errors of ``rows @ params``."""
        return np.linalg.norm(self.project(rows), axis=1)

    def full_root(self) -> np.ndarray:
        """Return a square root of the whole matrix."""
        if self.chain is None:
            return self.root
        refuse_too_many(len(self.root), "The full covariance")
        return self.project(np.eye(len(self.root)))


def estimate_covariance(fit: Fit, sampling: Sampling, disp: bool = False) -> Covariance:
    """Return the covariance of the reported parameters, or raise `NotAvailableError`."""
    problem, point = fit.problem, fit.solution.point
    spec, layout, coordinates = problem.spec, problem.spec.layout, problem.coordinates
    if sampling.kind == "bootstrap":
        refit = partial(refit_replicate, problem, fit.params)
        return Covariance(bootstrap_root(problem, sampling, lambda rows: refit(rows).params, disp))
    factor = None if spec.is_hinge else fit.factor
    if factor is None or (factor.damping and spec.margin == "squared_hinge" and not fit.binds):
        raise NotAvailableError(
            "This fit has no curvature to give standard errors"
            + (" (the hinge has none)" if spec.is_hinge else "")
            + '. Fit with cov_type="bootstrap".'
        )
    is_plain = not (layout.freed or (factor.damping and fit.binds)) and spec.structure is None
    if sampling.kind == "nonrobust" and is_plain:
        common = factor.unwhiten(np.eye(layout.size, layout.n_common))
        chain = factor.band / coordinates.stretch(fit.params)[-1]
        return Covariance(coordinates.report_directions(point, common), chain)
    # Where only the constraints hold a parameter in place, its error is taken along them.
    held = fit.constraints.binding(point, fit.tie) if factor.damping else None
    return Covariance(
        coordinates.report_directions(point, point_root(problem, point, factor, sampling, held))
    )


def point_root(
    problem: Problem,
    point: np.ndarray,
    factor: Cholesky,
    sampling: Sampling,
    held: np.ndarray | None = None,
) -> np.ndarray:
    """Return a square root of the model-based or sandwich covariance, in solver coordinates."""
    size = len(point)
    refuse_too_many(size, f"The {sampling.kind} covariance")
    free = np.eye(size)
    if held is not None and len(held):
        free = linalg.null_space(factor.whiten(held.T).T)
    if sampling.kind != "nonrobust":
        scores = partial(problem.objective.row_loss.row_gradients, point)
        meat = sampling.meat(problem.blocks, scores, size, size)
        free = free @ square_root(free.T @ factor.whiten(factor.whiten(meat).T) @ free)
    return factor.unwhiten(free)


def square_root(matrix: np.ndarray) -> np.ndarray:
    """Return a square root, dropping negative eigenvalues and those that are only rounding."""
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-8 * values[-1]:
        warn(
            "The two-way clustered covariance is not positive semi-definite, so its negative "
            "eigenvalues were set to zero. One of the groupings probably has too few clusters.",
            CovarianceWarning,
        )
    kept = values > 1e-13 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


def refit_replicate(problem: Problem, start: np.ndarray, rows: MemoryBlocks) -> Fit:
    """Fit resampled rows, raising `NotAvailableError` if they don't determine every parameter."""
    assert rows.whole.levels is not None
    counts = np.bincount(rows.whole.levels, rows.whole.weights, len(problem.counts))
    if counts.all():
        fit = solve(replace(problem, blocks=rows, counts=counts), start=start)
        is_singular = fit.factor is not None and fit.factor.damping and not problem.spec.alpha
        if fit.solution.converged and not is_singular:
            return fit
    raise NotAvailableError


def bootstrap_root(
    problem: Problem,
    sampling: Sampling,
    estimate: Callable[[MemoryBlocks], np.ndarray],
    disp: bool = False,
) -> np.ndarray:
    """Return a square root of the covariance of `estimate` over the bootstrap's replicates."""
    draws = []
    for rows in sampling.replicates(problem.blocks, disp):
        try:
            draws.append(estimate(rows))
        except (NotAvailableError, SeparationError):
            continue
    failed = (
        f"{sampling.n_boot - len(draws)} of {sampling.n_boot} bootstrap replicates lost a level or "
        "a category, or were separated"
    )
    if len(draws) < max(sampling.n_boot / 2, 2):
        raise ValueError(f"{failed}. Merge rare levels and categories, or use another cov_type.")
    if len(draws) < sampling.n_boot:
        warn(f"{failed}, and were left out.", CovarianceWarning)
    deviations = (np.array(draws) - np.mean(draws, axis=0)) / np.sqrt(len(draws) - 1)
    return upper_root(deviations).T


def one_step(problem: Problem, params: np.ndarray, sampling: Sampling) -> tuple[np.ndarray, ...]:
    """Return one unconstrained Newton step from `params`, and a root of its covariance.

    Both are at the mean scale. A Wald test on them is the score test at `params`.
    """
    point = problem.coordinates.locate(params)
    here = problem.objective(point, 2)
    factor = here.hessian.factor() if np.isfinite(here.value) else None
    if factor is None:
        raise NotAvailableError("the information matrix is singular or indefinite there")
    root = point_root(problem, point, factor, sampling.analytic())
    report = problem.coordinates.at_mean_scale
    return report(point - factor.solve(here.gradient)), report(root)
