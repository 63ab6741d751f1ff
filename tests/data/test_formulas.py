"""A formula is evaluated once, on the rows supplied, and each row's prediction is its own."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat.exceptions import MissingDataError
from ordstat.formula.api import ordinal
from tests.simulated import survey

CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}


def with_gaps():
    frame = survey()
    row = frame.index
    return frame.assign(
        y=frame.y.where(row % 11 > 0),
        x=frame.x.where(row % 7 > 0),
        age=frame.age.where(row % 5 != 1),
        region=frame.region.where(row % 13 != 2),
        flag=(frame.z > 0.5).astype(object).where(row % 9 != 3),
    )


@pytest.fixture
def gappy():
    return with_gaps()


def same_as_column(term, column, frame, **options):
    model = ordinal(f"y ~ {term}", frame, **options)
    expected = ordinal("y ~ column", frame.assign(column=column), **options)
    assert model.nobs == expected.nobs
    assert_allclose(model.exog, expected.exog)
    return model


def fill(values):
    return values.where(values > -9, 0).fillna(0)


def is_old(age):
    return age > 65


def strict(values):
    if values.hasnans:
        raise ValueError("no missing values, please")
    return 2 * values


KNOWN = {
    "x.fillna(0)": lambda d: d.x.fillna(0),
    "x.isna()": lambda d: d.x.isna(),
    "x.fillna(z)": lambda d: d.x.fillna(d.z),
    "np.nan_to_num(x)": lambda d: d.x.fillna(0),
    "fill(x)": lambda d: d.x.fillna(0),
    "region.fillna('none')": lambda d: d.region.fillna("none"),
    "np.where(z > 0.5, x, 0)": lambda d: d.x.where(d.z > 0.5, 0),
    "np.where(x.isna(), 2, x > 0)": lambda d: (d.x > 0).astype(int).mask(d.x.isna(), 2),
    # A test of a missing value is missing, unless the rest of the expression settles it.
    "I(age > 65)": lambda d: d.age.convert_dtypes() > 65,
    "is_old(age)": lambda d: d.age.convert_dtypes() > 65,
    "np.vectorize(is_old)(age)": lambda d: d.age.convert_dtypes() > 65,
    "age.apply(lambda a: a > 65)": lambda d: d.age.convert_dtypes() > 65,
    "I((age > 65) | (x > 0))": lambda d: (d.age.convert_dtypes() > 65) | (d.x.convert_dtypes() > 0),
    "I((x > 0) & ~(x > 1))": lambda d: d.x.between(0, 1).where(d.x.notna()),
    "I(region != 'west')": lambda d: (d.region != "west").where(d.region.notna()),
    "region.isin(['west'])": lambda d: (d.region == "west").where(d.region.notna()),
    "region.str.contains('st')": lambda d: (d.region != "north").where(d.region.notna()),
    "np.digitize(x, [-1, 1])": lambda d: pd.cut(d.x, [-9, -1, 1, 9], labels=False),
    "np.where(flag, 1, z)": lambda d: d.z.mask(d.z > 0.5, 1).where(d.flag.notna()),
    "I(~flag)": lambda d: (d.z <= 0.5).where(d.flag.notna()),
    # These fail on a missing value, so they are given the other rows.
    "age.astype(int)": lambda d: d.age,
    "strict(x)": lambda d: 2 * d.x,
    "I(x.fillna(0) + age.astype(int))": lambda d: d.x.fillna(0) + d.age,
}


@pytest.mark.parametrize("term", KNOWN)
def test_a_row_is_dropped_just_where_its_term_is_unknown(gappy, term):
    column = KNOWN[term](gappy)
    result = same_as_column(term, column, gappy).fit()
    predicted = result.predict(gappy)
    assert predicted[0.0].isna().tolist() == column.isna().tolist()
    assert_allclose(predicted.loc[result.predict().index], result.predict())
    for row in range(4):  # each of which has one variable missing
        assert_allclose(result.predict(gappy.loc[[row]]), predicted.loc[[row]])


def test_missing_raise_looks_at_the_terms(data):
    data.loc[:9, "x"] = np.nan
    assert ordinal("y ~ x.fillna(0)", data, missing="raise").nobs == 500
    with pytest.raises(MissingDataError, match="'x' has 10 missing"):
        ordinal("y ~ np.exp(x)", data, missing="raise")


def test_the_outcome_can_be_filled_but_a_test_of_it_stays_missing(gappy):
    assert ordinal("y.fillna(0) ~ z", gappy).nobs == 500
    assert ordinal("I(y > 1) ~ z", gappy).nobs == gappy.y.count()
    assert ordinal("y.astype(int) ~ z", gappy).nobs == gappy.y.count()


@pytest.mark.parametrize(
    "term",
    [
        "x.shift(1)",
        "z.diff()",
        "y.shift(2)",
        "x.groupby(firm).shift(1, fill_value=0)",
        "x.groupby(firm).transform('mean')",
        "z.groupby(firm).rolling(2).mean().reset_index(0, drop=True)",
        "x.fillna(x.median())",
        "x.ffill()",
    ],
)
@pytest.mark.parametrize("options", [{}, {"subset": np.arange(500) % 3 > 0}])
def test_a_lag_equals_the_same_lag_as_a_column(gappy, term, options):
    same_as_column(term, eval(term, dict(gappy.items())), gappy, **options)


def test_lags_in_a_panel_index_and_tests_of_lags(gappy):
    panel = gappy.rename_axis("row").set_index("firm", append=True)
    lag = panel.x.groupby("firm").shift()
    for term in ("x.groupby(level='firm').shift()", "x.groupby('firm').shift()"):
        same_as_column(term, lag, panel)
    same_as_column("I(x.groupby(firm).shift() > 0)", lag.convert_dtypes() > 0, panel)
    same_as_column("I((x > 0).groupby(firm).shift())", lag.convert_dtypes() > 0, panel)


def test_a_lag_is_never_computed_on_what_is_left(gappy):
    with pytest.raises(ValueError, match="cannot be evaluated"):
        ordinal("y ~ age.astype(int).shift()", gappy)


def test_a_fill_that_fails_is_not_taken_for_missing_values(gappy):
    with pytest.raises(ValueError, match="new category"):
        ordinal("y ~ region.fillna('none')", gappy.astype({"region": "category"}))


def test_transforms_learn_from_the_subset_and_from_rows_with_weight(gappy):
    formula, chosen = "y ~ center(x) + bs(age, df=4)", gappy.age < 60
    expected = ordinal(formula, gappy[chosen]).exog
    assert_allclose(ordinal(formula, gappy, subset=chosen).exog, expected)
    assert_allclose(ordinal(formula, gappy, freq_weights=1 * chosen).exog, expected)


def test_a_category_seen_only_in_dropped_rows_is_no_error(gappy):
    gappy.loc[gappy.x.isna(), "region"] = "south"
    result = ordinal("y ~ np.exp(x) + region", gappy).fit()
    assert result.predict(gappy)[gappy.x.isna()].isna().all(axis=None)


def winsorize(values):
    return values.clip(*values.quantile([0.01, 0.99]))


def impute(values):
    return values.fillna(values.mean())


def repair(values):
    return values.where(values > -2.5, values.mean())


def within(values, groups):
    return values - values.groupby(groups).transform("mean")


def previous(values):
    return np.roll(values, 1)


def lump(values):
    return values.where(values.map(values.value_counts()) > 12, -1)


def cap_new_extremes(values):
    return values.where(values < 1000, values.min())


@pytest.mark.parametrize(
    "term",
    [
        "x.where(x > -9, x.mean())",
        "x.clip(upper=x.mean() + 9 * x.std())",
        "x.fillna(x.mean())",
        "np.minimum(x, np.percentile(x, 99))",
        "bs(x.rank(), df=3)",
        "x.groupby(firm).transform('max')",
        "pd.qcut(x, 3)",
        "pd.cut(x, 3, labels=False)",
        "z.cumsum()",
        "I(x / len(x))",
        "I(x * x.index)",
        "region.astype('category').cat.codes",
        "winsorize(x)",
        "impute(x)",
        "repair(x)",
        "within(x, firm)",
        "previous(x)",
        "lump(firm)",
    ],
)
def test_a_term_that_reads_other_rows_fits_but_does_not_predict(data, term):
    result = ordinal(f"y ~ {term}", data).fit()
    assert len(result.predict()) == 500
    with pytest.raises(ValueError, match="depends on other rows"):
        result.predict(data[:50])


def test_a_dependence_that_only_new_rows_show_is_refused(data):
    result = ordinal("y ~ cap_new_extremes(x)", data).fit()
    assert_allclose(result.predict(data[:9]), result.predict()[:9])
    with pytest.raises(ValueError, match="depends on other rows"):
        result.predict(pd.DataFrame({"x": [0, 1, 5000]}))


@pytest.fixture(scope="module")
def rowwise_fit():
    scores = {"east": 1, "north": 5}  # noqa: F841
    terms = [
        "np.column_stack([x, z]).max(axis=1)",
        "pd.concat([x, age], axis=1).mean(axis=1)",
        "pd.cut(z, [0, 0.5, 1])",
        "region.map(scores).fillna(0)",
        "bs(z, knots=[z.median()], degree=1)",
        "fill(x)",
    ]
    return ordinal("y ~ " + " + ".join(terms), with_gaps()).fit()


@given(st.lists(st.integers(0, 300), min_size=1, max_size=8))
def test_a_rows_prediction_is_the_same_in_any_company(rowwise_fit, positions):
    expected = rowwise_fit.predict().iloc[positions]
    assert_allclose(rowwise_fit.predict(with_gaps().loc[expected.index]), expected)


def test_category_codes_are_those_of_training(data):
    result = ordinal("y ~ region.cat.codes", data.astype({"region": "category"})).fit()
    west = data[data.region == "west"].astype({"region": "category"})
    assert_allclose(result.predict(west), result.predict().loc[west.index])


@pytest.mark.parametrize("levels", [["firm"], ["y", "region", "firm", "w"]])
def test_index_levels_are_variables_weights_and_groups(data, levels):
    indexed = data.set_index(levels)
    found, expected = (
        ordinal("y ~ x + region + np.sqrt(firm)", d, freq_weights="w").fit(**CLUSTER)
        for d in (indexed, data)
    )
    pd.testing.assert_series_equal(found.bse, expected.bse)
    assert_allclose(found.predict(indexed[:5]), expected.predict()[:5])


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f,
        lambda f: f.assign(day=f.day.dt.tz_localize("Asia/Tokyo")),
        lambda f: f.assign(day=f.day.dt.tz_localize("+05:30")),
        lambda f: f.assign(day=f.day.dt.date),
        lambda f: f.set_index("day"),
        lambda f: pl.from_pandas(f.assign(day=f.day.dt.tz_localize("Asia/Tokyo"))),
    ],
)
def test_parts_of_dates(data, convert):
    data["day"] = pd.Timestamp("2019-12-25") + pd.to_timedelta(data.firm, "D")
    data.loc[3, "day"] = pd.NaT
    result = ordinal("y ~ C(day.dt.year) + day.dt.day_of_week + center(day)", convert(data)).fit()
    parts = data.assign(year=data.day.dt.year, weekday=data.day.dt.day_of_week)
    expected = ordinal("y ~ C(year) + weekday + firm", parts).fit()
    assert_allclose(result.params[:3], expected.params[:3])
    restored = pickle.loads(pickle.dumps(result))
    assert_allclose(restored.predict(convert(data[:20])), expected.predict(parts[:20]))


def test_dates_compare_and_subtract(data):
    data["start"] = pd.Timestamp("2020-01-01")
    data["end"] = data.start + pd.to_timedelta(data.firm, "D")
    same_as_column("I(end > '2020-01-11')", data.firm > 10, data)
    same_as_column("I((end - start).dt.days)", data.firm, data)
    same_as_column("I((end - start) / 7)", data.firm / 7, data)


def test_eval_env_as_in_statsmodels(data):
    power = 2  # noqa: F841
    assert_allclose(ordinal("y ~ I(x**power)", data, eval_env=None).exog[:, 0], data.x**2)
    with pytest.raises(ValueError, match="no column 'power'"):
        ordinal("y ~ I(x**power)", data, eval_env=-1)


def test_a_later_edit_of_a_lookup_table_changes_nothing(data):
    scores = {"east": 1, "north": 5, "west": 2}
    result = ordinal("y ~ region.map(scores)", data).fit()
    scores["east"] = 9
    assert_allclose(result.predict(data), result.predict())
