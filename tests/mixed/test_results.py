"""What a mixed fit reports: variances, tests, predictions, margins, plots and files."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime

import ordstat
from ordstat.exceptions import NotAvailableError
from ordstat.formula.api import ordinal
from tests.mixed.panels import level_probabilities, normal_grid, panel
from tests.simulated import LINKS

DATA = panel(sd=1.3, slope_sd=0.8)
NEW = DATA[:4].assign(id=[3, 999, np.nan, 5])


@pytest.fixture(scope="module")
def intercept():
    return ordinal("y ~ x + arm + (1 | id)", DATA).fit()


@pytest.fixture(scope="module")
def slope():
    return ordinal("y ~ x + arm + (1 + x | id)", DATA).fit()


def fixed_part(result, rows):
    location = rows[["x", "arm"]] @ result.params[["x", "arm"]]
    return result.thresholds.to_numpy() - location.to_numpy()[:, None]


def test_variances_and_their_intervals(slope, intercept):
    table, covariance = slope.variance_components, slope.cov_re["id"]
    assert list(table.index) == ["sd[Intercept|id]", "sd[x|id]", "corr[Intercept,x|id]"]
    assert list(table.index) == list(slope.params.index[-3:])
    first, second, correlation = table["estimate"]
    assert_allclose(covariance.loc["x"], [first * second * correlation, second**2])
    reach = 1.959964 * np.array([-1, 1])
    errors, limits = slope.bse.iloc[-3:].tolist(), table[["ci_lower", "ci_upper"]].to_numpy()
    assert_allclose(np.log(limits[0]), np.log(first) + reach * errors[0] / first, 1e-6)
    fisher = np.arctanh(correlation) + reach * errors[2] / (1 - correlation**2)
    assert_allclose(np.arctanh(limits[2]), fisher, 1e-6)
    assert_allclose(slope.conf_int().iloc[-3:], limits)
    assert slope.pvalues.isna().tolist()[-3:] == [True, True, False]
    assert not slope.is_singular
    variance = intercept.params.iloc[-1] ** 2
    assert intercept.icc == pytest.approx(variance / (variance + np.pi**2 / 3))


def test_the_intraclass_correlation_counts_the_groups_above():
    data = DATA.assign(y=np.clip(DATA.y + DATA.site % 2 + DATA.item % 2 - 1, 0, 3))
    result = ordinal("y ~ x + (1 | id) + (1 | site) + (1 | item)", data, link="probit").fit()
    person, site, item = result.params.iloc[-3:] ** 2
    assert min(person, site, item) > 0
    expected = np.array([person + site, site, item]) / (person + site + item + 1)
    assert_allclose(result.icc[["id", "site", "item"]], expected)


def test_modes_and_their_errors_are_those_of_each_groups_posterior(slope):
    rows, precision = DATA[DATA.id == 11], np.linalg.inv(slope.cov_re["id"])

    def objective(u):
        t = fixed_part(slope, rows) - (u[0] + u[1] * rows.x.to_numpy())[:, None]
        return u @ precision @ u / 2 - np.log(level_probabilities(t)[range(6), rows.y]).sum()

    mode = optimize.minimize(objective, [0, 0], tol=1e-9).x
    assert_allclose(slope.random_effects["id"].loc[11], mode, atol=1e-5)
    hessian = approx_fprime(mode, lambda u: approx_fprime(u, objective, 1e-4, centered=True), 1e-4)
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)))
    assert_allclose(slope.random_effects_se["id"].loc[11], errors, 1e-3)


def test_a_variance_of_zero_is_reported_with_the_other_errors_intact():
    data = panel(sd=0, seed=3)
    result, pooled = ordinal("y ~ x + (1 | id)", data).fit(), ordinal("y ~ x", data).fit()
    assert result.converged and result.is_singular and result.params.iloc[-1] == result.icc == 0
    assert_allclose(result.params[:-1], pooled.params, atol=1e-6)
    assert_allclose(result.bse[:-1], pooled.bse, 1e-4)
    assert np.isnan(result.bse.iloc[-1])
    assert result.compare_lr_test(pooled) == result.random_effects_test() == (0, 1, 1)
    assert "sd[Intercept|id] = 0" in result.summary().as_text()
    assert_allclose(result.get_margeff().margeff_se, pooled.get_margeff().margeff_se, 1e-3)


def test_a_correlation_of_one_is_reported_with_the_other_errors_intact():
    data = panel(seed=1)
    result = ordinal("y ~ x + (1 + x | id)", data).fit()
    first, second, correlation = result.params.iloc[-3:]
    assert result.converged and result.is_singular and abs(correlation) == 1
    assert result.bse.isna().tolist() == [False] * 6 + [True]
    assert f"corr[Intercept,x|id] = {correlation:.0f}" in result.summary().as_text()
    data["both"] = first + correlation * second * data.x
    one_effect = ordinal("y ~ x + (0 + both | id)", data).fit()
    assert_allclose(one_effect.llf, result.llf, atol=1e-4)
    assert_allclose(one_effect.params.iloc[-1], 1, 1e-4)


def test_ratio_tests_allow_for_the_boundary(intercept, slope):
    tail, pooled = stats.chi2.sf, ordinal("y ~ x + arm", DATA).fit()
    uncorrelated = ordinal("y ~ x + arm + (x || id)", DATA).fit()
    for full, restricted, pvalue in [
        (intercept, pooled, lambda s: tail(s, 1) / 2),
        (slope, intercept, lambda s: (tail(s, 1) + tail(s, 2)) / 2),
        (slope, uncorrelated, lambda s: tail(s, 1)),
        (intercept, ordinal("y ~ x + (1 | id)", DATA).fit(), lambda s: tail(s, 1)),
    ]:
        statistic = 2 * (full.llf - restricted.llf)
        expected = statistic, pvalue(statistic), len(full.params) - len(restricted.params)
        assert_allclose(full.compare_lr_test(restricted), expected, 1e-9)
    assert_allclose(slope.random_effects_test(), slope.compare_lr_test(pooled))


def test_a_ratio_compares_like_approximations(intercept):
    crossed = ordinal("y ~ x + arm + (1 | id) + (1 | item)", DATA).fit()
    laplace = ordinal("y ~ x + arm + (1 | id)", DATA, quadrature=1).fit()
    assert abs(laplace.llf - intercept.llf) > 0.1
    statistic = crossed.compare_lr_test(intercept).statistic
    assert statistic == pytest.approx(2 * (crossed.llf - laplace.llf), abs=1e-6)


def test_a_ratio_needs_nested_models(intercept, slope):
    with pytest.raises(ValueError, match=r"lacks \(1 \| site\)"):
        slope.compare_lr_test(ordinal("y ~ x + (1 | site)", DATA).fit())
    with pytest.raises(ValueError, match=r"lacks \(0 \+ z \| id\)"):
        slope.compare_lr_test(ordinal("y ~ x + (0 + z | id)", DATA).fit())
    with pytest.raises(ValueError, match="on the larger model"):
        intercept.compare_lr_test(slope)
    with pytest.raises(NotAvailableError, match="Use wald_test"):
        slope.model.fit(cov_type="cluster").compare_lr_test(intercept)


def test_predictions_of_each_kind(slope):
    t, design = fixed_part(slope, NEW), np.c_[np.ones(4), NEW.x]
    effects, weights = normal_grid(slope.cov_re["id"], 61)
    marginal = np.tensordot(weights, level_probabilities(t - (effects @ design.T)[..., None]), 1)
    assert_allclose(slope.predict(NEW.drop(columns="id")), marginal, atol=1e-7)
    assert_allclose(slope.predict(NEW, effects="zero"), level_probabilities(t))
    shifts = (slope.random_effects["id"].reindex(NEW.id) * design).sum(axis=1).to_numpy()
    expected = np.where([[1], [0], [0], [1]], level_probabilities(t - shifts[:, None]), marginal)
    found = slope.predict(NEW, effects="conditional")
    assert_allclose(found, expected, atol=1e-7)
    assert found.attrs == {"effects": "conditional"}
    as_text = NEW.assign(id=["3", "new", None, "5"])
    assert_allclose(slope.predict_distribution(as_text, effects="conditional").probabilities, found)
    linpred = slope.predict(NEW, "linpred", effects="conditional")
    assert_allclose(linpred, slope.thresholds.iloc[0] - t[:, 0] + shifts)
    with pytest.raises(ValueError, match="needs each row's group"):
        slope.predict(NEW.drop(columns="id"), effects="conditional")
    with pytest.raises(ValueError, match="Did you mean 'marginal'"):
        slope.predict(NEW, effects="margnal")


@pytest.mark.parametrize("link", LINKS)
def test_averaging_is_accurate_at_a_large_variance(link):
    model = ordinal("y ~ (1 | id)", DATA, link=link)
    effects, weights = normal_grid([[64.0]], 4001)
    with np.errstate(over="ignore"):
        expected = weights @ level_probabilities(np.array([-3, 0.5, 7]) - effects, link)
    assert_allclose(model.predict([-3, 0.5, 7, 8], NEW).iloc[0], expected, atol=3e-7)


def delta_errors(result, function):
    jacobian = approx_fprime(result.params.to_numpy(), function, 1e-6, centered=True)
    return np.sqrt(np.diag(jacobian @ result.cov_params().to_numpy() @ jacobian.T))


@pytest.mark.parametrize("options", [{"scale": "~ x"}, {"loss": "continuation_ratio"}], ids=str)
@pytest.mark.parametrize("effects", ["marginal", "zero"])
def test_margins_are_differences_of_predictions(effects, options):
    result = ordinal("y ~ x + arm + (1 + x | id)", DATA, quadrature=1, **options).fit()

    def predict(params, rows):
        return result.model.predict(params, rows, effects=effects).to_numpy()

    def derivative(params):
        above, below = (predict(params, NEW.assign(x=NEW.x + step)) for step in (1e-4, -1e-4))
        return (above - below).mean(axis=0) / 2e-4

    margins = result.get_margeff(NEW, effects=effects)
    assert_allclose(margins.margeff.loc["x"], derivative(result.params), atol=1e-7)
    assert_allclose(margins.margeff_se.loc["x"], delta_errors(result, derivative), 1e-3)
    errors = delta_errors(result, lambda params: predict(params, NEW).ravel())
    assert_allclose(np.ravel(result.get_prediction(NEW, effects=effects).se), errors, 1e-4)
    average = result.average_prediction({"x": 1}, effects=effects)
    errors = delta_errors(result, lambda params: predict(params, DATA.assign(x=1)).mean(axis=0))
    assert_allclose(np.ravel(average.se), errors, 1e-4)


def test_conditional_margins_and_errors(slope, intercept):
    above, below = (
        slope.predict(DATA.assign(x=DATA.x + step), effects="conditional") for step in (1e-4, -1e-4)
    )
    margins = slope.get_margeff(effects="conditional")
    assert_allclose(margins.margeff.loc["x"], (above - below).mean() / 2e-4, atol=1e-7)
    assert "Conditional on" in margins.summary().as_text()
    assert "Population-averaged" in slope.get_margeff("mean").summary().as_text()
    assert "set to zero" in slope.get_prediction(NEW, effects="zero").summary().as_text()

    found = intercept.get_prediction(NEW[:1], "cumprob", effects="conditional")
    row = np.array([-NEW.x[0], -NEW.arm[0], 1, 0, 0, 0])
    variance = (
        row @ intercept.cov_params() @ row + intercept.random_effects_se["id"].iloc[3, 0] ** 2
    )
    p = found.predicted.iloc[0, 0]
    assert found.se.iloc[0, 0] == pytest.approx(p * (1 - p) * np.sqrt(variance))


def test_summary_col_sets_it_beside_a_pooled_fit(slope):
    estimates, under = ordstat.summary_col([ordinal("y ~ x + arm", DATA).fit(), slope]).tables
    assert [name for name in estimates.index if name][-4:] == list(slope.params.index[-4:])
    assert estimates.loc["sd[x|id]"].tolist() == ["", f"{slope.params['sd[x|id]']:.4f}"]
    assert under.loc["Groups"].tolist() == ["", "60 (id)"]


def test_the_caterpillar_plot_orders_and_names_the_groups():
    result = ordinal("y ~ x + (1 + x | id) + (1 | site)", DATA[DATA.id < 25]).fit()
    assert len(ordstat.plots.caterpillar(result).axes[0].get_yticks()) == 5
    first, second = ordstat.plots.caterpillar(result, "id", alpha=0.1).axes
    modes = result.random_effects["id"].sort_values("Intercept")
    assert [each.get_text() for each in first.get_yticklabels()] == list(map(str, modes.index))
    assert_allclose(second.lines[0].get_xdata(), modes["x"])
    widths = [end[0] - start[0] for start, end in second.collections[0].get_segments()]
    assert_allclose(widths, 2 * 1.644854 * result.random_effects_se["id"].x[modes.index], 1e-6)


def test_freed_slopes_are_plotted_against_the_mixed_models_shared_slope(intercept):
    freed = ordinal("y ~ x + arm + (1 | id)", DATA, free_features="arm").fit()
    lines = ordstat.plots.slopes_by_cut(freed).axes[0].lines
    dashed = next(line for line in lines if line.get_linestyle() == "--")
    assert_allclose(dashed.get_ydata(), intercept.params["arm"], 1e-5)


def test_remove_data_drops_the_groups_labels_and_effects():
    data = DATA.assign(id=[f"patient-{j}" for j in DATA.id], seat=DATA.id % 5)
    result = ordinal("y ~ x + (1 + x | id) + (1 | site:seat:arm)", data).fit()
    result.save(file := io.BytesIO())
    loaded = ordstat.load(io.BytesIO(file.getvalue()))
    for name, modes in result.random_effects.items():
        pd.testing.assert_frame_equal(loaded.random_effects[name], modes)
    expected = result.predict(effects="conditional")
    assert_allclose(loaded.predict(data, effects="conditional"), expected)

    stripped, modes = copy.copy(result), result.fit.group_effects[1].modes[0, 0].tobytes()
    stripped.remove_data()
    for secret in b"patient-", modes:
        assert secret in pickle.dumps(result) and secret not in pickle.dumps(stripped)
    assert_allclose(stripped.predict(data), result.predict())
    with pytest.raises(NotAvailableError, match="remove_data"):
        stripped.random_effects  # noqa: B018
    with pytest.raises(NotAvailableError, match="remove_data"):
        stripped.predict(data, effects="conditional")
