"""The test of an mo() term with two steps, whose chi-bar-square has a closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordstat.formula.api import ordinal
from tests.inference.by_hand import quadratic

N_CLUSTERS = 8
# The package simulates the mixture's weights.
SIMULATION_ERROR = 0.03


def clustered(effects):
    random, n = np.random.default_rng(2), 480
    firm, grade = np.arange(n) % N_CLUSTERS, random.integers(3, size=n)
    own_effects = effects + random.normal(0, 0.4, (N_CLUSTERS, 3))
    y = np.digitize(own_effects[firm, grade] + random.logistic(size=n), [-0.5, 1])
    return pd.DataFrame({"y": y, "firm": firm, "grade": grade})


def free_steps(frame, params):
    """Return the steps after one unconstrained Newton step, and their clustered covariance."""
    model = ordinal("y ~ I(1.0 * (grade > 0)) + I(1.0 * (grade > 1))", frame)
    bread = np.linalg.inv(-model.hessian(params))
    totals = pd.DataFrame(model.score_obs(params)).groupby(frame.firm).sum().to_numpy() @ bread
    covariance = N_CLUSTERS / (N_CLUSTERS - 1) * totals.T @ totals
    return (params + totals.sum(axis=0))[:2], covariance[:2, :2]


@pytest.mark.parametrize("cov_type", ["cluster", "jackknife"])
@pytest.mark.parametrize(("effects", "n_tied"), [([0, -1, -1.6], 0), ([0, 1.6, 0.9], 1)])
def test_the_statistic_and_both_p_values_under_clusters(effects, n_tied, cov_type):
    frame = clustered(effects)
    result = ordinal("y ~ mo(grade)", frame).fit(cov_type=cov_type, cov_kwds={"groups": "firm"})
    assert (result.params == 0).tolist()[:2] == [False, bool(n_tied)]
    steps, covariance = free_steps(frame, result.params.to_numpy())
    misfit = n_tied * steps[1] ** 2 / covariance[1, 1]
    statistic = quadratic(steps, covariance) - misfit
    # The chances of one and of two non-zero steps, under the null, in one direction.
    correlation = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    weights = np.array([0.5, 0.25 + np.arcsin(correlation) / (2 * np.pi)])
    counts, df = np.array([1, 2]), N_CLUSTERS - 1
    tails = {
        True: stats.f.sf(statistic / counts * (df - 1) / (df + misfit), counts, df - 1),
        False: stats.chi2.sf(statistic, counts),
    }
    for use_t, tail in tails.items():
        result.use_t = use_t
        found = result.monotone_effects.loc["mo(grade)"]
        assert found.statistic == pytest.approx(statistic)
        assert found.pvalue == pytest.approx(2 * weights @ tail, rel=SIMULATION_ERROR, abs=0)


def test_more_steps_than_degrees_of_freedom_have_no_test():
    frame = clustered([0, 0.5, 1]).assign(half=lambda rows: rows.firm % 2)
    result = ordinal("y ~ mo(grade)", frame).fit(cov_type="cluster", cov_kwds={"groups": "half"})
    assert result.monotone_effects[["statistic", "pvalue"]].isna().all(axis=None)
