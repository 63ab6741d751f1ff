import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ordstat import GeneralizedOrdinalModel, NeuralOrdinalModel, metrics
from ordstat.exceptions import EmptyLevelWarning
from ordstat.sklearn import NeuralOrdinalClassifier, OrdinalClassifier, get_scorer, get_scorer_names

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
    pipeline = make_pipeline(StandardScaler(), classifier.set_params(class_order=None))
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
    other = LogisticRegression().fit(X, Y)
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


def test_the_remedy_for_encoded_labels_works():
    options = {"method": "predict_proba", "cv": KFold(2)}
    with pytest.raises(ValueError, match=r"class_order=\[1, 2, 0\]"):
        cross_val_predict(OrdinalClassifier(class_order=ORDER), X, Y, **options)
    remedied = cross_val_predict(OrdinalClassifier(class_order=[1, 2, 0]), X, Y, **options)
    assert_allclose(
        remedied[:, [1, 2, 0]], cross_val_predict(OrdinalClassifier(), X, CODES, **options)
    )


def test_the_extra_is_named_when_scikit_learn_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "ordstat.sklearn")
    with pytest.raises(ImportError, match=r"ordstat\[sklearn\]"):
        importlib.import_module("ordstat.sklearn")
