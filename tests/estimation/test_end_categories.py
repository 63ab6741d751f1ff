"""A category at an end level is fitted at its limit, where the other rows decide the rest."""

import io
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ordstat
from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import (
    NotAvailableError,
    NotEstimableWarning,
    SeparationError,
    SeparationWarning,
    SpecificationWarning,
)
from ordstat.formula.api import ordinal
from ordstat.objective.function import Objective
from tests.simulated import survey

CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
USUAL = survey(300)


def with_rare(name="zoo", level=3, count=3):
    rare = USUAL[USUAL.y == level].head(count).assign(region=name, firm=99)
    return pd.concat([USUAL, rare], ignore_index=True)


def fit(formula, frame, options=None, **fitting):
    with pytest.warns(SeparationWarning):
        return ordinal(formula, frame, **(options or {})).fit(**fitting)


@pytest.mark.parametrize("name", ["zoo", "alps"], ids=["last", "base"])
@pytest.mark.parametrize("level", [0, 3])
@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        ({}, {}),
        ({"link": "cauchit", "freq_weights": "w"}, {"cov_type": "HC1"}),
        ({"free_features": "z", "scale": "~ x", "offset": "z"}, CLUSTER),
        ({"loss": "continuation_ratio"}, {"cov_type": "bootstrap", "cov_kwds": {"n_boot": 3}}),
    ],
)
def test_the_rest_is_what_the_remaining_rows_give(name, level, options, fitting):
    result = fit("y ~ x + z + region", with_rare(name, level), options, **fitting)
    without = ordinal("y ~ x + z + region", USUAL, **options).fit(**fitting)
    slope = f"region[T.{name}]"
    assert result.params[slope] == (np.inf if level else -np.inf)
    pd.testing.assert_series_equal(result.params.drop(slope), without.params, atol=1e-6)
    pd.testing.assert_series_equal(result.bse.drop(slope), without.bse, rtol=1e-6)
    assert result.llf == pytest.approx(without.llf)
    assert result.df_model == without.df_model + 1
    assert result.aic == pytest.approx(without.aic + 2)
    assert result.summary_frame().loc[slope, "std_error":].isna().all()
    text = " ".join(result.summary().as_text().split())
    assert f"region = {name}: all its 3 rows lie at the {'top' if level else 'bottom'}" in text
    assert ("east is the base instead" in text) == (name == "alps")


def test_predictions_and_margins_are_those_of_a_huge_slope():
    frame = with_rare()
    result = fit("y ~ x + region", frame)
    near = ordinal("y ~ x + region", frame, alpha=1e-9).fit()
    assert_allclose(result.predict(), near.predict(), atol=1e-6)
    assert_allclose(result.residuals(), near.residuals(), atol=1e-6)
    assert_allclose(result.get_margeff().margeff, near.get_margeff().margeff, atol=1e-6)
    errors = result.get_margeff().margeff_se
    assert errors.loc["region[zoo]"].isna().all()
    assert_allclose(
        errors.drop("region[zoo]"), near.get_margeff().margeff_se.drop("region[zoo]"), 1e-3
    )
    assert result.predict(which="label").iloc[-1] == 3
    assert result.predict(which="linpred").iloc[-1] == np.inf
    assert result.get_prediction(frame.tail(1)).se.isna().all(axis=None)
    at_means = ordinal("y ~ x + region", USUAL).fit().get_margeff("mean").margeff
    assert_allclose(result.get_margeff("mean").margeff.loc["x"], at_means.loc["x"], atol=1e-7)
    assert result.model.loglike(result.params) == pytest.approx(result.llf)
    assert result.model.loglikeobs(result.params).sum() == pytest.approx(result.llf)


