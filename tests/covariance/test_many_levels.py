"""A sandwich that eliminates the cut points is the dense sandwich."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat.covariance.many_levels import CutCovariance
from ordstat.formula.api import ordinal

SANDWICHES = [
    ("HC0", None),
    ("cluster", {"groups": "school"}),
    ("survey", {"strata": "stratum", "psu": "school"}),
    ("survey", {"strata": "stratum"}),
]


def continuous(n, slope=1.0):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(50, 1, n)})
    data = data.assign(school=np.arange(n) % 40, year=rng.integers(60, size=n), w=1 + rng.random(n))
    noise = rng.normal(size=40)[data["school"]] + rng.logistic(size=n)
    return data.assign(y=slope * data["x"] + noise, stratum=data["school"] % 5)


@pytest.mark.filterwarnings("ignore:The scale term")
@pytest.mark.parametrize(
    ("formula", "options", "slope", "sandwich"),
    [
        *(("y ~ x + z", {"sampling_weights": "w"}, 1, each) for each in SANDWICHES),
        ("y ~ x", {"scale": "~ z"}, 1, SANDWICHES[1]),
        ("y ~ 1", {}, 1, SANDWICHES[1]),
        ("y ~ x", {}, 400, SANDWICHES[1]),
    ],
)
def test_it_equals_the_dense_sandwich(formula, options, slope, sandwich, monkeypatch):
    model = ordinal(formula, continuous(200, slope), **options)
    dense = model.fit(cov_type=sandwich[0], cov_kwds=sandwich[1])
    monkeypatch.setattr("ordstat.inference.uncertainty.MAX_DENSE_PARAMETERS", 50)
    thin = pickle.loads(pickle.dumps(model.fit(cov_type=sandwich[0], cov_kwds=sandwich[1])))
    assert isinstance(thin.estimates.covariance.own, CutCovariance)
    assert_allclose(thin.bse, dense.bse, rtol=1e-5)
    assert_allclose(
        thin.cov_params() / np.outer(dense.bse, dense.bse),
        dense.cov_params() / np.outer(dense.bse, dense.bse),
        atol=1e-6,
    )
    for method in ("average_prediction", "get_prediction"):
        found, expected = (getattr(each, method)(which="mean").se for each in (thin, dense))
        assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("groups", ["school", ["school", "year"]])
def test_a_clustered_mean_past_the_limit_is_near_that_of_the_data(groups):
    data = continuous(6_000)
    result = ordinal("y ~ 1", data).fit(cov_type="cluster", cov_kwds={"groups": groups})

    def variance(*by):
        totals = (data["y"] - data["y"].mean()).groupby([data[each] for each in by]).sum()
        return (totals**2).sum() * len(totals) / (len(totals) - 1) / len(data) ** 2

    expected = variance("school")
    if groups != "school":
        expected += variance("year") - variance("school", "year")
    mean = result.average_prediction(which="mean")
    assert_allclose([mean.estimate.item(), mean.se.item()], [data["y"].mean(), expected**0.5], 1e-6)
    assert "clustered" in result.summary().as_text()
