"""Stepwise selection, against the same steps taken by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel
from ordstat.formula.api import ordinal
from tests.inference import by_hand

FORMULA = "y ~ g + a + b + c"
TERMS = {"g": ["g[T.q]", "g[T.r]", "g[T.s]"], "a": ["a"], "b": ["b"], "c": ["c"]}


def sample(n, seed):
    """The slopes of `a`, `b` and one category of `g` differ between cuts."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(2, size=(n, 3)), columns=["a", "b", "c"])
    frame["g"], frame["firm"] = random.choice(list("pqrs"), n), random.integers(25, size=n)
    spread = (1 + 0.25 * frame.a + 0.2 * frame.b + 0.3 * (frame.g == "r")).to_numpy()
    latent = (0.5 * (frame.a - frame.c) + random.logistic(size=n)).to_numpy()
    frame["y"] = (latent[:, None] > np.outer(spread, [-0.8, 0, 0.8])).sum(axis=1)
    return frame


def columns_of(frame):
    dummies = pd.get_dummies(frame.g, dtype=float).add_prefix("g[T.").add_suffix("]")
    return dummies[TERMS["g"]].join(frame[["a", "b", "c"]])


def candidates(by):
    return dict(TERMS) if by == "term" else {c: [c] for each in TERMS.values() for c in each}


def assert_same_selection(result, trace, frame, freed):
    expected = pd.DataFrame.from_dict(trace, "index", columns=["statistic", "df", "pvalue", "free"])
    found = result.selection_trace.set_index("term").rename_axis(None)[expected.columns]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5, atol=0)
    assert set(result.free_features) == set(freed)
    final = GeneralizedOrdinalModel(frame.y, columns_of(frame), free_features=freed).fit()
    assert_allclose(result.params, final.params, atol=1e-6)


@pytest.mark.parametrize("by", ["term", "column"])
def test_backward_selection_shares_the_least_significant_first(by):
    frame, left, trace = sample(1500, 9), candidates(by), {}
    while True:
        freed = [column for columns in left.values() for column in columns]
        fit = GeneralizedOrdinalModel(frame.y, columns_of(frame), free_features=freed).fit()
        tests = {name: by_hand.wald_test(fit, columns) for name, columns in left.items()}
        pvalues = pd.Series({name: by_hand.pvalue(*test) for name, test in tests.items()})
        if pvalues.max() <= 0.05:
            break
        name = pvalues.idxmax()
        trace[name] = (*tests[name], pvalues[name], False)
        del left[name]
    trace |= {name: (*tests[name], pvalues[name], True) for name in left}
    result = ordinal(FORMULA, frame).autofit(by=by)
    assert_same_selection(result, trace, frame, freed)
    assert set(freed) & set(TERMS["g"]) == ({"g[T.r]"} if by == "column" else set())


@pytest.mark.parametrize(
    ("n", "seed", "groups", "by", "reason"),
    [
        (150, 17, None, "term", "few rows"),
        (150, 17, None, "column", "few rows"),
        (1500, 9, "firm", "term", "few clusters"),
    ],
)
def test_forward_selection_frees_the_most_significant_first(n, seed, groups, by, reason):
    frame, left, trace, freed = sample(n, seed), candidates(by), {}, []
    exog, clusters = columns_of(frame), frame.get(groups)
    while True:
        tests = {t: by_hand.score_test(frame.y, exog, c, freed, clusters) for t, c in left.items()}
        pvalues = pd.Series({t: by_hand.pvalue(*test, groups and 25) for t, test in tests.items()})
        if pvalues.min() > 0.05:
            break
        name = pvalues.idxmin()
        trace[name] = (*tests[name], pvalues[name], True)
        freed += left.pop(name)
    assert len(trace) >= 2, "a later step has to keep what an earlier one freed"
    trace |= {name: (*tests[name], pvalues[name], False) for name in left}
    fitting = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if groups else {}
    result = ordinal(FORMULA, frame).autofit(by=by, **fitting)
    assert_same_selection(result, trace, frame, freed)
    assert result.selection_trace.note.str.contains(f"score test, since .*{reason}").all()
