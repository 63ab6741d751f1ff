"""Survey designs: replicate weights, finite populations, single units and the Rao-Wu bootstrap."""

import io
import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel, GeneralizedOrdinalResults
from ordstat.exceptions import CovarianceWarning, NotAvailableError
from ordstat.formula.api import feologit, ordinal
from validation.agreement.datasets import REFERENCE

DATA = pd.read_csv(REFERENCE / "surveys.csv.xz").copy()
CASES = json.loads((REFERENCE / "surveys.json").read_text())["cases"]
UNITS = {"strata": "stratum", "psu": "unit"}
FAY = {"weights": "fay", "method": "fay", "rho": 0.5}


def fit(cov_type, cov_kwds, data=DATA, formula="y ~ x + d", **options):
    model = ordinal(formula, data, **{"sampling_weights": "w", **options})
    return model.fit(cov_type=cov_type, cov_kwds=cov_kwds)


def assert_covariance(result, expected, tolerance=1e-6):
    errors = np.sqrt(np.diag(expected))
    differences = (result.cov_params().to_numpy() - expected) / np.outer(errors, errors)
    assert np.abs(differences).max() < tolerance


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_r(name):
    case = CASES[name]
    result = fit(case["cov_type"], case["cov_kwds"], subset=case["subset"])
    assert_allclose(result.params, case["params"], atol=1e-6)
    assert_covariance(result, np.array(case["covariance"]), 2e-6)
    assert result.df_inference == case["df"]
    if "svyolr_errors" in case:
        assert_allclose(result.bse, case["svyolr_errors"], 1e-4)


@pytest.mark.parametrize("name", ["subpopulation", "subpopulation of observations"])
@pytest.mark.parametrize("column", ["w", "x"])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_zero_weights_and_missing_values_make_a_subpopulation(name, column, is_lazy):
    case = CASES[name]
    data = DATA.assign(**{column: DATA[column].where(DATA.domain == 1, {"w": 0}.get(column))})
    result = fit("survey", case["cov_kwds"], dd.from_pandas(data, 3) if is_lazy else data)
    assert_covariance(result, np.array(case["covariance"]), 2e-6)
    assert result.df_inference == case["df"]


@pytest.mark.parametrize("kwds", [{}, {"psu": "name"}, {"strata": "name", "fpc": 0.1}])
def test_dask_has_the_designs_of_memory(kwds):
    data = DATA.assign(name=DATA.cluster.map("c{}".format), f=DATA.half)
    data["g"] = np.where((data.y == 3) & (data.x > 1), "top", np.where(data.unit > 3, "a", "b"))
    with pytest.warns(match="top"):
        near, far = [
            fit(None, kwds, rows, "y ~ x + g", freq_weights="f")
            for rows in (data, dd.from_pandas(data, 3))
        ]
    assert_allclose(far.bse, near.bse, 1e-7)
    assert (far.df_inference, far.cov_kwds) == (near.df_inference, near.cov_kwds)


@pytest.mark.parametrize(
    "weights",
    [
        " FAY ",
        "fay*",
        "fay1-fay12",
        "fay[0-9]+",
        [f"fay{j}" for j in range(1, 13)],
        DATA.filter(like="fay").columns,
        DATA.filter(like="fay").iloc[::-1],
        DATA.filter(like="fay").astype(str),
        1000 * DATA.filter(like="fay").to_numpy(),
    ],
)
def test_ways_to_name_replicate_weights(weights):
    result = fit("replicate", FAY | {"weights": weights})
    assert_covariance(result, np.array(CASES["fay"]["covariance"]))


def test_replicates_as_multipliers_and_without_their_sampling_weight():
    factors = FAY | {"weights": DATA.filter(like="fay").div(DATA.w, axis=0)}
    result = fit("replicate", factors | {"combined": False})
    assert_covariance(result, np.array(CASES["fay"]["covariance"]))
    with pytest.warns(CovarianceWarning, match="do not vary about the sampling weights"):
        fit("replicate", factors)
    with pytest.warns(CovarianceWarning, match="do not vary about the sampling weights"):
        fit("replicate", FAY, sampling_weights=None)


