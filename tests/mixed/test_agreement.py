"""Fits against R's stored figures, and against direct integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from ordstat.exceptions import ConvergenceWarning
from ordstat.formula.api import ordinal
from tests.mixed.panels import integrate, panel
from tests.simulated import LINKS
from validation.agreement import mixed


@pytest.mark.parametrize("name", mixed.CASES)
def test_r_gives_the_same_fit(name):
    found = mixed.differences(name)
    assert {"llf", "slopes", "cuts", "random", "errors"} <= found.keys()
    assert max(found.values()) < 2e-4


def by_group(data, params, n_points=201, **family):
    """The likelihood of ``y ~ x + (1 | id)``."""
    t = params[1:-1] - params[0] * data[["x"]].to_numpy()
    return integrate(data, t, np.ones((len(data), 1)), [[params[-1] ** 2]], 1, n_points, **family)


@pytest.mark.parametrize(
    "family",
    [*({"link": link} for link in LINKS), {"loss": "continuation_ratio"}],
    ids=str,
)
def test_the_default_fit_maximises_the_exact_likelihood(family):
    data = panel(40, 3, sd=1.5)
    result = ordinal("y ~ x + (1 | id)", data, **family).fit()
    params = result.params.to_numpy()

    def loglike(params):
        return by_group(data, params, **family).sum()

    assert result.n_nodes > 1
    assert_allclose(result.llf, loglike(params), atol=5e-3)
    step = result.cov_params() @ approx_fprime(params, loglike, centered=True)
    assert (step.abs() < 0.01 * result.bse).all()


def test_errors_are_those_of_the_exact_likelihood():
    data = panel(40, 3, sd=1.5)
    model = ordinal("y ~ x + (1 | id)", data)
    params = model.fit().params.to_numpy()
    bread = np.linalg.inv(-approx_hess(params, lambda p: by_group(data, p, 61).sum()))
    assert_allclose(model.fit().cov_params(), bread, atol=2e-4)
    scores = approx_fprime(params, lambda p: by_group(data, p, 61), centered=True)
    clustered = model.fit(cov_type="cluster")
    assert_allclose(clustered.cov_params(), 40 / 39 * bread @ scores.T @ scores @ bread, atol=2e-4)
    assert (clustered.df_inference, clustered.cov_kwds) == (
        39,
        {"description": "clustered, 40 clusters of id"},
    )
    totals = scores.reshape(8, 5, -1).sum(axis=1)
    by_site = model.fit(cov_type="cluster", cov_kwds={"groups": "site"})
    assert_allclose(by_site.cov_params(), 8 / 7 * bread @ totals.T @ totals @ bread, atol=2e-4)


def test_a_slope_with_freed_and_scale_terms_and_an_offset():
    data = panel(30, 8, slope_sd=1).assign(s=lambda d: 2 + d.z, o=lambda d: d.w / 4)
    for offset in (None, "o"):
        options = {"free_features": "arm", "scale": "~ s", "offset": offset}
        result = ordinal("y ~ x + arm + (1 + x | id)", data, **options).fit()
        slopes = result.effective_coefficients
        t = result.thresholds.to_numpy() - data[["x", "arm"]].to_numpy() @ slopes.to_numpy().T
        t -= data[[offset]].to_numpy() if offset else 0
        design, scale = (
            np.c_[np.ones(len(data)), data.x],
            np.exp(result.params["scale[s]"] * data.s),
        )
        expected = integrate(data, t, design, result.cov_re["id"], scale, n_points=35).sum()
        assert_allclose(result.llf, expected, atol=2e-3)


def test_errors_with_scale_terms_follow_from_the_reported_parameters():
    data = panel(30, 8, slope_sd=1).assign(s=lambda d: 2 + d.z, x=lambda d: 3 + 2 * d.x)
    model = ordinal("y ~ x + (1 + x | id)", data, scale="~ s", quadrature=1)
    result = model.fit()
    hessian = approx_fprime(result.params.to_numpy(), model.score, 1e-6, centered=True)
    assert_allclose(result.bse, np.sqrt(np.diag(np.linalg.inv(-hessian))), 1e-3)
    params = result.params.to_numpy() * 0.95
    assert_allclose(model.score(params), approx_fprime(params, model.loglike, centered=True), 1e-4)


def test_quadrature_removes_the_bias_of_laplace_in_short_panels():
    data = panel(400, 2, sd=3)
    exact, laplace = (ordinal("y ~ x + (1 | id)", data, quadrature=q).fit() for q in (None, 1))
    assert_allclose(exact.llf, by_group(data, exact.params.to_numpy()).sum(), atol=5e-3)
    assert laplace.llf < exact.llf - 5
    assert "doubtful" in laplace.summary().as_text()
    assert "doubtful" not in exact.summary().as_text()
    assert f"quadrature, {exact.n_nodes} nodes" in exact.summary().as_text()


def test_groups_of_thousands_of_rows_do_not_underflow():
    data = panel(4, 3000)
    result = ordinal("y ~ x + (1 | id)", data).fit()
    dummies = ordinal("y ~ x + C(id)", data).fit()
    assert result.converged and result.llf < -10_000
    assert_allclose(result.params["x"], dummies.params["x"], atol=1e-3)
    assert_allclose(result.bse["x"], dummies.bse["x"], 1e-3)
    effects = np.append(0, dummies.params.filter(like="C(id)"))
    assert_allclose(result.params.iloc[-1], effects.std(), 0.01)
    assert_allclose(result.bse.iloc[-1], effects.std() / np.sqrt(8), 0.02)
    assert_allclose(result.random_effects["id"]["Intercept"], effects - effects.mean(), atol=0.01)


def test_nodes_that_run_out_are_reported():
    with pytest.warns(ConvergenceWarning, match="still moving at 151"):
        result = ordinal("y ~ x + (1 | id)", panel(20, 2, sd=3, cuts=[0])).fit()
    assert "still moving" in result.summary().as_text()
