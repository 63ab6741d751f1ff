"""The continuation-ratio and adjacent-category models have all that the cumulative model has."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import ordstat
from ordstat.exceptions import (
    CrossingWarning,
    NotAvailableError,
    SeparationError,
    SeparationWarning,
)
from ordstat.families import make_family
from ordstat.formula.api import ordinal
from ordstat.sklearn import OrdinalClassifier
from tests.mixed.panels import integrate, normal_grid, panel
from tests.simulated import crossing, jacobian, survey
from validation.simulation.populations import level_probabilities

FORWARD, BACKWARD = "continuation_ratio", "backward_continuation_ratio"
ADJACENT = "adjacent_category"
LOSSES = [FORWARD, BACKWARD, ADJACENT]
every_loss = pytest.mark.parametrize("loss", LOSSES)


def test_with_every_column_freed_the_adjacent_category_model_is_the_multinomial_logit(anes):
    result = ordinal("PID ~ selfLR + age", anes, loss=ADJACENT, free_features="all").fit()
    expected = sm.MNLogit(anes.PID, sm.add_constant(anes[["selfLR", "age"]])).fit(disp=0)
    assert_allclose(result.llf, expected.llf, rtol=1e-12)
    assert_allclose(result.predict(), expected.predict(), atol=1e-9)
    against_lowest = result.effective_coefficients.cumsum().T
    assert_allclose(against_lowest, expected.params[1:], atol=1e-8)
    totals = result.t_test(np.kron(np.eye(3), np.tri(6)))
    assert_allclose(totals.sd.reshape(3, 6), expected.bse.iloc[[1, 2, 0]], rtol=1e-7)
    effects, theirs = result.get_margeff(), expected.get_margeff()
    assert_allclose(effects.margeff, theirs.margeff, atol=1e-9)
    assert_allclose(effects.margeff_se, theirs.margeff_se, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "link", "mirror"),
    [
        (BACKWARD, "probit", {"loss": FORWARD, "link": "probit"}),
        (BACKWARD, "loglog", {"link": "cloglog"}),
        (ADJACENT, "logit", {"loss": ADJACENT}),
    ],
)
def test_reversing_the_levels_gives_the_mirror_image(data, loss, link, mirror):
    result = ordinal("y ~ x + region", data, loss=loss, link=link).fit()
    other = ordinal("y ~ x + region", data.assign(y=-data.y), **mirror).fit()
    assert_allclose(result.params[:3], -other.params[:3], atol=1e-8)
    assert_allclose(result.bse[:3], other.bse[:3], rtol=1e-7)
    assert_allclose(result.get_prediction().se, other.get_prediction().se.iloc[:, ::-1], 1e-6)


@every_loss
@pytest.mark.parametrize("structure", ["flexible", "equidistant"])
def test_errors_with_every_kind_of_term_are_those_of_the_definition(data, loss, structure):
    options = {"free_features": "z", "scale": "~ x", "offset": "o", "freq_weights": "w"}
    data["o"] = data.age / 50
    model = ordinal("y ~ x + z", data, loss=loss, threshold_structure=structure, **options)
    result = model.fit()
    pattern = np.eye(3) if structure == "flexible" else np.vander(np.arange(3), 2)
    basis = np.zeros((8, 2 + 2 * pattern.shape[1]))
    basis[0, 0] = basis[4, 1] = 1
    basis[np.r_[1:4, 5:8], 2:] = np.kron(np.eye(2), pattern)
    point = np.linalg.lstsq(basis, result.params, rcond=None)[0]
    x, z, offset = (data[[name]].to_numpy() for name in "xzo")

    def by_row(point):
        params = basis @ point
        t = (params[5:] - params[0] * x - params[1:4] * z - offset) / np.exp(params[4] * x)
        return np.log(level_probabilities(t, loss=loss)[data.index, data.y]) * data.w.to_numpy()

    bread = basis @ np.linalg.inv(-approx_hess(point, lambda p: by_row(p).sum(), 5e-4))
    scores = pd.DataFrame(jacobian(by_row, point)).groupby(data.firm).sum().to_numpy()
    assert_allclose(result.llf, by_row(point).sum())
    assert_allclose(scores.sum(axis=0), 0, atol=1e-5)
    assert_allclose(result.cov_params(), bread @ basis.T, rtol=1e-4, atol=1e-7)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": "firm", "use_correction": False})
    assert_allclose(clustered.bse, np.linalg.norm(bread @ scores.T, axis=1), rtol=1e-4)


@every_loss
def test_margins_with_freed_and_scale_terms(data, loss):
    model = ordinal("y ~ x * z", data, free_features="z", scale="~ z", freq_weights="w", loss=loss)
    result = model.fit()

    def effect(params):
        above, below = (model.predict(params, data.assign(z=data.z + h)) for h in (1e-4, -1e-4))
        return np.average(above - below, axis=0, weights=data.w) / 2e-4

    gradients, effects = jacobian(effect, result.params), result.get_margeff()
    assert_allclose(effects.margeff.loc["z"], effect(result.params), atol=1e-7)
    variances = (gradients @ result.cov_params().to_numpy() * gradients).sum(axis=1)
    assert_allclose(effects.margeff_se.loc["z"], np.sqrt(variances), rtol=1e-4)


@pytest.mark.parametrize("loss", [FORWARD, BACKWARD])
def test_brants_test_compares_the_logits_of_the_rows_at_risk(data, loss):
    exog, fits = sm.add_constant(data[["x", "z"]]), []
    for k in range(3):
        at_risk = data.y >= k if loss == FORWARD else data.y <= k + 1
        fits.append(sm.Logit(data.y[at_risk] > k, exog[at_risk]).fit(disp=0))
    slopes, precisions = np.array([[fit.params["x"], fit.bse["x"] ** -2] for fit in fits]).T
    # The fits are uncorrelated, so this is Cochran's test of homogeneity.
    statistic = precisions @ (slopes - np.average(slopes, weights=precisions)) ** 2
    test = ordinal("y ~ x + z", data, loss=loss).fit().brant_test("wald")
    assert_allclose(test.binary_fits, [fit.params for fit in fits], atol=1e-7)
    assert_allclose(test.table.loc["x", "statistic"], statistic, rtol=1e-6)


def test_brants_test_of_adjacent_categories_is_that_of_the_multinomial_logit(data):
    multinomial = sm.MNLogit(data.y.to_numpy(), sm.add_constant(data[["x", "z"]].to_numpy()))
    fit, shared = multinomial.fit(disp=0), ordinal("y ~ x + z", data, loss=ADJACENT).fit()
    steps = np.diff(np.eye(4), axis=0)[:, 1:]
    rows = np.kron(np.diff(steps, axis=0), np.eye(3)[1:])
    differences = rows @ fit.params.T.ravel()
    wald = differences @ np.linalg.solve(rows @ fit.cov_params() @ rows.T, differences)
    test = shared.brant_test("wald")
    assert_allclose(test.binary_fits, steps @ fit.params.T, atol=1e-7)
    assert_allclose([test.statistic, test.pvalue], [wald, stats.chi2.sf(wald, 4)], rtol=1e-6)

    by_cut = np.column_stack([-shared.thresholds, shared.effective_coefficients])
    null = by_cut.cumsum(axis=0).ravel()
    step = np.linalg.solve(-multinomial.hessian(null), multinomial.score(null))
    test = shared.brant_test("score")
    assert_allclose(test.statistic, multinomial.score(null) @ step, rtol=1e-6)
    assert_allclose(test.binary_fits, steps @ (null + step).reshape(3, 3), atol=1e-7)


@every_loss
def test_autofit_frees_the_column_whose_slopes_differ(loss):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 1500, 1))
    chances = level_probabilities(np.array([-0.5, 0, 0.5]) - x - z * [1, 0, -1], loss=loss)
    y = (random.random((1500, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    frame = pd.DataFrame({"y": y, "x": x[:, 0], "z": z[:, 0]})
    result = ordinal("y ~ x + z", frame, loss=loss).autofit()
    assert result.free_features == ["z"] and result.crossing_rate == 0
    assert_allclose(result.effective_coefficients["z"], [1, 0, -1], atol=0.25)


@every_loss
@given(st.integers(0, 2**16))
def test_gains_tell_whether_a_loss_stays_bounded(loss, seed):
    random, family = np.random.default_rng(seed), make_family(loss, "logit", "logistic")
    moves, weights = random.integers(-3, 4, size=(2, 4, 50)).astype(float)
    levels = random.integers(5, size=50)
    gains = family.gains(moves, levels)
    with np.errstate(all="ignore"):
        far = family.terms(1e4 * moves, levels, 2)
    assert_allclose(far.loss < 100, gains.min(axis=0) >= 0)
    assert np.isfinite(far.gradient).all() and np.isfinite(far.curvature).all()
    assert_allclose((gains * weights).sum(), (moves * family.gain_gradient(weights, levels)).sum())


def test_a_middle_level_alone_can_separate_adjacent_categories(data):
    data["middle"] = (data.y == 1) * data.z
    with pytest.raises(SeparationError, match="middle"):
        ordinal("y ~ x + middle", data, loss=ADJACENT, free_features="middle").fit()
    assert ordinal("y ~ x + middle", data, loss=ADJACENT).fit().converged


@every_loss
def test_a_category_at_an_end_level_leaves_the_fit_of_the_other_rows(data, loss):
    data.loc[data.index[data.y == 3][:5], "region"] = "south"
    with pytest.warns(SeparationWarning, match="south"):
        result = ordinal("y ~ x + region", data, loss=loss).fit()
    rest = ordinal("y ~ x + region", data[data.region != "south"], loss=loss).fit()
    assert_allclose(result.bse[rest.bse.index], rest.bse)
    assert_allclose(result.predict({"x": [0], "region": ["south"]}), [[0, 0, 0, 1]])


@every_loss
def test_far_and_missing_rows_are_predicted_without_warnings(data, loss):
    result = ordinal("y ~ x", data, loss=loss).fit()
    predicted = result.get_prediction({"x": [-1e6, np.nan, 1e300]})
    expected = [[1, 0, 0, 0], [np.nan] * 4, [0, 0, 0, 1]]
    assert_allclose(predicted.predicted, expected, atol=1e-12)
    assert_allclose(predicted.se.iloc[:2], [[0] * 4, [np.nan] * 4], atol=1e-12)


@pytest.mark.parametrize("loss", [BACKWARD, ADJACENT])
@pytest.mark.parametrize("quadrature", [None, 1])
def test_a_mixed_fit_maximises_the_integrated_likelihood(loss, quadrature):
    data = panel(30, 5, sd=1.5)
    result = ordinal("y ~ x + (1 | id)", data, loss=loss, quadrature=quadrature).fit()
    params, x = result.params.to_numpy(), data[["x"]].to_numpy()
    rows, ids = np.arange(len(data)), data["id"].to_numpy()

    def exact(params):
        t, design = params[1:-1] - params[0] * x, np.ones((len(data), 1))
        return integrate(data, t, design, [[params[-1] ** 2]], 1, 61, loss=loss).sum()

    def laplace(params):
        def joint(v):
            t = params[1:-1] - params[0] * x - params[-1] * v[ids, None]
            logs = np.log(level_probabilities(t, loss=loss)[rows, data["y"]])
            return np.bincount(ids, logs) - v**2 / 2

        v, h = np.zeros(30), 1e-2
        for _ in range(8):
            below, here, above = joint(v - h), joint(v), joint(v + h)
            curvature = (2 * here - below - above) / h**2
            v += (above - below) / (2 * h) / curvature
        return (here - np.log(curvature) / 2).sum()

    loglike = laplace if quadrature else exact
    assert_allclose(result.llf, loglike(params), atol=5e-3)
    step = result.cov_params() @ approx_fprime(params, loglike, 1e-4, centered=True)
    assert (step.abs() < 0.01 * result.bse).all()
    covariance = np.linalg.inv(-approx_hess(params, loglike, 1e-2))
    assert_allclose(result.bse, np.sqrt(covariance.diagonal()), rtol=5e-3)


@every_loss
def test_marginal_probabilities_stay_exact_with_many_levels_and_wide_effects(loss):
    model = ordinal("y ~ x + (1 | id)", panel().assign(y=np.arange(360) % 31), loss=loss)
    cuts, (effects, weights) = np.linspace(-0.5, 0.5, 30), normal_grid([[9]], 4001)
    expected = weights @ level_probabilities(cuts - 0.3 - effects, loss=loss)
    assert_allclose(model.predict([1, *cuts, 3], {"x": [0.3]}).iloc[0], expected, atol=3e-7)


@every_loss
def test_adam_dask_scikit_learn_and_files_give_the_same_fit(data, loss):
    options = {"loss": loss, "free_features": "z"}
    result = ordinal("y ~ x + z", data, **options).fit()
    adam = result.model.fit(method="adam")
    assert adam.converged and (abs(adam.params - result.params) < 0.01 * result.bse).all()
    partitioned = ordinal("y ~ x + z", dd.from_pandas(data, 3), **options).fit()
    assert_allclose(partitioned.cov_params(), result.cov_params(), rtol=1e-6)
    classifier = OrdinalClassifier(alpha=0, **options).fit(data[["x", "z"]], data.y)
    assert_allclose(classifier.predict_proba(data[["x", "z"]]), result.predict(), atol=1e-9)
    result.save(file := io.BytesIO())
    loaded = ordstat.load(io.BytesIO(file.getvalue()))
    assert_allclose(loaded.predict(data), result.predict())


@pytest.mark.parametrize(
    ("loss", "equation", "odds"),
    [
        (FORWARD, "logit P(y = k | y >= k) =", "y > k vs y = k"),
        (BACKWARD, "logit P(y <= k | y <= k + 1) =", "y = k + 1 vs y <= k"),
        (ADJACENT, "log(P(y = k) / P(y = k + 1)) =", "y = k + 1 vs y = k"),
    ],
)
def test_the_equation_and_the_odds_are_named(data, loss, equation, odds):
    result = ordinal("y ~ x", data, loss=loss).fit()
    assert equation in result.summary().as_text()
    table, p = result.odds_ratios(), result.predict({"x": [0, 1]}).to_numpy()
    upper = p[:, 2:].sum(axis=1) if loss == FORWARD else p[:, 2]
    lower = p[:, :2].sum(axis=1) if loss == BACKWARD else p[:, 1]
    assert table.columns.name == odds
    assert_allclose(table.at["x", "odds_ratio"], upper[1] / lower[1] / (upper[0] / lower[0]))


def test_the_crossing_warning_recommends_them():
    with pytest.warns(CrossingWarning) as caught:
        ordinal("y ~ x + z", crossing(), free_features="z").fit()
    for loss in LOSSES:
        assert f'"{loss}"' in str(caught[0].message)
        assert ordinal("y ~ x + z", crossing(), free_features="z", loss=loss).fit().converged


@every_loss
def test_what_they_lack_is_refused_by_name(loss):
    result = ordinal("y ~ x + z", survey(), loss=loss).fit()
    with pytest.raises(NotAvailableError, match=loss):
        result.residuals("surrogate")
    with pytest.raises(ValueError, match="losses"):
        result.compare_lr_test(ordinal("y ~ x", survey()).fit())


def test_adjacent_categories_take_only_the_logit_link(data):
    with pytest.raises(ValueError, match="only for link='logit', not 'probit'"):
        ordinal("y ~ x", data, loss="Adjacent category", link="probit")
