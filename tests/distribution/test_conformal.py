"""Conformal sets cover whatever the model, and are runs of adjacent levels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordstat import ConformalSets, OrdinalDistribution
from ordstat.exceptions import DataWarning
from validation.simulation import conformal

LEVELS = ["low", "mid", "high", "top"]
ROWS = st.tuples(st.lists(st.integers(0, 3), min_size=4, max_size=4).filter(any), st.integers(0, 3))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(ROWS, min_size=11, max_size=16), st.sampled_from([0.5, 0.75, 0.9]))
def test_leaving_each_row_out_in_turn_covers_exactly_as_the_theorem_says(rows, coverage):
    fits, truth = map(np.array, zip(*rows, strict=True))
    distribution, covered = OrdinalDistribution.from_level_fits(fits), 0
    for row in range(len(rows)):
        others = np.arange(len(rows)) != row
        sets = ConformalSets(distribution[others], truth[others], coverage)
        found = sets.predict(distribution[row])
        assert found == tuple(range(found[0], found[-1] + 1))
        assert distribution[row].mode in found
        covered += truth[row] in found
    assert covered >= coverage * len(rows)


@pytest.mark.parametrize("model", conformal.MODELS)
def test_coverage_in_simulation(model):
    _, coverage, _ = conformal.measure(model, 99, 60)
    assert 0.885 < coverage < (1 if "ties" in model else 0.92)


def test_the_threshold_is_that_of_the_stated_rank():
    ratios = np.arange(1, 20) / 20
    distribution = OrdinalDistribution.from_level_fits(np.column_stack([1 + 0 * ratios, ratios]))
    sets = ConformalSets(distribution, [1] * 19, 0.9)
    assert sets.threshold == pytest.approx(0.1)
    assert sets.predict(distribution[:3]).tolist() == [(0,), (0, 1), (0, 1)]


def test_a_temperature_changes_no_set():
    random = np.random.default_rng(0)
    logits, truth = random.normal(size=(300, 4)), random.integers(4, size=300)
    found = []
    for temperature in (1, 0.02):
        distribution = OrdinalDistribution.from_logits(logits, temperature=temperature)
        found.append(ConformalSets(distribution[:99], truth[:99], 0.7).predict(distribution[99:]))
    assert found[0].tolist() == found[1].tolist()


def test_labels_are_aligned_and_read_as_typed_and_missing_rows_stay_missing():
    frame = pd.DataFrame(np.eye(4)[[0] * 10 + [3] * 10 + [1, 1]], range(100, 122), LEVELS)
    frame.iloc[-1] = np.nan
    labels = pd.Series([" Mid"] * 10 + ["TOP"] * 10 + [None, "low"], frame.index)
    distribution = OrdinalDistribution(frame)
    sets = pickle.loads(pickle.dumps(ConformalSets(distribution, labels[::-1])))
    assert sets.n_calibration == 20
    assert sets.predict(distribution)[[100, 110, 120, 121]].tolist() == [
        ("low", "mid"),
        ("high", "top"),
        ("low", "mid", "high"),
        None,
    ]


def test_too_few_rows_give_every_level():
    sure = OrdinalDistribution(np.eye(4)[[0] * 9], LEVELS)
    assert ConformalSets(sure, ["low"] * 9).predict(sure[0]) == ("low",)
    with pytest.warns(DataWarning, match="at least 9 calibration rows"):
        sets = ConformalSets(sure[:8], ["low"] * 8)
    assert sets.predict(sure[0]) == tuple(LEVELS)


def test_bad_input_is_named():
    sure = OrdinalDistribution(np.eye(4)[[0] * 9], LEVELS)
    with pytest.raises(ValueError, match="between 0 and 1"):
        ConformalSets(sure, ["low"] * 9, 90)
    with pytest.raises(ValueError, match="one value for each of the 9 rows"):
        ConformalSets(sure, ["low"] * 8)
    with pytest.raises(ValueError, match="Did you mean 'low'"):
        ConformalSets(sure, ["lwo"] * 9)
    with pytest.raises(TypeError, match="predict_distribution"):
        ConformalSets(sure.probabilities, ["low"] * 9)
    for levels in (LEVELS[::-1], LEVELS[:3], [*LEVELS, "beyond"]):
        with pytest.raises(ValueError, match="calibrated on the levels"):
            ConformalSets(sure, ["low"] * 9).predict(
                OrdinalDistribution(np.eye(len(levels)), levels)
            )
