"""Pooling over imputations: agreement with mice and mitml, refusals, and storage."""

import copy
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.imputation.mice import MICE, MICEData

import ordstat
from ordstat import FixedEffectsOrdinalModel, GeneralizedOrdinalModel, MixedOrdinalModel, pool
from ordstat.exceptions import NotAvailableError, SeparationWarning, SpecificationWarning
from ordstat.formula.api import feologit, ordinal
from validation.agreement.datasets import REFERENCE

R = json.loads((REFERENCE / "pooling.json").read_text())
LONG = pd.read_csv(REFERENCE / "pooling.csv.xz")
SETS = [each.reset_index(drop=True) for _, each in LONG.groupby(".imp")]
ORDER = ["x", "z", "g[T.b]", "g[T.c]", "cut[0|1]", "cut[1|2]", "cut[2|3]"]
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "id"}}


def fits(formula="y ~ x + z + g", sets=SETS, fitting=None, **options):
    return [ordinal(formula, each, **options).fit(**(fitting or {})) for each in sets]


FITS = fits()
POOLED = pool(FITS)


@pytest.fixture(scope="module")
def mixed():
    return pool(fits("y ~ x + z + (1 | id)"))


def assert_agrees(found, expected, tolerance=2e-5):
    for ours, theirs in zip(found, expected.values(), strict=True):
        assert_allclose(ours, theirs, tolerance, tolerance / 10)


def test_agrees_with_mice():
    p, limits = POOLED, POOLED.conf_int()
    ours = (p.params, p.bse, p.df, p.pvalues, p.fraction_missing_info, p.missing_share)
    assert_agrees([each[ORDER] for each in (*ours, limits[0], limits[1])], R["plain"])
    assert p.df_complete == R["df_complete"]
    assert_allclose(np.sqrt(np.diag(p.cov_params())), p.bse)
    assert_allclose(p.thresholds, R["plain"]["estimate"][4:], 1e-5)
    assert_allclose(p.effective_bse["z"], R["plain"]["std.error"][1], 1e-5)
    assert_allclose(p.odds_ratios().loc["z", "ci_upper"], np.exp(R["plain"]["conf.high"][1]), 1e-5)


@pytest.mark.parametrize(("name", "df"), [("d1", None), ("d1_large", np.inf)])
def test_joint_tests_agree_with_mice(name, df):
    pooled = pool(FITS, df_complete=df)
    test = pooled.wald_test("z = 0, g[T.b] = 0, g[T.c] = 0")
    assert_allclose([test.statistic, test.df_num, test.df_denom, test.pvalue], R[name], 1e-5)
    table = pooled.wald_test_terms(extra_constraints=[("all", "z, g[T.b], g[T.c]")]).table
    assert_allclose(
        table.loc["all", ["statistic", "df_constraint", "df_denom", "pvalue"]], R[name], 1e-5
    )
    assert table.at["z", "pvalue"] == pytest.approx(pooled.pvalues["z"])


def test_a_survey_gives_the_complete_data_df():
    design = {"cov_type": "survey", "cov_kwds": {"psu": "id"}}
    pooled = pool(fits(fitting=design, sampling_weights="w"))
    assert_agrees([each[ORDER] for each in (pooled.params, pooled.bse, pooled.df)], R["survey"])


def test_standard_deviations_are_pooled_as_logarithms(mixed):
    params, errors = mixed.params.to_numpy().copy(), mixed.bse.to_numpy().copy()
    params[-1], errors[-1] = np.log(params[-1]), errors[-1] / params[-1]
    assert_agrees([params, errors, mixed.df], R["mixed"], 2e-3)
    low, high = mixed.variance_components.iloc[0][["ci_lower", "ci_upper"]]
    assert np.log(low * high) / 2 == pytest.approx(params[-1])
    assert_allclose(mixed.t_test(np.eye(6)).sd, mixed.bse)
    assert_allclose(np.sqrt(np.diag(mixed.cov_params())), mixed.bse)
    assert "Random effects" in str(mixed.summary())


def test_margins_agree_with_a_direct_delta_method():
    contrast = POOLED.average_prediction({"g": ["a", "c"]}).contrast("g")
    figures = contrast.figures
    assert_agrees([figures.estimates, figures.errors, figures.reference.df], R["margins"], 1e-4)
    assert_allclose(POOLED.get_margeff().se.iloc[1], R["margins"]["Std.Error"], 1e-4)
    assert_allclose(np.sqrt(np.diag(contrast.cov_params())), figures.errors)
    # The four levels' probabilities add up to 1, so two rows differ in three ways at most.
    assert POOLED.get_prediction(SETS[0][:2]).test("row").df == 3


