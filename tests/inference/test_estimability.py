"""A figure that the data do not determine, or that does not exist, is NaN and says why."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordstat
from ordstat.exceptions import CollinearityWarning, DataWarning, NotEstimableWarning
from ordstat.formula.api import ordinal


def omitting(formula, frame, **options):
    with pytest.warns(CollinearityWarning):
        return ordinal(formula, frame, **options).fit()


@pytest.mark.parametrize("base", ["east", "west"])
def test_an_empty_cell_has_no_prediction_whatever_the_base(data, base):
    data["old"] = np.where(data.age > 50, "yes", "no")
    is_empty = (data.region == "east") & (data.old == "yes")
    result = omitting(f"y ~ x + C(region, Treatment('{base}')) * old", data[~is_empty])
    cells = data.assign(cell=data.region + data.old)
    expected = ordinal("y ~ x + cell", cells[~is_empty]).fit()
    result.save(file := io.BytesIO(), remove_data=False)
    bare = ordstat.load(io.BytesIO(file.getvalue()))
    bare.remove_data()
    for predict in (bare.predict, lambda rows: result.get_prediction(rows).se):
        with pytest.warns(NotEstimableWarning, match="= east, old = yes"):
            assert predict(data).isna().all(axis=1).equals(is_empty)
    for which in ("label", "linpred"):
        with pytest.warns(NotEstimableWarning):
            assert result.predict(data, which).isna().equals(is_empty)
    assert_allclose(bare.predict(data[~is_empty]), expected.predict(), atol=1e-8)
    with pytest.warns(NotEstimableWarning, match="old"):
        effects, averages = result.get_margeff(), result.average_prediction("old")
    assert effects.margeff.loc["old[yes]"].isna().all()
    assert_allclose(effects.margeff.loc["x"], expected.get_margeff().margeff.loc["x"], atol=1e-8)
    assert averages.predicted.isna().all(axis=1).to_dict() == {"no": False, "yes": True}
    assert all("not estimable" in each.summary().as_text() for each in (effects, averages))


def test_a_column_that_the_dummies_absorb_has_no_effect(data):
    data["treated"], data["post"] = 1.0 * (data.region == "west"), 1.0 * (data.z > 0.5)
    result = omitting("y ~ region + treated * post + x", data)
    for dummy in (False, True):
        with pytest.warns(NotEstimableWarning, match="treated"):
            effects = result.get_margeff(dummy=dummy).margeff
        assert effects.loc["treated"].isna().all()
        assert effects.loc[["post", "x", "region[north]"]].isna().all(axis=1).tolist() == [0, 0, 1]


def test_an_omitted_scale_column_counts_too(data):
    result = omitting("y ~ x", data.assign(twice=2 * data.z), scale="~ z + twice")
    with pytest.warns(NotEstimableWarning, match="twice"):
        predicted = result.predict(pd.DataFrame({"x": 0, "z": 0.2, "twice": [0.4, 0.5]}))
    assert predicted.isna().all(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("step", ["np.where(age >= 50, 1, 0)", "I(1 * (age > 50.5))", "np.sign(x)"])
def test_a_term_with_two_values_has_its_finite_change(data, step):
    effects = ordinal(f"y ~ z + {step}", data).fit().get_margeff()
    column = eval(step, {"np": np, "I": lambda value: value}, dict(data.items()))
    expected = ordinal("y ~ z + C(d)", data.assign(d=column)).fit().get_margeff()
    assert_allclose(effects.margeff, expected.margeff[::-1], atol=1e-8)
    assert_allclose(effects.margeff_se, expected.margeff_se[::-1], atol=1e-8)


@pytest.mark.parametrize(
    "term",
    [
        "I(age // 10)",
        "np.round(age / 7.3)",
        "np.sqrt(age - 18)",
        "I(age * (age > 40.5))",
        "np.cbrt(age - 40)",
    ],
)
def test_steps_and_infinite_slopes_have_no_derivative(data, term):
    with pytest.warns(NotEstimableWarning, match="age.*average_prediction"):
        effects = ordinal(f"y ~ x + {term}", data).fit().get_margeff().margeff
    assert effects.isna().all(axis=1).to_dict() == {"x": False, "age": True}


@pytest.mark.parametrize(
    "term",
    [
        "np.sqrt(age)",
        "np.maximum(age - 40, 0)",
        "bs(age, df=5, degree=1)",
        "np.log1p(age - 18)",
        "I(x**3)",
    ],
)
def test_smooth_and_kinked_terms_keep_theirs(data, term):
    assert ordinal(f"y ~ z + {term}", data).fit().get_margeff().margeff.notna().all(axis=None)


def test_a_root_has_a_derivative_away_from_zero(data):
    result = ordinal("y ~ np.sqrt(age - 18)", data).fit()
    ends = result.predict(pd.DataFrame({"age": [40 - 1e-4, 40 + 1e-4]})).to_numpy()
    assert_allclose(result.get_margeff({"age": 40}).margeff, np.diff(ends, axis=0) / 2e-4, 1e-5)


def test_a_filled_value_does_not_move(data):
    data["x"] = data.x.mask(data.index % 4 == 0)
    result = ordinal("y ~ x.fillna(0)", data).fit()
    above, below = (result.predict(data.assign(x=data.x + h)).mean() for h in (1e-5, -1e-5))
    assert_allclose(result.get_margeff().margeff.loc["x"], (above - below) / 2e-5, 1e-5)
    assert result.get_margeff("mean").margeff.notna().all(axis=None)


@pytest.mark.parametrize("kind", ["freq_weights", "sampling_weights"])
def test_given_rows_keep_their_weights(data, kind):
    some = data[data.age > 50]
    named = ordinal("y ~ x * z", data, **{kind: "w"}).fit()
    unnamed = ordinal("y ~ x * z", data, **{kind: data.w.to_numpy()}).fit()
    repeated = some.loc[some.index.repeat(some.w)]
    expected = named.get_margeff(repeated, weights=np.ones(len(repeated))).margeff
    for result in (named, unnamed):
        assert_allclose(result.get_margeff(some).margeff, expected)
    with pytest.warns(DataWarning, match="count equally"):
        unnamed.get_margeff(some.assign(x=0.0))


def test_a_model_without_predictors_has_no_test_and_no_effects(data):
    result = ordinal("y ~ 1", data).fit()
    assert np.isnan(result.llr_pvalue)
    assert result.get_margeff("mean").margeff.empty
    assert "test" not in result.summary().as_text()


def test_names_are_unique(data):
    frame = data.assign(cut=data.z, scale=data.region)
    result = ordinal("y ~ x + cut", frame, free_features="cut").fit()
    assert result.params.index.is_unique
    assert result.params["cut[0|1]"] == result.thresholds["0|1"]
    assert result.params["Q('cut')[0|1]"] == result.effective_coefficients.loc["0|1", "cut"]
    assert result.t_test("Q('cut')[0|1]").effect == result.params["Q('cut')[0|1]"]
    assert len(ordstat.summary_col([result]).tables[0]) == 2 * 7


def test_a_penalised_ordered_predictor_with_one_level_has_a_summary(data):
    assert "mo(k)" in ordinal("y ~ x + mo(k)", data.assign(k=1), alpha=1).fit().summary().as_text()
