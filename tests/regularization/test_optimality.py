"""Penalised fits meet their optimality conditions, which are checked from the definitions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ordstat import GeneralizedOrdinalModel as Model
from ordstat.formula.api import ordinal
from tests.regularization.reference import (
    least_objective,
    logit_gradient,
    predictor,
    row_losses,
    simulate,
    violation,
)
from tests.simulated import LINKS, jacobian

pytestmark = pytest.mark.filterwarnings(
    "ignore::ordstat.exceptions.CrossingWarning",
    "ignore::ordstat.exceptions.TiedCutsWarning",
    "ignore::ordstat.exceptions.RegularizationWarning",
)
GLMNET = json.loads(
    (Path(__file__).parents[2] / "validation/reference/elastic_net.json").read_text()
)
FAMILIES = [
    *({"link": link} for link in LINKS),
    {"loss": "continuation_ratio"},
    {"loss": "backward_continuation_ratio", "link": "probit"},
    {"loss": "adjacent_category"},
    {"loss": "all_threshold"},
    {"loss": "all_threshold", "margin": "squared_hinge"},
    {"loss": "immediate_threshold"},
]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda each: "-".join(each.values()))
@pytest.mark.parametrize(("l1_ratio", "n_freed"), [(0, 3), (0.5, 3), (1, 0), (1, 3)])
def test_every_smooth_loss(family, l1_ratio, n_freed):
    y, x = simulate()
    random = np.random.default_rng(1)
    w, offset = random.integers(1, 4, len(y)), random.normal(size=len(y)) / 3
    v = np.array([1, 0, 2, 400, 5, 0.3, 1, 6])
    options = {"free_features": list(range(8 - n_freed, 8)), "freq_weights": w, "offset": offset}
    model = Model(y, x, alpha=4, l1_ratio=l1_ratio, penalty_weights=v, **options, **family)
    result = model.fit()

    def loss(params):
        return w @ row_losses(predictor(params, x, 3, n_freed, offset=offset), y, **family)

    l1, l2, params = 4 * l1_ratio * v, 4 * (1 - l1_ratio) * v, result.params
    assert result.converged
    assert violation(params, jacobian(loss, params, 1e-6), l1, l2, 3, n_freed) < 1e-4
    assert (params == 0).any() == (l1_ratio > 0)
    assert_allclose(result.estimates.loss, loss(params))


def test_scale_terms_are_not_penalised():
    y, x = simulate(300)
    s = np.random.default_rng(2).normal(size=300)
    params = Model(y, x, exog_scale=s, alpha=15, l1_ratio=1, free_features=[7]).fit().params
    gradient = jacobian(lambda b: row_losses(predictor(b, x, 3, 1, s), y).sum(), params)
    assert violation(params, gradient, np.full(8, 15), np.zeros(8), 3, 1) < 1e-5


@pytest.mark.parametrize("n_levels", [2, 3, 4, 5])
def test_freed_columns_become_zero_shared_or_stay_freed(n_levels):
    y, x = simulate(400, 5, n_levels)
    x[:, 2] += 1.5 * (y == 0)
    result = Model(y, x, alpha=25, l1_ratio=1, free_features="all").fit()
    k = n_levels - 1
    gradient = jacobian(lambda b: row_losses(predictor(b, x, k, 5), y).sum(), result.params)
    assert violation(result.params, gradient, np.full(5, 25), np.zeros(5), k, 5) < 1e-5
    slopes = result.params[:-k].reshape(5, k)
    assert slopes[0, 0] > 0 and np.ptp(slopes[0]) == 0 and not slopes[4].any()
    assert (np.ptp(slopes[2]) > 0) == (k > 1)


def semi_parallel_sizes(n_freed, n_cuts):
    """For variables that are the freed slopes, the cuts, and then each column's common slope."""
    n = n_freed * n_cuts
    departures = np.hstack([np.eye(n, n + n_cuts), -np.repeat(np.eye(n_freed), n_cuts, 0)])
    return np.vstack([departures, np.eye(n_freed, n + n_cuts + n_freed, n + n_cuts)])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["cumulative_link", "all_threshold"])
