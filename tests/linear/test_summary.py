"""What the summary of a linear fit says."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from ordstat.exceptions import CollinearityWarning, ConvergenceWarning, CrossingWarning
from ordstat.formula.api import ordinal

FORMULA = "PID ~ selfLR + age + educ + income + logpopul"


@pytest.fixture(scope="module")
def anes():
    return sm.datasets.anes96.load_pandas().data


@pytest.fixture(scope="module")
def freed(anes):
    return ordinal(FORMULA, anes, free_features="selfLR").fit()


def rows(summary):
    """Map each line's first cell to its others."""
    lines = filter(None, csv.reader(io.StringIO(summary.as_csv())))
    return {name.removesuffix(":"): cells for name, *cells in lines}


def test_facts_and_estimates(freed):
    found = rows(freed.summary())
    assert found["Model"] == ["logit P(PID <= k) = cut[k] - x*b - z*g[k]"]
    assert found["Levels"][0].startswith("0 (200) < 1 (180) < 2 (108)")
    assert found["Log-likelihood"] == ["-1469.585"]
    assert found["Pseudo R2"] == ["0.1604 (McFadden; null model -1750.347)"]
    assert found["LR test"] == ["chi2(10) = 561.52, p < 0.001"]
    assert found["selfLR[0|1]"] == ["0.7495", "0.0698", "10.742", "<0.001", "0.6127", "0.8862"]
    assert found["Crossing rate"] == ["0% of the training rows"]
    assert found["selfLR"] == [f"{freed.free_feature_test().statistic:.3f}", "5", "<0.001"]


def test_sections_come_in_order_within_78_columns(freed):
    summary = freed.summary()
    titles = [table.title for table in summary.tables if table.title]
    assert titles[:3] == ["Shared slopes", "Freed slopes, by cut", "Cut points"]
    assert max(map(len, summary.as_text().splitlines())) == 78


def test_summary2_holds_the_figures_as_numbers(freed):
    summary = freed.summary2(alpha=0.1, title="Party")
    pd.testing.assert_series_equal(summary.tables[1]["Coef."], freed.params, check_names=False)
    np.testing.assert_allclose(summary.tables[1][["[0.05", "0.95]"]], freed.conf_int(0.1))
    assert rows(summary)["age"] == rows(freed.summary(alpha=0.1))["age"]
    assert summary.as_text().split()[0] == "Party"


def test_scale_offset_and_sampling_weights(anes):
    frame = anes.assign(w=anes.educ / 7, age=anes.age.mask(anes.index < 4))
    options = {"scale": "~ educ", "offset": "logpopul", "sampling_weights": "w"}
    found = rows(ordinal("PID ~ age", frame, link="probit", **options).fit().summary())
    assert found["Model"] == ["probit P(PID <= k) = (cut[k] - x*b - offset) / exp(s*d)"]
    assert found["Observations"] == ["940; 4 dropped for missing values"]
    assert re.match(r"0 \(\d{3}\.\d\) < ", found["Levels"][0])
    assert {"Pseudo log-lik.", "Wald test", "scale[educ]"} <= found.keys()
    assert not {"Log-likelihood", "AIC, BIC", "LR test"} & found.keys()


def test_the_hinge_shows_no_likelihood_and_no_errors(anes):
    summary = ordinal(FORMULA, anes, loss="all_threshold", margin="hinge").fit().summary()
    found = rows(summary)
    assert found["Loss"] == ["all_threshold, hinge margin"]
    assert found[""] == ["coef"]
    assert not {"Log-likelihood", "Pseudo R2", "AIC, BIC", "Covariance"} & found.keys()
    assert "bootstrap" in summary.notes[0]


def test_trouble_is_reported(anes):
    with pytest.warns(CrossingWarning):
        crossing = ordinal(FORMULA, anes, free_features="all").fit()
    assert f"cross in {100 * crossing.crossing_rate:.3g}% of" in crossing.summary().notes[0]
    with pytest.warns(ConvergenceWarning):
        stopped = ordinal(FORMULA, anes).fit(method="adam", maxiter=1)
    assert rows(stopped.summary())["Solver"] == ["Adam, DID NOT CONVERGE in 1 step"]
    with pytest.warns(CollinearityWarning):
        collinear = ordinal("PID ~ age + I(2 * age)", anes).fit()
    assert rows(collinear.summary())["Omitted"] == ["I(2 * age) (constant or collinear)"]


def test_structured_cuts_and_ordered_predictors(anes):
    result = ordinal("PID ~ mo(selfLR)", anes, threshold_structure="equidistant").fit()
    found = rows(result.summary())
    assert found["spacing"][0] == f"{np.diff(result.thresholds)[0]:.4f}"
    assert found["mo(selfLR)"][0] == f"{result.params.filter(like='mo(').sum():.4f}"
    assert re.match(r"1: 0\.000, .* 7: 1\.000", found["selfLR"][0])


@pytest.mark.parametrize(("top", "upper"), [(6, [3, 4, 5]), (5, [3, 4])])
def test_symmetric_cuts_are_given_from_their_centre_with_t_intervals(anes, top, upper):
    frame = anes.assign(PID=anes.PID.clip(upper=top).astype(int))
    result = ordinal("PID ~ selfLR", frame, threshold_structure="symmetric").fit(
        cov_type="cluster", cov_kwds={"groups": "educ"}
    )
    found = {name: row for name, row in rows(result.summary()).items() if "centre to" in name}
    assert list(found) == [f"centre to {k}|{k + 1}" for k in upper]
    for k, row in zip(upper, found.values(), strict=True):
        distance = np.append(0, np.eye(top)[k] - 1 / top)
        estimate = distance @ result.params
        reach = stats.t.ppf(0.975, 6) * np.sqrt(distance @ result.cov_params() @ distance)
        expected = [estimate, estimate - reach, estimate + reach]
        assert [float(row[j]) for j in (0, -2, -1)] == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize(("n_levels", "n_shown"), [(100, 99), (200, 20)])
def test_many_levels(n_levels, n_shown):
    frame = pd.DataFrame({"y": np.arange(600) % n_levels, "x": np.sin(np.arange(600))})
    text = ordinal("y ~ x", frame).fit().summary().as_text()
    assert len(re.findall(r"^cut\[", text, re.M)) == n_shown
    assert ("20 of 199 cuts are shown" in text) == (n_shown == 20)
    assert max(map(len, text.splitlines())) == 78


def test_long_names_stay_whole_in_every_report(anes):
    name = "years_since_the_respondent_was_born_" * 3
    result = ordinal(f"PID ~ selfLR + {name}", anes.assign(**{name: anes.age})).fit()
    for report in (result.summary(), result.summary2(), result.brant_test(), result.get_margeff()):
        lines = str(report).splitlines()
        assert name in lines
        assert max(len(line) for line in lines if line != name) == 78
