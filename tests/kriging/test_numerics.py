"""The likelihood, its gradient and the predictions, against independent computations."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from ordstat import WarpedKriging
from ordstat.kriging.kernels import KERNELS
from ordstat.kriging.objective import Objective
from ordstat.kriging.predictor import Predictor
from ordstat.kriging.sensitivity import Sensitivity
from ordstat.kriging.surface import Surface

PEER = json.loads((Path(__file__).parents[2] / "validation/reference/libkriging.json").read_text())
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize("case", PEER["cases"], ids=lambda case: case["options"]["kernel"])
def test_agrees_with_libkriging_at_fixed_parameters(case):
    model = WarpedKriging(PEER["endog"], PEER["exog"], **case["options"])
    prediction = model.fit_fixed(case["params"]).get_prediction(PEER["new"])
    assert_allclose(model.loglike(case["params"]), case["llf"], rtol=0, atol=1e-8)
    assert_allclose(prediction.predicted, case["mean"], rtol=0, atol=1e-8)
    assert_allclose(prediction.se, case["sd"], rtol=0, atol=1e-8)


def test_likelihood_with_estimated_noise_is_a_normal_density(draw, fit):
    data = draw(150)  # enough rows for several blocks
    result = fit(data, kernel="gauss", warping={"x": "none"})
    params, position = result.params, result.level_positions["grade"].to_numpy()[data.level]
    x = data.x.to_numpy() / np.ptp(data.x) / params["range[x]"]
    s = position / params["range[grade]"]
    covariance = result.variance * np.exp(-((x[:, None] - x) ** 2 + (s[:, None] - s) ** 2) / 2)
    covariance += result.noise_variance * np.eye(150)
    residuals = data.y - result.trend.loc["const", "coef"]
    assert_allclose(result.llf, stats.multivariate_normal.logpdf(residuals, cov=covariance))
    assert_allclose(result.trend["std err"], np.linalg.inv(covariance).sum() ** -0.5, rtol=1e-6)


def test_the_objective_is_finite_where_warps_make_the_trend_singular():
    exog = np.array([[0, 1, 2, 3, 4, 5], [0, 3, 1, 5, 2, 4]]).T
    model = WarpedKriging(np.sin(np.arange(6)), exog, trend="linear")
    objective = Objective(model.structure, model.observations)
    free = objective.start(0)
    free[objective.n_scales :] = [8, -800, 8, -800]  # both warps are 0 at every row
    value, gradient = objective(free)
    assert np.isfinite([value, *gradient]).all()


@st.composite
def objectives(draw):
    """Draw an objective with every warp, one ordinal level absent, and a point in it."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n_rows = draw(st.sampled_from([20, 110]))
    levels = np.resize([0, 1, 3, 4], n_rows), rng.permutation(n_rows) % 4
    exog = np.column_stack([rng.random((n_rows, 2)), *levels])
    with pytest.warns(match="no rows at 2"):
        model = WarpedKriging(
            rng.normal(size=n_rows),
            exog,
            ["kumaraswamy", "none", "ordinal(5)", "categorical(4, 2)"],
            draw(st.sampled_from(list(KERNELS))),
            trend=draw(st.sampled_from(["constant", "linear"])),
            noise=draw(st.sampled_from([None, 0, np.linspace(0, 0.5, n_rows)])),
        )
    objective = Objective(model.structure, model.observations)
    free = rng.normal(0, 0.4, len(objective.bounds))
    free[:4] -= 1.5  # short ranges keep the differences accurate
    return objective, free


def differences(function, at):
    steps = 1e-6 * np.eye(len(at))
    return np.transpose([(function(at + step) - function(at - step)) / 2e-6 for step in steps])


@quick
@given(objectives())
def test_gradient_matches_finite_differences(drawn):
    objective, free = drawn
    expected = differences(lambda moved: objective(moved)[0], free)
    assert_allclose(objective(free)[1], expected, atol=1e-5 * np.abs(expected).max())


@quick
@given(objectives().filter(lambda drawn: drawn[0].structure.trend == "constant"))
def test_sensitivity_of_the_mean_matches_finite_differences(drawn):
    objective, free = drawn
    new = np.array([[0.3, 0.6, 1, 2], [1.2, -0.1, 3, 0]])

    def surface(moved):
        return Surface(objective.structure, objective.data, objective.parameters(moved))

    rows = surface(free).correlate(new, [0, 0, 0, 0])
    gradient = objective.data.scale * Sensitivity(surface(free)).gradient(rows)
    expected = differences(lambda moved: Predictor(surface(moved)).mean(new), free)
    assert_allclose(gradient, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("trend", ["constant", "linear"])
def test_leave_one_out_equals_refitting_without_the_row(data, fit, trend):
    data["noise"] = np.linspace(0.001, 0.01, 40)
    result = fit(data, trend=trend, noise="noise")
    table = result.leave_one_out()
    for row in (0, 7, 20):  # none is an extreme x, so the scaling stays
        others = WarpedKriging.from_formula(
            "y ~ x + grade", data.drop(row), trend=trend, noise="noise"
        )
        prediction = others.fit_fixed(result.params).get_prediction(data.loc[[row]], noise="noise")
        assert_allclose(table.loc[row, "predicted"], prediction.predicted, rtol=1e-6)
        assert_allclose(table.loc[row, "se"], prediction.se_obs, rtol=1e-5)
    assert_allclose(result.loo_rmse, np.sqrt(np.mean((data.y - table.predicted) ** 2)))
