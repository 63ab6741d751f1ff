"""The likelihood against enumeration and R, its derivatives, and what it must not depend on."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from ordstat import FixedEffectsOrdinalModel
from ordstat.fixed_effects import likelihood
from ordstat.formula.api import feologit
from tests.simulated import jacobian
from validation.agreement.fixed_effects import CASES, REFERENCE, SLOPES, simulate_panel

FORMULA, COLUMNS = "y ~ x + z + treated | id", list(SLOPES)
FIGURES = json.loads(REFERENCE.read_text())
quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)


def enumerated(panel, params):
    """Add up each cut's conditional log-likelihood, listing every possible set of rows."""
    total = 0.0
    for _, rows in panel.groupby("id"):
        eta = rows[COLUMNS].to_numpy() @ params + rows["exposure"].to_numpy()
        for cut in np.unique(panel["y"])[:-1]:
            above = rows["y"].to_numpy() > cut
            every = [sum(subset) for subset in itertools.combinations(eta, above.sum())]
            total += rows["weight"].iloc[0] * (eta[above].sum() - special.logsumexp(every))
    return total


def weighted(panel):
    return feologit(FORMULA, panel, offset="exposure", sampling_weights="weight")


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_clogit_on_the_stacked_copies(name):
    (arguments, options, clusters), expected = CASES[name], FIGURES[name]
    model = feologit(FORMULA, simulate_panel(*arguments), **options)
    result = model.fit(cov_kwds={"groups": clusters})
    copies = 2 if "sampling_weights" in options else 1  # R has two copies for a unit of weight
    assert result.converged
    assert_allclose(result.params, expected["params"], atol=1e-8)
    assert_allclose(copies * result.llf, expected["llf"], rtol=1e-10)
    assert_allclose(copies * result.llnull, expected["llnull"], rtol=1e-10)
    inverse = np.linalg.inv(-copies * model.hessian(result.params))
    assert_allclose(inverse.ravel(), expected["inverse_hessian"], atol=1e-9)
    assert_allclose(result.cov_params().to_numpy().ravel(), expected["cov"], atol=1e-8)
    assert [result.df_inference + 1] == expected["n_clusters"]


def test_two_levels_have_the_conditional_logits_own_errors():
    model = feologit(FORMULA, simulate_panel(*CASES["two levels"][0]))
    covariance = model.fit(cov_type="nonrobust").cov_params().to_numpy()
    assert_allclose(covariance.ravel(), FIGURES["two levels"]["inverse_hessian"], atol=1e-9)


@quick
@given(seeds, st.integers(2, 9), st.sampled_from([0.1, 1, 30, 3000]))
def test_the_likelihood_is_that_of_enumeration(seed, n_levels, size):
    panel = simulate_panel(20, (1, 8), n_levels, seed)
    params = size * np.random.default_rng(seed).normal(size=3)
    assert_allclose(weighted(panel).loglike(params), enumerated(panel, params), rtol=1e-10)


@quick
@given(seeds, st.integers(2, 9), st.integers(5, 30))
def test_derivatives_match_finite_differences(seed, n_levels, longest):
    model = weighted(simulate_panel(25, (1, longest), n_levels, seed))
    params = np.random.default_rng(seed).normal(size=3)
    for exact, function in ((model.score, model.loglike), (model.hessian, model.score)):
        assert_allclose(exact(params), jacobian(function, params), rtol=1e-6, atol=1e-6)


@quick
@given(seeds, st.integers(-100, 100))
def test_units_origins_row_order_and_labels_do_not_matter(seed, power):
    random, panel = np.random.default_rng(seed), simulate_panel(60, (1, 7), seed=seed)
    plain = feologit(FORMULA, panel).fit()
    origins = 1e6 * random.normal(size=60)[panel["id"]]
    changed = panel.assign(
        x=(panel["x"] + origins) * 10.0**power,
        y=-(panel["y"] ** 2),
        id=[f"person {j}" for j in random.permutation(60)[panel["id"]]],
    )
    order = sorted(changed["y"].unique())
    result = feologit(FORMULA, changed.sample(frac=1, random_state=random), class_order=order).fit()
    units = np.array([10.0**power, 1, 1])
    assert_allclose(-result.params * units, plain.params, atol=1e-7)
    assert_allclose(result.bse * units, plain.bse, rtol=1e-7)


def test_batches_do_not_matter(monkeypatch):
    panel = simulate_panel(60, (1, 12))
    whole = weighted(panel).fit()
    monkeypatch.setattr(likelihood, "_BATCH_CELLS", 100)
    pd.testing.assert_frame_equal(weighted(panel).fit().summary_frame(), whole.summary_frame())


def test_a_long_group_neither_overflows_nor_underflows():
    # With a binary column, the denominator is a sum over a two-by-two table's one free cell.
    x, y = np.repeat([0, 1, 0, 1], [500, 100, 200, 400]), np.repeat([0, 1], 600)
    model, cell = FixedEffectsOrdinalModel(y, x, np.zeros(1200)), np.arange(501)

    def log_binomial(n, k):
        return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)

    ways = log_binomial(500, cell) + log_binomial(700, 600 - cell)
    for slope in (-900.0, 0.0, 2.0, 900.0):
        expected = 400 * slope - special.logsumexp(ways + cell * slope)
        assert_allclose(model.loglike([slope]), expected, rtol=1e-11)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("far", [1e4, 1e9, 1e12])
@pytest.mark.parametrize("column", ["x", "treated"])
def test_a_far_row_that_the_slopes_predict_changes_nothing(column, far, step):
    panel = simulate_panel(80, (3, 6), n_levels=2)
    group = panel.groupby("id")["y"].std().idxmax()
    row = panel[panel["id"] == group].head(1).assign(y=1, **{column: far})
    plain = feologit(FORMULA, panel).fit()
    result = feologit(FORMULA, pd.concat([row, panel][::step], ignore_index=True)).fit()
    assert result.converged
    assert_allclose(result.params, plain.params, atol=1e-6)
    assert_allclose(result.bse, plain.bse, rtol=1e-5)


def test_a_year_and_its_square_are_as_good_as_the_wave_and_its_square():
    panel = simulate_panel(100, (2, 8)).eval("year = 2000 + wave")
    by_year, by_wave = (
        feologit(f"y ~ x + {time} + I({time}**2) | id", panel).fit() for time in ("year", "wave")
    )
    assert_allclose(by_year.llf, by_wave.llf, rtol=1e-11)
    assert_allclose(by_year.tvalues.iloc[[0, 2]], by_wave.tvalues.iloc[[0, 2]], rtol=1e-7)


def test_any_start_reaches_the_optimum():
    model = feologit(FORMULA, simulate_panel(*CASES["balanced"][0]))
    for start in ([5, 5, -5], [-300, 200, 1000]):
        assert_allclose(model.fit(start).params, FIGURES["balanced"]["params"], atol=1e-7)
