"""Categories that are too small for a sandwich."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat.formula.api import feologit, ordinal

pytestmark = pytest.mark.filterwarnings(
    "ignore::ordstat.exceptions.SeparationWarning", "ignore::ordstat.exceptions.CovarianceWarning"
)


def states(seed, n=800, n_states=20, spread=0.0):
    """Rows on which the state has no effect."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, spread, n_states)
    codes, x = rng.choice(n_states, n, p=shares / shares.sum()), rng.normal(size=n)
    y = np.digitize(0.7 * x + rng.logistic(size=n), [-1, 0, 1])
    return pd.DataFrame({"y": y, "x": x, "state": codes, "w": rng.uniform(0.5, 3, n)})


@pytest.mark.parametrize("cov_type", ["cluster", "jackknife"])
def test_dummies_of_the_clusters_have_errors_of_the_right_size(cov_type):
    model = ordinal("y ~ x + C(state)", states(0))
    result = model.fit(cov_type=cov_type, cov_kwds={"groups": "state"})
    # The rows are independent, so the model-based errors are right.
    assert_allclose(result.bse.filter(like="state"), model.fit().bse.filter(like="state"), rtol=0.1)
    assert "model-based" in " ".join(str(result.summary()).split())


def test_the_other_slopes_keep_their_sandwich():
    model = ordinal("y ~ x + C(state)", states(0))
    result = model.fit(cov_type="cluster", cov_kwds={"groups": "state"})
    params = result.params.to_numpy()
    totals = pd.DataFrame(model.score_obs(params)).groupby(states(0).state).sum().to_numpy()
    influences = totals @ np.linalg.inv(model.hessian(params))
    errors = pd.Series(np.sqrt(20 / 19 * (influences**2).sum(axis=0)), result.params.index)
    assert result.bse["x"] == pytest.approx(errors["x"], rel=1e-6)


def test_one_treated_cluster_is_not_always_significant():
    def pvalue(seed):
        model = ordinal("y ~ x + treated", states(seed).eval("treated = 1 * (state == 0)"))
        return model.fit(cov_type="cluster", cov_kwds={"groups": "state"}).pvalues["treated"]

    assert np.mean([pvalue(seed) < 0.05 for seed in range(150)]) < 0.1


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: feologit("y ~ x + treated | state", data).fit(),
        lambda data: ordinal("y ~ x + treated + (1 | state)", data).fit(cov_type="cluster"),
    ],
    ids=["fixed", "random"],
)
def test_nor_is_one_treated_group_of_a_panel(fit):
    panels = (states(seed).eval("treated = 1 * (state == 0) * (index > 400)") for seed in range(60))
    assert np.mean([fit(panel).pvalues["treated"] < 0.05 for panel in panels]) < 0.14


def test_a_weighted_test_of_many_thin_categories_keeps_its_size():
    def pvalue(seed):
        data = states(seed, 1000, 50, spread=1.1)
        result = ordinal("y ~ x + C(state)", data, sampling_weights="w").fit()
        return result.wald_test_terms(scalar=True).table.loc["C(state)", "pvalue"]

    assert np.mean([pvalue(seed) < 0.05 for seed in range(60)]) < 0.12
