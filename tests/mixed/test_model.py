"""Reading a mixed model, what must not change its fit, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel, MixedOrdinalModel
from ordstat.data.random_terms import split_random_terms
from ordstat.exceptions import (
    ConvergenceWarning,
    CrossingWarning,
    MissingDataError,
    NotAvailableError,
    SeparationError,
    SeparationWarning,
    SizeError,
)
from ordstat.formula.api import ologit, oprobit, ordinal
from tests.mixed.panels import panel

DATA = panel(slope_sd=0.8)
SLOPE = "y ~ x + arm + (1 + x | id)"


def assert_same_fit(found, expected, tolerance=1e-4):
    assert_allclose(found.llf, expected.llf, atol=tolerance)
    assert_allclose(found.params, expected.params, atol=tolerance)
    assert_allclose(found.bse, expected.bse, 10 * tolerance)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(1|id)", ["(1 | id)"]),
        ("(x | id)", ["(1 + x | id)"]),
        ("(0 + x | id)", ["(0 + x | id)"]),
        ("(x - 1 | id)", ["(0 + x | id)"]),
        ("(-1 + x | C(id))", ["(0 + x | id)"]),
        ("(x || id)", ["(1 | id)", "(0 + x | id)"]),
        ("(0 + x | id) + (1 | Q('id'))", ["(1 | id)", "(0 + x | id)"]),
        ("(1 | site/class)", ["(1 | site:class)", "(1 | site)"]),
        ("(1 | item) + z + (1 | id)", ["(1 | id)", "(1 | item)"]),
        ("(0 + C(arm) | id)", ["(0 + C(arm)[0] + C(arm)[1] | id)"]),
        ("(I((x > 0) | (z > 1)) | id)", ["(1 + I((x > 0) | (z > 1))[T.True] | id)"]),
    ],
)
def test_lme4_syntax(terms, expected):
    model = ordinal(f"y ~ {terms} + x", DATA.assign(**{"class": DATA.id % 5}))
    assert [str(term) for term in model.definition.structure.terms] == expected


@pytest.mark.parametrize(
    "formula", ["y ~ I(a | b)", "y ~ ((a > 0) | (b > 0))", "y ~ Q('(1 | a)')", "(a | b) ~ x"]
)
def test_a_logical_or_is_no_random_term(formula):
    assert split_random_terms(formula) == (formula, [])


def test_only_random_terms_make_a_mixed_model():
    assert type(ordinal("y ~ x", DATA, quadrature=None)) is GeneralizedOrdinalModel
    assert type(ologit("y ~ (1 | id)", DATA)) is MixedOrdinalModel

    def half(values):
        return values / 2

    model = oprobit("y ~ half(x) + (half(z) | id)", DATA, quadrature=3)
    assert (model.link, model.quadrature, model.exog_names[-2]) == ("probit", 3, "sd[half(z)|id]")
    with pytest.raises(ValueError, match=r"Use ordstat\.formula\.api\.ordinal"):
        GeneralizedOrdinalModel.from_formula("y ~ x + (1 | id)", DATA)


def test_arrays_give_the_fit_of_the_formula():
    expected = ordinal(SLOPE, DATA).fit()
    exog, exog_re = DATA[["x", "arm"]], DATA[["x"]].assign(const=1)
    labelled = MixedOrdinalModel(DATA.y, exog, DATA.id[::-1], exog_re).fit()
    assert_same_fit(labelled, expected)
    assert labelled.params.index.equals(expected.params.index)
    plain = MixedOrdinalModel(*(np.array(each) for each in (DATA.y, exog, DATA.id, exog_re))).fit()
    assert_same_fit(plain, expected)
    assert list(plain.cov_re["group"]) == ["Intercept", "x1"]
    found = plain.predict(exog.to_numpy(), effects="conditional", groups=DATA.id.to_numpy())
    assert_allclose(found, expected.predict(effects="conditional"), atol=1e-6)
    crossed = MixedOrdinalModel(DATA.y, exog, DATA[["item", "id"]], {"id": exog_re}).fit()
    assert_same_fit(crossed, ordinal(f"{SLOPE} + (1 | item)", DATA).fit())


def test_a_random_slope_outside_exog_must_come_with_new_rows():
    exog, exog_re = DATA[["arm"]].to_numpy(), np.c_[np.ones(len(DATA)), DATA.x]
    result = MixedOrdinalModel(DATA.y.to_numpy(), exog, DATA.id.to_numpy(), exog_re).fit()
    assert_allclose(result.predict(exog, exog_re=exog_re), result.predict())
    with pytest.raises(ValueError, match="need exog_re"):
        result.predict(exog)


@settings(max_examples=6)
@given(st.integers(-8, 8), st.sampled_from([0, 2000]), st.integers(0, 100))
def test_units_origins_row_order_and_labels_do_not_matter(power, origin, seed):
    unit, formula = 10.0**power, f"{SLOPE} + (1 | item)"
    names = np.random.default_rng(seed).permutation([f"p{j}" for j in range(60)])
    changed = DATA.assign(x=unit * (DATA.x + origin), id=names[DATA.id])
    changed = changed.sample(frac=1, random_state=seed)
    found, expected = ordinal(formula, changed).fit(), ordinal(formula, DATA).fit()
    assert_allclose(found.llf, expected.llf, atol=1e-6)
    for name in ("x", "sd[x|id]"):
        assert_allclose(unit * found.params[name], expected.params[name], 1e-5)
        assert_allclose(unit * found.bse[name], expected.bse[name], 1e-3)
    slopes = found.random_effects["id"].loc[names, "x"]
    assert_allclose(unit * slopes, expected.random_effects["id"]["x"], atol=1e-5)
    fitted = found.predict(effects="conditional").sort_index()
    assert_allclose(fitted, expected.predict(effects="conditional"), atol=1e-5)


def test_labels_do_not_depend_on_the_order_of_terms():
    terms = ["(1 | item)", "(0 + x | id)", "(1 | site)", "(1 | id)"]
    first, second = (ordinal("y ~ x + " + " + ".join(t), DATA).fit() for t in (terms, terms[::-1]))
    pd.testing.assert_series_equal(first.params, second.params)
    for name, size in {"id": 60, "site": 12, "item": 8}.items():
        assert first.random_effects[name].index.tolist() == list(range(size))
        pd.testing.assert_frame_equal(first.random_effects[name], second.random_effects[name])


def test_nested_labels_may_repeat():
    nested = ordinal("y ~ x + (1 | site/seat)", DATA.assign(seat=DATA.id % 5)).fit()
    unique = ordinal("y ~ x + (1 | site) + (1 | id)", DATA).fit()
    assert_same_fit(nested, unique)
    modes = nested.random_effects["site:seat"]
    assert modes.index.names == ["site", "seat"]
    assert_allclose(modes.loc[3, 2], unique.random_effects["id"].loc[17])
    new = DATA.assign(seat=DATA.id % 5)[:30]
    assert_allclose(*(fit.predict(new, effects="conditional") for fit in (nested, unique)))


@pytest.mark.parametrize("terms", ["(1 | id)", "(1 | id) + (1 | item)"])
def test_frequency_weights_repeat_rows_within_their_groups(terms):
    weighted = ordinal(f"y ~ x + {terms}", DATA, freq_weights="w").fit()
    repeated = ordinal(f"y ~ x + {terms}", DATA.loc[DATA.index.repeat(DATA.w)]).fit()
    assert_same_fit(weighted, repeated)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_missing_groups_single_rows_and_unused_categories():
    ids = pd.Series(np.where(DATA.index < 20, 100 + DATA.index, DATA.id)).mask(DATA.index > 349)
    data = DATA.assign(id=pd.Categorical(ids, [*range(200)]))
    result = ordinal("y ~ x + (1 | id)", data).fit()
    assert_same_fit(result, ordinal("y ~ x + (1 | id)", DATA.assign(id=ids)[:350]).fit())
    assert (result.nobs, result.n_groups) == (350, {"id": 80})
    assert "10 dropped for missing values" in result.summary().as_text()
    with pytest.raises(MissingDataError, match="'id' has 10"):
        ordinal("y ~ x + (1 | id)", data, missing="raise")


def test_a_category_at_an_end_level_leaves_the_fit_of_the_other_rows():
    is_rare = (DATA.id == 7) | (DATA.index < 3)
    data = DATA.assign(kind=np.where(is_rare, "rare", "common"), y=DATA.y.mask(is_rare, 3))
    with pytest.warns(SeparationWarning, match="rare"):
        result = ordinal("y ~ x + kind + (1 | id)", data).fit(cov_type="cluster")
    rest = ordinal("y ~ x + (1 | id)", data[~is_rare]).fit(cov_type="cluster")
    assert result.params["kind[T.rare]"] == np.inf
    assert_allclose(result.params[rest.params.index], rest.params, atol=1e-6)
    assert_allclose(result.bse[rest.params.index], rest.bse, 1e-4)
    assert result.random_effects["id"].loc[7, "Intercept"] == 0
    assert result.random_effects_se["id"].loc[7, "Intercept"] == pytest.approx(rest.params.iloc[-1])
    assert (result.predict(effects="conditional").loc[is_rare, 3] == 1).all()


def test_crossing_is_reported_and_can_be_forbidden():
    random = np.random.default_rng(0)
    data = panel(80, 6, cuts=(0, 0.5))
    data["y"] = data.y.mask((data.y == 1) & (data.z > 0.5), 2 * random.integers(2, size=len(data)))
    with pytest.warns(CrossingWarning):
        free = ordinal("y ~ x + z + (1 | id)", data, free_features="z").fit()
    kept = ordinal("y ~ x + z + (1 | id)", data, free_features="z", allow_crossing=False).fit()
    gaps = np.diff(kept.thresholds.to_numpy() - np.outer(data.z, kept.effective_coefficients.z))
    assert free.crossing_rate > 0 and kept.crossing_rate == 0
    assert kept.converged and kept.llf < free.llf and gaps.min() == pytest.approx(0, abs=1e-7)
    assert free.aic == pytest.approx(kept.aic)
    with pytest.warns(CrossingWarning, match="allow_crossing=False"):
        assert free.free_feature_test().pvalue == pytest.approx(kept.free_feature_test().pvalue)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(1 | row)", r"\(1 \| row\) cannot be identified: every group of row has one row"),
        ("(1 | one)", r"\(1 \| one\) .* only one group"),
        ("(1 | id) + (1 | twin)", r"\(1 \| twin\) .* id makes the same groups"),
        ("(1 | id) + (x | id)", "another term gives id the same effect"),
        ("(1 + even | id)", r"\(1 \+ even \| id\) .* vary too little within groups"),
        ("(1 + wave | pair)", "vary too little within groups"),
        ("(1 + one | id)", "one is constant"),
        ("C(site) + (1 | site)", r"\(1 \| site\) .* the fixed terms already give each group"),
        ("x:C(site) + (x | site)", "each group of site its own x"),
        ("z * (1 | id)", r"can only be added"),
        ("(1 | id + item)", "must be column names"),
        ("(0 | id)", "has no effects"),
        ("(1 | idd)", "Did you mean 'id'"),
    ],
)
def test_a_term_that_cannot_be_fitted_is_named(terms, message):
    rows = np.arange(len(DATA))
    data = DATA.assign(row=rows, one=1, twin=-DATA.id, even=DATA.id % 2, pair=rows // 2)
    with pytest.raises(ValueError, match=message):
        ordinal(f"y ~ x + {terms}", data.assign(wave=rows % 2))


def test_an_outcome_that_never_varies_within_groups_has_no_finite_variance():
    with pytest.raises(SeparationError, match=r"variance of \(1 \| id\) is infinite"):
        ordinal("y ~ x + (1 | id)", DATA.assign(y=DATA.id % 3), free_features=[])


@pytest.mark.parametrize(
    ("terms", "options", "error", "message"),
    [
        ("(1 | id) + (1 | item)", {"quadrature": 5}, ValueError, "needs one grouping factor"),
        ("(1 | id)", {"quadrature": 0}, ValueError, "quadrature"),
        ("(1 | id)", {"quadrature": 1000}, SizeError, "limit of 151"),
        ("(x + z | id)", {"quadrature": 150}, SizeError, "the limit is quadrature="),
        ("(0 + C(id) | item)", {}, SizeError, "60 effects; the limit is 20"),
        ("(1 | id)", {"alpha": 1}, NotAvailableError, "a penalty"),
        ("(1 | id)", {"sampling_weights": "w"}, NotAvailableError, "sampling weights"),
        ("(1 | id)", {"loss": "all_threshold"}, NotAvailableError, "needs a likelihood"),
        ("mo(w) + (1 | id)", {}, NotAvailableError, r"mo\(\)"),
        ("z", {"quadrature": 5}, ValueError, "has no random term"),
        ("(1 | id)", {"quadratur": 5}, TypeError, "Did you mean 'quadrature'"),
    ],
)
def test_limits_and_unsupported_options(terms, options, error, message):
    with pytest.raises(error, match=message):
        ordinal(f"y ~ x + {terms}", DATA, **options).fit()


def test_too_many_crossed_effects_are_refused():
    random = np.random.default_rng(0)
    groups = random.integers(9000, size=(40_000, 2))
    with pytest.raises(SizeError, match="the limit is 8,000"):
        MixedOrdinalModel(random.integers(3, size=40_000), None, groups).fit()


def test_clusters_must_hold_whole_groups():
    nested = ordinal("y ~ x + (1 | id) + (1 | site)", DATA)
    assert nested.fit(cov_type="cluster").df_inference == 11
    with pytest.raises(ValueError, match="those of 'site' are spread over several of id"):
        nested.fit(cov_type="cluster", cov_kwds={"groups": "id"})
    with pytest.raises(ValueError, match="crossed factors"):
        ordinal("y ~ x + (1 | id) + (1 | item)", DATA).fit(cov_type="cluster")
    with pytest.raises(ValueError, match="'cluster'"):
        nested.fit(cov_type="HC0")


def test_starts_steps_and_progress(capsys):
    model = ordinal(SLOPE, DATA, quadrature=1)
    result = model.fit(disp=True)
    assert "objective=" in capsys.readouterr().err
    start = result.params.mask(result.params.index.str.contains(r"\|id"), 0.0)
    assert_same_fit(model.fit(start), result)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not model.fit(maxiter=1).converged
    with pytest.raises(ValueError, match="not standard deviations and correlations"):
        model.fit(start.mask(start.index.str.startswith("corr"), 2.0))