def test_without_crossing(seed, loss):
    y, x = simulate(60, 3, seed=seed)
    x[:, 1] = np.where(y == 1, x[:, 1] - 2, x[:, 1])
    options = {"alpha": 0.4, "l1_ratio": 1, "free_features": "all", "loss": loss}
    assert Model(y, x, **options).fit().crossing_rate > 0
    result = Model(y, x, allow_crossing=False, **options).fit()
    start = np.r_[np.zeros(9), -1, 0, 1, np.zeros(3)]
    gaps = jacobian(lambda v: np.diff(predictor(v[:12], x, 3, 3)).ravel(), start)
    least = least_objective(
        lambda v: row_losses(predictor(v[:12], x, 3, 3), y, loss).sum(),
        start,
        0.4 * semi_parallel_sizes(3, 3),
        gaps,
    )
    assert result.converged and not result.crossing_rate
    assert_allclose(result.objective, least, atol=1e-6)


def test_threshold_structure():
    y, x = simulate(100, 5, 5)
    result = Model(y, x, alpha=6, l1_ratio=1, threshold_structure="equidistant").fit()
    least = least_objective(
        lambda v: row_losses(predictor(v, x, 4), y).sum(),
        np.r_[np.zeros(5), -1.5, -0.5, 0.5, 1.5],
        6 * np.eye(5, 9),
        equalities=np.diff(np.eye(9)[5:], 2, axis=0),
    )
    assert_allclose(result.objective, least, atol=1e-6)
    assert (result.params == 0).any()


@pytest.mark.parametrize("weight", [0, 1])
def test_monotone_terms(weight):
    y, x = simulate(150, 3)
    grade = np.digitize(-x[:, 0] + 3 * np.sin(3 * x[:, 0]), [-3, -1.5, 0, 1.5])
    frame = pd.DataFrame({"y": y, "grade": grade, "b": x[:, 1]})
    options = {"alpha": 2, "l1_ratio": 1, "penalty_weights": {"grade": weight}}
    result = ordinal("y ~ mo(grade) + b", frame, **options).fit()
    steps = np.column_stack([grade[:, None] >= np.arange(1, 5), frame.b])
    least = min(
        least_objective(
            lambda v: row_losses(predictor(v, steps, 3), y).sum(),
            np.r_[np.zeros(5), -1, 0, 1],
            2 * np.eye(5, 8)[0 if weight else 4 :],
            direction * np.eye(4, 8),
        )
        for direction in (1, -1)
    )
    assert_allclose(result.objective, least, atol=1e-6)


def assert_path_is_optimal(path, x, y, l1_ratio, units):
    assert path.converged.all()
    for alpha, params in zip(path.alphas, np.asarray(path.params), strict=True):
        gradient, p = logit_gradient(params, x, y), x.shape[1]
        gradient[:p] /= units
        standard = np.append(params[:p] * units, params[p:])
        l1, l2 = np.full(p, alpha * l1_ratio), np.full(p, alpha * (1 - l1_ratio))
        assert violation(standard, gradient, l1, l2, y.max()) < 2e-4


@pytest.mark.parametrize("l1_ratio", [0, 0.2, 1])
def test_more_columns_than_rows_some_of_them_equal(l1_ratio):
    y, x = simulate(40, 150)
    x = np.column_stack([x, x[:, :5], -3 * x[:, :2]])
    path = Model(y, x, l1_ratio=l1_ratio).regularization_path(n_alphas=12)
    assert_path_is_optimal(path, x, y, l1_ratio, x.std(axis=0))


@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
def test_sparse_columns_past_the_size_of_a_dense_face(l1_ratio):
    random = np.random.default_rng(0)
    x = sparse.random_array((2_500, 6_000), density=0.002, format="csr", rng=random)
    y = np.digitize(x @ random.normal(size=6_000) + random.logistic(size=2_500), [-1, 1])
    path = Model(y, x, l1_ratio=l1_ratio).regularization_path([0.8, 0.3], standardize=False)
    assert path.n_selected[-1] > 1_000
    assert_path_is_optimal(path, x, y, l1_ratio, np.ones(6_000))


