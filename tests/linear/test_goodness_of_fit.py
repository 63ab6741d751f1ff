"""Lipsitz's and Hosmer and Lemeshow's tests, against R and against their definitions."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, linalg, special, stats
from statsmodels.tools.numdiff import approx_fprime

from ordstat.exceptions import NotAvailableError, SeparationWarning, SizeError
from ordstat.formula.api import feologit, ordinal
from tests.mixed.panels import panel
from validation.agreement.datasets import REFERENCE

R = json.loads((REFERENCE / "goodness_of_fit.json").read_text())
FORMULA = "PID ~ selfLR + age + educ"
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "id"}}


def figures(result):
    tests = result.lipsitz_test(), result.hosmer_lemeshow_test()
    return [[test.statistic, test.pvalue, test.df] for test in tests]


@pytest.mark.parametrize("loss", [name for name in R if name != "somers_d"])
def test_the_classical_forms_agree_with_r(anes, loss):
    result = ordinal(FORMULA, anes, loss=loss).fit()
    tests = result.lipsitz_test(), result.hosmer_lemeshow_test(form="classical")
    assert_allclose([x for test in tests for x in (test.statistic, test.pvalue)], R[loss], 1e-5)


def test_somers_d_agrees_with_rms(anes):
    models = [
        ordinal(formula, anes) for formula in (FORMULA, "PID ~ selfLR", "age ~ selfLR + educ")
    ]
    models.append(ordinal(FORMULA, anes, freq_weights=anes.TVnews + 1))
    assert_allclose([m.fit().fit_statistics()["somers_d"] for m in models], R["somers_d"], 1e-8)


def tail(statistic, weights):
    """Imhof's integral for a weighted sum of chi-squares."""

    def integrand(u):
        angle = (np.arctan(weights * u).sum() - statistic * u) / 2
        return np.sin(angle) / (u * np.prod((1 + (weights * u) ** 2) ** 0.25))

    return 0.5 + integrate.quad(integrand, 0, 30, limit=500)[0] / np.pi


@pytest.mark.parametrize("is_clustered", [False, True])
def test_the_other_forms_follow_their_definitions(is_clustered):
    data, n_groups = panel(n_groups=40, size=10), 5
    options = {"sampling_weights": "w"} if is_clustered else {}
    model = ordinal("y ~ x + arm", data, free_features="arm", scale="~ z", **options)
    result = model.fit(**CLUSTERED if is_clustered else {})
    w = (data.w / data.w.mean()).to_numpy() if is_clustered else np.ones(400)
    x, arm, z = (data[[name]].to_numpy() for name in ("x", "arm", "z"))
    order = np.argsort(result.predict().to_numpy() @ np.arange(4))
    groups = np.empty((400, n_groups))
    groups[order] = np.eye(n_groups)[((np.cumsum(w[order]) - w[order] / 2) / 80 + 1e-9).astype(int)]

    def probabilities(b):
        t = (b[5:8] - x * b[0] - arm * b[1:4] - (groups[:, 1:] @ b[8:])[:, None]) / np.exp(z * b[4])
        return np.diff(special.expit(t), prepend=0, append=1)

    def rao_scott(terms, rank):
        totals = pd.DataFrame(terms * w[:, None]).groupby(data.id).sum().to_numpy()
        meat, statistic = 40 * np.cov(totals.T), np.sum(totals.sum(axis=0) ** 2)
        df = meat.trace() ** 2 / (meat @ meat).trace()
        df = min((40 * df - 2) / (39 - df), rank)
        return stats.f.sf(statistic / meat.trace(), df, 39 * df)

    point = np.append(result.params, np.zeros(n_groups - 1))
    p, y = probabilities(point), np.eye(4)[data.y]
    slopes = approx_fprime(point, lambda b: probabilities(b).ravel(), centered=True)
    slopes = slopes.reshape(400, 4, -1)
    scores = np.einsum("nk,nkj->nj", y / p, slopes)
    information = np.einsum("nk,nki,nkj->ij", w[:, None] / p, slopes, slopes)

    regression = linalg.solve(information[:8, :8], information[:8, 8:])
    root = linalg.cholesky(linalg.inv(information)[8:, 8:], lower=True)
    whitened = (scores[:, 8:] - scores[:, :8] @ regression) @ root
    statistic, test = np.sum((w @ whitened) ** 2), result.lipsitz_test(n_groups, "score")
    pvalue = rao_scott(whitened, 4) if is_clustered else stats.chi2.sf(statistic, 4)
    assert_allclose([test.statistic, test.pvalue], [statistic, pvalue], 1e-5)

    expected = ((groups.T * w) @ p).ravel()
    moves = np.einsum("ng,nkj->gkj", groups * w[:, None], slopes[..., :8]).reshape(-1, 8)
    regression = linalg.solve(information[:8, :8], moves.T)
    residuals = (groups[:, :, None] * (y - p)[:, None]).reshape(400, -1)
    statistic, test = np.sum((w @ residuals) ** 2 / expected), result.hosmer_lemeshow_test(n_groups)
    within = linalg.block_diag(*(np.diag(g @ p) - (p.T * g) @ p for g in groups.T * w))
    variances = linalg.eigvalsh(within - moves @ regression, np.diag(expected))
    terms = (residuals - scores[:, :8] @ regression) / np.sqrt(expected)
    pvalue = rao_scott(terms, 15) if is_clustered else tail(statistic, variances)
    assert_allclose([test.statistic, test.pvalue], [statistic, pvalue], 1e-4)
    assert_allclose(test.expected.to_numpy().ravel(), expected, 1e-6)


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.booleans())
def test_tied_rows_order_units_and_labels_do_not_matter(seed, is_clustered):
    data = panel().assign(x=lambda d: d.x.round(), z=lambda d: d.z.round())
    other = data.sample(frac=1, random_state=seed)
    other = other.assign(x=1e3 * other.x + 1e4, w=other.w * 0.37, y=other.y**2)
    options, covariance = ({"sampling_weights": "w"}, CLUSTERED) if is_clustered else ({}, {})
    found = [
        figures(ordinal("y ~ x + z + arm", d, **options).fit(**covariance)) for d in (data, other)
    ]
    assert_allclose(*found, 1e-6)


