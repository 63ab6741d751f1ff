"""What the model reads, what it leaves out, and what it refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from ordstat import FixedEffectsOrdinalModel, exceptions
from ordstat.fixed_effects import panel as panel_module
from ordstat.formula.api import feologit, ologit, ordinal
from validation.agreement.fixed_effects import simulate_panel

PANEL = simulate_panel(80, (1, 6))
FORMULA = "y ~ x + z | id"
PLAIN = feologit(FORMULA, PANEL).fit()


def assert_same(model, expected=PLAIN):
    result = model.fit()
    assert_allclose(result.params, expected.params, atol=1e-9)
    assert_allclose(result.bse, expected.bse, rtol=1e-8)
    assert result.df_inference == expected.df_inference


def test_every_way_to_give_the_groups_agrees():
    shuffled, columns = PANEL["id"].sample(frac=1, random_state=0), PANEL[["x", "z"]]
    unused = pd.Categorical(PANEL["id"], range(100, -1, -1))
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(PANEL["id"], "D")
    for groups in ("id", shuffled, list(PANEL["id"]), unused, dates, PANEL["id"] + 2**62):
        assert_same(feologit("y ~ x + z", PANEL, groups=groups))
    assert_same(feologit(FORMULA, PANEL.set_index(["id", "wave"])))
    assert_same(feologit(FORMULA, pl.DataFrame(PANEL.to_dict("list"))))
    assert_same(feologit('y ~ x + z | Q("a|b")', PANEL.rename(columns={"id": "a|b"})))
    assert_same(FixedEffectsOrdinalModel(PANEL["y"], columns, shuffled))
    assert_same(FixedEffectsOrdinalModel(PANEL["y"], columns.to_numpy(), shuffled))
    arrays = FixedEffectsOrdinalModel(PANEL["y"].to_numpy(), columns.to_numpy(), list(PANEL["id"]))
    assert_same(arrays)
    assert type(arrays.fit().params) is np.ndarray


def test_the_formula_sees_the_callers_functions():
    def same(values):
        return values + 0

    assert_same(feologit("y ~ same(x) + z | id", PANEL))


def test_missing_values_missing_groups_and_subsets_drop_their_rows():
    holed = PANEL.assign(
        x=PANEL["x"].mask(PANEL.index % 11 == 0),
        id=("p" + PANEL["id"].astype(str)).mask(PANEL.index % 13 == 0),
    )
    complete = feologit(FORMULA, holed.dropna()).fit()
    assert_same(feologit(FORMULA, holed), complete)
    assert_same(feologit(FORMULA, PANEL, holed.notna().all(axis=1)), complete)
    with pytest.raises(exceptions.MissingDataError, match=r"'id' has \d+ missing"):
        FixedEffectsOrdinalModel(holed["y"], holed["z"], holed["id"])


def test_groups_without_change_are_reported_and_count_for_nothing():
    n_levels = PANEL.groupby("id")["y"].nunique()
    unchanging = n_levels.index[n_levels == 1]
    assert PLAIN.uninformative_groups.equals(unchanging)
    assert (PLAIN.n_groups, PLAIN.n_informative_groups) == (80, 80 - len(unchanging))
    assert f"never changes in {len(unchanging)} of 80 groups" in PLAIN.summary().as_text()
    assert_same(feologit(FORMULA, PANEL[~PANEL["id"].isin(unchanging)]))
    assert feologit(FORMULA, PANEL, PANEL["id"] >= 30).fit().n_groups == 50


def test_columns_without_information_are_omitted_with_the_reason():
    is_unchanging = PANEL["id"].isin(PLAIN.uninformative_groups)
    panel = PANEL.assign(
        born=1950.3 + PANEL["id"] / 7,
        rounded=(PANEL["id"] + 1) * 0.1 * (PANEL["wave"] + 1) / (PANEL["wave"] + 1),
        unseen=PANEL["wave"] * is_unchanging,
    ).eval("age = 2000 + wave - born")
    with pytest.warns(exceptions.CollinearityWarning, match=r"unseen \(constant.*age \(collinear"):
        model = feologit("y ~ born + x + rounded + unseen + wave + age + z | id", panel)
    constant = dict.fromkeys(["born", "rounded", "unseen"], "constant within groups")
    assert model.omitted == constant | {"age": "collinear within groups"}
    assert model.exog_names == ["x", "wave", "z"]
    assert_same(model, feologit("y ~ x + wave + z | id", panel).fit())


def test_a_level_without_rows_is_no_cut():
    with pytest.warns(exceptions.EmptyLevelWarning):
        assert_same(feologit(FORMULA, PANEL, class_order=[0, 1, 1.5, 2, 3, 4]))


def test_frequency_weights_repeat_rows_and_sampling_weights_have_no_unit():
    counts = np.random.default_rng(0).integers(0, 4, len(PANEL))
    repeated = feologit(FORMULA, PANEL.loc[PANEL.index.repeat(counts)]).fit()
    assert_same(feologit(FORMULA, PANEL, freq_weights=counts), repeated)
    weighted = feologit(FORMULA, PANEL, sampling_weights="weight").fit()
    for unit in (1e-12, 1e12):
        assert_same(feologit(FORMULA, PANEL, sampling_weights=unit * PANEL["weight"]), weighted)


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("y ~ x", {}, TypeError, "groups is needed"),
        ("y ~ x | id", {"groups": "id"}, ValueError, "groups once"),
        ("y ~ x | id + wave", {}, ValueError, r"C\(wave\)"),
        ("y ~ x", {"groups": ["id", "wave"]}, ValueError, r"C\(wave\)"),
        ("y ~ x", {"groups": PANEL[["id", "wave"]]}, ValueError, r"C\(wave\)"),
        ("y ~ x + (1 | village) | id", {}, ValueError, "random effects for village"),
        ("y ~ x | idd", {}, ValueError, "Did you mean 'id'"),
        ("y ~ x", {"group": "id"}, TypeError, "Did you mean 'groups'"),
        ("y ~ x", {"groups": PANEL.index}, ValueError, "changes within no group"),
        ("y ~ village | id", {}, ValueError, "No column changes"),
        ("y ~ 1 | id", {}, ValueError, "No column changes"),
        ("y ~ mo(wave) | id", {}, ValueError, r"no mo\(wave\)"),
        (FORMULA, {"sampling_weights": 1 + PANEL["wave"]}, ValueError, "weigh whole groups"),
        (FORMULA, {"freq_weights": 2 * PANEL["weight"]}, ValueError, "rows or whole groups"),
    ],
)
def test_mistakes_are_named(formula, options, error, message):
    with pytest.raises(error, match=message):
        feologit(formula, PANEL, **options)


def test_fractional_frequencies_are_refused():
    with pytest.warns(exceptions.DataWarning), pytest.raises(ValueError, match="whole numbers"):
        feologit(FORMULA, PANEL, freq_weights=PANEL["wave"] + 0.5)


def test_limits_are_refused_before_any_work(monkeypatch):
    with pytest.raises(exceptions.SizeError, match="limit is 2,000"):
        feologit(FORMULA, PANEL, freq_weights=1 + 10**12 * PANEL["wave"])
    monkeypatch.setattr(panel_module, "MAX_PAIRS", 100)
    with pytest.raises(exceptions.SizeError, match="pairs of rows"):
        feologit(FORMULA, PANEL)


def test_other_models_point_a_bar_to_feologit():
    for make in (ordinal, ologit):
        with pytest.raises(ValueError, match=r"feologit\('y ~ wave \| id', data\)"):
            make("y ~ wave | id", PANEL)
    assert ordinal("y ~ I((x > 1) | (z > 1))", PANEL).fit().converged


def test_running_out_of_steps_is_no_separation():
    with pytest.warns(exceptions.ConvergenceWarning):
        result = PLAIN.model.fit(maxiter=1)
    assert not result.converged
    assert "DID NOT CONVERGE" in result.summary().as_text()


@pytest.mark.parametrize(
    ("terms", "named"),
    [("copy", ["copy"]), ("rare", ["rare"]), ("blurred", ["z", "blurred"]), ("top", ["top"])],
)
def test_separation_names_its_columns(terms, named):
    is_top = (PANEL["y"] == 4) & ~PANEL["id"].isin(PLAIN.uninformative_groups)
    panel = PANEL.assign(
        copy=1e6 * PANEL["y"] + PANEL["id"],
        rare=1e-6 * (PANEL.index == is_top.idxmax()),
        blurred=PANEL["y"] + 5 * PANEL["z"],
        top=is_top * 1.0,
    )
    with pytest.raises(exceptions.SeparationError) as caught:
        feologit(f"y ~ x + z + {terms} | id", panel).fit()
    assert caught.value.columns == named


@pytest.mark.filterwarnings("ignore::ordstat.exceptions.CollinearityWarning")
@pytest.mark.filterwarnings("ignore::ordstat.exceptions.CovarianceWarning")
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32 - 1))
def test_separation_is_found_exactly_when_a_programme_over_all_pairs_finds_it(seed):
    panel = simulate_panel(6, (3, 3), seed=seed)
    model = FixedEffectsOrdinalModel(panel["y"], panel[["x", "z", "treated"]], panel["id"])
    pairs = panel.merge(panel, on="id", suffixes=("", "_low")).query("y > y_low")
    gaps = np.column_stack([pairs[name] - pairs[f"{name}_low"] for name in model.exog_names])
    best = optimize.linprog(-gaps.sum(axis=0), -gaps, np.zeros(len(gaps)), bounds=(-1, 1))
    if best.fun < -1e-7:
        with pytest.raises(exceptions.SeparationError):
            model.fit()
    else:
        assert model.fit().converged