def test_a_term_with_many_categories():
    random = np.random.default_rng(0)
    g, z = np.arange(9_000) % 1_500, random.normal(size=9_000)
    y = np.digitize(z + random.normal(size=1_500)[g] + random.logistic(size=9_000), [-1, 1])
    model = ordinal("y ~ C(g) + z", {"y": y, "g": g, "z": z}, l1_ratio=0.9)
    path = model.regularization_path([2, 0.3], standardize=False)
    x = sparse.hstack([sparse.eye_array(1_500, format="csr")[g][:, 1:], z[:, None]], "csr")
    assert 0 < path.n_selected[0] < 1_000 < path.n_selected[1] < 1_500
    assert_path_is_optimal(path, x, y, 0.9, np.ones(1_500))


@pytest.mark.parametrize("name", GLMNET["cases"])
def test_two_levels_equal_glmnet(anes, name):
    case, formula = GLMNET["cases"][name], "vote ~ " + " + ".join(GLMNET["columns"])
    options = dict(case["options"])
    standardize = options.pop("standardize")
    model = ordinal(formula, anes, **options)
    n, folds = model.nobs, np.arange(1, len(anes) + 1) % 4
    path = model.regularization_path(
        n * np.array(GLMNET["lambda"]), cv=folds, standardize=standardize
    )
    assert_allclose(path.params.iloc[:, :-1], case["slopes"], atol=1e-7)
    assert_array_equal(path.params.iloc[:, :-1] == 0, np.equal(case["slopes"], 0))
    assert_allclose(-path.params.iloc[:, -1], case["intercepts"], atol=1e-6)
    assert_allclose(path.cv_loss, case["cv_loss"], atol=1e-6)
    assert_allclose(path.cv_se, case["cv_se"], atol=1e-6)
    chosen = path.best.model.alpha, path.best_1se.model.alpha
    assert_allclose(chosen, [n * case["lambda_min"], n * case["lambda_1se"]])
    if model.l1_ratio:
        largest = model.regularization_path(n_alphas=1, standardize=standardize).alphas
        assert_allclose(largest, n * case["lambda_max"], rtol=1e-6)


@given(st.integers(0, 1_000), st.sampled_from([0, 0.5, 1]), st.sampled_from([None, "all"]))
def test_units_origins_row_order_and_reversed_levels_do_not_matter(seed, l1_ratio, freed):
    y, x = simulate(80, 4, seed=seed)
    random = np.random.default_rng(seed)
    units, rows = 10 ** random.uniform(-6, 6, 4), random.permutation(80)
    moved = (x + 10 ** random.uniform(0, 6, 4)) * units
    options = {"alpha": 3, "l1_ratio": l1_ratio, "standardize": True, "free_features": freed}
    first, second = Model(y, x, **options).fit(), Model(-y[rows], moved[rows], **options).fit()
    assert first.converged and second.converged
    slopes = -second.effective_coefficients.to_numpy()[::-1] * units
    assert_allclose(slopes, first.effective_coefficients, atol=1e-6)
    assert_array_equal(slopes == 0, first.effective_coefficients == 0)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_frequency_weights_repeat_rows_and_sampling_weights_have_no_unit(l1_ratio):
    y, x = simulate()
    w = np.random.default_rng(0).integers(1, 4, len(y))
    options = {"alpha": 5, "l1_ratio": l1_ratio, "standardize": True}
    repeated = Model(y.repeat(w), x.repeat(w, axis=0), **options).fit()
    assert_allclose(Model(y, x, freq_weights=w, **options).fit().params, repeated.params, atol=1e-8)
    small, large = (Model(y, x, sampling_weights=u * w, **options).fit() for u in (1e-4, 1e5))
    assert_allclose(small.params, large.params, atol=1e-8)


def test_one_far_row_does_not_stall_a_weak_penalty():
    y, x = simulate(30, 25, 5, seed=210)
    x[0, 0] = 1e4
    result = Model(y, x, alpha=0.0036, l1_ratio=0.5, loss="adjacent_category").fit()
    costs = np.full(25, 0.0018)
    assert result.converged
    assert violation(result.params, -result.model.score(result.params), costs, costs, 4) < 1e-5