@pytest.mark.parametrize("covariance", [{}, {"cov_type": "HC0"}, CLUSTERED])
def test_frequency_weights_are_repeated_rows(covariance):
    data = panel()
    weighted = ordinal("y ~ x + arm", data, freq_weights="w").fit(**covariance)
    repeated = ordinal("y ~ x + arm", data.loc[data.index.repeat(data.w)]).fit(**covariance)
    assert_allclose(figures(weighted), figures(repeated), 1e-6)


def test_few_patterns_give_the_tests_of_a_contingency_table():
    data = panel().assign(a=lambda d: d.x > 0)
    result, full = (ordinal(f"y ~ a {sign} arm", data).fit() for sign in "+*")
    test = result.lipsitz_test(50, "lr")
    assert (len(test.observed), test.df) == (4, 1)
    assert test.statistic == pytest.approx(2 * (full.llf - result.llf))
    test = result.hosmer_lemeshow_test(50)
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 4 * 3 - 5), rel=1e-4)
    with pytest.raises(NotAvailableError, match="fits every group exactly"):
        full.lipsitz_test()
    with pytest.raises(NotAvailableError, match="fits every group exactly"):
        ordinal("y ~ arm", data, free_features="arm").fit().hosmer_lemeshow_test()


def test_a_strong_predictor_merges_cells_and_takes_the_score_test():
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    data = pd.DataFrame({"x": x, "y": np.digitize(6 * x + random.logistic(size=400), [-2, 2])})
    result = ordinal("y ~ x", data).fit()
    assert "no finite optimum" in result.lipsitz_test().notes[0]
    assert "joined a neighbouring level" in repr(result.hosmer_lemeshow_test())
    with pytest.raises(NotAvailableError, match="no finite optimum"):
        result.lipsitz_test(kind="lr")


@pytest.mark.parametrize("scale", [None, "~ arm"])
def test_a_continuous_outcome_has_lipsitzs_test(scale):
    data = panel(200, sd=0)
    data["y"] = data.x + np.random.default_rng(1).logistic(size=1200)
    result = ordinal("y ~ x + z", data, scale=scale).fit()
    score, ratio = result.lipsitz_test(), result.lipsitz_test(kind="lr")
    assert (score.df, ratio.df, score.observed) == (9, 9, None)
    assert score.statistic == pytest.approx(ratio.statistic, rel=0.05)
    assert "10 groups" in repr(score)


def test_rows_with_an_infinite_slope_are_left_out(data):
    data["g"] = np.where((data.y == 3) & (data.index % 3 == 0), "top", "other")
    with pytest.warns(SeparationWarning):
        result = ordinal("y ~ x + g", data).fit()
    assert_allclose(figures(result), figures(ordinal("y ~ x", data[data.g != "top"]).fit()), 1e-6)


def test_what_has_no_valid_form_is_refused():
    data = panel()
    clustered = ordinal("y ~ x", data).fit(**CLUSTERED)
    with pytest.raises(NotAvailableError, match="cov_type='cluster'"):
        clustered.lipsitz_test(kind="lr")
    with pytest.raises(NotAvailableError, match="cov_type='cluster'"):
        clustered.hosmer_lemeshow_test(form="classical")
    with pytest.raises(SizeError, match="Use lipsitz_test"):
        ordinal("z ~ x", data).fit().hosmer_lemeshow_test()
    for model, message in [
        (ordinal("y ~ x", data, alpha=1), "penalty"),
        (ordinal("y ~ x", data, loss="all_threshold"), "needs a likelihood"),
        (ordinal("y ~ 1", data), "predictions that differ"),
        (ordinal("y ~ x + (1 | id)", data), "A mixed model has no"),
        (feologit("y ~ x", data, groups="id"), "no test of fit"),
    ]:
        with pytest.raises(NotAvailableError, match=message):
            model.fit().lipsitz_test()