def test_t_tests_pool_each_restriction():
    differences = [fit.t_test("x - z") for fit in FITS]
    within = np.mean([each.sd**2 for each in differences])
    total = within + 1.2 * np.var([each.effect for each in differences], ddof=1)
    test = POOLED.t_test("x - z = 0, z = 0")
    assert test.sd[0] == pytest.approx(np.sqrt(total))
    assert test.pvalue[1] == pytest.approx(POOLED.pvalues["z"])
    assert_allclose(test.conf_int()[1], POOLED.conf_int().loc["z"])
    assert "P>|t|" in str(POOLED.t_test("z = 0"))


@pytest.mark.parametrize("loss", ["cumulative_link", "continuation_ratio"])
@pytest.mark.parametrize("form", ["wald", "score"])
@pytest.mark.parametrize("fitting", [None, CLUSTERED])
def test_without_missing_values_brants_test_is_the_single_fits(loss, form, fitting):
    (fit,) = fits(sets=SETS[:1], fitting=fitting, loss=loss)
    single, pooled = fit.brant_test(form), pool([fit] * 3).brant_test(form)
    assert pooled.statistic == pytest.approx(single.statistic)
    assert pooled.pvalue == pytest.approx(single.pvalue, abs=0.02)
    pd.testing.assert_frame_equal(pooled.binary_fits, single.binary_fits)
    if (loss, form) != ("continuation_ratio", "score"):  # which holds the other columns shared
        assert_allclose(pooled.term_table["statistic"], single.term_table["statistic"])


def test_brants_test_is_d1_of_the_binary_slopes():
    """Continuation ratios' binary models are the fit with every column freed."""
    shared, freed = (
        pool(fits("y ~ x + z", loss="continuation_ratio", free_features=free), df_complete=100)
        for free in (None, "all")
    )
    shared = shared.brant_test("wald")
    assert_allclose(shared.table["pvalue"], freed.free_feature_test().table["pvalue"], 1e-6)
    joint = freed.wald_test("z[0|1] = z[1|2], z[1|2] = z[2|3]")
    assert shared.table.at["z", "pvalue"] == pytest.approx(joint.pvalue)


def test_predictions_are_averaged():
    new = SETS[0][:20]
    expected = np.mean([fit.predict(new) for fit in FITS], axis=0)
    assert_allclose(POOLED.predict(new), expected)
    assert_allclose(POOLED.get_prediction(new).predicted, expected)
    assert POOLED.predict(new, "label").tolist() == expected.argmax(axis=1).tolist()
    medians = (expected.cumsum(axis=1) < 0.5).sum(axis=1).tolist()
    assert POOLED.predict_distribution(new).quantile(0.5).tolist() == medians


def test_fixed_effects():
    each = [feologit("y ~ x + z", data, groups="id").fit() for data in SETS]
    pooled = pool(each)
    between = np.var([fit.params for fit in each], axis=0, ddof=1)
    assert_allclose(pooled.bse**2, np.mean([fit.bse**2 for fit in each], axis=0) + 1.2 * between)
    assert pooled.df_complete == each[0].df_inference
    assert "fixed-effects" in str(pooled.summary())
    with pytest.raises(NotAvailableError, match="fixed-effects fit has no"):
        pooled.get_margeff()


@pytest.mark.parametrize(
    ("others", "message"),
    [
        (lambda: fits("y ~ x + z"), r"only fit 1 has 'g\[T.b\]', 'g\[T.c\]'"),
        (lambda: fits("y ~ z + x + g"), "different orders"),
        (lambda: fits(link="probit"), "link is 'logit' in fit 1, but 'probit' in fit 2"),
        (lambda: fits(fitting=CLUSTERED), "cov_type"),
        (lambda: fits(sets=[SETS[1].assign(y=SETS[1].y.clip(1))]), "levels"),
    ],
)
def test_fits_that_differ_are_refused(others, message):
    with pytest.raises(ValueError, match=message):
        pool([FITS[0], others()[0]])


@pytest.mark.parametrize(
    "term",
    [
        "center({})",
        "scale({})",
        "bs({}, df=4)",
        "cr({}, df=3, constraints='center')",
        "I({0} - {0}.mean())",
    ],
)
def test_terms_that_learn_from_imputed_values_are_refused(term):
    with pytest.raises(ValueError, match="not the same function"):
        pool(fits(f"y ~ {term.format('z')}", SETS[:2]))
    assert pool(fits(f"y ~ z + {term.format('x')}", SETS[:2])).n_imputations == 2


def test_captured_values_are_compared():
    def fit(data, knot):
        return ordinal(
            "y ~ bs(z, knots=[knot], degree=1, lower_bound=-9, upper_bound=9)", data
        ).fit()

    assert pool(fit(data, 0.0) for data in SETS).converged
    with pytest.raises(ValueError, match="not the same function"):
        pool(fit(data, data.z.mean()) for data in SETS)


