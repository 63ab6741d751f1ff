"""Stateful transforms give patsy's columns from plain values of our own."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat.data.transforms import TRANSFORMS, CustomState, Moments
from ordstat.exceptions import SizeError
from ordstat.formula.api import ordinal
from ordstat.io.migration import version1
from ordstat.io.schema.training import read_transform

CALLS = [
    ("bs", {"df": 6}),
    ("bs", {"df": 3}),
    ("bs", {"df": 4, "degree": 0}),
    ("bs", {"df": 9, "degree": 1, "include_intercept": True}),
    ("bs", {"knots": [2, 1], "degree": 2, "lower_bound": -9, "upper_bound": 30}),
    ("cr", {"df": 3}),
    ("cr", {"df": 5}),
    ("cr", {"df": 3, "constraints": "center"}),
    ("cr", {"knots": [1.5], "lower_bound": 1, "upper_bound": 2, "constraints": [1, 2, 3]}),
    ("cc", {"df": 1}),
    ("cc", {"df": 2}),
    ("cc", {"df": 5}),
    ("cc", {"df": 3, "constraints": "center", "lower_bound": 0.5, "upper_bound": 2.5}),
]


def upgrade_transforms(code, captured, states):
    return map(read_transform, version1.upgrade_transforms(code, captured, states))


def patsy_object(name, *args, **kwargs):
    learner = getattr(patsy, name).__patsy_stateful_transform__()
    learner.memorize_chunk(*args, **kwargs)
    learner.memorize_finish()
    return learner


@pytest.mark.parametrize(("name", "options"), CALLS)
@given(seed=st.integers(0, 1000), tied=st.booleans())
def test_splines_equal_patsys_whether_learned_or_upgraded(name, options, seed, tied):
    x = np.append(np.random.default_rng(seed).normal(2, 2, 40), [0, 3])
    x = x.round().clip(0, 3) if tied else x
    new = x if name == "bs" else np.append(x, [-20.3, 31.7])
    theirs, ours = patsy_object(name, x, **options), TRANSFORMS[name]
    for learned in (
        ours.learn(np.append(x, np.nan), **options),
        *upgrade_transforms(f"{name}(x)", {}, [vars(theirs)]),
    ):
        basis = ours.apply(learned, np.append(new, np.nan), **options)
        assert_allclose(basis[:-1], theirs.transform(new, **options), atol=1e-10)
        assert np.isnan(basis[-1]).all()


@pytest.mark.parametrize("constraints", [None, "center", np.arange(12.0)])
def test_the_tensor_product_equals_patsys(data, constraints):
    bases = patsy.cr(data.x, df=3), patsy.cc(data.z, df=4), data.age
    theirs = patsy_object("te", *bases, constraints=constraints)
    expected = theirs.transform(*bases)
    assert_allclose(TRANSFORMS["te"](*bases, constraints=constraints), expected, atol=1e-10)
    (upgraded,) = upgrade_transforms("te(a, b, c)", {}, [vars(theirs)])
    assert_allclose(TRANSFORMS["te"].apply(upgraded, *bases), expected, atol=1e-10)


class Midrange:
    """Its attributes have the names that ``center`` had in saved format 1."""

    def memorize_chunk(self, x):
        self.count, self.mean, self.squares = len(x), (np.min(x) + np.max(x)) / 2, 0

    def memorize_finish(self):
        pass

    def transform(self, x):
        return x - self.mean


midrange = patsy.stateful_transform(Midrange)


def test_the_callers_own_transform_is_not_mistaken_for_ours():
    state = {"count": 3, "mean": 1.0, "squares": 2.0}
    upgraded = upgrade_transforms("center(mid(x))", {"mid": midrange}, [state, state])
    assert [type(each) for each in upgraded] == [CustomState, Moments]


def test_the_callers_own_transform_remembers(data):
    result = ordinal("y ~ midrange(x)", data).fit()
    assert_allclose(result.model.exog[:, 0], data.x - (data.x.min() + data.x.max()) / 2)
    assert_allclose(result.predict(data[:3]), result.predict()[:3])


def test_transforms_survive_a_pickle(data):
    formula = "y ~ bs(center(x), df=4) + te(cr(z, df=3), cc(age, df=3), constraints='center')"
    result = ordinal(formula, data).fit()
    copied = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copied.predict(data[:5]), result.predict()[:5])


@pytest.mark.parametrize(
    "term", ["bs(x, df=6000)", "cr(x, df=10**9)", "te(cr(x, df=80), cr(z, df=80))"]
)
def test_a_huge_spline_is_refused_before_it_is_built(data, term):
    tracemalloc.start()
    try:
        with pytest.raises(SizeError, match="smaller df"):
            ordinal(f"y ~ {term}", data)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("bs(x)", "df or knots"),
        ("bs(x, df=2)", "at least 3"),
        ("bs(x, df=5, knots=[0])", "needs 2 knots"),
        ("bs(x, knots=[99])", "between the bounds"),
        ("bs(x, df=4, lower_bound=-1)", "outside the outermost knots"),
        ("cr(0 * x, df=4)", "distinct"),
        ("cr(x, df=3, constraints=[1, 2])", "needs 4 columns"),
        ("bs(np.log(w - 1), df=3)", "infinite"),
    ],
)
def test_a_spline_that_cannot_be_built_says_why(data, term, cause):
    with pytest.raises(ValueError, match=cause):
        ordinal(f"y ~ {term}", data)
