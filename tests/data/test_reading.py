"""Data as people have it gives the result of clean data, or a message with the cause."""

import io

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import DataWarning, MissingDataError
from ordstat.formula.api import ologit, ordinal
from tests.simulated import WORDS

FORMULA = "y ~ x + age + I(age**2) + region + C(w)"


def same_fit(first, second):
    assert_allclose(first.fit().params, second.fit().params, rtol=1e-7)


@pytest.mark.parametrize(
    "terms",
    [
        "region * x + C(w, Sum)",
        "C(region, Treatment('west')):z + C(w, Poly)",
        "bs(age, df=5) + cr(z, df=3, constraints='center'):region",
        "center(x) + standardize(np.log(age), ddof=1) + I(z > 0.5)",
        "region:C(w)",
        "C(w, [[1, 0], [0, 1], [1, 2]]) + C(region, levels=['west', 'east', 'north'])",
    ],
)
def test_the_design_is_patsys_without_the_intercept(data, terms):
    expected = patsy.dmatrix(terms, data, return_type="dataframe").iloc[:, 1:]
    for formula in (f"y ~ {terms}", f"y ~ 0 + {terms}"):
        model = ordinal(formula, data)
        assert model.exog_names[:-3] == list(expected.columns)
        assert_allclose(model.exog, expected, atol=1e-12)
    result = model.fit()
    assert_allclose(result.predict(data[5:8]), result.predict()[5:8])


def test_the_callers_functions_and_arrays_are_found(data):
    def halve(values):
        values /= 2
        return values

    power, outside = 2, data.z.to_numpy()  # noqa: F841
    data.loc[3, "x"] = np.nan
    before = data.copy()
    expected = ordinal("y ~ I(x / 2) + I(age**2) + z", data)
    same_fit(ordinal("y ~ halve(x) + I(age**power) + outside", data), expected)
    same_fit(ologit("y ~ halve(x) + I(age**power) + outside", data), expected)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.astype({"age": "int8", "y": "int8", "w": "uint8"}),
        lambda f: f.astype({"age": "float32", "y": "float32", "region": "category"}),
        lambda f: f.astype(object),
        lambda f: f.convert_dtypes(),
        lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.assign(region=pd.Categorical(f.region, ["nowhere", "east", "north", "west"])),
        lambda f: f.assign(y=[f" {y}" if j % 2 else f"{y}.0" for j, y in enumerate(f.y)]),
        lambda f: f.set_axis([0] * len(f)),
        lambda f: f.reindex(range(-3, len(f))),
        lambda f: f.convert_dtypes().reindex(range(len(f) + 3)),
        lambda f: f.to_dict("list"),
        pl.from_pandas,
    ],
)
def test_column_types(data, convert):
    clean, result = ordinal(FORMULA, data).fit(), ordinal(FORMULA, convert(data)).fit()
    assert_allclose(result.params, clean.params, rtol=1e-7)
    assert_allclose(clean.predict(convert(data)).dropna(), clean.predict())


def test_awkward_names(data):
    renamed = data.rename(columns={"x": "net income", "z": "dose_µg", "y": "my answer", "w": "C"})
    model = ordinal("Q('my answer') ~ Q('net income') + np.sqrt(dose_µg) + C(C)", renamed)
    same_fit(model, ordinal("y ~ x + np.sqrt(z) + C(w)", data))
    assert model.endog_names == "my answer"
    with pytest.raises(ValueError, match=r"no column 'agee'. Did you mean 'age'"):
        ordinal("y ~ agee", data)


def test_level_order(data):
    clean, words = ordinal("y ~ x", data), np.array(WORDS)[data.y]
    messy = [f" {word.upper()}" if j % 3 else word for j, word in enumerate(words)]
    for labels, order, ordering in [
        (messy, WORDS, "explicit"),
        (pd.Categorical(words, WORDS, ordered=True), None, "explicit"),
        (np.array(["1", "2", "10", "20"])[data.y], None, "numeric"),
        (np.array(["\u22122", "\u22121", "0", "1"])[data.y], None, "numeric"),
        (data.y.astype(float), "0, 1, 2, 3", "explicit"),
    ]:
        model = GeneralizedOrdinalModel(labels, data.x, class_order=order)
        same_fit(model, clean)
        assert model.levels.ordering == ordering
    assert model.levels.labels == [0, 1, 2, 3]
    enum = pl.DataFrame({"y": pl.Series(words, dtype=pl.Enum(WORDS)), "x": data.x.to_numpy()})
    same_fit(ordinal("y ~ x", enum), clean)
    for labels in (words, pd.Categorical(words)):
        with pytest.raises(ValueError, match=r"'high', 'low', 'medium', 'top'.*class_order"):
            GeneralizedOrdinalModel(labels, data.x)


def test_an_unlisted_label_has_its_count_and_nearest_match(data):
    data["y"] = np.array(WORDS)[data.y]
    data.loc[:2, "y"] = "meduim"
    with pytest.raises(ValueError, match=r"'meduim' in 3 row.*Did you mean 'medium'"):
        ordinal("y ~ x", data, class_order=WORDS)
    with pytest.raises(ValueError, match="twice"):
        ordinal("y ~ x", data, class_order=[*WORDS, "Low"])


@pytest.mark.parametrize("slip", ["East ", "east.", "\uff45\uff41\uff53\uff54"])
def test_categories_that_differ_by_a_slip_warn(data, slip):
    data.loc[:20, "region"] = slip
    with pytest.warns(DataWarning, match=f"'{slip}', 'east'|'east', '{slip}'"):
        ordinal("y ~ region", data)


