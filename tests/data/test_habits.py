"""What people type by habit works, or gets a pointer to what does."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat import metrics, summary_col
from ordstat.exceptions import DataWarning, SpecificationWarning
from ordstat.formula.api import ologit, ordinal
from tests.simulated import WORDS


@pytest.mark.parametrize(
    ("terms", "pointer"),
    [
        ("I(age^2)", "I(x**2)"),
        ("log(age)", "np.log"),
        ("factor(w)", "C(x)"),
        ("i.region", "C(x)"),
        ("x + offset(z)", "offset="),
        ("x##z", "a*b"),
        (".", "no dot"),
    ],
)
def test_formula_habits(data, terms, pointer):
    with pytest.raises(ValueError) as error:
        ordinal(f"y ~ {terms}", data)
    assert pointer in str(error.value)


def test_a_bare_power_warns(data):
    with pytest.warns(SpecificationWarning, match=r"I\(age\*\*2\)"):
        ordinal("y ~ age + age**2", data)
    assert len(ordinal("y ~ (x + z)**2 + I(age**2)", data).exog_names) == 7


@pytest.mark.parametrize(
    ("options", "pointer"),
    [
        ({"pweights": "w"}, "mean 'sampling_weights'\\?"),
        ({"weights": "w"}, "'sampling_weights' or 'freq_weights'"),
        ({"nominal": "x"}, "free_features"),
        ({"link": "probit"}, "call ordinal"),
    ],
)
def test_keyword_habits(data, options, pointer):
    with pytest.raises(TypeError, match=pointer):
        ologit("y ~ x", data, **options)


def test_robust_is_not_corrected_to_nonrobust(data):
    with pytest.raises(ValueError, match="could mean"):
        ologit("y ~ x", data).fit(cov_type="robust")


def test_a_subset_of_zeros_and_ones_is_a_mask(data):
    assert ordinal("y ~ x", data, subset=(data.age > 50) * 1).nobs == (data.age > 50).sum()


def test_a_non_answer_among_the_levels_warns(data):
    labels = [*WORDS[:3], "Don't know"]
    data["y"] = pd.Categorical.from_codes(data.y, labels, ordered=True)
    with pytest.warns(DataWarning, match="Don't know"):
        ordinal("y ~ x", data)
    assert ordinal("y ~ x", data, class_order=labels).levels.labels == labels


def test_accents_match_however_they_are_typed(data):
    clean = data.assign(region=data.region.replace("north", "Norvège"))
    mixed = clean.copy()
    mixed.loc[:200, "region"] = mixed.region.map(lambda text: unicodedata.normalize("NFD", text))
    pd.testing.assert_series_equal(*(ordinal("y ~ region", d).fit().params for d in (clean, mixed)))


def test_an_ordered_predictor_keeps_its_order_on_new_rows(data):
    data["grade"] = pd.Categorical.from_codes(data.w, WORDS, ordered=True)
    result = ordinal("y ~ I(grade >= 'high')", data).fit()
    assert_allclose(result.predict(data.astype({"grade": str})), result.predict())
    with pytest.raises(ValueError, match="'best', not among the categories"):
        result.predict({"grade": "best"})


def test_margins_of_a_categorical_and_tables_by_term(data):
    result = ordinal("y ~ x + region", data).fit()
    margins = result.average_prediction("region")
    assert_allclose(
        margins.predicted.loc["west"], result.predict(data.assign(region="west")).mean()
    )
    assert "region = west" in margins.summary().as_text()
    lower, upper = result.get_margeff().conf_int()
    assert_allclose((lower + upper) / 2, result.get_margeff().margeff)
    table = summary_col(result, regressor_order=["region"], labels={"region": "Region"})
    assert table.tables[0].index[0] == "Region: north"


def test_probabilities_in_alphabetical_order_warn(data):
    data["y"] = np.array(WORDS)[data.y]
    predicted = ordinal("y ~ x", data, class_order=WORDS).fit().predict()
    assert metrics.log_loss(data.y, predicted.to_numpy(), class_order=WORDS) < np.log(4)
    with pytest.warns(DataWarning, match="alphabetical"):
        metrics.log_loss(data.y, predicted[sorted(WORDS)].to_numpy(), class_order=WORDS)
