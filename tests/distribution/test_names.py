import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat import OrdinalDistribution

MOODS = ["calm", "annoyed", "furious"]
SCORES = {"2": 0.1, "9": 0.5, "10": 0.4}
FORMS = [dict, pd.Series, lambda row: [row], lambda row: pd.DataFrame([row]), pl.DataFrame]


@given(
    st.permutations(list(SCORES)),
    st.sampled_from(FORMS),
    st.sampled_from([None, [2, 9, 10], MOODS, dict(zip(SCORES, MOODS, strict=True))]),
)
def test_the_order_of_columns_named_by_numbers_changes_nothing(names, form, levels):
    d = OrdinalDistribution(form({name: SCORES[name] for name in names}), levels)
    assert_allclose(np.ravel(d), [0.1, 0.5, 0.4])


def test_a_stated_order_of_numbers_is_kept():
    row = pd.Series([0.1, 0.5, 0.4], pd.CategoricalIndex([1, 3, 2], [3, 2, 1], ordered=True))
    assert_allclose(OrdinalDistribution(row), [0.5, 0.4, 0.1])
    assert_allclose(OrdinalDistribution({0: 0.2, 1: 0.8}, [1, 0]), [0.8, 0.2])


@pytest.mark.parametrize(
    ("columns", "levels"),
    [
        (["p_furious", "p_calm", "p_annoyed"], MOODS),
        (["calm", "annoyed", "livid"], MOODS),
        (["0", "1", "2"], [1, 2, 3]),
        (["1", "2", "3"], dict(enumerate(MOODS))),
    ],
)
def test_names_that_are_not_the_levels_are_refused(columns, levels):
    with pytest.raises(ValueError, match=r"not among the levels.*pass an array"):
        OrdinalDistribution(pd.DataFrame([[0.1, 0.5, 0.4]], columns=columns), levels)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_that_nobody_named_go_by_position(frame):
    assert OrdinalDistribution(frame(np.array([[0.1, 0.5, 0.4]])), MOODS).mode.item() == "annoyed"


@pytest.mark.parametrize("form", [list, pd.Series, pd.DataFrame])
def test_levels_outside_the_top_k_have_no_probability(form):
    top = [{"4": np.log(0.6), "2": np.log(0.2)}, {}, {"1": -0.1}]
    d = OrdinalDistribution.from_logits(form(top), range(1, 6))
    assert_allclose(d, [[0, 0.25, 0, 0.75, 0], [np.nan] * 5, [1, 0, 0, 0, 0]])


def test_absent_probabilities_and_fits_are_zero():
    assert_allclose(OrdinalDistribution({"furious": 0.7, "calm": 0.3}, MOODS), [0.3, 0, 0.7])
    assert_allclose(OrdinalDistribution.from_level_fits({"annoyed": 0.2}, MOODS), [0, 1, 0])


def test_a_failed_isolated_score_leaves_its_row_missing():
    scores = pd.DataFrame([[0, np.nan, 0], [0, -np.inf, 0]], columns=MOODS)
    d = OrdinalDistribution.from_logits(scores, isolated=True)
    assert_allclose(d.level_fit, [[np.nan] * 3, [0.5, 0, 0.5]])


def test_masked_levels_do_not_move_the_temperature():
    # Of the rows whose truth is possible, three in four are right by a margin of 5.
    logits = np.tile([0, 5, -np.inf], (5, 1))
    found = OrdinalDistribution.fit_temperature(logits, [1, 1, 1, 0, 2])
    assert found == pytest.approx(5 / np.log(3), rel=1e-5)
