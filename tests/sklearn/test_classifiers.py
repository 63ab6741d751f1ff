import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ordstat import GeneralizedOrdinalModel, NeuralOrdinalModel, metrics
from ordstat.exceptions import CollinearityWarning, EmptyLevelWarning
from ordstat.sklearn import (
    NeuralOrdinalClassifier,
    OrdinalClassifier,
    WarpedKrigingRegressor,
    get_scorer,
    get_scorer_names,
    predict_distribution,
)
from tests.simulated import survey

ORDER = ["low", "medium", "high"]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
CODES = np.digitize(X @ [2, -1] + RNG.logistic(size=120), [-1, 1])
Y = np.take(ORDER, CODES)


@pytest.fixture(params=[OrdinalClassifier(), NeuralOrdinalClassifier(random_state=0)], ids=repr)
def classifier(request):
    return clone(request.param).set_params(class_order=ORDER)


def cannot_apply(estimator):
    return {"check_classifiers_classes": "Its word labels come without an order."}


@parametrize_with_checks(
    [OrdinalClassifier(), NeuralOrdinalClassifier()], expected_failed_checks=cannot_apply
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_they_are_the_models():
    options = {"class_order": ORDER, "link": "probit", "alpha": 2.0}
    expected = GeneralizedOrdinalModel(Y, X, **options).fit().predict()
    assert_allclose(OrdinalClassifier(**options).fit(X, Y).predict_distribution(X), expected)
    options = {"class_order": ORDER, "head": "corn", "hidden": 4}
    expected = NeuralOrdinalModel(Y, X, **options).fit(random_state=3).predict()
    network = NeuralOrdinalClassifier(random_state=3, **options).fit(X, Y)
    assert_allclose(network.predict_distribution(X), expected)


def test_probabilities_line_up_with_sorted_classes(classifier):
    classifier.fit(X, Y)
    assert classifier.classes_.tolist() == ["high", "low", "medium"]
    assert classifier.levels_.tolist() == ORDER
    distribution = classifier.predict_distribution(X)
    assert_allclose(classifier.predict_proba(X), distribution.probabilities[:, [2, 0, 1]])
    assert_array_equal(classifier.predict(X), distribution.mode)
    assert_array_equal(classifier.set_params(prediction="median").predict(X), distribution.median)


def test_scikit_learns_log_loss_is_right_with_words(classifier):
    with_words = cross_val_score(classifier, X, Y, cv=KFold(2), scoring="neg_log_loss")
    ours = cross_val_score(classifier, X, Y, cv=KFold(2), scoring=get_scorer("neg_log_loss"))
    classifier.set_params(class_order=None)
    with_codes = cross_val_score(classifier, X, CODES, cv=KFold(2), scoring="neg_log_loss")
    assert_allclose(with_words, with_codes)
    assert_allclose(ours, with_codes)


def test_a_search_over_a_pipeline_with_an_ordered_categorical(classifier):
    pipeline = make_pipeline(StandardScaler(), classifier)
    grid = {f"{pipeline.steps[-1][0]}__alpha": [1e5, 1]}
    scorer = get_scorer("neg_ranked_probability_score")
    y = pd.Series(pd.Categorical(Y, ORDER, ordered=True))
    search = GridSearchCV(pipeline, grid, scoring=scorer, cv=2, error_score="raise").fit(X, y)
    assert list(search.best_params_.values()) == [1]
    assert search.best_estimator_[-1].levels_.tolist() == ORDER
    assert scorer(search, X, Y) == search.score(X, y)


@pytest.mark.parametrize("name", get_scorer_names())
def test_every_scorer_copes_with_folds_that_lack_a_level(name):
    folds = [
        (np.flatnonzero(CODES != 1), np.arange(60)),
        (np.arange(60), np.flatnonzero(CODES != 1)),
    ]
    options = {"cv": folds, "scoring": get_scorer(name), "error_score": "raise"}
    with pytest.warns(EmptyLevelWarning, match="medium"):
        with_words = cross_val_score(OrdinalClassifier(class_order=ORDER), X, Y, **options)
    assert np.isfinite(with_words).all()
    assert_allclose(cross_val_score(OrdinalClassifier(), X, CODES, **options), with_words)


def test_a_level_absent_from_training_keeps_its_column(classifier):
    with pytest.warns(EmptyLevelWarning):
        classifier.fit(X[CODES != 0], Y[CODES != 0])
    assert (classifier.predict_proba(X).max(axis=0) > 0).tolist() == [True, False, True]


def test_scorers_serve_other_classifiers():
    other = GaussianNB().fit(X, Y)
    ordered = other.predict_proba(X)[:, [1, 2, 0]]
    expected = metrics.ranked_probability_score(CODES, ordered)
    score = get_scorer("neg_ranked_probability_score", class_order=ORDER)(other, X, Y)
    assert score == pytest.approx(-expected)
    exact = get_scorer("accuracy_within", class_order=ORDER, t=0)
    assert exact(other, X, Y, sample_weight=CODES) == pytest.approx(other.score(X, Y, CODES))
    with pytest.raises(ValueError, match="class_order"):
        get_scorer("spearman")(other, X, Y)
    with pytest.raises(TypeError, match="'t'"):
        get_scorer("spearman", t=1)


def test_frames_keep_their_categories_and_match_by_position(classifier):
    frame = pd.DataFrame({"a": X[:, 0], "sign": np.where(X[:, 1] > 0, "up", "down")})
    expected = clone(classifier).fit(np.column_stack([X[:, 0], X[:, 1] > 0]), Y)
    classifier.fit(frame, pd.Series(Y, index=frame.index[::-1]))
    assert_allclose(
        classifier.predict_proba(frame),
        expected.predict_proba(frame.assign(sign=X[:, 1] > 0).to_numpy(float)),
    )
    with pytest.raises(ValueError, match="NaN"):
        classifier.predict(frame.assign(a=np.nan))


def test_predictions_are_spelt_as_the_data(classifier):
    shouted = np.char.upper(Y)
    assert set(classifier.fit(X, shouted).predict(X)) == set(shouted)


def test_a_threshold_loss_has_labels_but_no_probabilities():
    classifier = OrdinalClassifier(class_order=ORDER, loss="AllThreshold", margin="hinge").fit(X, Y)
    assert not hasattr(classifier, "predict_proba")
    assert_array_equal(classifier.predict(X), classifier.results_.predict(X))


def test_decisions_are_log_probabilities(classifier):
    classifier.fit(X, Y)
    assert_allclose(np.exp(classifier.decision_function(X)), classifier.predict_proba(X))
    # "high" sorts first, so the positive class is the lower level.
    classifier.set_params(class_order=["low", "high"]).fit(X[CODES != 1], Y[CODES != 1])
    low = classifier.predict_distribution(X).probabilities[:, 0]
    assert_allclose(expit(classifier.decision_function(X)), low)


@pytest.mark.parametrize("free_features", [None, ["x2"]])
def test_decisions_of_a_threshold_loss_agree_with_its_labels(free_features):
    classifier = OrdinalClassifier(
        class_order=ORDER, loss="all_threshold", free_features=free_features
    ).fit(X, Y)
    far = np.vstack([X, 50 * X])  # where free boundaries have crossed
    assert_array_equal(
        classifier.classes_[classifier.decision_function(far).argmax(axis=1)],
        classifier.predict(far),
    )


def test_class_weights_multiply_sample_weights(classifier):
    weights = np.linspace(0.5, 2, len(Y))
    shares = np.bincount(CODES, weights) / weights.sum()
    for class_weight, by_level in [({"high": 2.5}, [1, 1, 2.5]), ("balanced", 1 / (3 * shares))]:
        expected = clone(classifier).fit(X, Y, weights * np.take(by_level, CODES))
        weighted = clone(classifier).set_params(class_weight=class_weight).fit(X, Y, weights)
        assert_allclose(weighted.predict_proba(X), expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [({"hihg": 2}, "has 'hihg'"), ({"low": -1}, "non-negative"), ("even", "'balanced'")],
)
def test_bad_class_weights(class_weight, message):
    with pytest.raises(ValueError, match=message):
        OrdinalClassifier(class_order=ORDER, class_weight=class_weight).fit(X, Y)


@pytest.mark.parametrize(
    ("order", "form"),
    [
        ([0.5, 1, 1.5], np.array),
        (np.float32([0.1, 0.2, 0.3]), np.array),
        (["Disagree", 2, "Agree"], list),
        (["Disagree", 2, "Agree"], lambda y: pd.Series(y, dtype="category")),
    ],
)
def test_fractional_and_partly_labelled_outcomes(order, form):
    y = form([order[code] for code in CODES])
    class_order = order if "Agree" in list(order) else None
    classifier = OrdinalClassifier(class_order=class_order).fit(X, y)
    reference = OrdinalClassifier().fit(X, CODES)
    assert list(classifier.predict(X)) == [order[code] for code in reference.predict(X)]
    assert classifier.score(X, y) == pytest.approx(np.mean(reference.predict(X) == CODES))
    for scorer in map(get_scorer, ["linear_kappa", "neg_log_loss"]):
        assert scorer(classifier, X, y) == pytest.approx(scorer(reference, X, CODES))


def test_labels_that_differ_by_rounding_are_one_class():
    before = 10 ** np.linspace(0, 4, len(CODES))
    change = (before + (CODES + 1) / 10) - before
    classifier, reference = OrdinalClassifier().fit(X, change), OrdinalClassifier().fit(X, CODES)
    assert classifier.score(X, change) == pytest.approx(np.mean(reference.predict(X) == CODES))
    scorer = get_scorer("linear_kappa")
    assert scorer(classifier, X, change) == pytest.approx(scorer(reference, X, CODES))


@pytest.mark.parametrize("estimator", [OrdinalClassifier(), WarpedKrigingRegressor(n_starts=1)])
def test_a_fit_without_names_matches_a_frame_by_position(estimator):
    expected = estimator.fit(X[:40], CODES[:40]).predict(X)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_array_equal(estimator.predict(pd.DataFrame(X, columns=["x2", "x1"])), expected)
    estimator.fit(pd.DataFrame(X[:40], columns=[1, 0]), CODES[:40])
    assert_allclose(estimator.predict(pd.DataFrame(X)), expected, atol=1e-6)


def test_a_distribution_keeps_the_rows_of_a_shuffled_frame():
    frame = pd.DataFrame(X, columns=["a", "b"]).sample(frac=1, random_state=0)
    y = pd.Series(Y)[frame.index]
    pipeline = make_pipeline(StandardScaler(), OrdinalClassifier(class_order=ORDER)).fit(frame, y)
    distribution = predict_distribution(pipeline, frame)
    assert distribution.levels == ORDER
    expected = log_loss(y, pipeline.predict_proba(frame))
    assert metrics.log_loss(y.sort_index(), distribution) == pytest.approx(expected)


def test_the_pickles_of_the_first_release_still_work():
    pytest.importorskip("numpy._core", reason="NumPy before 1.26.1 cannot read NumPy 2 pickles")
    saved = pickle.loads(Path(__file__).with_name("release_1.pickle").read_bytes())
    rows, y = saved["X"], saved["y"]
    for classifier, probabilities, score in saved["classifiers"]:
        assert_allclose(classifier.predict_proba(rows), probabilities, atol=1e-6)
        assert saved["scorer"](classifier, rows, y) == pytest.approx(score, abs=1e-6)
        assert clone(classifier).fit(rows, y).levels_.tolist() == ORDER
    assert saved["distribution"].to_answer()["x_level_fit"] == {"0": 0.15, "1": 0.75, "2": 0.6}


def test_the_extra_is_named_when_scikit_learn_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "ordstat.sklearn")
    with pytest.raises(ImportError, match=r"ordstat\[sklearn\]"):
        importlib.import_module("ordstat.sklearn")


def test_a_column_that_was_constant_in_training_has_no_effect():
    frame = survey()
    features = frame[["x", "z"]]
    with pytest.warns(CollinearityWarning):
        fitted = OrdinalClassifier(alpha=0).fit(features.assign(rare=0.0), frame.y)
    expected = OrdinalClassifier(alpha=0).fit(features, frame.y).predict_proba(features)
    for each in (fitted, pickle.loads(pickle.dumps(fitted))):
        assert_allclose(each.predict_proba(features.assign(rare=1.0)), expected)