def test_ratios_count_the_infinite_slope_and_its_profile_has_one_end():
    frame = with_rare()
    result, narrow = fit("y ~ x + region", frame), ordinal("y ~ x", frame).fit()
    gain = 2 * (result.llf - narrow.llf)
    assert result.compare_lr_test(narrow) == pytest.approx((gain, stats.chi2.sf(gain, 3), 3))
    assert result.llr == pytest.approx(2 * (result.llf - ordinal("y ~ 1", frame).fit().llf))
    lower, upper = result.conf_int(method="profile").loc["region[T.zoo]"]
    merged = frame.assign(region=frame.region.replace("zoo", "east"))
    held = ordinal("y ~ x + region", merged, offset=lower * (frame.region == "zoo")).fit()
    assert upper == np.inf
    assert 2 * (result.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)
    renamed = fit("y ~ x + region", with_rare("alps")).conf_int(method="profile")
    assert_allclose(renamed.loc["region[T.alps]"], [lower, upper], atol=1e-6)
    assert result.wald_test_terms().table.df_constraint["region"] == 2
    with pytest.raises(NotAvailableError, match="compare_lr_test"):
        result.wald_test("region[T.zoo] = 0")
    expected = ordinal("y ~ x + region", USUAL).fit().brant_test()
    assert result.brant_test().statistic == pytest.approx(expected.statistic)


