"""Pipelines whose steps give sparse features, as they do by default."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ordstat.sklearn import NeuralOrdinalClassifier, OrdinalClassifier

RNG = np.random.default_rng(0)
STARS = RNG.integers(3, size=400)
REVIEWS = [
    " ".join([["awful", "fair", "great"][stars], *(f"w{j}" for j in RNG.integers(9_000, size=20))])
    for stars in STARS
]


@pytest.mark.parametrize(
    "classifier",
    [OrdinalClassifier(alpha=0.1), NeuralOrdinalClassifier(hidden=4, folds=2, random_state=0)],
    ids=lambda each: type(each).__name__,
)
def test_text(classifier):
    pipeline = make_pipeline(TfidfVectorizer(), classifier).fit(REVIEWS, STARS)
    pipeline = pickle.loads(pickle.dumps(pipeline))
    scores = pipeline.predict_proba(["awful", "fair", "great"]) @ [0, 1, 2]
    assert scores[0] + 0.3 < scores[1] < scores[2] - 0.3


def test_two_levels_are_scikit_learns_logistic_regression():
    features = TfidfVectorizer().fit_transform(REVIEWS)
    found = OrdinalClassifier(alpha=0.5).fit(features, STARS > 0)
    expected = LogisticRegression(C=2, solver="newton-cg", tol=1e-10).fit(features, STARS > 0)
    assert_allclose(found.coef_, expected.coef_, atol=1e-6)
    assert_allclose(found.decision_function(features), expected.decision_function(features), 1e-5)


@pytest.mark.parametrize("n_shops", [30, 5_000])
def test_a_default_column_transformer(n_shops):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(n_shops, size=(400, 4))).add_prefix("shop")
    shops, frame["year"] = list(frame), 2000 + STARS + rng.normal(size=400)
    predicted = []
    for options in ({}, {"sparse_threshold": 0}):
        columns = make_column_transformer(
            (OneHotEncoder(), shops), remainder="passthrough", **options
        )
        pipeline = make_pipeline(columns, OrdinalClassifier()).fit(frame, STARS)
        predicted.append(pipeline.predict_proba(frame))
    assert_allclose(*predicted, atol=1e-6)
