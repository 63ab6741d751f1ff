"""Whatever a tool does to the labels, it must give what it gives for ranks."""

from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

from ordstat.exceptions import EmptyLevelWarning
from ordstat.sklearn import NeuralOrdinalClassifier, OrdinalClassifier, get_scorer
from ordstat.sklearn.target import decode

WORDS = ["low", "medium", "high", "top"]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
RANKS = np.digitize(X @ [2, -1] + RNG.logistic(size=400), [-2, 0, 2])
ORDERS = [WORDS, ["2", "9", "10", "30"], [1, 2, 3, 4], [4, 1, 3, 2], [1, 3, 0, 2], [-1, 0, 1, 2]]
FOLDS = KFold(2)
TOOLS = {
    "bagging": lambda c: BaggingClassifier(c, 2, random_state=0),
    "voting": lambda c: VotingClassifier([("c", c)], voting="soft"),
    "stacking": lambda c: StackingClassifier([("c", c)], c, cv=FOLDS),
    "boosting": lambda c: AdaBoostClassifier(c.set_params(alpha=1e-3), n_estimators=2),
    "calibration": lambda c: CalibratedClassifierCV(c, cv=FOLDS),
    "pooled calibration": lambda c: CalibratedClassifierCV(c, cv=FOLDS, ensemble=False),
    "one against rest": OneVsRestClassifier,
    "search in a vote": lambda c: VotingClassifier(
        [("c", GridSearchCV(c, {"alpha": [1e4, 1]}, scoring=get_scorer("linear_kappa"), cv=FOLDS))],
        voting="soft",
    ),
}
lacks_a_level = pytest.mark.filterwarnings(
    "ignore::ordstat.exceptions.EmptyLevelWarning", "ignore:Number of classes in training fold"
)


def out_of_fold(order, ranks=RANKS, cv=FOLDS, **options):
    """Return probabilities with the lowest level first."""
    classifier = OrdinalClassifier(class_order=order, **options)
    y = np.take(order or range(4), ranks)
    p = cross_val_predict(classifier, X, y, cv=cv, method="predict_proba")
    return p[:, np.searchsorted(np.unique(y), np.take(order or range(4), np.unique(ranks)))]


def folds_without(rank):
    return [(train[RANKS[train] != rank], test) for train, test in FOLDS.split(X)]


@lacks_a_level
@pytest.mark.parametrize("name", TOOLS)
def test_tools_keep_the_order(name):
    expected = TOOLS[name](OrdinalClassifier()).fit(X, RANKS).predict_proba(X)
    for order in ORDERS:
        tool = TOOLS[name](OrdinalClassifier(class_order=order)).fit(X, np.take(order, RANKS))
        assert_allclose(tool.predict_proba(X), expected[:, np.argsort(order)], atol=1e-4)


@lacks_a_level
@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_two_class_tools_and_votes_by_label(order):
    for tool in [OneVsOneClassifier, OneVsRestClassifier, lambda c: VotingClassifier([("c", c)])]:
        expected = tool(OrdinalClassifier()).fit(X, RANKS).predict(X)
        fitted = tool(OrdinalClassifier(class_order=order)).fit(X, np.take(order, RANKS))
        assert_array_equal(fitted.predict(X), np.take(order, expected))


@lacks_a_level
@pytest.mark.parametrize("order", [WORDS, [-1, 0, 1, 2]], ids=str)
def test_output_codes_need_no_order(order):
    y = np.take(order, RANKS)
    stated, plain = (
        OutputCodeClassifier(OrdinalClassifier(class_order=each), random_state=0).fit(X, y)
        for each in (order, None)
    )
    assert_array_equal(stated.predict(X), plain.predict(X))


def test_the_network_decodes_too():
    network = NeuralOrdinalClassifier(class_order=WORDS, random_state=0)
    y = np.take(WORDS, RANKS)
    vote = VotingClassifier([("network", network)], voting="soft").fit(X, y)
    assert_allclose(vote.predict_proba(X), network.fit(X, y).predict_proba(X))


@lacks_a_level
@pytest.mark.parametrize("lacking", [None, 0, 1, 2, 3])
def test_folds_that_lack_a_level_are_right_or_refused(lacking):
    cv = folds_without(lacking)
    expected = out_of_fold(None, cv=cv)
    # Without the last in sorted order, any level might be the one that is absent. Without the
    # first, the codes 1, 2, 3 might be labels.
    ambiguous = {3: ORDERS[:1], 1: [ORDERS[1], ORDERS[3]], 0: ORDERS[3:4]}.get(lacking, [])
    for order in ORDERS:
        if order in ambiguous:
            with pytest.raises(ValueError, match=r"(order|that) of the levels"):
                out_of_fold(order, cv=cv)
        else:
            assert_allclose(out_of_fold(order, cv=cv), expected, atol=1e-8)


