import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat.data.levels import Levels
from ordstat.prediction import distribution, present

LEVELS = Levels(["low", "unused", "mid", "high"], "explicit", np.array([3, 0, 2, 1]))
INDEX = pd.Index(["a", "a", "b"])


@pytest.fixture(params=["C", "F"])
def probabilities(request):
    return np.array([[0.4, 0.2, 0.4], [np.nan] * 3, [0.1, 0.2, 0.7]], order=request.param)


def test_an_empty_level_keeps_its_column(probabilities):
    table = present(probabilities, "prob", LEVELS, INDEX)
    assert list(table.columns) == LEVELS.labels
    assert table.index.equals(INDEX)
    assert_allclose(table, [[0.4, 0, 0.2, 0.4], [np.nan] * 4, [0.1, 0, 0.2, 0.7]])
    pd.testing.assert_frame_equal(distribution(probabilities, LEVELS, INDEX).probabilities, table)


def test_cumulative_probabilities_end_at_exactly_one(probabilities):
    table = present(probabilities, "CumProb", LEVELS, None)
    assert_allclose(table, [[0.4, 0.4, 0.6, 1], [np.nan] * 4, [0.1, 0.1, 0.3, 1]])
    assert (table[[0, 2], -1] == 1).all()


def test_exceedance_starts_at_exactly_one_and_keeps_a_small_tail(probabilities):
    probabilities[2] = [1, 1e-30, 1e-40]
    table = present(probabilities, "exceedance", LEVELS, None)
    assert_allclose(table, [[1, 0.6, 0.6, 0.4], [np.nan] * 4, [1, 1e-30, 1e-30, 1e-40]])
    assert (table[[0, 2], 0] == 1).all()


@pytest.mark.parametrize(("which", "first"), [("label", "low"), ("median", "mid")])
def test_labels(probabilities, which, first):
    labels = present(probabilities, which, LEVELS, INDEX)
    assert labels.isna().tolist() == [False, True, False]
    assert labels.dropna().tolist() == [first, "high"]
    assert labels.cat.ordered
