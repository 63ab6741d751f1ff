"""Each estimator and its degrees of freedom, against a direct computation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, stats

from ordstat.exceptions import CovarianceWarning, CrossingWarning, NotAvailableError
from ordstat.formula.api import ordinal
from ordstat.inference.reference import Reference
from tests.simulated import crossing, survey

CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
SURVEY = {"cov_type": "survey", "cov_kwds": {"strata": "stratum", "psu": "firm"}}


@pytest.fixture
def data():
    return survey().assign(stratum=lambda frame: frame.firm // 3)


@pytest.mark.parametrize(
    ("fitting", "df", "use_t"),
    [
        ({}, 495, False),
        ({"cov_type": "HC1"}, 495, False),
        ({"use_t": True}, 495, True),
        (CLUSTER, 29, True),
        (CLUSTER | {"use_t": False}, 29, False),
        ({"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "age"]}}, 29, True),
        ({"cov_type": "cluster", "cov_kwds": {"groups": ["age", "firm"]}}, 29, True),
        (
            {"cov_type": "cluster", "cov_kwds": {"groups": "firm", "df_correction": False}},
            495,
            False,
        ),
        (SURVEY, 20, True),
        ({"cov_type": "survey", "cov_kwds": {"strata": "stratum"}}, 490, True),
        ({"cov_type": "jackknife", "cov_kwds": {"groups": "stratum"}}, 9, True),
        ({"cov_type": "bootstrap", "cov_kwds": {"groups": "firm", "n_boot": 9}}, 29, True),
    ],
)
def test_every_figure_follows_the_degrees_of_freedom(data, fitting, df, use_t):
    result = ordinal("y ~ x + z", data).fit(**fitting)
    assert (result.df_inference, result.use_t) == (df, use_t)
    for chosen in (use_t, not use_t):
        result.use_t = chosen
        reference = stats.t(df) if chosen else stats.norm
        critical, effects = reference.ppf(0.975), result.get_margeff()
        assert_allclose(result.pvalues, 2 * reference.sf(abs(result.tvalues)))
        assert_allclose(result.conf_int()[1], result.params + critical * result.bse)
        for test in (result.t_test("z"), result.wald_test("z")):
            assert test.pvalue == pytest.approx(result.pvalues["z"])
        assert result.wald_test_terms().table.pvalue["z"] == pytest.approx(result.pvalues["z"])
        assert_allclose(effects.conf_int()[1], effects.margeff + critical * effects.margeff_se)
        for table in (result.get_prediction(data.head(2)), result.average_prediction()):
            p, upper = table.predicted, table.conf_int()[1]
            reach = np.log(upper / (1 - upper) * (1 - p) / p)
            assert_allclose(reach, critical * table.se / (p * (1 - p)))
        assert ("P>|t|" in result.summary().as_text()) == chosen


def test_joint_tests_use_the_adjusted_f(data):
    result = ordinal("y ~ x + z + region", data).fit(**SURVEY)
    slopes, rows = result.params[:4], np.eye(7)[:4]
    wald = slopes @ np.linalg.solve(result.cov_params().iloc[:4, :4], slopes)
    for test in (result.wald_test(rows), result.f_test(rows)):
        assert (test.statistic, test.df_num, test.df_denom) == pytest.approx(
            (wald * 17 / 80, 4, 17)
        )
        assert test.pvalue == pytest.approx(stats.f.sf(wald * 17 / 80, 4, 17))
    assert f"F(4, 17) = {wald * 17 / 80:.2f}" in result.summary().as_text()
    result.use_t = False
    assert result.wald_test(rows).pvalue == pytest.approx(stats.chi2.sf(wald, 4))
    assert result.f_test(rows).pvalue == pytest.approx(stats.f.sf(wald / 4, 4, 493))


def test_more_restrictions_than_degrees_of_freedom_have_no_test(data):
    keywords = {"cov_type": "cluster", "cov_kwds": {"groups": "w"}}
    result = ordinal("y ~ x + C(stratum)", data).fit(**keywords)
    with pytest.raises(NotAvailableError, match="too few clusters"):
        result.wald_test(np.eye(13)[:3])
    assert result.wald_test_terms().table.pvalue.isna().to_dict() == {"C(stratum)": 1, "x": 0}


@pytest.mark.parametrize("use_correction", [True, False])
def test_corrections_mean_what_they_do_in_statsmodels(data, use_correction):
    keywords = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}}
    keywords["cov_kwds"]["use_correction"] = use_correction
    expected = sm.Logit(data.y > 1, sm.add_constant(data[["x", "z"]])).fit(disp=0, **keywords)
    result = ordinal("I(y > 1) ~ x + z", data).fit(**keywords)
    assert_allclose(result.bse, expected.bse[["x", "z", "const"]])


def test_the_jackknife_leaves_out_each_cluster(data):
    options = {"sampling_weights": "w", "free_features": "z"}
    result = ordinal("y ~ x + z", data, **options).fit(
        cov_type="jackknife", cov_kwds={"groups": "stratum"}
    )
    fits = [ordinal("y ~ x + z", data[data.stratum != k], **options).fit() for k in range(10)]
    changes = np.array([fit.params - result.params for fit in fits])
    assert_allclose(result.cov_params(), 0.9 * changes.T @ changes, atol=1e-7)


def test_the_bootstrap_covariance_is_that_of_its_replicates(data):
    """Two clusters can be drawn in only three ways, so a pair of replicates has few covariances."""
    data["half"] = data.firm % 2
    model = ordinal("y ~ x", data)
    samples = [data[data.half == 0], data, data[data.half == 1]]
    slopes = [ordinal("y ~ x", rows).fit().params["x"] for rows in samples]
    possible = np.array([np.std([a, b], ddof=1) for a in slopes for b in slopes])
    keywords = [{"groups": "half", "n_boot": 2, "random_state": seed} for seed in range(6)]
    errors = [model.fit(cov_type="bootstrap", cov_kwds=each).bse["x"] for each in keywords]
    errors = np.nan_to_num(errors)  # Two equal replicates give no error, rather than zero.
    assert max(errors) > 1e-3
    assert all(np.abs(possible - error).min() < 1e-7 for error in errors)


def test_the_bootstrap_draws_rows_not_their_sampling_weights(data):
    model = ordinal("y ~ x", data, sampling_weights=100 * data.w**2)
    assert_allclose(model.fit(cov_type="bootstrap").bse, model.fit().bse, rtol=0.15)


@pytest.mark.parametrize("groups", [None, "firm"])
def test_a_sandwich_stands_in_for_the_bootstrap_in_score_tests(data, groups):
    model = ordinal("y ~ x + z", data)
    result = model.fit(cov_type="bootstrap", cov_kwds={"n_boot": 2, "groups": groups})
    sandwich = model.fit(**CLUSTER) if groups else model.fit(cov_type="HC0")
    assert result.parallel_test("score").pvalue == pytest.approx(
        sandwich.parallel_test("score").pvalue
    )


def test_the_bootstrap_keeps_replicates_that_lose_levels():
    frame = survey(120).assign(y=lambda rows: rows.x + np.random.default_rng(1).logistic(size=120))
    model = ordinal("y ~ x", frame)
    ratios = model.fit(cov_type="bootstrap", cov_kwds={"n_boot": 100}).bse / model.fit().bse
    assert ratios["x"] == pytest.approx(1, abs=0.2)
    assert ratios.between(0.6, 1.6).all()


def test_the_bootstrap_keeps_replicates_that_lose_a_category(data):
    data.loc[data.index[data.y == 1][:2], "region"] = "isle"
    model = ordinal("y ~ x + region", data)
    with pytest.warns(CovarianceWarning, match="lost a category"):
        result = model.fit(cov_type="bootstrap", cov_kwds={"n_boot": 100})
    assert result.bse["x"] == pytest.approx(model.fit().bse["x"], rel=0.2)


@pytest.mark.parametrize("df", [None, 4, 60])
@pytest.mark.parametrize("statistic", [0.05, 3.0, 40.0, 400.0])
def test_the_mixtures_tail_against_a_closed_form(statistic, df):
    """Each weight twice makes a sum of two exponentials."""

    def tail(x):
        return (3 * np.exp(-x / 6) - 0.5 * np.exp(-x)) / 2.5

    expected = tail(statistic)
    if df is not None:  # The chi-square's moment generating function averages each term.
        expected = (
            3 * (1 + statistic / 3 / df) ** (-df / 2) - 0.5 * (1 + 2 * statistic / df) ** (-df / 2)
        ) / 2.5
    found = Reference(df, True).ratio_pvalue(statistic, np.array([3, 3, 0.5, 0.5]))
    assert found == pytest.approx(expected, rel=1e-7, abs=0)


def test_ratios_have_rao_and_scotts_correction(data):
    model = ordinal("y ~ x + z + age", data, sampling_weights="w")
    result, narrow = (
        model.fit(**SURVEY),
        ordinal("y ~ I(2 * x - 1)", data, sampling_weights="w").fit(),
    )
    naive = np.linalg.inv(-model.hessian(result.params) / data.w.mean())[1:3, 1:3]
    effects = np.linalg.eigvals(np.linalg.solve(naive, result.cov_params().iloc[1:3, 1:3])).real
    statistic = 2 * (result.llf - narrow.llf) / data.w.mean()

    def given(angle):  # Two normals are a radius, whose square is chi-square, and an angle.
        return stats.f.sf(
            statistic / 2 / (effects @ [np.cos(angle) ** 2, np.sin(angle) ** 2]), 2, 20
        )

    expected = integrate.quad(given, 0, np.pi / 2)[0] / (np.pi / 2)
    assert result.compare_lr_test(narrow) == pytest.approx((statistic, expected, 2), rel=1e-5)
    null = ordinal("y ~ 1", data, sampling_weights="w").fit()
    assert result.llr_pvalue == pytest.approx(result.compare_lr_test(null).pvalue)


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({"free_features": "z"}, {}),
        ({"scale": "~ x + z"}, {"scale": "~ I(z + 3)"}),
        ({}, {"threshold_structure": "equidistant"}),
    ],
)
def test_copies_of_each_row_add_no_evidence(data, wide, narrow):
    copies = pd.concat([data.assign(person=data.index)] * 4, ignore_index=True)
    keywords = {"cov_type": "cluster", "cov_kwds": {"groups": "person"}}
    once, repeated = (
        ordinal("y ~ x + z", rows, **wide)
        .fit(**keywords)
        .compare_lr_test(ordinal("y ~ x + z", rows, **narrow).fit())
        for rows in (copies[:500], copies)
    )
    assert repeated.statistic == pytest.approx(4 * once.statistic)
    assert repeated.pvalue == pytest.approx(once.pvalue)
    assert once.pvalue == pytest.approx(stats.chi2.sf(once.statistic, once.df), abs=0.05)


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({"scale": "~ z"}, {"scale": "~ z"}),
        ({"free_features": "z"}, {"free_features": "z", "threshold_structure": "equidistant"}),
    ],
)
def test_the_larger_models_origin_does_not_change_a_corrected_ratio(data, wide, narrow):
    restricted = ordinal("y ~ x + z", data, **narrow).fit()
    here, moved = (
        ordinal("y ~ x + z + age", rows, **wide).fit(**CLUSTER).compare_lr_test(restricted)
        for rows in (data, data.assign(z=data.z + 3))
    )
    assert_allclose(moved, here, rtol=1e-6)


def test_the_fit_that_replaces_a_crossing_one_keeps_the_covariance():
    frame = crossing()
    with pytest.warns(CrossingWarning):
        result = ordinal("y ~ x + z", frame, free_features="z").fit(**CLUSTER)
        test = result.wald_test("x")
    valid = ordinal("y ~ x + z", frame, free_features="z", allow_crossing=False).fit(**CLUSTER)
    assert test.statistic == pytest.approx((valid.params["x"] / valid.bse["x"]) ** 2)


def test_the_corrected_test_of_the_model_outlives_the_rows(data):
    kept, emptied = (ordinal("y ~ z + age", data).fit(**CLUSTER) for _ in range(2))
    emptied.remove_data()
    expected = kept.compare_lr_test(ordinal("y ~ 1", data).fit()).pvalue
    assert emptied.llr_pvalue == pytest.approx(expected)


def test_a_clustered_profile_ends_where_the_corrected_ratio_reaches_its_limit(data):
    result = ordinal("y ~ x + z", data).fit(**CLUSTER)
    for limit in result.conf_int(cols="z", method="profile").iloc[0]:
        held = ordinal("y ~ x", data, offset=limit * data.z).fit()
        assert result.compare_lr_test(held).pvalue == pytest.approx(0.05, abs=1e-5)


def test_the_summary_points_to_the_jackknife_for_unequal_clusters(data):
    model, merged = ordinal("y ~ x", data), data.firm.where(data.index > 150, 0)
    assert not model.fit(**CLUSTER).caveats
    (note,) = model.fit(cov_type="cluster", cov_kwds={"groups": merged}).caveats
    assert f"amount to {1 / (merged.value_counts(normalize=True) ** 2).sum():.0f} of" in note


def test_the_origin_of_a_scale_column_does_not_change_a_corrected_ratio(data):
    def pvalues(rows):
        full, small = (ordinal(f, rows, scale="~ z") for f in ("y ~ x + age", "y ~ x"))
        result = full.fit(**CLUSTER)
        return result.compare_lr_test(small.fit()).pvalue, result.parallel_test("lr").pvalue

    assert_allclose(pvalues(data.assign(z=data.z + 3)), pvalues(data), rtol=1e-6)