@lacks_a_level
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 2, 3, 4], [4, 3, 2, 1], list("abcd")], ids=str)
def test_a_level_that_no_row_has(order):
    ranks = np.where(RANKS == 1, 0, RANKS)
    assert_allclose(out_of_fold(order, ranks), out_of_fold(None, ranks), atol=1e-8)


@given(st.permutations(list("abcdef")), st.sets(st.integers(0, 5), min_size=3))
def test_codes_are_decoded_exactly_when_every_reading_agrees(order, codes):
    codes = sorted(codes)
    readings = {
        tuple(sorted(codes, key=lambda code: order.index(known[code])))
        for known in combinations(sorted(order), codes[-1] + 1)
    }
    if len(readings) > 1:
        with pytest.raises(ValueError, match="not known which is which"):
            decode(np.array(codes), order)
    else:
        decoded, _ = decode(np.array(codes), order)
        assert {tuple(code for code in decoded if code in codes)} == readings


def test_a_bag_that_lacks_a_level_keeps_its_column():
    rows = np.append(np.flatnonzero(RANKS < 3)[:60], np.argmax(RANKS == 3))
    bagging = BaggingClassifier(OrdinalClassifier(class_order=WORDS), 5, random_state=0)
    with pytest.warns(EmptyLevelWarning):
        words = clone(bagging).fit(X[rows], np.take(WORDS, RANKS[rows]))
    with pytest.warns(EmptyLevelWarning):
        ranks = bagging.set_params(estimator__class_order=None).fit(X[rows], RANKS[rows])
    assert_allclose(words.decision_function(X), ranks.decision_function(X)[:, np.argsort(WORDS)])


def test_class_weights_follow_their_labels():
    expected = out_of_fold(None, class_weight={0: 3})
    for order in ORDERS:
        assert_allclose(out_of_fold(order, class_weight={order[0]: 3}), expected, atol=1e-8)
    with pytest.raises(ValueError, match="which is which"):
        out_of_fold([1, 2, 3, 4], cv=folds_without(0), class_weight={2: 3})


def test_a_direct_fit_reads_integers_as_labels():
    with pytest.warns(EmptyLevelWarning):
        classifier = OrdinalClassifier(class_order=[1, 2, 3, 4, 5]).fit(X, RANKS + 1)
    assert classifier.classes_.tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="Pass the words"):
        OrdinalClassifier(class_order=WORDS).fit(X, RANKS)


def test_ranks_are_not_taken_for_codes():
    with pytest.raises(ValueError, match="Give y the labels themselves"):
        cross_val_predict(OrdinalClassifier(class_order=WORDS), X, RANKS)


def test_text_with_commas_does_not_say_how_numbers_were_sorted():
    y = np.take([2, 9, 10, 30], RANKS)
    with pytest.raises(ValueError, match="as a list"):
        BaggingClassifier(OrdinalClassifier(class_order="2, 9, 10, 30")).fit(X, y)


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical.from_codes(RANKS, WORDS, ordered=True),
        pd.Series(pd.Categorical.from_codes(RANKS, [4, 3, 2, 1], ordered=True)),
        pl.Series(np.take(WORDS, RANKS), dtype=pl.Enum(WORDS)),
        np.take(["2", "9", "10", "30"], RANKS),
    ],
    ids=["words", "falling", "polars", "text"],
)
def test_an_order_that_sorting_would_lose_must_be_stated(y):
    with pytest.raises(ValueError, match=r"State it: class_order=\[('low', 'm|4, 3|'2', '9')"):
        OrdinalClassifier().fit(X, y)


@pytest.mark.parametrize(
    "y", [pd.Categorical.from_codes(RANKS, list("abcd"), ordered=True), RANKS.astype(str)]
)
def test_an_order_that_sorting_keeps_need_not_be(y):
    expected = OrdinalClassifier().fit(X, RANKS).predict_proba(X)
    assert_allclose(OrdinalClassifier().fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("classifier", [OrdinalClassifier(), NeuralOrdinalClassifier()], ids=repr)
def test_scrambled_codes_are_refused_unless_their_order_is_stated(classifier):
    y = np.take(WORDS, RANKS)
    with pytest.raises(ValueError, match=r"overwhelmingly.*class_order=\[0, 1, 2, 3\]"):
        BaggingClassifier(classifier, random_state=0).fit(X, y)
    insisting = clone(classifier).set_params(class_order=[0, 1, 2, 3])
    assert VotingClassifier([("c", insisting)]).fit(X, y).classes_.tolist() == sorted(WORDS)