@pytest.mark.parametrize(
    ("cov_type", "kwds", "message"),
    [
        ("replicate", {"weights": "fay"}, "needs the weights and their method"),
        ("replicate", {"weights": "fay", "method": "fay"}, "needs rho"),
        ("replicate", {"weights": "jk", "method": "jkn"}, "needs a scale for each"),
        ("replicate", FAY | {"method": "sdr"}, "goes with no other method"),
        ("replicate", FAY | {"rho": 1}, "below 1"),
        ("replicate", FAY | {"scale": [1, 2]}, "one for each of 12"),
        ("replicate", FAY | {"weights": "fey"}, "Did you mean 'fay'"),
        ("replicate", FAY | {"weights": "fay1-fay80"}, "not numbered from 1 to 80"),
        ("replicate", FAY | {"weights": "pair"}, '"pair1-pair10"'),
        ("replicate", FAY | {"weights": ["w", "fay1"]}, "is the sampling weight"),
        ("replicate", FAY | {"weights": ["fay1", "gap"]}, "'gap' has 1 missing"),
        ("replicate", FAY | {"weights": ["fay1", "pair0"], "df": 0}, "df must be"),
        ("replicate", FAY | {"weights": DATA[["w"]].assign(v=DATA.w)}, "no variance"),
        ("survey", UNITS | {"fpc": "unit"}, "same in all the rows of a stratum"),
        ("survey", {"psu": ["unit", "half"]}, "several stages"),
        ("survey", UNITS | {"fpc": 3}, "less than the number of units"),
        ("survey", UNITS | {"fpc": 1}, "no sampling variance"),
        ("survey", {"strata": "stratum", "psu": "lonely"}, "single_unit"),
        ("bootstrap", {"strata": "stratum", "psu": "lonely"}, "single_unit"),
        ("survey", {"strata": "unit", "psu": "unit", "single_unit": "average"}, "no sampling"),
    ],
)
def test_mistakes_are_named(cov_type, kwds, message):
    with pytest.raises(ValueError, match=message):
        fit(cov_type, kwds, DATA.assign(pair0=DATA.w, gap=DATA.w.shift()))


def test_replicates_are_refused_where_they_cannot_be_refitted():
    with pytest.raises(NotAvailableError, match="in memory"):
        fit("replicate", FAY, dd.from_pandas(DATA, 2))
    with pytest.raises(ValueError, match="negative weights"):
        fit("replicate", CASES["sdr"]["cov_kwds"], loss="all_threshold", margin="hinge")
    with pytest.raises(ValueError, match="mixed model's cov_type"):
        ordinal("y ~ x + (1 | cluster)", DATA).fit(cov_type="replicate", cov_kwds=FAY)


@pytest.mark.parametrize(
    "options", [{"free_features": "d"}, {"scale": "~ d"}, {"alpha": 5.0}, {"link": "cloglog"}]
)
def test_replicates_equal_separate_fits(options):
    weights, result = DATA.filter(like="fay"), fit("replicate", FAY, **options)
    # The penalty counts against weights of mean 1.
    unit = weights.mean().mean()
    each = [
        fit("HC0", None, sampling_weights=column, **options | {"alpha": alpha})
        for _, column in weights.items()
        for alpha in [options.get("alpha", 0) * unit / column.mean()]
    ]
    deviations = np.array([one.params - result.params for one in each])
    assert_covariance(result, deviations.T @ deviations / 3)


def test_every_test_follows_replicate_weights():
    """With two units a stratum, balanced replicates of a total give the linearised variance."""
    halves = {"strata": "stratum", "psu": "half"}
    options = {"formula": "y ~ x + d + mo(unit)"}
    survey, replicated = (
        fit(*each, **options)
        for each in (("survey", halves), ("replicate", FAY | {"refit": False}))
    )
    assert_allclose(replicated.monotone_effects["pvalue"], survey.monotone_effects["pvalue"], 1e-3)
    survey, linearised = fit("survey", halves), fit("replicate", FAY | {"refit": False})
    refitted, smaller = fit("replicate", FAY), fit("survey", halves, formula="y ~ x")
    for test in (
        lambda result: result.brant_test().pvalue,
        lambda result: result.parallel_test("score").pvalue,
        lambda result: result.parallel_test("lr").pvalue,
    ):
        assert_allclose([test(linearised), test(refitted)], test(survey), 1e-3)
    for test in (
        lambda result: result.brant_test("wald").statistic,
        lambda result: result.wald_test("x = 0, d = 0").statistic,
        lambda result: np.log(result.compare_lr_test(smaller).pvalue),
        lambda result: result.conf_int(method="profile"),
    ):
        assert_allclose(test(linearised), test(survey), 1e-3, 1e-4)
        assert_allclose(test(refitted), test(survey), 0.1, 0.02)
    chosen = [
        survey.model.autofit(cov_type=name, cov_kwds=kwds).selection_trace["pvalue"]
        for name, kwds in (("survey", halves), ("replicate", FAY))
    ]
    assert_allclose(*chosen, 1e-3)


