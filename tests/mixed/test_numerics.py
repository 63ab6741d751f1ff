"""The elimination against dense algebra, and derivatives against differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat.exceptions import SizeError
from ordstat.families import FAMILIES, LINKS, Likelihood
from ordstat.formula.api import ordinal
from ordstat.mixed import elimination
from ordstat.mixed.information import louis_information
from ordstat.mixed.likelihood import MixedRows
from ordstat.threads import serial_blas
from tests.mixed.panels import panel

LIKELIHOODS = [name for name, family in FAMILIES.items() if issubclass(family, Likelihood)]
DATA = panel(30, 6, slope_sd=0.5)


def stages(kind, random, n_rows=400):
    fine, other = random.permutation(np.arange(n_rows) % 200), np.arange(n_rows) % 150
    return {
        "slopes": [fine, fine, fine],
        "nested": [fine, fine, fine // 2, fine // 50],
        "sparsely crossed": [fine, other],
        "densely crossed": [fine, other % 3],
        "three ways": [fine, other, np.arange(n_rows) % 70],
        "nested and crossed": [fine, fine // 2, other % 7, other % 7],
    }[kind]


@pytest.mark.parametrize(
    "kind",
    ["slopes", "nested", "sparsely crossed", "densely crossed", "three ways", "nested and crossed"],
)
@serial_blas()
def test_the_factor_agrees_with_dense_algebra(kind):
    random = np.random.default_rng(0)
    codes = np.array(stages(kind, random))
    sizes = codes.max(axis=1) + 1
    index = codes + (np.cumsum(sizes) - sizes)[:, None]
    loadings, weights = random.normal(size=index.shape), random.random(index.shape[1])
    matrix = np.zeros((index.shape[1], sizes.sum()))
    matrix[np.arange(index.shape[1]), index] = loadings
    hessian = np.eye(sizes.sum()) + (matrix.T * weights) @ matrix

    factor = elimination.Elimination(index, sizes.tolist()).factor(loadings, weights)
    inverse, vectors = np.linalg.inv(hessian), random.normal(size=(len(hessian), 2))
    assert_allclose(2 * factor.half_log_determinant, np.linalg.slogdet(hessian)[1])
    assert_allclose(factor.solve(vectors), inverse @ vectors, atol=1e-12)
    assert_allclose(factor.inverse_by_row, inverse[index[:, None], index], atol=1e-12)


def test_nested_factors_leave_nothing_dense():
    rows = np.arange(60_000)
    index = np.array([rows // 2, 30_000 + rows // 6, 40_000 + rows // 60])
    pattern = elimination.Elimination(index, [30_000, 10_000, 1_000])
    assert (pattern.n_dense, pattern.n_slots) == (0, 3 * 30_000 + 2 * 10_000 + 1_000)


def test_too_many_pairs_are_held_densely_or_refused(monkeypatch):
    rows = np.arange(40_000)
    index = np.array([rows // 100, 400 + (rows * 7) % 1_000])
    monkeypatch.setattr(elimination, "MAX_PAIRS", 200_000)
    assert elimination.Elimination(index, [400, 1_000]).stages[0].targets is None
    monkeypatch.setattr(elimination, "MAX_PAIRS", 100_000)
    with pytest.raises(SizeError, match="link 2,020,000 pairs"):
        elimination.Elimination(index, [400, 1_000])


def state_near_start(model, n_nodes, seed):
    rows = MixedRows(model.definition.problem(""), model.definition.structure)
    pooled = ordinal("y ~ x + arm", DATA).fit()
    params = np.where(np.char.startswith(model.exog_names, "sd"), 0.6, 0.1)
    params[model.definition.layout.blocks.cuts] = pooled.thresholds
    point = rows.locate(params)
    point += 0.03 * np.random.default_rng(seed).normal(size=len(point))
    return rows.evaluate(point, n_nodes, None)


def difference(state, direction, of):
    above, below = (getattr(state.moved(state.point + s * direction), of) for s in (1e-5, -1e-5))
    return (above - below) / 2e-5


@settings(max_examples=40)
@given(
    st.sampled_from(
        [
            ("(1 | id)", 1),
            ("(1 | id)", 2),
            ("(1 + x | id)", 3),
            ("(x + z || id)", 2),
            ("(1 + x | id) + (1 | item)", 1),
            ("(1 | site/id)", 1),
        ]
    ),
    st.sampled_from(list(LINKS)),
    st.sampled_from(LIKELIHOODS),
    st.sampled_from(
        [
            {},
            {"scale": "~ z", "freq_weights": "w"},
            {"free_features": "arm", "offset": "z", "threshold_structure": "equidistant"},
        ]
    ),
    st.integers(0, 100),
)
@np.errstate(all="ignore")
def test_the_gradient_is_that_of_the_approximation(terms, link, loss, options, seed):
    link = link if link in FAMILIES[loss].links else "logit"
    model = ordinal(f"y ~ x + arm + {terms[0]}", DATA, link=link, loss=loss, **options)
    state = state_near_start(model, terms[1], seed)
    direction = np.random.default_rng(seed).normal(size=len(state.point))
    assert_allclose(state.gradient @ direction, difference(state, direction, "value"), 1e-5, 1e-5)
    assert_allclose(state.row_gradients().sum(axis=1), state.gradient, atol=1e-9)


@pytest.mark.parametrize("loss", LIKELIHOODS)
@pytest.mark.parametrize("terms", ["(1 | id)", "(1 + x | id)"])
@np.errstate(all="ignore")
def test_louis_identity_gives_the_hessian(loss, terms):
    options = {"free_features": "arm", "freq_weights": "w", "offset": "z"}
    state = state_near_start(ordinal(f"y ~ x + arm + {terms}", DATA, loss=loss, **options), 15, 0)
    direction = np.random.default_rng(0).normal(size=len(state.point))
    expected = difference(state, direction, "gradient")
    assert_allclose(louis_information(state) @ direction, expected, 1e-4, 1e-3)
