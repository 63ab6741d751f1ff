"""Effects and their errors, against finite differences of `predict`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel
from ordstat.formula.api import ordinal
from tests.simulated import jacobian, survey

FORMULA = "y ~ x + z + age + I(age**2) + age:region + region + np.log(w)"


@pytest.fixture(scope="module", params=[{}, {"link": "probit", "scale": "~ x + region"}])
def fitted(request):
    frame = survey(300)
    return frame, ordinal(
        FORMULA, frame, free_features="z", freq_weights="w", **request.param
    ).fit()


def delta(result, function):
    """Return a function of the parameters, and its errors, stepping in standard errors."""
    root = np.linalg.cholesky(result.cov_params())
    slopes = jacobian(lambda v: function(result.params + root @ v), np.zeros(len(root)), 1e-3)
    return function(result.params), np.linalg.norm(slopes, axis=-1)


def average(result, params, frame, weights, **values):
    return np.average(result.model.predict(params, frame.assign(**values)), 0, weights)


@pytest.mark.parametrize("name", ["x", "z", "age", "w", "region[west]"])
def test_average_marginal_effects(fitted, name):
    frame, result = fitted

    def effect(params):
        if name in frame:
            ends = [{name: frame[name] + step} for step in (1e-4, -1e-4)]
        else:
            ends = [{"region": region} for region in ("west", "east")]
        high, low = (average(result, params, frame, frame.w, **end) for end in ends)
        return (high - low) / (2e-4 if name in frame else 1)

    effects = result.get_margeff()
    assert sorted(effects.margeff.index) == ["age", "region[north]", "region[west]", "w", "x", "z"]
    assert_allclose(
        [effects.margeff.loc[name], effects.margeff_se.loc[name]], delta(result, effect), 1e-4
    )


def test_effects_at_the_means_and_at_given_values(data):
    result = ordinal("y ~ x + I(x**2) + z", data).fit()
    means = data[["x", "z"]].mean()
    slope = jacobian(lambda v: result.predict({"x": v[0], "z": v[1]}).iloc[0], means).T
    assert_allclose(result.get_margeff("mean").margeff, slope, atol=1e-8)
    assert_allclose(result.get_margeff(means.to_frame().T).margeff, slope, atol=1e-8)
    fixed = result.get_margeff({"x": 1.0})
    assert_allclose(fixed.margeff_se, result.get_margeff(data.assign(x=1.0)).margeff_se)
    assert fixed.summary_frame().shape == (8, 6)


def test_effects_of_splines_bases_and_derived_categories(data):
    result = ordinal("y ~ bs(x, df=4) + C(region, Treatment('west')) + I(age > 50)", data).fit()
    effects = result.get_margeff().margeff
    assert list(effects.index) == ["region[east]", "region[north]", "x", "I(age > 50)[True]"]
    old, young = (average(result, result.params, data, None, age=age) for age in (60, 40))
    assert_allclose(effects.iloc[3], old - young)


def test_the_effect_at_a_mean_that_is_zero_but_for_rounding(data):
    result = ordinal("y ~ np.exp(x)", data.assign(x=data.x - data.x.mean() + 1e-17)).fit()
    slope = jacobian(lambda v: result.predict({"x": v[0]}).iloc[0], [0]).T
    assert_allclose(result.get_margeff("mean").margeff, slope, rtol=1e-5)


def test_dummies_change_from_zero_to_one_on_request(data):
    exog = data[["x"]].assign(west=(data.region == "west") * 1)
    result = GeneralizedOrdinalModel(data.y, exog).fit()
    one, zero = (average(result, result.params, exog, None, west=value) for value in (1, 0))
    assert_allclose(result.get_margeff(dummy=True).margeff.loc["west"], one - zero)


@pytest.mark.parametrize("which", ["prob", "cumprob"])
def test_prediction_errors_and_intervals(fitted, which):
    frame, result = fitted
    rows = frame[:4].assign(x=[-6, 0, 1, 6])
    prediction = result.get_prediction(rows, which)
    expected = delta(result, lambda p: result.model.predict(p, rows, which).to_numpy())
    assert_allclose([prediction.predicted, prediction.se], expected, rtol=1e-3, atol=1e-10)
    table = prediction.summary_frame()
    assert (table.ci_lower >= 0).all() and (table.ci_upper <= 1).all()
    assert table.predicted.between(table.ci_lower - 1e-15, table.ci_upper + 1e-15).all()


def test_average_predictions(fitted):
    frame, result = fitted
    grid = result.average_prediction({"age": [30, 60], "region": ["east", "west"]})
    expected = delta(result, lambda p: average(result, p, frame, frame.w, age=60, region="east"))
    assert_allclose([grid.predicted.loc[60, "east"], grid.se.loc[60, "east"]], expected, 1e-4)
    assert isinstance(grid.summary_frame().index, pd.MultiIndex)
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        result.average_prediction({"Age": 30})


def test_given_rows_have_the_product_of_both_kinds_of_weight(data):
    result = ordinal("y ~ x + region", data, freq_weights="w", sampling_weights="age").fit()
    rows = survey(40, seed=2)
    west, east = (
        average(result, result.params, rows, rows.w * rows.age, region=region)
        for region in ("west", "east")
    )
    assert_allclose(result.get_margeff(rows).margeff.loc["region[west]"], west - east)
