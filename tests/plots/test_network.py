"""A network's plots, checked against its own predictions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from ordstat import NeuralOrdinalModel, plots
from tests.simulated import WORDS, survey

DATA = survey(200).assign(y=lambda frame: pd.Categorical.from_codes(frame.y, WORDS, ordered=True))


@pytest.fixture(scope="module")
def network():
    model = NeuralOrdinalModel.from_formula("y ~ x + I(x**2) + z + region", DATA, freq_weights="w")
    return model.fit(random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def lines(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines}


@pytest.mark.parametrize(
    ("variable", "values"), [("x", [-1.0, 0.5, 2.0]), ("region", ["west", "east"])]
)
def test_probabilities_are_weighted_averages_without_intervals(network, ax, variable, values):
    plots.probabilities(network, variable, values=values, at={"z": 0.9}, ax=ax)
    rows = [DATA.assign(z=0.9, **{variable: value}) for value in values]
    expected = [np.average(network.predict(each, "prob"), 0, DATA.w) for each in rows]
    assert_allclose([lines(ax)[word][1] for word in WORDS], np.transpose(expected), rtol=1e-5)
    corners = [path.vertices for each in ax.collections for path in each.get_paths()]
    assert not any(np.isfinite(each).all(axis=1).any() for each in corners)


@pytest.mark.parametrize("which", ["prob", "cumprob"])
def test_calibration_of_new_rows_in_bins_of_equal_size(network, ax, which):
    new = survey(120, seed=3)
    plots.calibration(network, np.take(WORDS, new.y), new, which=which, bins=4, ax=ax)
    predicted = network.predict(new, "prob").to_numpy()
    for k, word in enumerate(WORDS[:-1]):
        levels = [k] if which == "prob" else list(range(k + 1))
        p, happened = predicted[:, levels].sum(axis=1), new.y.isin(levels).to_numpy()
        bins = np.argsort(p).reshape(4, 30)
        found = lines(ax)[word if which == "prob" else f"≤ {word}"]
        assert_allclose(found, [p[bins].mean(axis=1), happened[bins].mean(axis=1)], rtol=1e-5)


def test_calibration_of_the_training_rows_has_their_weights(network, ax):
    plots.calibration(network, which="prob", bins=1, ax=ax)
    for word, p in network.predict(DATA, "prob").items():
        expected = np.average([p, DATA.y == word], 1, DATA.w)
        assert_allclose(lines(ax)[word].ravel(), expected, rtol=1e-5)
