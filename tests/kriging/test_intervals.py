"""Intervals on few rows: the posterior behind them, and how often they cover."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ordstat import WarpedKriging
from ordstat.kriging.objective import Objective
from ordstat.kriging.posterior import Posterior
from ordstat.kriging.smc import sample_posterior
from ordstat.sklearn import WarpedKrigingRegressor
from validation.simulation.kriging_coverage import DEVELOPMENT, HELD_OUT, study

quick = settings(max_examples=5, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize("n_rows", [8, 12])
def test_intervals_cover_on_few_rows_without_being_vacuous(n_rows):
    scores = study(DEVELOPMENT + HELD_OUT, [n_rows], seeds=[0, 1])
    assert scores[["mean", "observation", "1.96 se"]].mean().between(0.9, 0.98).all()
    # An interval that knew its own error would be 3.9 times as wide as that error.
    assert (scores.width / scores.rmse).median() < 6.5


def test_the_sampler_finds_both_modes_in_their_proportions():
    centers, spread = np.array([-1.5, 0.5]), 0.1

    def loglike(points):
        first = np.logaddexp(*stats.norm.logpdf(points[:, 0], centers[:, None], spread))
        return first + stats.norm.logpdf(points[:, 1], 2, 0.5)

    first, second = sample_posterior(loglike, 2, 256).T
    masses = stats.norm.pdf(centers, scale=np.hypot(1, spread))
    assert_allclose(np.mean(first < -0.5), masses[0] / masses.sum(), atol=0.08)
    assert_allclose(first[first > -0.5].std(), spread, rtol=0.2)
    # The conjugate posterior has precision 1 + 4, and mean 2 * 4 / 5.
    assert_allclose([second.mean(), second.std()], [1.6, 5**-0.5], atol=0.08)


@pytest.mark.parametrize("noise", [None, 0, np.linspace(0.01, 0.1, 12)], ids=["free", "0", "given"])
def test_the_restricted_likelihood_is_the_density_of_the_error_contrasts(draw, noise):
    data = draw(12, seed=0)
    model = WarpedKriging(data.y, data[["x", "grade"]], None, "exp", trend="linear", noise=noise)
    rows, objective = model.observations, Objective(model.structure, model.observations)
    free = np.random.default_rng(0).normal(0, 0.5, (4, len(objective.bounds)))

    def expected(vector):
        at = objective.parameters(vector)
        (a, b), positions = at.shapes
        unit = ((rows.values[:, 0] - data.x.min()) / np.ptp(data.x)).clip(1e-10, 1 - 1e-10)
        warped = np.column_stack([1 - (1 - unit**a) ** b, positions[rows.values[:, 1].astype(int)]])
        covariance = np.exp(-(abs(warped[:, None] - warped) / at.ranges).sum(axis=2))
        if np.ndim(noise):
            covariance = at.amplitude * covariance + np.diag(rows.noise)
        else:
            covariance += at.amplitude.sum() * np.eye(12)
        contrasts = np.linalg.svd(np.column_stack([np.ones(12), warped]))[0][:, 3:]
        errors, covariance = rows.response @ contrasts, contrasts.T @ covariance @ contrasts
        if not np.ndim(noise):  # integrating the variance out differs from this by a constant
            covariance *= errors @ np.linalg.solve(covariance, errors) / 9
        return stats.multivariate_normal.logpdf(errors, cov=covariance)

    differences = np.diff([expected(vector) for vector in free])
    assert_allclose(np.diff(Posterior(objective).loglike(free)), differences, atol=1e-5)


def test_every_interface_gives_the_same_error_on_few_rows(draw):
    data = draw(10, seed=1)
    result = WarpedKriging(data.y, data[["x", "grade"]]).fit(n_starts=1)
    means = result.level_means()
    rows = means.index.to_frame()[["x", "grade"]]
    regressor = WarpedKrigingRegressor(n_starts=1).fit(data[["x", "grade"]], data.y)
    assert_allclose(regressor.predict(rows, return_std=True)[1], means.mean_se)
    assert_allclose(pickle.loads(pickle.dumps(result)).get_prediction(rows).summary_frame(), means)
    assert_array_equal(result.predict(rows), means["mean"])


@quick
@given(st.integers(0, 1000), st.permutations(["a", "b", "c", "d"]))
def test_sampled_errors_ignore_units_row_order_and_the_names_of_levels(draw, fit, seed, names):
    data = draw(12, seed=seed)
    other = data.assign(x=data.x * 1e3 + 5, y=data.y * 100 - 7, level=np.take(names, data.level))
    expected = fit(data, "y ~ x + C(level)").get_prediction().se
    found = fit(other[::-1], "y ~ x + level").get_prediction(other).se
    assert_allclose(found / 100, expected, rtol=0.02)


@pytest.mark.parametrize("kernel", ["gauss", "exp"])
@pytest.mark.parametrize("options", [{}, {"noise": 0}, {"noise": 0.01}, {"alpha": 0}], ids=str)
@pytest.mark.parametrize(("trend", "n_rows"), [("constant", 3), ("linear", 4)])
def test_the_fewest_rows_give_finite_intervals(kernel, options, trend, n_rows):
    x = np.linspace(0, 1, n_rows)
    result = WarpedKriging(np.sin(4 * x), x, kernel=kernel, trend=trend, **options).fit(n_starts=1)
    limits = result.get_prediction([[0.2], [1.5]]).conf_int(obs=True)
    assert np.isfinite(limits).all()
    assert (np.diff(limits) > 0.1).all()
