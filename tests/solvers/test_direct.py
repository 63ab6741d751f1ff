"""Each solver on small problems of its own, with answers from SciPy or by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from ordstat.linalg.dense import DenseHessian
from ordstat.solvers.adam import AdamSettings, adam
from ordstat.solvers.common import Evaluation
from ordstat.solvers.constraints import FOUND, Constraints
from ordstat.solvers.interior_point import interior_point
from ordstat.solvers.newton import newton, quasi_newton
from ordstat.solvers.statsmodels_optimizers import run_optimizer

SEEDS = st.integers(0, 2**16)


def free(size):
    return Constraints(np.empty((0, size)))


def least_squares(seed, size=4):
    """Return a matrix in awkward units, a target, and half their squared misfit plus one."""
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(12, size)) * 10.0 ** random.integers(-2, 3, size)
    target = random.normal(size=12)

    def function(point, order):
        misfit = matrix @ point - target
        hessian = DenseHessian(matrix.T @ matrix)
        return Evaluation(point, 1 + misfit @ misfit / 2, misfit @ matrix, hessian)

    return matrix, target, function


def rosenbrock(point, order):
    hessian = DenseHessian(optimize.rosen_hess(point))
    return Evaluation(point, 1 + optimize.rosen(point), optimize.rosen_der(point), hessian)


@pytest.mark.parametrize("start", [[-1.2, 1.0], [0.0, 3.0]], ids=["valley", "indefinite"])
def test_newton_descends_a_curved_valley(start):
    solution = newton(rosenbrock, rosenbrock(np.array(start), 2), free(2), 1e-16)
    assert solution.converged
    assert_allclose(solution.point, 1, atol=1e-8)
    assert (np.diff(solution.history) <= 1e-12).all()
    assert not newton(rosenbrock, rosenbrock(np.array(start), 2), free(2), 1e-16, 2).converged


def test_newton_backs_out_of_a_forbidden_region():
    def barrier(point, order):
        if point[0] <= 0:
            return Evaluation(point, np.inf, None, None)
        value = 2 + point[0] - np.log(point[0])
        return Evaluation(point, value, 1 - 1 / point, DenseHessian(np.diag(point**-2)))

    assert newton(barrier, barrier(np.array([9.0]), 2), free(1), 1e-18).point == pytest.approx(1)


@given(SEEDS, st.booleans())
def test_newton_keeps_to_constraints_listed_or_found(seed, is_listed):
    matrix, target, function = least_squares(seed)
    found = Constraints(np.empty((0, 4)), lambda point: np.eye(4)[point < -1e-10])
    constraints = Constraints(np.eye(4), labels="abcd") if is_listed else found
    solution = newton(function, function(np.ones(4), 2), constraints, 1e-16)
    expected = optimize.nnls(matrix, target)[0]
    assert_allclose(matrix @ solution.point, matrix @ expected, atol=1e-7)
    labels = np.array(list("abcd") if is_listed else [FOUND] * 4)
    assert constraints.binding_labels(solution.point, 1e-9) == set(labels[expected == 0])


@given(SEEDS)
def test_quasi_newton_gains_from_an_approximate_hessian(seed):
    matrix, target, function = least_squares(seed)
    start, gram = function(np.zeros(4), 1), matrix.T @ matrix
    factor = DenseHessian(gram + 0.05 * np.diag(gram.diagonal())).factor()
    least = function(np.linalg.lstsq(matrix, target, rcond=None)[0], 0).value
    solution = quasi_newton(function, start, factor, free(4), 1e-14)
    assert function(solution.point, 0).value - least < 0.05 * (start.value - least)


@given(SEEDS)
def test_adam_reaches_a_constrained_optimum_in_any_units(seed):
    matrix, target, function = least_squares(seed)
    least = function(optimize.nnls(matrix, target)[0], 0).value
    start = function(1 / np.linalg.norm(matrix, axis=0), 2)
    solution = adam(
        function,
        start,
        Constraints(np.eye(4)),
        AdamSettings(),
        lambda here, _: here.value < least + 1e-8,
        start.hessian,
    )
    assert solution.converged and solution.point.min() > -1e-8
    assert function(solution.point, 0).value == pytest.approx(least, abs=1e-8)


def test_statsmodels_optimizers_are_judged_by_the_callers_test():
    start = rosenbrock(np.array([-1.2, 1.0]), 2)
    for limit in (1 + 1e-10, 0.5):
        solution = run_optimizer(
            rosenbrock, start, "bfgs", 500, 1e-8, lambda here, _, x=limit: here.value < x, float
        )
        assert solution.converged == (limit > 1)
        assert_allclose(solution.point, 1, atol=1e-4)


@given(SEEDS)
def test_the_interior_point_method_solves_a_linear_programme(seed):
    random = np.random.default_rng(seed)
    matrix, constant, weights = (
        random.normal(size=(30, 3)),
        random.normal(size=30),
        random.random(30),
    )
    hinges = SimpleNamespace(
        weights=weights,
        constant=constant,
        smooth=lambda point: Evaluation(point, 0.0, np.zeros(3), DenseHessian(np.zeros((3, 3)))),
        apply=lambda point: matrix @ point,
        adjoint=lambda values: values @ matrix,
        gram=lambda values: DenseHessian(matrix.T * values @ matrix),
    )
    solution = interior_point(hinges, np.ones(3), np.eye(3))
    costs, rows = np.append(np.zeros(3), weights), np.hstack([matrix, -np.eye(30)])
    assert solution.converged and solution.point.min() > -1e-8
    assert solution.value == pytest.approx(optimize.linprog(costs, rows, -constant).fun, rel=1e-7)
