"""Bias reduction. The stored cases hold it to brglm2, logistf and a direct computation."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import NotAvailableError, SeparationError, SizeError
from ordstat.formula.api import feologit, ordinal
from ordstat.sklearn import OrdinalClassifier
from tests.simulated import survey

LOSSES = [
    "cumulative_link",
    "continuation_ratio",
    "backward_continuation_ratio",
    "adjacent_category",
]
DATA = survey(50).assign(leak=lambda frame: frame.y + frame.z / 2)
AT_TOP = DATA.assign(top=1 * (DATA.index < 6), y=np.where(DATA.index < 6, 3, DATA.y))


def fit(formula="y ~ x + z", data=DATA, **options):
    return ordinal(formula, data, bias_reduction=True, **options).fit()


def test_without_predictors_half_a_row_is_added_on_each_side():
    counts = np.array([3, 5, 1, 7])
    result = GeneralizedOrdinalModel(np.repeat(range(4), counts), bias_reduction=True).fit()
    below = counts.cumsum()[:-1]
    assert_allclose(result.params, np.log((below + 0.5) / (16 - below + 0.5)), atol=1e-8)


def test_two_levels_give_firths_logistic_regression():
    columns, y = np.column_stack([DATA.x, DATA.leak, -np.ones(50)]), DATA.y > 1

    def penalized_loss(params):
        p = special.expit(columns @ params)
        information = columns.T @ (columns * (p * (1 - p))[:, None])
        return -stats.bernoulli.logpmf(y, p).sum() - np.linalg.slogdet(information)[1] / 2

    expected = optimize.minimize(penalized_loss, np.zeros(3), jac="3-point", tol=1e-9).x
    assert_allclose(fit("high ~ x + leak", DATA.assign(high=y)).params, expected, atol=1e-5)


def test_an_empty_middle_cell_ties_its_cuts():
    y, arm = [0, 0, 1, 1, 2, 0, 2, 2, 2], [0] * 5 + [1] * 4
    result = GeneralizedOrdinalModel(y, arm, free_features="all", bias_reduction=True).fit()
    expected = np.array([[2.5, 2, 1.5], [1.5, 0, 3.5]]) / [[6], [5]]
    assert_allclose(result.predict([[0], [1]]), expected, atol=1e-6)


def test_the_exact_bias_falls():
    n, p, lows = 20, 0.3, np.arange(1, 20)  # Both levels have rows in 99.9% of samples.

    def cut(low):
        options = {"link": "cloglog", "freq_weights": [low, n - low], "bias_reduction": True}
        return GeneralizedOrdinalModel([0, 1], **options).fit().params[0]

    estimates = np.array([stats.gumbel_l.ppf(lows / n), list(map(cut, lows))])
    plain, reduced = (estimates - stats.gumbel_l.ppf(p)) @ stats.binom.pmf(lows, n, p)
    assert abs(reduced) < abs(plain) / 5


@pytest.mark.parametrize("loss", LOSSES)
def test_separated_data_have_finite_estimates_and_intervals(loss):
    with pytest.raises(SeparationError, match=r"slope\. Pass bias_reduction=True"):
        ordinal("y ~ x + leak", DATA, loss=loss).fit()
    for result, column in [
        (fit("y ~ leak", loss=loss), "leak"),
        (fit("y ~ x + top", AT_TOP, loss=loss), "top"),
    ]:
        lower, upper = result.conf_int(cols=column, method="profile").iloc[0]
        assert result.converged and 0 < lower < result.params[column] < upper < np.inf


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(LOSSES), st.integers(-8, 8), st.sampled_from([0, 2e3, 1e6]))
def test_units_origins_and_row_order_change_nothing(loss, power, origin):
    options = {"loss": loss, "free_features": {"z": "linear"}}
    ours = fit(data=DATA.assign(z=(DATA.z + origin) * 10.0**power)[::-1], **options)
    plain = fit(**options)
    assert_allclose(ours.predict()[::-1], plain.predict(), atol=1e-7)
    assert_allclose(ours.llr, plain.llr, 1e-6)


def test_weights_are_repeated_rows_and_sampling_weights_have_no_unit():
    repeated = fit(data=DATA.loc[DATA.index.repeat(DATA.w)].reset_index(drop=True))
    weighted = fit(freq_weights="w")
    assert_allclose(
        weighted.summary_frame().iloc[:, 3:5], repeated.summary_frame().iloc[:, 3:5], 1e-7
    )
    sampled, of_mean_one = (
        fit(sampling_weights=1e4 * DATA.w),
        fit(sampling_weights=DATA.w / DATA.w.mean()),
    )
    assert_allclose(sampled.params, of_mean_one.params, 1e-7)
    assert_allclose(sampled.llr_pvalue, of_mean_one.llr_pvalue, 1e-5)


@pytest.mark.parametrize("options", [{}, {"free_features": {"z": "linear"}}], ids=str)
def test_a_profile_ends_where_the_ratio_rejects(options):
    result = fit(link="probit", **options)
    for end in result.conf_int(cols="x", method="profile").iloc[0]:
        held = fit(link="probit", constraints=f"x = {end:.12f}", **options)
        assert_allclose(result.compare_lr_test(held).pvalue, 0.05, 1e-4)


def test_the_ratios_agree_with_each_other():
    freed = fit(loss="continuation_ratio", free_features="z")
    by_refit = freed.compare_lr_test(fit(loss="continuation_ratio")).statistic
    assert_allclose(freed.parallel_test("lr").table.at["z", "statistic"], by_refit, 1e-6)
    assert_allclose(
        freed.llr, freed.compare_lr_test(fit("y ~ 1", loss="continuation_ratio")).statistic, 1e-6
    )
    with pytest.raises(ValueError, match="only one of them has bias_reduction"):
        freed.compare_lr_test(ordinal("y ~ x", DATA, loss="continuation_ratio").fit())


def test_a_sandwich_does_not_collapse_under_separation():
    model = ordinal("y ~ x + top", AT_TOP, bias_reduction=True)
    robust = model.fit(cov_type="HC0")
    assert (robust.bse >= model.fit().bse * (1 - 1e-9)).all()
    assert any("separated" in note for note in robust.caveats)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"alpha": 1}, "a penalty"),
        ("y ~ x", {"loss": "all_threshold"}, "not a likelihood"),
        ("y ~ x", {"scale": "~ z"}, "scale terms"),
        ("y ~ mo(w)", {}, r"mo\(\) terms"),
        ("y ~ x + (1 | w)", {}, "mixed model cannot have bias reduction"),
    ],
)
def test_what_it_does_not_cover_is_refused_by_name(formula, options, cause):
    with pytest.raises(NotAvailableError, match=cause):
        fit(formula, **options)


def test_other_solvers_models_and_sizes_are_refused():
    with pytest.raises(NotAvailableError, match="Use the default method"):
        ordinal("y ~ x", DATA, bias_reduction=True).fit(method="adam")
    with pytest.raises(NotAvailableError, match="cannot have bias_reduction"):
        feologit("y ~ x", DATA, groups="w", bias_reduction=True)
    with pytest.raises(SizeError, match="at most 100 levels"):
        fit("x ~ z", survey(101))


def test_a_classifier_and_a_copy_without_rows():
    result = fit("y ~ x + leak")
    classifier = OrdinalClassifier(alpha=0, bias_reduction=True).fit(DATA[["x", "leak"]], DATA.y)
    assert_allclose(classifier.coef_, result.effective_coefficients)
    other = pickle.loads(pickle.dumps(result))
    other.remove_data()
    assert pickle.loads(pickle.dumps(other)).summary().as_text() == result.summary().as_text()
