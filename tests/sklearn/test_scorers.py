import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from ordstat.sklearn import OrdinalClassifier, get_scorer, get_scorer_names

ORDER = ["low", "medium", "high"]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
RANKS = np.digitize(X @ [2, -1] + RNG.logistic(size=120), [-1, 1])
WEIGHTS = RNG.integers(4, size=120)
ERROR = "neg_mean_absolute_rank_error"


def reference():
    return make_scorer(mean_absolute_error, greater_is_better=False)


@pytest.mark.parametrize("name", get_scorer_names())
def test_weights_are_repeats(name):
    scorer, classifier = get_scorer(name), OrdinalClassifier().fit(X, RANKS)
    expected = scorer(classifier, X.repeat(WEIGHTS, axis=0), RANKS.repeat(WEIGHTS))
    assert scorer(classifier, X, RANKS, sample_weight=WEIGHTS) == pytest.approx(expected)


def test_a_search_weights_them_as_it_does_its_own():
    scoring = {"ours": get_scorer(ERROR), "theirs": reference()}
    search = GridSearchCV(OrdinalClassifier(), {"alpha": [1]}, scoring=scoring, refit=False, cv=2)
    results = search.fit(X, RANKS, sample_weight=WEIGHTS).cv_results_
    assert_allclose(results["mean_test_ours"], results["mean_test_theirs"])


@pytest.mark.parametrize(
    ("wanted", "key"), [(True, "sample_weight"), (False, "sample_weight"), ("w", "w")]
)
def test_routing_is_that_of_scikit_learns_scorers(wanted, key):
    with config_context(enable_metadata_routing=True):
        classifier = OrdinalClassifier().set_fit_request(sample_weight=key if key == "w" else True)
        ours, theirs = (
            cross_val_score(
                classifier,
                X,
                RANKS,
                scoring=scorer.set_score_request(sample_weight=wanted),
                params={key: WEIGHTS},
            )
            for scorer in (get_scorer(ERROR), reference())
        )
    assert_allclose(ours, theirs)


def test_weights_are_never_dropped_without_a_request():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        get_scorer(ERROR).set_score_request(sample_weight=True)
    with config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        classifier = OrdinalClassifier().set_fit_request(sample_weight=True)
        options = {"scoring": get_scorer(ERROR), "params": {"sample_weight": WEIGHTS}}
        cross_val_score(classifier, X, RANKS, **options)


@pytest.mark.parametrize("order", [ORDER, [3, 1, 2]], ids=str)
def test_the_order_is_found_inside_an_ensemble(order):
    y = np.take(order, RANKS)
    bagging = BaggingClassifier(OrdinalClassifier(class_order=order), 2, random_state=0).fit(X, y)
    predicted = [order.index(label) for label in bagging.predict(X)]
    assert get_scorer(ERROR)(bagging, X, y) == pytest.approx(-mean_absolute_error(RANKS, predicted))


def test_a_scorers_own_order_is_decoded_inside_a_tool():
    def search(scoring):
        return GridSearchCV(GaussianNB(), {"priors": [None]}, scoring=scoring, cv=KFold(2))

    vote = VotingClassifier([("search", search(get_scorer(ERROR, class_order=ORDER)))])
    inside = vote.fit(X, np.take(ORDER, RANKS)).estimators_[0]
    assert inside.best_score_ == pytest.approx(search(reference()).fit(X, RANKS).best_score_)
