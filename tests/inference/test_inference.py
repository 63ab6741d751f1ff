"""Covariances, tests and selection, each against a direct computation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import CovarianceWarning, CrossingWarning, NotAvailableError
from ordstat.formula.api import ordinal
from tests.simulated import crossing, jacobian, survey

CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}


def quadratic(estimate, covariance):
    return estimate @ np.linalg.solve(covariance, estimate)


def test_clustered_errors_of_a_weighted_partial_scale_model(data):
    model = ordinal("y ~ x + z", data, free_features="z", scale="~ x", sampling_weights="w")
    result = model.fit(**CLUSTER)
    totals = pd.DataFrame(model.score_obs(result.params)).groupby(data.firm).sum().to_numpy()
    bread = np.linalg.inv(model.hessian(result.params))
    assert_allclose(result.cov_params(), 30 / 29 * bread @ totals.T @ totals @ bread, rtol=1e-6)


def test_a_repaired_two_way_covariance_warns(data):
    with pytest.warns(CovarianceWarning, match="two-way"):
        result = ordinal("y ~ x + z", data).fit(
            cov_type="cluster", cov_kwds={"groups": ["region", "w"]}
        )
    assert np.linalg.eigvalsh(result.cov_params()).min() > -1e-12


def test_the_tests_of_equal_slopes_allow_for_few_clusters(data):
    test = ordinal("y ~ x + z", data).fit(**CLUSTER).brant_test()
    assert test.pvalue == pytest.approx(stats.f.sf(test.statistic * 26 / (4 * 29), 4, 26))
    test = ordinal("y ~ x + z", data, free_features="z").fit(**CLUSTER).free_feature_test()
    assert test.pvalue == pytest.approx(stats.f.sf(test.statistic * 28 / (2 * 29), 2, 28))


def test_groups_follow_the_rows_that_are_used(data):
    data.loc[:9, "x"] = np.nan
    model = ordinal("y ~ x", data, subset=data.age > 25)
    expected = ordinal("y ~ x", data[data.age > 25].dropna()).fit(**CLUSTER).bse
    used = data.firm[(data.age > 25) & data.x.notna()]
    for groups in ("firm", data.firm[::-1], data.firm.to_numpy(), used, used.tolist()):
        assert_allclose(model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse, expected)
    with pytest.raises(ValueError, match="groups has 1 missing"):
        model.fit(
            cov_type="cluster", cov_kwds={"groups": data.firm.mask(data.index == used.index[0])}
        )


def test_the_unit_of_sampling_weights_changes_no_test(data):
    def figures(unit):
        weights = {"sampling_weights": data.w * unit}
        result = ordinal("y ~ x + z", data, **weights).fit()
        return [
            *result.bse,
            *(result.aic, result.bic, result.llr, result.llr_pvalue),
            *result.compare_lr_test(ordinal("y ~ x", data, **weights).fit()),
            *result.conf_int(method="profile").loc["z"],
            *(result.parallel_test(kind).pvalue for kind in ("lr", "score")),
            *(result.brant_test(form).pvalue for form in ("wald", "score")),
            *ordinal("y ~ x + z", data, alpha=30, **weights).fit().params,
        ]

    assert_allclose(figures(1e-4), figures(1), rtol=1e-6)
    assert_allclose(figures(1e6), figures(1), rtol=1e-6)
    with pytest.raises(ValueError, match="sampling weights"):
        ordinal("y ~ x", data, sampling_weights="w").fit(cov_type="nonrobust")


@pytest.mark.parametrize("groups", [None, "firm"])
def test_the_bootstrap_is_seeded_and_near_the_sandwich(data, groups):
    model = ordinal("y ~ x + z", data, freq_weights="w")
    sandwich = model.fit(**CLUSTER) if groups else model.fit(cov_type="HC0")

    def errors(n_boot, seed):
        keywords = {"n_boot": n_boot, "random_state": seed, "groups": groups}
        return model.fit(cov_type="bootstrap", cov_kwds=keywords).bse.tolist()

    assert_allclose(errors(300, 1), sandwich.bse, rtol=0.15)
    assert errors(5, 1) == errors(5, 1) != errors(5, 2)


def test_the_hinge_and_brant_can_be_bootstrapped(data):
    keywords = {"cov_type": "bootstrap", "cov_kwds": {"n_boot": 60}}
    hinge = ordinal("y ~ x", data, loss="all_threshold", margin="hinge").fit(**keywords)
    smooth = ordinal("y ~ x", data).fit()
    assert hinge.tvalues["x"] == pytest.approx(smooth.tvalues["x"], rel=0.4)
    assert hinge.brant_test().pvalue == pytest.approx(smooth.brant_test().pvalue, abs=0.15)


def test_brant_follows_his_formula(data):
    x = sm.add_constant(data[["x", "z"]]).to_numpy()
    fits = [sm.Logit(data.y > k, x).fit(disp=False) for k in range(3)]
    blocks = [[None] * 3 for _ in fits]
    for m, first in enumerate(fits):
        for k, second in list(enumerate(fits))[m:]:
            middle = x.T * (second.predict() - first.predict() * second.predict()) @ x
            blocks[m][k] = np.asarray(first.cov_params()) @ middle @ np.asarray(second.cov_params())
            blocks[k][m] = blocks[m][k].T
    contrast = np.kron(np.diff(np.eye(3), axis=0), np.eye(3)[1:])
    estimate = contrast @ np.concatenate([fit.params for fit in fits])
    covariance = contrast @ np.block(blocks) @ contrast.T
    test = ordinal("y ~ x + z", data, free_features="z").fit().brant_test()
    assert (test.statistic, test.df) == (pytest.approx(quadratic(estimate, covariance)), 4)
    assert test.freed.statistic == pytest.approx(quadratic(estimate[1::2], covariance[1::2, 1::2]))
    assert test.table.free.tolist() == [False, True]
    assert_allclose(test.binary_fits, [fit.params for fit in fits])


def test_brants_score_form_is_one_step_from_equal_slopes(data):
    result, x = ordinal("y ~ x + z", data).fit(), sm.add_constant(data[["x", "z"]]).to_numpy()
    above = 1 - result.predict(which="cumprob").to_numpy()[:, :3].T
    maps = [np.linalg.solve(x.T * (p * (1 - p)) @ x, x.T) for p in above]
    steps = np.concatenate([maps[k] @ ((data.y > k) - above[k]) for k in range(3)])
    covariance = np.block(
        [
            [maps[m] * (above[max(m, k)] - above[m] * above[k]) @ maps[k].T for k in range(3)]
            for m in range(3)
        ]
    )
    contrast = np.kron(np.diff(np.eye(3), axis=0), np.eye(3)[1:])
    expected = quadratic(contrast @ steps, contrast @ covariance @ contrast.T)
    test = result.brant_test("score")
    assert (test.statistic, test.df) == (pytest.approx(expected), 4)
    assert "score form" in test.notes[0]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_brant_answers_with_empty_cells_whatever_is_freed(anes, cov_type):
    shared, freed = (
        ordinal("PID ~ selfLR + C(educ)", anes, free_features=free).fit(cov_type=cov_type)
        for free in (None, "selfLR")
    )
    assert shared.brant_test().table.pvalue.notna().all()
    assert freed.brant_test().statistic == pytest.approx(shared.brant_test().statistic)


def test_brant_takes_the_score_form_where_a_binary_fit_is_separated(data):
    data["d"] = (data.firm < 12) & (data.y > 0)
    result = ordinal("y ~ x + d", data).fit()
    with pytest.raises(NotAvailableError, match=r"not computable.*0\|1.*d\[T.True\]"):
        result.brant_test("wald")
    test = result.brant_test()
    assert "separated by 'd[T.True]'" in test.notes[0]
    assert test.table.pvalue["d[T.True]"] < 1e-4


def test_wald_tests_follow_the_covariance_and_ignore_units(data):
    data["x"] *= 1e9
    result = ordinal("y ~ x + z + region", data, free_features="z").fit(**CLUSTER, use_t=False)
    names = ["z[0|1]", "z[1|2]", "z[2|3]"]
    slopes, covariance = result.params[names].to_numpy(), result.cov_params().loc[names, names]
    contrast = np.diff(np.eye(3), axis=0)
    equal = quadratic(contrast @ slopes, contrast @ covariance.to_numpy() @ contrast.T)
    assert result.free_feature_test().statistic == pytest.approx(equal)
    assert result.wald_test("z[0|1] = z[1|2] = z[2|3]").statistic == pytest.approx(equal)
    terms = result.wald_test_terms().table
    assert terms.df_constraint.to_dict() == {"region": 2, "x": 1, "z": 3}
    assert terms.statistic["z"] == pytest.approx(quadratic(slopes, covariance))
    assert result.wald_test("x, z[0|1]").df_denom == 2


def test_every_printed_name_works_in_t_test(data):
    names = ["(a)", "-b", "=1+1", "a, b", "0", "größe", "x"]
    exog = pd.DataFrame(np.random.default_rng(0).random((500, 7)), columns=names)
    labels = ["<b>", "10% & up", "$5-$10", "=1+1"]
    result = GeneralizedOrdinalModel(
        np.array(labels)[data.y], exog, class_order=labels, free_features=["-b"]
    ).fit()
    for name, z in result.tvalues.items():
        for text in (name, f"{name} = 0"):
            assert result.t_test(text).statistic.item() == pytest.approx(z)
    with pytest.raises(ValueError, match="parameters are"):
        result.t_test("nothing")


def test_too_few_clusters_give_a_reason_and_no_number(data):
    result = ordinal("y ~ x + z", data).fit(cov_type="cluster", cov_kwds={"groups": "region"})
    test = result.brant_test()
    assert np.isnan(test.statistic)
    assert "too few clusters" in " ".join(test.notes)


def test_parallel_tests(data):
    result = ordinal("y ~ x + z", data).fit()
    freed = ordinal("y ~ x + z", data, free_features="z")
    gain = 2 * (freed.fit().llf - result.llf)
    assert result.parallel_test("lr").table.statistic["z"] == pytest.approx(gain)
    assert freed.fit().compare_lr_test(result) == pytest.approx((gain, stats.chi2.sf(gain, 2), 2))
    null = result.params.to_numpy()[[0, 1, 1, 1, 2, 3, 4]]
    slopes = jacobian(lambda params: freed.predict(params).to_numpy(), null)
    information = np.einsum("ikp,ikq,ik->pq", slopes, slopes, 1 / result.predict().to_numpy())
    score = quadratic(freed.score(null), information)
    assert result.parallel_test("score").table.statistic["z"] == pytest.approx(score)


def test_a_term_that_cannot_be_tested_has_a_reason(data):
    data["d"] = (data.firm < 5) & (data.y > 0)
    table = ordinal("y ~ x + d + mo(w)", data).fit().parallel_test("lr").term_table
    assert table.statistic.isna().to_dict() == {"d": True, "mo(w)": True, "x": False}
    assert "separated" in table.reason["d"]


def test_no_test_rests_on_a_crossing_fit():
    frame = crossing()
    shared = ordinal("y ~ x + z", frame).fit()
    valid = ordinal("y ~ x + z", frame, free_features="z", allow_crossing=False).fit()
    with pytest.warns(CrossingWarning):
        result = ordinal("y ~ x + z", frame, free_features="z").fit()
    assert result.llf > valid.llf + 1
    assert result.llr == pytest.approx(valid.llr)
    for test in (
        lambda fit: fit.free_feature_test().statistic,
        lambda fit: fit.compare_lr_test(shared).statistic,
        lambda fit: fit.wald_test("z[0|1] = z[1|2]").statistic,
    ):
        with pytest.warns(CrossingWarning, match="allow_crossing=False"):
            assert test(result) == pytest.approx(test(valid))
    test = shared.parallel_test("lr")
    assert test.table.statistic["z"] == pytest.approx(2 * (valid.llf - shared.llf))
    assert "allow_crossing=False" in test.notes[-1]
    assert (result.aic, result.bic) == pytest.approx((valid.aic, valid.bic))
    chosen = shared.model.autofit()
    assert chosen.crossing_rate == 0 and not chosen.model.allow_crossing


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ age", {}, "lacks 'age'"),
        ("y ~ x", {"link": "probit"}, "links"),
        ("y ~ x", {"subset": range(400)}, "same rows"),
        ("y ~ x", {"freq_weights": "w"}, "same rows"),
        ("y ~ x", {"offset": "w"}, "offsets"),
        ("y ~ z", {"free_features": "z"}, "does not free 'z'"),
        ("y ~ x", {"scale": "~ z"}, "no scale term 'z'"),
        ("y ~ x + z + region + w", {}, "larger model"),
    ],
)
def test_likelihood_ratios_need_nested_models(data, formula, options, message):
    full = ordinal("y ~ x + z + region", data).fit()
    with pytest.raises(ValueError, match=message):
        full.compare_lr_test(ordinal(formula, data, **options).fit())


def test_nesting_is_by_span_and_not_by_name(data):
    full = ordinal("y ~ bs(x, df=4)", data).fit()
    assert full.compare_lr_test(ordinal("y ~ I(2 * x + 1)", data[::-1]).fit()).df == 3


def test_autofit_frees_the_term_whose_slopes_differ():
    frame = survey(3000)
    frame["y"] = np.where((frame.region == "west") & (frame.y == 1) & (frame.firm < 15), 0, frame.y)
    result = ordinal("y ~ x + z + region", frame).autofit(level=0.01)
    assert result.free_features == ["region[T.north]", "region[T.west]"]
    assert result.selection_trace.set_index("term").free.to_dict() == {"z": 0, "x": 0, "region": 1}
    assert_allclose(
        result.params, ordinal("y ~ x + z + region", frame, free_features="region").fit().params
    )


@pytest.mark.parametrize("options", [{}, {"link": "cauchit"}, {"scale": "~ z"}])
def test_profile_limits_have_the_critical_deviance(options):
    frame = survey(80)
    result = ordinal("y ~ x + z", frame, **options).fit()
    for limit in result.conf_int(0.1, method="profile").loc["x"]:
        fixed = ordinal("y ~ z", frame, offset=limit * frame.x, **options).fit()
        assert 2 * (result.llf - fixed.llf) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-5)


def test_odds_ratios_and_the_tidy_table(data):
    result = ordinal("y ~ x + z", data, free_features="z").fit()
    ratios, table = result.odds_ratios(), result.summary_frame()
    assert_allclose(ratios[["ci_lower", "ci_upper"]], np.exp(result.conf_int()[:4]))
    assert table.kind.tolist() == ["shared"] + 3 * ["freed"] + 3 * ["cut"]
    with pytest.raises(NotAvailableError, match="logit"):
        ordinal("y ~ x", data, link="probit").fit().odds_ratios()


def test_residuals_and_the_classification_table():
    frame = survey(2000)
    result = ordinal("y ~ x + z + age + region", frame).fit()
    side = np.sign(frame.y.to_numpy()[:, None] - np.arange(4))
    assert_allclose(result.residuals(), (result.predict() * side).sum(axis=1), atol=1e-12)
    surrogate = result.residuals("surrogate")
    assert stats.kstest(surrogate, "logistic").pvalue > 0.05
    latent = surrogate + result.predict(which="linpred")
    assert np.searchsorted(result.thresholds, latent).tolist() == frame.y.tolist()
    assert_allclose(
        result.classification_table(), pd.crosstab(frame.y, result.predict(which="label"))
    )


def test_odds_ratios_at_another_level(data):
    result = ordinal("y ~ x + z", data).fit()
    slopes, reach = result.params[:2], stats.norm.ppf(0.9) * result.bse[:2]
    expected = np.exp([slopes - reach, slopes + reach]).T
    assert_allclose(result.odds_ratios(0.2)[["ci_lower", "ci_upper"]], expected)


def test_restrictions_to_values_other_than_zero(data):
    result = ordinal("y ~ x + z", data).fit()
    gaps, text = result.params[:2] - [1, -0.5], "x = 1, z = -0.5"
    expected = quadratic(gaps, result.cov_params().iloc[:2, :2])
    assert result.wald_test(text).statistic == pytest.approx(expected)
    assert result.f_test((np.eye(5)[:2], [1, -0.5])).statistic == pytest.approx(expected / 2)
    terms = result.wald_test_terms(extra_constraints=[("both", text)]).table
    assert terms.statistic["both"] == pytest.approx(expected)
    assert_allclose(result.t_test(text).statistic, gaps / result.bse[:2])


def test_a_restricted_fit_that_crosses_is_replaced_too():
    frame, options = crossing(), {"free_features": "z", "allow_crossing": False}
    full, valid = (ordinal(f"y ~ x + z{more}", frame, **options).fit() for more in (" + age", ""))
    with pytest.warns(CrossingWarning):
        restricted = ordinal("y ~ x + z", frame, free_features="z").fit()
    with pytest.warns(CrossingWarning, match="allow_crossing=False"):
        test = full.compare_lr_test(restricted)
    assert test.statistic == pytest.approx(2 * (full.llf - valid.llf))
