"""SciPy and pandas sparse input gives what the same numbers give as an array."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import ordstat
from ordstat import GeneralizedOrdinalModel as Model
from ordstat import NeuralOrdinalModel
from ordstat.data import sparse_input
from ordstat.estimation import matrix_free
from ordstat.exceptions import (
    ConvergenceWarning,
    MissingDataError,
    NotAvailableError,
    SizeError,
    StorageError,
)
from ordstat.families import FAMILIES
from ordstat.linalg import conjugate_gradients


def simulate(n_rows, n_columns, each=6, seed=0):
    """Every column has at least two entries."""
    rng = np.random.default_rng(seed)
    size = max(n_rows * each, 3 * n_columns)
    places = rng.integers(n_rows, size=size), np.arange(size) % n_columns
    X = sparse.csr_array((rng.random(size) + 0.2, places), (n_rows, n_columns))
    latent = X @ rng.normal(size=n_columns)
    latent = 2 * latent / latent.std() + rng.logistic(size=n_rows)
    return X, np.digitize(latent, np.quantile(latent, [0.25, 0.5, 0.75]))


RNG = np.random.default_rng(1)
X, Y = simulate(300, 60)
# A year and a measurement, as a ColumnTransformer would pass them through.
X = sparse.hstack([X[:, :3], RNG.normal(2000, 9, (300, 1)), X[:, 3:], RNG.normal(size=(300, 1))])
X = sparse.csr_array(X)
WEIGHTS = RNG.random(300) + 0.5
RARE_LEVEL = np.where((Y == 2) & (np.cumsum(Y == 2) > 2), 1, Y)
WIDE, WIDE_Y = simulate(500, 6_000)


@pytest.fixture
def small_is_wide(monkeypatch):
    """Send sparse input of a size that the dense fit can check down the route of wide input."""
    monkeypatch.setattr(sparse_input, "_NARROW", ())
    monkeypatch.setattr(matrix_free, "MANY_COLUMNS", 20)


@pytest.fixture(scope="module")
def wide():
    return Model(WIDE_Y, WIDE, alpha=1).fit()


# Reading


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_format(layout, kind):
    dense = X[:, :5].toarray()
    matrix = getattr(sparse, f"{layout}_{kind}")(dense)
    found, expected = Model(Y, matrix).fit(), Model(Y, dense).fit()
    assert_array_equal(found.params, expected.params)
    assert_array_equal(found.bse, expected.bse)
    assert_array_equal(found.predict(matrix), expected.predict(dense))
    assert found.brant_test().pvalue == expected.brant_test().pvalue


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float32, np.longdouble])
def test_duplicates_and_disorder_are_read_and_left_alone(dtype, small_is_wide):
    rng = np.random.default_rng(0)
    parts = rng.integers(0, 3, 1800).astype(dtype), rng.integers(40, size=1800), np.arange(301) * 6
    matrix = sparse.csr_matrix(copy.deepcopy(parts), (300, 40))
    found = Model(Y, matrix, alpha=1).fit()
    found.predict(matrix)
    for now, before in zip((matrix.data, matrix.indices, matrix.indptr), parts, strict=True):
        assert_array_equal(now, before)
    assert_allclose(found.params, Model(Y, matrix.toarray(), alpha=1).fit().params, atol=1e-7)


def test_later_edits_do_not_reach_the_model():
    matrix = WIDE.copy()
    result = Model(WIDE_Y, matrix, alpha=1).fit()
    before = result.predict()
    matrix.data[:] = 0
    assert_array_equal(result.predict(), before)


def test_missing_and_infinite_entries(wide):
    matrix = WIDE.tolil()
    matrix[[2, 7], [10, 5_000]] = np.nan
    with pytest.raises(MissingDataError, match="'x11'"):
        Model(WIDE_Y, matrix, alpha=1)
    kept = np.delete(np.arange(500), [2, 7])
    dropped = Model(WIDE_Y, matrix, alpha=1, missing="drop").fit()
    assert_array_equal(dropped.params, Model(WIDE_Y[kept], WIDE[kept], alpha=1).fit().params)
    for which in ("prob", "linpred"):
        predicted = wide.predict(matrix, which)
        assert np.isnan(predicted[[2, 7]]).all()
        assert_allclose(predicted[kept], wide.predict(which=which)[kept])
    matrix[3, 20] = np.inf
    with pytest.raises(ValueError, match=r"'x21'.* infinite"):
        Model(WIDE_Y, matrix, alpha=1, missing="drop")
    with pytest.raises(ValueError, match=r"'x21'.* infinite"):
        wide.predict(matrix)


def test_new_rows_in_any_form(wide):
    expected = wide.predict()[:2]
    assert_allclose(wide.predict(WIDE[:2].toarray()), expected)
    assert_allclose(wide.predict(sparse.coo_array(WIDE[:1].toarray()[0])), expected[:1])
    assert_allclose(wide.predict(0 * WIDE[:1], "cumprob")[0, :-1], special.expit(wide.thresholds))
    with pytest.raises(ValueError, match="has 5 column"):
        wide.predict(WIDE[:, :5])
    with pytest.raises(ValueError, match="real numbers"):
        wide.predict(WIDE * 1j)


def test_a_frame_of_sparse_columns_keeps_its_names(small_is_wide):
    dense = pd.DataFrame(X.toarray(), np.arange(300) + 5).add_prefix("w")
    frame = dense.astype(pd.SparseDtype(float, 0)).assign(w3=dense.w3)
    found, expected = (Model(Y, each, alpha=1).fit() for each in (frame, dense))
    pd.testing.assert_series_equal(found.params, expected.params, atol=1e-6)
    shuffled = frame.iloc[:9, ::-1].assign(other=1.0)
    pd.testing.assert_frame_equal(found.predict(shuffled), expected.predict(dense[:9]))
    with pytest.raises(MissingDataError, match="'w0'"):
        Model(Y, frame.assign(w0=pd.arrays.SparseArray(dense.w0.replace(0, np.nan))), alpha=1)


# Solving


@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss} for loss in FAMILIES),
        *({"link": link} for link in ("probit", "cloglog", "cauchit")),
        {"loss": "all_threshold", "margin": "squared_hinge"},
        {"loss": "immediate_threshold", "endog": RARE_LEVEL},
        {"sampling_weights": WEIGHTS, "offset": WEIGHTS},
        {"exog_scale": WEIGHTS - 1},
        {"free_features": [0, 1, 2, 61], "allow_crossing": False, "alpha": 0.05},
        {"alpha": 1e-6},
    ],
    ids=lambda options: " ".join(v if isinstance(v, str) else k for k, v in options.items()),
)
@pytest.mark.filterwarnings("ignore::ordstat.exceptions.TiedCutsWarning")
def test_conjugate_gradients_find_the_dense_optimum(options, small_is_wide):
    options = {"endog": Y, "alpha": 1} | options
    model = Model(exog=X, **options)
    assert model.definition.problem("").is_matrix_free
    found, expected = model.fit(), Model(exog=X.toarray(), **options).fit()
    assert found.converged
    assert_allclose(found.params, expected.params, atol=1e-6)
    assert_allclose(found.bse, expected.bse, rtol=1e-6)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0.01, 1.0, 100.0]), st.booleans())
def test_the_gradient_vanishes_in_any_units_and_order(seed, alpha, is_dense):
    rng, (matrix, y) = np.random.default_rng(seed), simulate(120, 1_100, seed=seed)
    order = rng.permutation(120)
    matrix, y = sparse.csr_array(matrix * 10 ** rng.uniform(-2, 2, 1_100))[order], y[order]
    model = Model(y, matrix.toarray() if is_dense else matrix, loss="all_threshold", alpha=alpha)
    assert model.definition.problem("").is_matrix_free
    result = model.fit()
    slopes, cuts = result.params[:-3], result.params[-3:]
    residuals = special.expit((matrix @ slopes)[:, None] - cuts) - (y[:, None] > np.arange(3))
    assert result.converged
    assert_allclose(matrix.T @ residuals.sum(axis=1), -alpha * slopes, atol=1e-5)
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-6)


def test_an_iteration_that_gives_up_has_not_converged(monkeypatch):
    monkeypatch.setattr(conjugate_gradients, "_MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning):
        assert not Model(WIDE_Y, WIDE, alpha=1e-3).fit().converged


def test_adam(wide):
    result = wide.model.fit(method="adam")
    assert result.converged
    assert_allclose(result.params, wide.params, atol=1e-3)


def test_what_needs_a_gram_matrix_is_refused_by_name(wide):
    with pytest.raises(NotAvailableError, match=r"6,003 parameters.*bootstrap"):
        wide.conf_int()
    for test in (wide.brant_test, wide.parallel_test):
        with pytest.raises(SizeError):
            test()
    with pytest.raises(SizeError, match="hinge margin"):
        Model(WIDE_Y, WIDE, loss="all_threshold", margin="hinge")
    with pytest.raises(SizeError, match="threshold structure"):
        Model(WIDE_Y, WIDE, alpha=1, threshold_structure="equidistant")
    with pytest.raises(SizeError, match="499 cut points"):
        Model(np.arange(500), sparse.hstack(11 * [WIDE]), alpha=1)
    with pytest.raises(ValueError, match="alpha=1"):
        Model(WIDE_Y, WIDE).fit()
    with pytest.raises(SizeError, match="replicates"):
        wide.model.fit(cov_type="bootstrap", cov_kwds={"n_boot": 20_000})
    assert (wide.model.fit(cov_type="bootstrap", cov_kwds={"n_boot": 3}).bse > 0).all()


# Reports and storage


def reloaded(result):
    file = io.BytesIO()
    result.save(file)
    file.seek(0)
    return ordstat.load(file)


def test_the_summary_shows_the_largest_slopes(wide):
    text = str(wide.summary())
    assert f"x{np.abs(wide.params[:-3]).argmax() + 1} " in text
    assert "6,000 shared slopes" in text
    assert len(text.splitlines()) < 70
    assert_array_equal(wide.effective_coefficients.iloc[1], wide.params[:-3])


@pytest.mark.parametrize("restore", [reloaded, lambda r: pickle.loads(pickle.dumps(r))])
def test_errors_wait_through_saving(restore, small_is_wide):
    result = Model(Y, X, alpha=1).fit()
    restored = restore(result)
    assert result.estimates.is_pending and restored.estimates.is_pending
    assert_array_equal(restored.predict(), result.predict(X))
    assert_allclose(restored.bse, result.bse)
    assert_allclose(restore(result).bse, result.bse)


def test_remove_data(wide, small_is_wide):
    for result, rows in ((copy.deepcopy(wide), WIDE), (Model(Y, X, alpha=1).fit(), X)):
        before = result.predict(rows)
        result.summary()
        result.remove_data()
        result = reloaded(result)
        assert_array_equal(result.predict(rows), before)
        assert result.estimates.covariance is None
        assert "shared slopes" in str(result.summary()).lower()
    single = Model(WIDE_Y, sparse.hstack([WIDE, sparse.eye_array(500, 1)]), alpha=1).fit()
    with pytest.raises(StorageError, match=r"'x6001'.*min_df"):
        single.remove_data()


# The network


def test_a_network_on_a_narrow_matrix_is_the_dense_one():
    found, expected = (
        NeuralOrdinalModel(Y, each, hidden=3).fit(random_state=0) for each in (X, X.toarray())
    )
    assert_array_equal(found.predict(X), expected.predict(X))


def test_a_network_learns_from_sparse_columns(small_is_wide):
    matrix, y = simulate(1_500, 60, each=4)
    matrix = sparse.hstack([matrix, RNG.normal(1e3, 1, (1_500, 1)), 0 * matrix[:, :1]], "csr")

    def fit(rows):
        return NeuralOrdinalModel(y[rows], matrix[rows], hidden=8).fit(random_state=0)

    result, new = fit(np.arange(1_000)), matrix[1_000:]
    predicted = result.predict(new)
    assert -np.log(predicted[np.arange(500), y[1_000:]]).mean() < 0.9 * np.log(4)
    assert_allclose(result.predict(new.toarray()), predicted)
    assert_array_equal(fit(np.arange(1_000)[::-1]).predict(new), predicted)
    assert_array_equal(reloaded(result).predict(new), predicted)
    new.data[0] = np.nan
    assert np.isnan(result.predict(new)[0]).all()