@pytest.mark.parametrize("term", ["x", "np.log(x + 9)", "I(2 * x)", "center(x)"])
@pytest.mark.parametrize("stray", ["n/a", "0,25"])
def test_numbers_as_text_are_named(data, term, stray):
    data["x"] = data.x.round(3).astype(str)
    data.loc[7, "x"] = stray
    with pytest.raises(ValueError, match=f"'x' looks numeric.*'{stray}'"):
        ordinal(f"y ~ {term}", data)


def test_c_says_that_text_was_meant(data):
    same_fit(ordinal("y ~ C(w)", data.astype({"w": str})), ordinal("y ~ C(w)", data))


def test_series_are_aligned_by_index(data):
    expected = ordinal("y ~ x", data, freq_weights="w", offset="z")
    same_fit(
        ordinal("y ~ x", data, freq_weights=data.w[::-1], offset=data.z.sort_values()), expected
    )
    same_fit(
        GeneralizedOrdinalModel(
            data.y[::-1], data[["x"]], freq_weights=data.w[::-1], offset=data.z
        ),
        expected,
    )
    with pytest.raises(ValueError, match="offset is aligned"):
        ordinal("y ~ x", data, offset=data.z[1:])


def test_missing_values_drop_the_same_rows_everywhere(data):
    formula, options = (
        "y ~ center(x) + bs(np.log(age), df=4)",
        {"scale": "~ z", "freq_weights": "w"},
    )
    messy = data.astype(dict.fromkeys(["y", "w", "age"], float))
    for row, name in enumerate(["y", "x", "z", "w"]):
        messy.loc[row, name] = np.nan
    messy.loc[4, "age"] = -1
    model = ordinal(formula, messy, **options)
    # As in patsy and R, each transform learns from all the values that it is given.
    knots, mean = np.log(messy.age[messy.age > 0]).quantile([0, 0.5, 1]).tolist(), messy.x.mean()
    spline = "bs(np.log(age), knots=[{1}], lower_bound={0}, upper_bound={2})".format(*knots)
    same_fit(model, ordinal(f"y ~ I(x - {mean}) + {spline}", data[5:], **options))
    assert "5 dropped for missing" in " ".join(model.fit().summary().as_text().split())
    with pytest.raises(MissingDataError, match="'x2' of exog has 1 missing"):
        GeneralizedOrdinalModel(data.y, messy[["age", "x"]].to_numpy())
    same_fit(
        GeneralizedOrdinalModel(messy.y, messy[["x"]].to_numpy(), missing="drop"),
        ordinal("y ~ x", data[2:]),
    )


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinities_are_errors(data, value):
    data.loc[0, "z"] = value
    for make in (
        lambda: ordinal("y ~ z", data),
        lambda: ordinal("z ~ x", data),
        lambda: ordinal("y ~ x", data, offset="z"),
        lambda: GeneralizedOrdinalModel(data.y, data[["x", "z"]].to_numpy()),
    ):
        with pytest.raises(ValueError, match="infinite"):
            make()


def test_new_rows(data):
    result = ordinal("y ~ bs(x, df=4) + region", data).fit()
    new = data[:4].assign(region=["WEST ", None, "east", "east"], x=["0.5", "1", "", "0"])
    predicted = result.predict(new[["region", "x"]])
    assert predicted.isna().all(axis=1).tolist() == [False, True, True, False]
    assert_allclose(predicted[:1], result.predict({"x": 0.5, "region": "west"}))
    assert result.predict(new, "label").isna().tolist() == [False, True, True, False]
    assert result.predict(data[:0]).shape == (0, 4)
    with pytest.raises(ValueError, match="'region' has 'south'"):
        result.predict(new.assign(region="south"))
    with pytest.raises(ValueError, match="no column 'region'"):
        result.predict(new[["x"]])


def test_dataframe_columns_match_by_name(data):
    result = GeneralizedOrdinalModel(data.y, data[["x", "z", "region"]]).fit()
    assert_allclose(result.predict(data[["region", "age", "z", "x"]]), result.predict())


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x - x.min())",
        "I(x.max() - x)",
        "I(x > x.median())",
        "I(w / w.max())",
        "pd.cut(x, 3)",
        "x.rank()",
        "outside[:, 0]",
    ],
)
def test_a_term_that_uses_other_rows_is_not_predicted_wrongly(data, term):
    outside = data[["x", "z"]].to_numpy()  # noqa: F841
    result = ordinal(f"y ~ {term}", data).fit()
    for call in (lambda: result.predict(data[:5]), result.get_margeff):
        with pytest.raises(ValueError, match=r"depends on other rows.*center"):
            call()
    result.save(file := io.BytesIO(), remove_data=True)
    with np.load(io.BytesIO(file.getvalue())) as archive:
        assert all(500 not in archive[name].shape for name in archive.files)


def test_later_changes_to_the_data_change_nothing(data):
    x, w = data[["x", "z"]].to_numpy(copy=True), data.w.to_numpy(float, copy=True)
    results = [
        GeneralizedOrdinalModel(data.y, x, freq_weights=w).fit(),
        ordinal("y ~ x + np.sqrt(z)", data, offset="z").fit(),
    ]

    def figures():
        return [(r.brant_test().statistic, r.get_margeff().margeff.iloc[1, 0]) for r in results]

    before = figures()
    x[:100], w[:100], data.iloc[:100, :2] = 1, 9, 1.0
    assert figures() == before
