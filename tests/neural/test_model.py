import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ordstat import NeuralOrdinalModel
from ordstat.exceptions import ConvergenceWarning, EmptyLevelWarning, SizeError

HEADS = ["cheng", "coral", "corn"]
ORDER = ["near", "mid", "far"]


def rings(n_rows, seed=0):
    """Levels by distance from the origin, which no linear model can learn."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    return np.digitize(np.hypot(*X.T) + rng.normal(0, 0.1, n_rows), [0.9, 1.5]), X


def fit(y, X, **options):
    return NeuralOrdinalModel(y, X, **options).fit(random_state=0)


@pytest.fixture(scope="module")
def data():
    y, X = rings(200)
    columns = {"zone": np.take(ORDER, y), "a": X[:, 0], "b": X[:, 1], "g": ["u", "v"] * 100}
    return pd.DataFrame(columns, index=np.arange(200) * 3)


@pytest.fixture(scope="module")
def results(data):
    model = NeuralOrdinalModel.from_formula("zone ~ center(a) + b + g", data, class_order=ORDER)
    return model.fit(random_state=0)


@pytest.mark.parametrize(
    "options", [*({"head": h} for h in HEADS), {"hidden": (16, 8), "activation": "relu"}]
)
def test_it_learns_a_curved_boundary(options):
    y, X = rings(2000, seed=1)
    fitted = fit(*rings(400), **options)
    assert fitted.converged
    assert np.abs(fitted.predict(X, "label") - y).mean() < 0.15
    assert_allclose(fitted.predict(X).mean(axis=0), np.bincount(y) / 2000, atol=0.03)


@pytest.mark.parametrize("head", HEADS)
def test_without_hidden_layers_it_is_logistic_regression_on_each_cut(head):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    y = np.digitize(X @ [1, -1] + rng.logistic(size=120), [-1, 1])
    model = NeuralOrdinalModel(y, X, head=head, hidden=(), alpha=0)
    fitted = model.fit(early_stopping=False, tol=1e-9, random_state=0)
    if head == "coral":
        stacked = np.hstack([np.vstack([X, X]), np.repeat(np.eye(2), 120, axis=0)])
        expected = sm.Logit(np.append(y > 0, y > 1), stacked).fit(disp=0).predict().reshape(2, -1)
    else:
        design, second = sm.add_constant(X), y >= (head == "corn")
        fits = [sm.Logit(y > 0, design), sm.Logit(y[second] > 1, design[second])]
        expected = np.array([each.fit(disp=0).predict(design) for each in fits])
        expected = expected.cumprod(axis=0) if head == "corn" else expected
    assert_allclose(fitted.predict_outputs(), expected.T, atol=1e-3)


@pytest.mark.parametrize("head", HEADS)
def test_defaults_do_not_learn_noise(head):
    rng = np.random.default_rng(0)
    fitted = fit(rng.integers(3, size=200), rng.normal(size=(200, 30)), head=head)
    assert fitted.predict(rng.normal(size=(500, 30))).std(axis=0).max() < 0.1


@settings(derandomize=True, max_examples=6, deadline=None, database=None)
@given(st.sampled_from(HEADS), st.integers(-150, 150), st.floats(-1e3, 1e3), st.permutations("abc"))
def test_units_row_order_and_labels_do_not_matter(head, power, origin, words):
    y, X = rings(80)
    moved = (X + origin) * [10.0**power, 1]
    other = fit(np.take(words, y)[::-1], moved[::-1], head=head, class_order=words)
    assert_allclose(other.predict(moved), fit(y, X, head=head).predict(X), atol=1e-3)


def test_frequency_weights_are_repeated_rows():
    y, X = rings(80)
    weights = np.arange(80) % 4
    repeated = fit(y.repeat(weights), X.repeat(weights, axis=0))
    assert_array_equal(fit(y, X, freq_weights=weights).predict(X), repeated.predict(X))


def test_sampling_weights_count_but_their_scale_does_not():
    y, X = rings(200)
    weights = np.where(y == 2, 8.0, 1.0)
    weighted = fit(y, X, sampling_weights=weights).predict()
    assert_allclose(fit(y, X, sampling_weights=weights * 1024).predict(), weighted)
    shares = np.bincount(y, weights) / weights.sum()
    assert_allclose(np.average(weighted, axis=0, weights=weights), shares, atol=0.02)


def test_a_table_of_counts_gives_its_own_shares():
    fitted = fit(
        [0, 1, 2] * 2, [0] * 3 + [1] * 3, freq_weights=[600, 300, 100, 200, 100, 700], head="corn"
    )
    assert_allclose(fitted.predict([0, 1]), [[0.6, 0.3, 0.1], [0.2, 0.1, 0.7]], atol=0.02)


def test_a_far_outlier_does_not_flatten_its_column():
    y, X = rings(400)
    X[0, 0] = 1e300
    assert np.abs(fit(y, X).predict(which="label") - y).mean() < 0.15


def test_a_constant_column_is_omitted_and_named():
    y, X = rings(80)
    fitted = fit(y, sm.add_constant(X))
    assert_array_equal(fitted.predict(), fit(y, X).predict())
    assert "Omitted as constant: x1" in str(fitted.summary())


def test_no_predictors_give_the_shares():
    assert_allclose(fit([0, 1, 1, 2] * 25, None).predict()[0], [0.25, 0.5, 0.25], atol=0.02)


def test_the_recorded_seed_repeats_the_fit():
    model = NeuralOrdinalModel(*rings(80))
    first = model.fit(random_state=np.random.default_rng(0))
    assert_array_equal(model.fit(random_state=first.random_state).predict(), first.predict())
    assert not np.array_equal(model.fit(random_state=1).predict(), first.predict())


@pytest.mark.parametrize("head", HEADS)
def test_only_cheng_crosses(head):
    y, X = rings(200)
    y = np.where(y == 1, 0, y)
    y[:3] = 1
    fitted = fit(y, X, head=head, alpha=0.01)
    rises = np.diff(fitted.predict_outputs()) > 1e-12
    assert fitted.crossing_rate == pytest.approx(rises.any(axis=1).mean())
    assert (fitted.crossing_rate > 0) == (head == "cheng")
    assert (fitted.predict() >= 0).all()


def test_pandas_in_pandas_out(data, results):
    new = data.iloc[:4, ::-1].assign(b=[0, np.nan, 1, 2])
    for which in ["prob", "cumprob", "label", "median", "exceedance"]:
        predicted = pd.DataFrame(results.predict(new, which))
        assert predicted.isna().all(axis=1).to_dict() == {0: False, 3: True, 6: False, 9: False}
        assert len(results.predict(new[:0], which)) == 0
    assert list(results.predict(new).columns) == ORDER
    pd.testing.assert_series_equal(
        results.predict_distribution().median, results.predict(which="median")
    )


def test_coded_rows_give_the_same_probabilities(results):
    block = results.training_data.rows.block()
    assert_allclose(results.level_probabilities(block).T, results.predict())


def test_the_outputs_are_the_exceedances_above_the_lowest_level(results):
    outputs = results.predict_outputs()
    assert list(outputs.columns) == ["near|mid", "mid|far"]
    assert_allclose(outputs, results.predict(which="exceedance").iloc[:, 1:])


def test_the_summary_has_the_rank_error_of_the_median(data, results):
    observed = pd.Index(ORDER).get_indexer(data["zone"])
    error = np.abs(results.predict(which="median").cat.codes - observed).mean()
    assert f"{error:.4f} levels" in results.summary().as_text()


def test_an_empty_level_has_probability_zero(data):
    with pytest.warns(EmptyLevelWarning, match="beyond"):
        fitted = fit(data["zone"], data[["a", "b"]], class_order=[*ORDER, "beyond"])
    assert (fitted.predict()["beyond"] == 0).all()


def test_a_formula_sees_local_functions_and_drops_missing_rows(data):
    def square(x):
        return x * x

    holed = data.assign(a=data["a"].mask(data.index < 6), w=2)
    model = NeuralOrdinalModel.from_formula(
        "zone ~ square(a)", holed, class_order=ORDER, freq_weights="w"
    )
    fitted = model.fit(random_state=0)
    assert fitted.nobs == 396
    assert "2 dropped" in str(fitted.summary())


def test_stopping_short_warns_and_progress_is_on_request(capsys):
    model = NeuralOrdinalModel(*rings(80))
    for disp in (False, True):
        with pytest.warns(ConvergenceWarning, match="maxiter=2"):
            fitted = model.fit(maxiter=2, disp=disp, random_state=0)
        assert ("2 epochs" in capsys.readouterr().err) == disp
    assert not fitted.converged
    assert len(fitted.history) == 3


def test_divergence_is_not_taken_for_convergence():
    with pytest.warns(ConvergenceWarning, match="Lower learning_rate"):
        fitted = NeuralOrdinalModel(*rings(80)).fit(learning_rate=1e4, random_state=0)
    assert not fitted.converged


@pytest.mark.parametrize(
    ("options", "training", "error", "message"),
    [
        ({"head": "corral"}, {}, ValueError, "Did you mean 'coral'"),
        ({"hiden": 3}, {}, TypeError, "Did you mean 'hidden'"),
        ({"hidden": (8, 0)}, {}, ValueError, "hidden must be a whole number"),
        ({"alpha": -1}, {}, ValueError, "alpha"),
        ({"hidden": (5000, 5000)}, {}, SizeError, "parameters"),
        ({"hidden": 10**6}, {"folds": 3}, SizeError, "Lower batch_size"),
        ({}, {"max_iter": 3}, TypeError, "Did you mean 'maxiter'"),
        ({}, {"folds": 1}, ValueError, "folds"),
        ({}, {"random_state": "a"}, ValueError, "random_state"),
    ],
)
def test_bad_options(options, training, error, message):
    with pytest.raises(error, match=message):
        NeuralOrdinalModel(*rings(80), **options).fit(**training)


def test_unsuitable_data(data):
    with pytest.raises(SizeError, match="2,000 levels"):
        NeuralOrdinalModel(np.arange(2000), np.arange(2000))
    with pytest.raises(ValueError, match="monotone"):
        NeuralOrdinalModel.from_formula(
            "zone ~ mo(k)", data.assign(k=data.index % 4), class_order=ORDER
        )
