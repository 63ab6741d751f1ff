"""The score test, which needs only the fit under the hypothesis."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from ordstat.covariance.base import CovarianceEstimator, EstimatingEquations
from ordstat.covariance.sandwich import Sandwich, square_root
from ordstat.estimation.problem import Problem
from ordstat.exceptions import NotAvailableError
from ordstat.inference.hypotheses import ChiSquareTest, wald_statistic
from ordstat.inference.reference import Reference
from ordstat.linalg.dense import DenseHessian
from ordstat.objective.blocks import Block


def score_test(
    problem: Problem,
    params: np.ndarray,
    restrictions: np.ndarray,
    estimator: CovarianceEstimator,
    reference: Reference,
) -> ChiSquareTest:
    """Test ``restrictions @ params = 0`` at `params`, the fit that meets them.

    The scores are those of the restricted directions, less their regression on the others'
    (Neyman's C(alpha)). The information is the expected one, since the observed information of
    a sparse table is far too noisy away from its own optimum. A direction that the free ones
    can imitate, as a scale term can a freed dummy, loses its degree of freedom.
    """
    coordinates, objective = problem.coordinates, problem.objective
    point = coordinates.locate(params)
    information = objective.information(point).dense()
    units = 1 / np.sqrt(np.abs(information.diagonal()).clip(1e-300))
    information *= np.outer(units, units)
    rows = restrictions @ coordinates.moves_at_mean_scale(np.diag(units))
    _, values, vectors = linalg.svd(rows / linalg.norm(rows, axis=1, keepdims=True).clip(1e-300))
    tested, free = np.split(vectors.T, [np.count_nonzero(values > 1e-10 * values[0])], axis=1)
    factor = DenseHessian(free.T @ information @ free).factor()
    if factor is None:
        raise NotAvailableError("the information matrix is singular there")
    efficient = tested - free @ factor.solve(free.T @ information @ tested)
    values, vectors = np.linalg.eigh(efficient.T @ information @ efficient)
    if not (kept := values > 1e-11).any():
        raise NotAvailableError("the model's other terms already allow for it")
    whitening = (efficient @ (vectors[:, kept] / np.sqrt(values[kept]))).T * units
    scores = partial(combined_scores, whitening, partial(objective.row_loss.row_gradients, point))
    equations = EstimatingEquations(problem.blocks, scores, len(point), free.shape[1])
    return whitened_score_test(
        whitening @ objective(point, 1).gradient, equations, estimator, reference
    )


def combined_scores(rows: np.ndarray, scores: Callable, block: Block) -> np.ndarray:
    """Return some combinations of each row's scores."""
    return rows @ scores(block)


def whitened_score_test(
    total: np.ndarray,
    equations: EstimatingEquations,
    estimator: CovarianceEstimator,
    reference: Reference,
) -> ChiSquareTest:
    """Test that summed scores, whose model-based covariance is the identity, have mean zero."""
    sandwich, statistic, df = estimator.linearized(), float(total @ total), len(total)
    if isinstance(sandwich, Sandwich):
        meat = sandwich.centred_meat(equations, total)
        statistic, df = wald_statistic(total, square_root(meat))
    return ChiSquareTest(statistic, reference.wald_pvalue(statistic, df), df)