@pytest.mark.parametrize("level", [0, 3])
@pytest.mark.parametrize("marked", [1, 0], ids=["ones", "zeros"])
def test_the_finite_end_of_a_profile_with_an_offset(level, marked):
    frame = with_rare(level=level).assign(d=lambda rows: 1 * ((rows.region == "zoo") == marked))
    result = fit("y ~ x + d", frame, {"offset": "z"})
    limits = result.conf_int(cols="d", method="profile").iloc[0]
    assert limits[np.isinf(limits)].item() == result.params["d"]
    held = ordinal("y ~ x", frame, offset=frame.z + limits[np.isfinite(limits)].item() * frame.d)
    assert 2 * (result.llf - held.fit().llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


@pytest.mark.parametrize("level", [0, 3])
def test_averages_count_the_weight_of_rows_at_an_end(level):
    frame = with_rare(level=level, count=6)
    result = fit("y ~ x + region", frame, {"freq_weights": "w"})
    usual = ordinal("y ~ x + region", USUAL, freq_weights="w").fit().predict()
    expected = np.average(np.vstack([usual, np.eye(4)[[level] * 6]]), 0, frame.w)
    assert_allclose(result.average_prediction().predicted.iloc[0], expected, rtol=1e-6)


def test_the_remaining_rows_fill_cells_by_their_weights():
    frame = with_rare().groupby(["region", "y"]).head(4).assign(w=10)
    weighted = fit("y ~ x + region", frame, {"freq_weights": "w"}).brant_test()
    repeated = fit("y ~ x + region", pd.concat([frame] * 10, ignore_index=True)).brant_test()
    assert weighted.notes == repeated.notes == ["Covariance: nonrobust."]
    assert weighted.statistic == pytest.approx(repeated.statistic)


def test_a_new_row_that_is_sent_to_both_ends_has_no_prediction():
    frame = with_rare().assign(union=0)
    frame.loc[frame.index[frame.y == 0][:2], "union"] = 1
    result = fit("y ~ x + region + union", frame)
    rows = pd.DataFrame({"x": 0.0, "region": ["zoo", "east", "zoo"], "union": [0, 1, 1]})
    with pytest.warns(NotEstimableWarning, match="1 of 3 rows"):
        assert_allclose(result.predict(rows), [[0, 0, 0, 1], [1, 0, 0, 0], [np.nan] * 4])


def test_removing_one_category_can_expose_another():
    frame = with_rare().assign(union=0)
    frame.loc[[len(frame) - 1, frame.index[frame.y == 0][0]], "union"] = 1
    result = fit("y ~ x + region + union", frame)
    assert result.params[["region[T.zoo]", "union"]].tolist() == [np.inf, -np.inf]
    assert result.llf == pytest.approx(
        ordinal("y ~ x + region", frame[:300].query("union == 0")).fit().llf
    )
    assert np.exp(result.model.loglikeobs(result.params))[frame.union == 1].tolist() == [1, 1]
    assert result.predict(which="label")[frame.union == 1].tolist() == [0, 3]


@pytest.mark.parametrize(
    "term", ["C(region, Sum)", "region * C(age % 2)", "I(1.0 * (region != 'zoo'))"]
)
def test_any_coding_gives_the_same_limit(term):
    result = fit(f"y ~ x + {term}", with_rare(count=8))
    with warnings.catch_warnings(action="ignore"):
        without = ordinal(f"y ~ x + {term}", USUAL).fit()
    assert (result.llf, result.params["x"]) == pytest.approx((without.llf, without.params["x"]))
    assert_allclose(result.predict()[:300], without.predict(), atol=1e-7)
    assert (result.predict()[300:][3] == 1).all()


def test_saving_and_dask_keep_the_limit():
    frame = with_rare("alps")
    result = fit("y ~ x + region", frame, **CLUSTER)
    lazy = fit("y ~ x + region", dd.from_pandas(frame, npartitions=3), **CLUSTER)
    result.save(file := io.BytesIO())
    for other in (
        lazy,
        ordstat.load(io.BytesIO(file.getvalue())),
        pickle.loads(pickle.dumps(result)),
    ):
        pd.testing.assert_frame_equal(other.summary_frame(), result.summary_frame(), atol=1e-6)
        assert_allclose(other.predict(frame), result.predict(frame), atol=1e-8)
        assert other.brant_test().pvalue == pytest.approx(result.brant_test().pvalue, rel=1e-4)
    assert "inf" in ordstat.summary_col([result]).as_text()


def test_a_level_that_one_category_has_to_itself_is_still_separation(data):
    with pytest.raises(SeparationError, match="best"):
        ordinal("y ~ x + best", data.assign(best=1 * (data.y == 3))).fit()


def test_a_dummy_for_each_person_warns_of_bias(data):
    with pytest.warns(SpecificationWarning, match="100 categories.*incidental"):
        ordinal("y ~ x + C(person)", data.assign(person=data.index // 5))
    ordinal("y ~ x + C(firm)", data)


@pytest.mark.parametrize("kind", ["few rows", "leak", "pair"])
def test_separation_in_a_large_fit_takes_few_steps(kind, monkeypatch):
    random = np.random.default_rng(0)
    exog = random.normal(size=(15_000, 12))
    y, chance = (
        np.digitize(exog[:, 0] + random.logistic(size=15_000), [-1, 1]),
        random.random(15_000),
    )
    exog[:, 3] = {
        "few rows": (y == 2) * chance * (chance < 0.002),
        "leak": y + chance / 2,
        "pair": exog[:, 4] + (y == 0) * (chance < 0.01),
    }[kind]
    hessians, evaluate = [], Objective.__call__

    def counted(objective, point, order):
        hessians.append(order == 2 and objective.blocks.n_rows == 15_000)
        return evaluate(objective, point, order)

    monkeypatch.setattr(Objective, "__call__", counted)
    with pytest.raises(SeparationError) as error:
        GeneralizedOrdinalModel(y, exog).fit()
    assert error.value.columns == (["x4", "x5"] if kind == "pair" else ["x4"])
    assert sum(hessians) <= 8


@pytest.fixture
def base_at_the_top():
    """The rows, and the fit of those that are not in the base category."""
    frame = survey()
    frame.loc[frame.region == "east", "y"] = 3
    return frame, ordinal("y ~ x + region", frame[frame.region != "east"]).fit()


def test_dummies_made_by_the_caller_get_a_new_base(base_at_the_top):
    frame, rest = base_at_the_top
    exog = pd.get_dummies(frame[["x", "region"]], drop_first=True)
    with pytest.warns(SeparationWarning, match="region_north is the base"):
        result = GeneralizedOrdinalModel(frame.y, exog).fit()
    assert result.params["region_west"] == pytest.approx(rest.params["region[T.west]"])


def test_margins_compare_with_the_new_base(base_at_the_top):
    frame, rest = base_at_the_top
    with pytest.warns(SeparationWarning):
        effects = ordinal("y ~ x + region", frame).fit().get_margeff().summary_frame()
    west, north = (rest.predict(frame.assign(region=each)).mean() for each in ("west", "north"))
    assert_allclose(effects.loc["region[west]", "estimate"], west - north)


def test_contrasts_that_code_an_end_category_are_marked(base_at_the_top):
    with pytest.warns(SeparationWarning, match="finite part"):
        result = ordinal("y ~ x + C(region, Sum)", base_at_the_top[0]).fit()
    assert "C(region, Sum)[S.east] (finite part)" in result.params
