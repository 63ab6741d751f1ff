"""Covariances, tests, tables and storage."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ordstat
from ordstat.exceptions import CovarianceWarning, NotAvailableError, StorageError
from ordstat.formula.api import feologit, ordinal
from validation.agreement.fixed_effects import simulate_panel
from validation.simulation.fixed_effects import rejections

PANEL = simulate_panel(60, (1, 6)).assign(name=lambda rows: "person " + rows["id"].astype(str))
FORMULA = "y ~ x + z | name"
MODEL = feologit(FORMULA, PANEL)
RESULT = MODEL.fit()
INFORMATIVE = PANEL[PANEL.groupby("id")["y"].transform("nunique") > 1]


def through_file(thing, **options):
    thing.save(file := io.BytesIO(), **options)
    return ordstat.load(io.BytesIO(file.getvalue()))


def test_tests_and_odds_ratios_use_the_informative_groups_degrees_of_freedom():
    df, params = INFORMATIVE["id"].nunique() - 1, RESULT.params
    assert_allclose(RESULT.pvalues, 2 * stats.t.sf(abs(params / RESULT.bse), df))
    upper = np.exp(params + stats.t.ppf(0.975, df) * RESULT.bse)
    assert_allclose(RESULT.odds_ratios()["ci_upper"], upper)
    ratio = params @ np.linalg.solve(RESULT.cov_params(), params) * (df - 1) / (2 * df)
    assert_allclose(RESULT.wald_test("x = 0, z = 0").pvalue, stats.f.sf(ratio, 2, df - 1))
    assert f"F(2, {df - 1}) = {ratio:.2f}" in RESULT.summary().as_text()
    terms = feologit("y ~ x + C(wave) | id", simulate_panel(60, (4, 4))).fit().wald_test_terms()
    assert terms.table["df_constraint"].to_dict() == {"C(wave)": 3, "x": 1}


def test_the_jackknife_leaves_out_each_cluster():
    villages = INFORMATIVE["village"].unique()
    refits = [feologit(FORMULA, PANEL, PANEL["village"] != v).fit().params for v in villages]
    changes = np.array(refits) - RESULT.params.to_numpy()
    result = MODEL.fit(cov_type="jackknife", cov_kwds={"groups": "village"})
    assert_allclose(result.cov_params(), changes.T @ changes * (1 - 1 / len(villages)), rtol=1e-6)


def test_the_bootstrap_and_a_survey_sample_whole_groups():
    bootstrap = MODEL.fit(cov_type="bootstrap", cov_kwds={"n_boot": 100})
    assert bootstrap.df_inference == RESULT.df_inference
    assert_allclose(bootstrap.bse, RESULT.bse, rtol=0.25)
    # A survey's units count whether or not they are informative.
    n, ratio = RESULT.n_informative_groups, MODEL.fit(cov_type="survey").bse / RESULT.bse
    assert_allclose(ratio**2, 60 / 59 * (n - 1) / n)
    assert MODEL.fit(cov_type="survey", cov_kwds={"strata": PANEL["id"] % 3}).df_inference == 57


def test_clusters_follow_the_rows_that_are_kept():
    kept, kwds = PANEL["wave"] != 1, {"groups": "village"}
    expected = feologit(FORMULA, PANEL[kept]).fit(cov_kwds=kwds).bse
    for groups in ("village", PANEL["village"].to_numpy(), PANEL["village"][kept]):
        assert_allclose(
            feologit(FORMULA, PANEL, kept).fit(cov_kwds={"groups": groups}).bse, expected
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_kwds": {"groups": "wave"}}, "same in all the rows of a group"),
        ({"cov_type": "nonrobust"}, "only with two levels"),
        ({"cov_type": "HC0"}, "must be one of 'cluster'"),
    ],
)
def test_covariances_that_split_a_group_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MODEL.fit(**options)


def test_a_column_that_changes_in_one_group_is_flagged_and_not_disclosed():
    longest = INFORMATIVE.groupby("id")["y"].nunique().idxmax()
    model = feologit("y ~ x + rare | id", PANEL.assign(rare=(PANEL["id"] == longest) * PANEL["z"]))
    with pytest.warns(CovarianceWarning, match="rare in 1"):
        result = model.fit()
    assert "rare in 1" in result.summary().as_text()
    with pytest.warns(CovarianceWarning) as caught:
        model.fit(cov_type="jackknife")
    assert str(caught[0].message).startswith("1 of")
    with pytest.raises(StorageError, match="'rare' changes in only one group"):
        result.remove_data()


def test_tests_hold_their_size_in_a_short_unbalanced_panel():
    single, joint, slope, _ = rejections(60, (1, 5), 200)
    assert 0.02 < single < 0.09
    assert 0.01 < joint < 0.12
    assert abs(slope - 0.8) < 0.08


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *[(name, "odds_ratios") for name in ("predict", "get_margeff", "thresholds")],
        *[(name, "wald_test") for name in ("aic", "llr", "compare_lr_test")],
    ],
)
def test_what_does_not_exist_says_why(name, reason):
    assert not hasattr(RESULT, name)
    with pytest.raises(NotAvailableError, match=reason):
        getattr(RESULT, name)


def test_it_stands_beside_a_pooled_fit_without_a_likelihood_to_compare():
    table = ordstat.summary_col([ordinal("y ~ x + z", PANEL).fit(), RESULT])
    assert table.tables[0].loc["x", "(2)"] == f"{RESULT.params['x']:.4f}***"
    assert table.tables[1].loc[["Observations", "Log-likelihood"], "(2)"].tolist() == [
        str(len(PANEL)),
        "",
    ]
    assert "never changes" in table.as_text()
    assert RESULT.summary2().tables[1]["Coef."].equals(RESULT.params)


@pytest.mark.parametrize(
    "clone", [through_file, lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy]
)
def test_a_copy_can_be_fitted_again(clone):
    other = clone(RESULT)
    assert other.summary().as_text() == RESULT.summary().as_text()
    assert other.model.fit().summary().as_text() == RESULT.summary().as_text()
    pd.testing.assert_index_equal(other.uninformative_groups, RESULT.uninformative_groups)


def test_removing_the_data_removes_the_labels_and_every_row():
    stripped = copy.copy(RESULT)
    for other in through_file(stripped, remove_data=True), stripped:
        assert other.summary().as_text() == RESULT.summary().as_text()
        assert not hasattr(other, "uninformative_groups")
        assert other.cov_estimator.groups.codes is None
        assert b"person" not in pickle.dumps(other)
        with pytest.raises(NotAvailableError, match="remove_data"):
            other.model.loglike(other.params)
    assert b"person" in pickle.dumps(RESULT)


def test_a_file_has_no_label_of_a_group_that_was_left_out():
    (grouping,) = through_file(
        feologit(FORMULA, PANEL, PANEL["id"] < 30)
    ).training_data.groupings.values()
    assert set(grouping.labels) == {f"person {j}" for j in range(30)}
