"""Prediction, reports and saving."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import ordstat
from ordstat import WarpedKriging
from ordstat.exceptions import DataWarning, NotAvailableError


@pytest.fixture
def result(data, fit):
    return fit(data)


def test_predictions_keep_the_index_match_names_and_leave_missing_rows_in_place(result, new):
    rows = new[:4].set_axis(["a", "b", "b", "c"])[["grade", "x"]]
    rows.iloc[1, 0], rows.iloc[2, 1] = np.nan, np.nan
    expected = result.predict(new[:4]).mask([False, True, True, False])
    frame = result.get_prediction(rows).summary_frame()
    assert frame.index.equals(rows.index)
    assert_allclose(frame["mean"], expected)
    assert frame.iloc[1:3].isna().all(axis=None)
    assert result.get_prediction(new[:0]).summary_frame().empty


def test_blocks_of_rows_give_the_same_predictions(result, draw):
    many = draw(10_000)
    frame = result.get_prediction(many).summary_frame()
    assert_frame_equal(frame[::999], result.get_prediction(many[::999]).summary_frame())


def test_an_unknown_level_is_named(result, data, fit):
    with pytest.raises(ValueError, match="'superb'"):
        result.predict({"x": 0.5, "grade": "superb"})
    coded = fit(data, "y ~ x + level", warping={"level": "ordinal(4)"})
    with pytest.raises(ValueError, match=r"'level' has 1\.5, 7, not among"):
        coded.predict({"x": [0.5, 0.5], "level": [7, 1.5]})


def test_beyond_the_training_range_the_mean_goes_on_and_the_error_grows(result, data):
    for edge, outward in (data.x.min(), -1), (data.x.max(), 1):
        x = edge + outward * np.array([0, 1e-9, 0.05, 0.5, 1e200])
        prediction = result.get_prediction({"x": x, "grade": "low"})
        mean = prediction.predicted.to_numpy()
        assert_allclose(mean[1], mean[0], atol=1e-6)
        assert_allclose(mean[2], np.sin(2 * np.pi * x[2]), atol=0.2)
        assert_allclose(mean[4], result.trend.loc["const", "coef"])
        assert (np.diff(prediction.se[1:]) > 0).all()


def test_intervals_for_the_mean_and_for_an_observation(result, new):
    prediction = result.get_prediction(new)
    frame = prediction.summary_frame(alpha=0.1)
    # Forty rows less a constant leave 39 degrees of freedom.
    for kind, noise in ("mean", 0), ("obs", result.noise_variance * 40 / 37):
        scale = np.sqrt((prediction.se**2 + noise) / stats.t.var(39))
        expected = stats.t.interval(0.9, 39, prediction.predicted, scale)
        assert_allclose(frame[[f"{kind}_ci_lower", f"{kind}_ci_upper"]].T, expected)


def test_estimated_parameters_widen_the_errors_and_leave_the_mean(result, data, new):
    fixed = WarpedKriging.from_formula("y ~ x + grade", data).fit_fixed(result.params)
    assert_allclose(fixed.predict(new), result.predict(new))
    ratio = result.get_prediction(new).se / fixed.get_prediction(new).se
    assert ratio.between(1, 2).all()
    known = fixed.get_prediction(new)
    assert_allclose(known.conf_int().T, stats.norm.interval(0.95, known.predicted, known.se))


def test_noise_given_by_row_must_be_given_for_new_rows_too(data, new, fit):
    noise = np.linspace(0.001, 0.01, 40)
    result = fit(data, noise=noise)
    for prediction in result.get_prediction(), result.get_prediction(noise=noise):
        assert_allclose(prediction.se_obs**2 - prediction.se**2, noise)
    with pytest.raises(NotAvailableError, match="noise="):
        result.get_prediction(new).conf_int(obs=True)
    assert "obs_ci_lower" not in result.get_prediction(new).summary_frame()
    assert "obs_ci_lower" in result.get_prediction(new, noise=0.01).summary_frame()


def test_level_means_are_predictions_with_other_inputs_at_their_median(data, fit):
    data["z"] = np.random.default_rng(1).random(40)
    result = fit(data.assign(y=data.y + data.z), "y ~ z + x + grade")
    means = result.level_means(against="x")
    rows = means.index.to_frame().assign(z=data.z.median())
    assert_frame_equal(means, result.get_prediction(rows).summary_frame())
    with pytest.raises(ValueError, match="name must be one of 'grade'"):
        result.level_means("x")


def test_summary_shows_the_positions_with_labels_as_text(data, fit):
    data["grade"] = data.grade.cat.rename_categories(["<b>", "10% & up", "$5-$10", "=1+1"])
    result = fit(data)
    summary = result.summary()
    assert f"{result.level_positions['grade']['$5-$10']:.4f}" in summary.as_text()
    assert "&lt;b&gt;" in summary.as_html()
    assert r"10\% \& up" in summary.as_latex()


def test_later_changes_to_the_data_change_nothing(data, new, fit):
    data["noise"] = 0.0025
    model = WarpedKriging.from_formula("y ~ x + grade", data, noise="noise")
    expected = fit(data.copy(), noise="noise").predict(new)
    data.loc[:, ["x", "y", "noise"]] = 1.0
    assert_array_equal(copy.deepcopy(model.fit(n_starts=1)).predict(new), expected)


@pytest.mark.parametrize("options", [{}, {"noise": 0.003, "trend": "linear"}])
def test_copies_give_the_same_answers(data, new, fit, tmp_path, options):
    result = fit(data, "y ~ center(x) + grade + C(x > 0.5)", **options)
    result.save(tmp_path / "model.npz")
    expected = result.get_prediction(new).summary_frame()
    loaded = ordstat.load(tmp_path / "model.npz")
    for other in loaded, pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert other.summary().as_text() == result.summary().as_text()
        assert_frame_equal(other.get_prediction(new).summary_frame(), expected)


def test_a_file_of_the_first_version_still_loads(data, new):
    loaded = ordstat.load(Path(__file__).with_name("kriging_v1.npz"))
    fresh = WarpedKriging.from_formula("y ~ x + grade + C(x > 0.5)", data).fit_fixed(loaded.params)
    assert_allclose(loaded.get_prediction(new).predicted, fresh.predict(new), atol=1e-6)
    assert_allclose(loaded.llf, fresh.llf, atol=1e-6)


def test_remove_data_leaves_no_row_and_says_that_prediction_goes_with_them(result, data, new):
    summary = result.summary().as_text()
    result.get_prediction(new)
    secrets = [value.tobytes() for value in data.loc[0, ["x", "y"]].to_numpy(float)]
    assert all(secret in pickle.dumps(result) for secret in secrets)
    with pytest.warns(DataWarning, match="cannot predict"):
        result.remove_data()
    stored = pickle.dumps(result)
    assert not any(secret in stored for secret in secrets)
    assert "_predictor" not in vars(result)
    for stripped in result, pickle.loads(stored):
        assert stripped.summary().as_text() == summary
        assert isinstance(stripped.level_positions["grade"], pd.Series)
        with pytest.raises(NotAvailableError, match="remove_data"):
            stripped.predict(new)


def test_results_keep_their_model_through_loading_and_remove_data(data, tmp_path):
    model = WarpedKriging.from_formula("y ~ x + grade", data)
    result = model.fit(n_starts=1)
    assert result.model is model
    result.save(tmp_path / "model.npz")
    loaded = ordstat.load(tmp_path / "model.npz")
    assert loaded.model.fit(n_starts=1).params.equals(result.params)
    with pytest.warns(DataWarning, match="cannot predict"):
        result.remove_data()
    for each in model, loaded.model, result.model:
        assert isinstance(each, WarpedKriging)
        assert (each.endog_names, each.exog_names) == ("y", ["x", "grade"])
        assert (each.formula, each.nobs) == ("y ~ x + grade", 40)
    with pytest.raises(NotAvailableError, match="remove_data"):
        result.model.fit()
    assert model.loglike(result.params) == pytest.approx(result.llf)  # the caller's keeps its rows
