"""Every kind of value comes back from JSON as it went in."""

import datetime
import json
import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from ordstat.exceptions import StorageError
from ordstat.io.values import decode, encode


def through_json(value):
    arrays = {}
    return decode(json.loads(json.dumps(encode(value, arrays))), arrays)


labels = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.sampled_from(["$array", "$tuple"]),
    st.binary(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.uuids(),
    st.dates(),
    st.builds(datetime.time, st.integers(0, 23), st.integers(0, 59)),
)
nested = st.recursive(
    labels,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(labels, inner),
    max_leaves=8,
)


@given(nested)
def test_nested_values_keep_their_types(value):
    assert repr(through_json(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        {"$array": "not one"},
        {},
        {1, 2},
        pd.Interval(0, 1.5, "left"),
        pd.Period("2020Q1"),
        pd.Timestamp("2020-01-01 00:00:00.000000001", tz="Asia/Tokyo"),
        datetime.timedelta(-1, 5),
        np.float32(0.1),
        uuid.SafeUUID.unknown,
        datetime,
        special.expit,
        np.linalg.norm,
    ],
)
def test_other_values(value):
    assert through_json(value) == value


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2, 9, 3, name="row"),
        pd.Index([(1, "a"), (2, "b")], tupleize_cols=False),
        pd.MultiIndex.from_product([[1, 2], ["a", "b"]], names=["id", None]),
        pd.CategoricalIndex(["b", "a"], ["c", "b", "a"], ordered=True),
        pd.period_range("2020", periods=2, freq="M"),
        pd.interval_range(0, 2),
        pd.DatetimeIndex(["2020-03-01", "2020-07-01"], tz="Europe/Paris"),
        pd.to_timedelta([1, 3], "h"),
    ],
    ids=lambda index: type(index).__name__,
)
def test_indexes_and_series(index):
    series = pd.Series(np.arange(len(index)) / 2, index, name="points")
    pd.testing.assert_series_equal(through_json(series), series)


def test_a_function_that_is_gone_is_named():
    with pytest.raises(StorageError, match="'numpy:vanished'"):
        decode({"$import": "numpy:vanished"}, {})
