"""Outcomes and columns as files and arithmetic leave them."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel, metrics
from ordstat.data.levels import order_labels
from ordstat.data.plausibility import warn_of_stray_codes
from ordstat.exceptions import DataWarning, EmptyLevelWarning
from ordstat.formula.api import ordinal
from tests.simulated import WORDS

CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}


@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([1, 7.5, 80, 900]),
    stored=st.sampled_from(["float32", "float64"]),
    subtracted=st.sampled_from(["float32", "float64"]),
)
def test_rounding_makes_no_levels(seed, size, stored, subtracted):
    random = np.random.default_rng(seed)
    before, tenths = random.normal(size, size / 9, 300).round(1), random.integers(-5, 6, 300)
    before, after = (
        each.round(1).astype(stored).astype(subtracted) for each in (before, before + tenths / 10)
    )
    column, _ = order_labels("y", after - before)
    assert column.labels == [j / 10 for j in range(-5, 6)]
    assert (column.codes == tenths + 5).all()


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=20_000),
        np.exp(np.random.default_rng(0).normal(0, 9, 2000)),
        1e9 + np.arange(50) / 8,
        [0, 1e-9, 1e-8, 1e-3, 1],
        [1 / 3, 2 / 3, 4 / 3, 5 / 3, 999_999],
        [1000.1, 1000.2, 1000.3, 2000.1],
        [1e15, 1e15 + 1, 1e15 + 2, 2e15],
    ],
)
def test_true_differences_are_kept(values):
    assert order_labels("y", np.array(values))[0].labels == sorted(values)


def test_rounded_values_find_their_level_later(data):
    data["change"] = (data.y / 10 + data.z) - data.z
    data["dose"] = (data.w / 3 + data.z) - data.z
    result, clean = ordinal("change ~ C(dose)", data).fit(), ordinal("y ~ C(w)", data).fit()
    assert_allclose(result.predict(data), clean.predict())
    assert ordinal("change ~ x", data, class_order=result.levels).levels.labels == [
        0,
        0.1,
        0.2,
        0.3,
    ]
    assert metrics.log_loss(data.change, result.predict()) == pytest.approx(-clean.llf / 500)
    with pytest.raises(ValueError, match="not among the categories"):
        result.predict({"dose": 0.334})


@pytest.mark.filterwarnings("ignore:.*incidental-parameter")
def test_a_top_coded_column_from_stata(data):
    file = io.BytesIO()
    data.to_stata(file, value_labels={"age": {89: "89 or older"}})
    labelled = pd.read_stata(io.BytesIO(file.getvalue()))
    for term in ("age", "I(age**2)"):
        with pytest.raises(ValueError, match=r"'89 or older'.*convert_categoricals=False"):
            ordinal(f"y ~ {term}", labelled)
    assert ordinal("y ~ C(age)", labelled).exog.shape[1] == data.age.nunique() - 1
    assert ordinal("y ~ firm", data.astype({"firm": "category"})).exog.shape[1] == 29


@pytest.mark.parametrize(
    ("top", "codes"),
    [
        (5, [99]),
        (5, [-9]),
        (5, [8, 9]),
        (5, [-1]),
        (10, [77, 88]),
        (100, [999]),
        (100, [-99]),
        (7, [-8, 98]),
    ],
)
def test_a_stray_code_is_named(data, top, codes):
    data["y"] = np.ceil(data.z * top)
    data.loc[:11, "y"] = np.resize(codes, 12)
    named = ", ".join(rf"{code} in {12 // len(codes)} row\(s\)" for code in codes)
    with pytest.warns(DataWarning, match=f"'y' has {named}, far off"):
        ordinal("y ~ x", data)
    ordinal("y ~ x", data, class_order=sorted(set(data.y)))


ORDINARY = {
    "counts": lambda r, n: r.poisson(r.choice([0.5, 2, 5, 80]), n),
    "skewed counts": lambda r, n: r.negative_binomial(0.4, r.choice([0.02, 0.1, 0.4]), n),
    "percentages": lambda r, n: (100 * r.beta(*r.uniform(0.3, 5, 2), n)).round(),
    "changes": lambda r, n: r.normal(r.choice([0, 2, 5]), 2, n).round(),
    "incomes": lambda r, n: r.lognormal(3, 1, n).round(),
    "no midpoint": lambda r, n: r.choice([-3, -2, -1, 1, 2, 3], n),
    "story points": lambda r, n: r.choice([1, 2, 3, 5, 8], n),
    "odd numbers": lambda r, n: r.choice([1, 3, 5, 7, 9], n),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_outcomes_have_no_stray_codes(kind):
    random = np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        for n_rows in [30, 200, 2000] * 50:
            labels, counts = np.unique(ORDINARY[kind](random, n_rows), return_counts=True)
            assert not warn_of_stray_codes("y", labels.tolist(), counts)


def test_codes_in_alphabetical_order_warn(anes):
    party = np.array([1, 3, 2])[np.digitize(anes.PID, [2, 5])]  # Democrat, Republican, other
    with pytest.warns(DataWarning, match="rank them as 1, 3, 2"):
        ordinal("party ~ selfLR + age", anes.assign(party=party))
    ordinal("party ~ selfLR + age", anes.assign(party=party), class_order=[1, 2, 3])


def test_fractional_frequencies_warn(data):
    with pytest.warns(DataWarning, match="freq_weights has 500.*sampling_weights"):
        ordinal("y ~ x", data, freq_weights="z")
    ordinal("y ~ x", data, sampling_weights="z", freq_weights=data.w * 0.1 * 10)


def test_a_level_that_pandas_read_as_missing(data):
    order = ["None", "Mild", "Moderate", "Severe"]
    read = pd.read_csv(io.StringIO(data.assign(y=np.take(order, data.y)).to_csv()))
    with pytest.warns(EmptyLevelWarning, match="pandas reads 'None'.*keep_default_na"):
        ordinal("y ~ x", read, class_order=order)


@pytest.mark.parametrize("order", ["", " ", [], "0,,1"])
def test_an_empty_order(data, order):
    with pytest.raises(ValueError, match=r"class_order.*empty"):
        ordinal("y ~ x", data, class_order=order)


def test_levels_are_a_sequence(data):
    data["y"] = np.take(WORDS, data.y)
    levels = ordinal("y ~ x", data, class_order=WORDS).levels
    assert (list(levels), levels[-1], levels.index("high")) == (WORDS, "top", 2)
    assert ordinal("y ~ z", data, class_order=levels).levels.labels == WORDS
    assert pd.Categorical(data.y, levels).categories.tolist() == WORDS


def test_an_enum_keeps_its_order_in_any_container(data):
    order = ["3", "2", "1", "0"]
    y = pl.Series("y", data.y.astype(str).tolist(), pl.Enum(order))
    frame, x = y.to_frame().with_columns(x=data.x.to_numpy()), data.x.to_numpy()
    arrow = pa.table({"y": pd.Categorical(data.y.astype(str), order, ordered=True), "x": x})
    for model in (
        GeneralizedOrdinalModel(y, x),
        GeneralizedOrdinalModel(y.to_frame(), frame["x"]),
        GeneralizedOrdinalModel(arrow["y"], arrow.select(["x"])),
        *(ordinal("y ~ x", each) for each in (frame, frame.lazy(), frame.to_dict(), arrow)),
        ordinal("y ~ x", data[["x"]]),
    ):
        assert model.levels.labels == order
    assert GeneralizedOrdinalModel(data.w, y).exog_names[:3] == ["y[T.2]", "y[T.1]", "y[T.0]"]


def test_later_edits_change_no_cluster(data):
    frame = pl.from_pandas(data.copy())
    models = [ordinal("y ~ x", each) for each in (data, frame)]
    before = models[0].fit(**CLUSTER).bse
    data.loc[:250, "firm"] = 0
    frame[0, "firm"] = 99
    frame.replace_column(frame.columns.index("firm"), frame["age"].alias("firm"))
    for model in models:
        assert_allclose(model.fit(**CLUSTER).bse, before)