def test_what_cannot_be_pooled_is_named():
    with pytest.raises(ValueError, match="at least two"):
        pool(FITS[0])
    with pytest.raises(TypeError, match="number 1 is a GeneralizedOrdinalModel"):
        pool([fit.model for fit in FITS])
    with pytest.raises(NotAvailableError, match=r"Use C\(\)"):
        pool(fits("y ~ z + mo(np.round(w))"))
    with pytest.raises(NotAvailableError, match="fit 1 has none"):
        pool(fits("y ~ x + z", alpha=1, l1_ratio=1))
    for name in ("llf", "aic", "compare_lr_test", "parallel_test"):
        with pytest.raises(NotAvailableError, match="A pooled fit has no"):
            getattr(POOLED, name)


def test_a_slope_that_is_infinite_in_one_imputation():
    top = SETS[0].index[SETS[0].y == 3][:3]
    sets = [data.assign(h=data.index.isin([*top, *range(j)])) for j, data in enumerate(SETS)]
    with pytest.warns(SeparationWarning):
        pooled = pool(fits("y ~ z + h", sets))
    assert pooled.params["h[T.True]"] == np.inf
    assert np.isfinite(pooled.bse.drop("h[T.True]")).all()
    assert pooled.wald_test_terms().table["pvalue"].isna().tolist() == [True, False]
    assert "at a boundary or at infinity" in str(pooled.summary()).replace("\n", " ")


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (GeneralizedOrdinalModel, "y ~ x + z", {}),
        (MixedOrdinalModel, "y ~ x + z + (1 | id)", {}),
        (FixedEffectsOrdinalModel, "y ~ x + z", {"groups": "id"}),
    ],
)
def test_statsmodels_mice(model, formula, options):
    data = SETS[0][["y", "x", "z", "id"]]
    imputer = MICEData(data.assign(x=data.x.mask(data.index % 6 == 0)))
    theirs = MICE(formula, model, imputer, n_skip=0, init_kwds=options).fit(1, 3)
    pooled = pool(theirs)
    assert_allclose(theirs.params[:2], pooled.params[:2])
    assert_allclose(theirs.bse[:2], pooled.bse[:2])
    assert "FMI" in str(theirs.summary())


def test_a_start_from_the_last_imputation_is_only_a_hint():
    model = FITS[1].model
    for start in (FITS[0].params.replace(FITS[0].params["x"], np.inf), -FITS[0].params):
        with pytest.warns(SpecificationWarning, match="default start"):
            assert_allclose(model.fit(start_params=start).params, FITS[1].params)
        with pytest.raises(ValueError, match="start_params"):
            model.fit(start_params=start.to_numpy())


def test_mixed_and_fixed_effects_models_take_such_a_hint_too(mixed):
    random, fixed = mixed.fits[0], feologit("y ~ x + z | id", SETS[0]).fit()
    reversed_cuts = random.params.mask(random.params.index.str.startswith("cut"), -random.params)
    starts = [(fit, fit.params.mask(fit.params.index == "x", np.inf)) for fit in (random, fixed)]
    for fit, start in [*starts, (random, reversed_cuts)]:
        with pytest.warns(SpecificationWarning, match="default start"):
            assert_allclose(fit.model.fit(start_params=start).params, fit.params)


def test_other_figures_are_pooled_as_the_parameters_are():
    expected = POOLED.summary_frame()[["estimate", "std_error", "pvalue"]]
    assert_allclose(POOLED.delta_method("z").summary_frame()[expected.columns], expected.loc[["z"]])
    pairs = POOLED.t_test_pairwise("g").result_frame
    assert_allclose(pairs.iloc[:2, [0, 1, 3]], expected.iloc[:2])


def test_summary_col_takes_a_pooled_fit():
    text = str(ordstat.summary_col([FITS[0], POOLED], exponentiate=True))
    assert f"{np.exp(R['plain']['estimate'][0]):.4f}" in text
    assert "Imputations" in text


@pytest.mark.parametrize("is_mixed", [False, True])
def test_storage(is_mixed, mixed):
    pooled, file = mixed if is_mixed else POOLED, io.BytesIO()
    pooled.save(file)
    copies = [ordstat.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(pooled))]
    for other in (*copies, copy.deepcopy(pooled)):
        assert_allclose(other.get_margeff().se, pooled.get_margeff().se)
        other.save(file := io.BytesIO(), remove_data=True)
        bare = ordstat.load(io.BytesIO(file.getvalue()))
        assert all(fit.training_data.rows is None for fit in (*bare.fits, *other.fits))
        assert str(bare.summary()) == str(pooled.summary())
    assert pooled.fits[0].training_data.rows is not None


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(st.permutations(range(5)), st.floats(1e-4, 1e4))
def test_order_units_and_base_category_do_not_matter(order, unit):
    sets = [SETS[j].assign(z=unit * SETS[j].z, g=SETS[j].g.replace("a", "d")) for j in order]
    assert_allclose(
        pool(fits(sets=sets)).wald_test_terms().table, POOLED.wald_test_terms().table, 1e-6
    )
