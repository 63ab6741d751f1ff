"""Fitting: what it finds, what it must not depend on, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ordstat import WarpedKriging
from ordstat.exceptions import (
    CollinearityWarning,
    ConvergenceWarning,
    DataWarning,
    EmptyLevelWarning,
    MissingDataError,
    SizeError,
    SpecificationWarning,
)

quick = settings(max_examples=6, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 1000)


def rmse(result, new):
    return np.sqrt(np.mean((result.predict(new) - new.truth) ** 2))


def test_recovers_the_surface_the_positions_and_the_noise(draw, new):
    results = [WarpedKriging.from_formula("y ~ x + grade", draw(seed=s)).fit() for s in range(10)]
    assert all(result.converged for result in results)
    assert np.median([rmse(result, new) for result in results]) < 0.037
    positions = [result.level_positions["grade"] for result in results]
    assert_allclose(positions, np.tile([0, 0.4 / 1.5, 0.9 / 1.5, 1], (10, 1)), atol=0.05)
    assert_allclose(np.median([result.noise_variance for result in results]), 0.05**2, rtol=0.3)
    limits = [result.get_prediction(new).conf_int() for result in results]
    assert 0.92 < np.mean([new.truth.between(each.lower, each.upper) for each in limits]) < 0.98


@pytest.mark.parametrize("options", [{}, {"noise": 0.0025, "kernel": "gauss"}])
def test_adam_reaches_the_same_optimum(data, options):
    model = WarpedKriging.from_formula("y ~ x + grade", data, **options)
    usual, adam = model.fit(n_starts=2), model.fit("BFGS+Adam", n_starts=2)
    assert adam.converged
    assert_allclose(adam.objective, usual.objective, atol=1e-3)
    assert_allclose(adam.level_positions["grade"], usual.level_positions["grade"], atol=1e-3)


@pytest.mark.parametrize("method", ["lbfgs", "bfgs+adam"])
def test_an_unfinished_search_says_so(data, method):
    with pytest.warns(ConvergenceWarning, match="maxiter=2"):
        result = WarpedKriging.from_formula("y ~ x + grade", data).fit(method, 2, n_starts=1)
    assert not result.converged
    assert "NOT converged" in result.summary().as_text()


def test_without_a_penalty_the_fit_maximises_the_likelihood(data, fit):
    plain, penalised = fit(data, alpha=0), fit(data)
    assert plain.objective == -plain.llf
    assert plain.llf > penalised.llf > -penalised.objective


def test_detail_too_fine_for_the_subset_is_found(draw):
    data, new = draw(200), draw(200, seed=1)
    for frame in (data, new):
        frame[["y", "truth"]] += 0.15 * np.sin(70 * frame[["x", "x"]].to_numpy())
    # Taking the ripple for noise would leave an error of 0.15 / sqrt(2).
    assert rmse(WarpedKriging.from_formula("y ~ x + grade", data).fit(), new) < 0.06


def test_a_subset_may_miss_the_only_row_that_differs():
    x = np.linspace(0, 1, 120)
    for row in (0, 1, 2):
        result = WarpedKriging(np.arange(120) == row, x).fit(n_starts=1)
        assert np.isfinite(result.get_prediction().se).all()


def test_the_penalty_keeps_pure_noise_from_being_fitted(data):
    def spread(seed, alpha):
        data["y"] = np.random.default_rng(seed).normal(size=40)
        model = WarpedKriging.from_formula("y ~ x + grade", data, alpha=alpha)
        return model.fit(n_starts=3).fittedvalues.std()

    penalised, plain = (np.mean([spread(seed, alpha) for seed in range(4)]) for alpha in (1, 0))
    assert penalised < plain / 2


def test_an_embedding_finds_which_unordered_levels_are_alike(data, fit):
    data["y"] = np.sin(6 * data.x) * np.take([1, -1, 1, -1], data.level) + data.y - data.truth
    data["colour"] = np.take(["red", "green", "blue", "grey"], data.level)
    result = WarpedKriging.from_formula("y ~ x + colour", data).fit()
    points = result.embeddings["colour"]
    distance = np.hypot(*(points - points.loc["red"]).to_numpy().T)
    assert result.level_positions == {}
    assert distance[points.index == "blue"] < distance[points.index == "green"] / 5


@quick
@given(seeds, st.floats(-8, 8), st.floats(-8, 8))
def test_units_and_origins_do_not_matter(draw, fit, seed, x_power, y_power):
    data, unit = draw(seed=seed), 10**y_power
    moved = data.assign(x=(data.x + 2000) * 10**x_power, y=(data.y - 300) * unit)
    before, after = fit(data), fit(moved)
    assert_allclose(after.predict() / unit + 300, before.predict(), atol=1e-3)
    assert_allclose(after.get_prediction().se / unit, before.get_prediction().se, rtol=0.02)
    assert_allclose(after.objective - 40 * np.log(unit), before.objective, atol=1e-2)


@quick
@given(seeds)
def test_row_order_does_not_matter(draw, fit, seed):
    data = draw(seed=seed)
    assert fit(data.sample(frac=1, random_state=seed)).params.equals(fit(data).params)


@quick
@given(seeds, st.permutations(["a", "b", "c", "d"]))
def test_the_names_of_unordered_levels_do_not_matter(draw, fit, seed, names):
    data = draw(seed=seed)
    renamed = data.assign(level=np.take(names, data.level))
    expected = fit(data, "y ~ x + C(level)").predict()
    assert_allclose(fit(renamed, "y ~ x + level").predict(), expected, atol=2e-3)


def test_every_way_to_give_an_ordered_input_is_the_same_model(data, fit):
    expected = fit(data).predict()
    scores = data.assign(level=np.take([1, 2.5, 10, 11], data.level))
    words = data.assign(grade=data.grade.astype(str))
    arrays = WarpedKriging(
        data.y.to_numpy(), data[["x", "level"]].to_numpy(), ["kumaraswamy", "ordinal(4)"]
    ).fit(n_starts=1)
    assert isinstance(arrays.predict(), np.ndarray)
    for result in (
        arrays,
        WarpedKriging(data.y, data[["x", "grade"]]).fit(n_starts=1),
        fit(scores, warping={"level": "Ordinal"}, formula="y ~ x + level"),
        fit(words, "y ~ x + mo(grade, levels=['low', 'fair', 'good', 'best'])"),
    ):
        assert_array_equal(result.predict(), expected)


def test_zero_noise_interpolates(draw, fit):
    data = draw(noise=0)
    prediction = fit(data, noise=0).get_prediction()
    assert_allclose(prediction.predicted, data.y, atol=1e-4)
    assert prediction.se_obs.max() < 1e-3


def test_failing_to_interpolate_warns(data, fit):
    data.loc[1, ["x", "grade"]] = data.x[0] + 1e-9, data.grade[0]
    with pytest.warns(SpecificationWarning, match="No smooth surface"):
        fit(data, noise=0)


def test_noise_by_row_is_aligned_and_discounts_its_row(data, fit):
    data.loc[5, "y"] += 3
    noise = pd.Series(np.where(data.index == 5, 100, 0.0025))
    assert abs(fit(data, noise=noise[::-1]).predict()[5] - data.truth[5]) < 0.1


def test_exact_copies_count_once(data, fit):
    doubled = pd.concat([data, data[:15]])
    with pytest.warns(DataWarning, match="15 row.* exact copies"):
        result = fit(doubled)
    assert result.params.equals(fit(data).params)
    assert result.leave_one_out().index.equals(doubled.index)
    assert fit(doubled, noise=0).llf == fit(data, noise=0).llf


def test_replicates_measure_the_noise_but_cannot_be_interpolated(data, fit):
    replicated = pd.concat([data, data.assign(y=2 * data.truth - data.y)])
    result = fit(replicated)
    assert result.nobs == 80
    assert_allclose(result.noise_variance, np.mean((data.y - data.truth) ** 2), rtol=0.3)
    with pytest.raises(ValueError, match=r"40 row.* different response"):
        fit(replicated, noise=0)


def test_a_constant_response_is_predicted_exactly(data, new, fit):
    with pytest.warns(DataWarning, match="fits the response exactly"):
        result = fit(data.assign(y=0.1))
    assert_array_equal(result.get_prediction(new).conf_int(obs=True), 0.1)
    assert "exact trend" in result.summary().as_text()
    assert_allclose(fit(data.assign(y=0.1), noise=0.01).predict(new), 0.1)


def test_constant_and_collinear_inputs_are_named_and_omitted(data, new, fit):
    with pytest.warns(CollinearityWarning, match="'one' is constant"):
        result = fit(data.assign(one=1), "y ~ x + grade + one")
    assert_allclose(result.predict(new.assign(one=7)), fit(data).predict(new), atol=2e-3)
    with pytest.warns(CollinearityWarning, match="'twice' is collinear"):
        result = fit(data.assign(twice=2 * data.x), "y ~ x + twice + grade", trend="linear")
    assert result.trend.index.tolist() == ["const", "x", "grade"]


def test_an_input_that_varies_only_by_rounding_is_constant(data, new, fit):
    data["dose"] = np.resize([0.3, 0.1 + 0.2], len(data))
    with pytest.warns(CollinearityWarning, match="'dose' is constant"):
        result = fit(data, "y ~ x + grade + dose")
    assert_allclose(result.predict(new.assign(dose=0.31)), fit(data).predict(new), atol=2e-3)


@pytest.mark.parametrize("absent", ["low", "good", "best"])
@pytest.mark.parametrize(
    "options", [{}, {"trend": "linear"}, {"warping": {"grade": "categorical"}}], ids=str
)
def test_a_level_without_rows_gets_an_interval_that_covers_it(draw, new, fit, absent, options):
    with pytest.warns(EmptyLevelWarning, match=f"no rows at '{absent}'"):
        result = fit(draw(60).query("grade != @absent"), **options)
    prediction, is_absent = result.get_prediction(new), new.grade == absent
    assert (abs(prediction.predicted - new.truth) < 3.3 * prediction.se)[is_absent].all()
    assert 2 * prediction.se[~is_absent].median() < prediction.se[is_absent].median() < 1.5
    for positions in result.level_positions.values():
        assert (positions.diff()[1:] > 0).all()
        assert positions.iloc[[0, -1]].tolist() == [0, 1]


def test_missing_rows_are_dropped_and_counted(data, fit):
    data.loc[3, "x"], data.loc[8, "grade"] = np.nan, np.nan
    assert "38; 2 dropped" in fit(data).summary().as_text()
    with pytest.raises(MissingDataError, match="'x'"):
        WarpedKriging(data.y, data[["x", "grade"]])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1", {}, "at least one input"),
        ("y ~ x * grade", {}, "interaction"),
        ("y ~ x + grade", {"warping": ["none"]}, "one warp for each of the 2"),
        ("y ~ x + grade", {"warping": {"grde": "ordinal"}}, "Did you mean 'grade'"),
        ("y ~ x", {"warping": "kumaraswami"}, "Did you mean 'kumaraswamy'"),
        ("y ~ grade", {"warping": "ordinal(4, 2)"}, "cannot be read"),
        ("y ~ grade", {"warping": "ordinal(5)"}, "needs 5 levels"),
        ("y ~ level", {"warping": "ordinal(3)"}, "needs 3 levels"),
        ("y ~ grade", {"warping": "categorical(4, 9)"}, "more dimensions than levels"),
        ("y ~ grade", {"warping": "none"}, "holds categories"),
        ("y ~ word", {"warping": "ordinal"}, "has no order"),
        ("y ~ x", {"kernel": "matern"}, "kernel must be one of"),
        ("y ~ x", {"noise": -1}, "noise must be a non-negative"),
        ("y ~ x", {"noise": "truth"}, "negative value"),
        ("y ~ x", {"subset": [0, 1]}, "at least 3 distinct rows"),
    ],
)
def test_bad_requests_name_the_cause(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        WarpedKriging.from_formula(formula, data.assign(word=data.grade.astype(str)), **options)


def test_unknown_keywords_suggest_the_right_one(data):
    with pytest.raises(TypeError, match="Did you mean 'kernel'"):
        WarpedKriging.from_formula("y ~ x", data, kernal="exp")
    with pytest.raises(TypeError, match="Did you mean 'n_starts'"):
        WarpedKriging(data.y, data.x).fit(nstarts=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"range[x]": 0}, "must be positive"),
        ({"a[x]": -1}, "a and b must be positive"),
        ({"position[grade=fair]": 0.9}, "must increase from 0 to 1"),
        ({"b[x]": np.nan}, "finite"),
        ({"theta": 1}, "differs in 'theta'"),
    ],
)
def test_invalid_fixed_parameters_are_refused(data, fit, change, message):
    with pytest.raises(ValueError, match=message):
        WarpedKriging.from_formula("y ~ x + grade", data).fit_fixed({**fit(data).params, **change})


def test_sizes_past_the_limits_are_refused():
    rows = np.arange(50_000.0)
    with pytest.raises(SizeError, match=r"50,000 rows would need 60\.0 GB"):
        WarpedKriging(rows, rows)
    with pytest.raises(SizeError, match="'x1' has 500 levels"):
        WarpedKriging(rows[:500], rows[:500], "categorical")
    with pytest.raises(SizeError, match="101 inputs"):
        WarpedKriging(rows[:101], np.eye(101))