def test_a_category_in_one_unit_is_found_from_the_weights():
    data = DATA.assign(g=np.where((DATA.stratum == 4) & (DATA.half == 1), "lone", "rest"))
    result = fit("replicate", FAY, data, "y ~ x + g")
    survey = fit("survey", {"strata": "stratum", "psu": "half"}, data, "y ~ x + g")
    assert "lie in one cluster" in result.caveats[0]
    assert_allclose(result.bse, survey.bse, 0.05)


@pytest.mark.parametrize(
    "name", ["subpopulation", "subpopulation of observations", "center", "average with fpc"]
)
def test_the_bootstrap_has_the_designs_variance_for_a_total(name):
    case = CASES[name]
    result = fit("bootstrap", case["cov_kwds"] | {"n_boot": 2}, subset=case["subset"])
    rows, values = result.training_data.rows.block(), result.model.score_obs(result.params)
    bootstrap = type(result.cov_estimator)(3000, 0, result.cov_estimator.design)
    totals = np.array(list(bootstrap.factors(rows))) @ values
    root = bootstrap.deviations(totals, None) @ np.linalg.inv(result.model.hessian(result.params))
    assert_allclose(np.linalg.norm(root, axis=0), np.sqrt(np.diag(case["covariance"])), 0.04)


def test_the_bootstrap_respects_strata():
    result = fit("bootstrap", UNITS | {"fpc": "population", "n_boot": 300})
    expected = CASES["population sizes"]
    assert_allclose(result.bse, np.sqrt(np.diag(expected["covariance"])), 0.15)
    assert result.df_inference == expected["df"]


def test_fixed_effects_take_replicate_weights():
    data = DATA.assign(w=DATA.stratum / 2)
    for j in range(1, 11):
        data[f"jk{j}"] = data.w * (data.stratum != j)
    model = feologit("y ~ x + d", data, groups="cluster", sampling_weights="w")
    result = model.fit(cov_type="replicate", cov_kwds={"weights": "jk", "method": "jk1"})
    jackknife = model.fit(cov_type="jackknife", cov_kwds={"groups": "stratum"})
    assert_allclose(result.bse, jackknife.bse, 1e-5)
    assert result.df_inference == 9


@pytest.mark.parametrize(
    ("cov_type", "kwds"),
    [
        ("replicate", FAY),
        ("replicate", FAY | {"refit": False, "mse": False, "df": 7}),
        ("survey", CASES["average with fpc"]["cov_kwds"]),
        ("bootstrap", CASES["center with fpc"]["cov_kwds"] | {"n_boot": 20}),
    ],
)
def test_designs_are_saved(cov_type, kwds):
    result, file = fit(cov_type, kwds, subset="domain"), io.BytesIO()
    result.save(file)
    file.seek(0)
    for copy in (GeneralizedOrdinalResults.load(file), pickle.loads(pickle.dumps(result))):
        assert copy.brant_test("wald").pvalue == pytest.approx(result.brant_test("wald").pvalue)
        size = len(pickle.dumps(copy))
        copy.remove_data()
        assert len(pickle.dumps(copy)) < size / 2
        assert str(pickle.loads(pickle.dumps(copy)).summary()) == str(result.summary())


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000), st.floats(1e-3, 1e3))
def test_row_order_and_units_do_not_matter(seed, unit):
    data = DATA.sample(frac=1, random_state=seed)
    model = GeneralizedOrdinalModel(data.y, data[["x", "d"]], sampling_weights=unit * data.w)
    kwds = {"weights": DATA.filter(like="sdr"), "method": "sdr"}
    result = model.fit(cov_type="replicate", cov_kwds=kwds)
    assert_covariance(result, np.array(CASES["sdr"]["covariance"]))
