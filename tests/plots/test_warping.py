from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from ordstat import WarpedKriging
from ordstat.exceptions import NotAvailableError
from ordstat.plots.warping import level_means, level_positions

# As mathematics the second would fail to draw, and a legend would skip the first.
LABELS = ["_none", "$5^^$10", "<b>"]


@pytest.fixture
def ax():
    return Figure().subplots()


def fit(formula):
    rng = np.random.default_rng(0)
    codes, x = np.arange(30) % 3, rng.random(30)
    price = pd.Categorical.from_codes(codes, LABELS, ordered=True)
    data = pd.DataFrame({"x": x, "price": price, "y": x + codes**2 + rng.normal(0, 0.1, 30)})
    return WarpedKriging.from_formula(formula, data).fit(n_starts=1)


def test_positions_need_nothing_but_the_positions(ax):
    positions = {"first": pd.Series([0, 1.0]), "price": pd.Series([0, 0.2, 1], LABELS)}
    figure = level_positions(SimpleNamespace(level_positions=positions), "price", ax)
    figure.draw_without_rendering()
    assert_allclose(ax.lines[-1].get_ydata(), [0, 0.2, 1])
    assert ax.get_xticklabels()[2].get_text() == "<b>"
    with pytest.raises(ValueError, match="Did you mean 'price'"):
        level_positions(SimpleNamespace(level_positions=positions), "prize", ax)


def test_each_level_has_its_curve_its_band_and_its_rows(ax):
    result = fit("y ~ x + price")
    level_means(result, alpha=0.2, ax=ax).draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 3
    bands, points = ax.collections[::2], ax.collections[1::2]
    for label, line, band, rows in zip(LABELS, ax.lines, bands, points, strict=True):
        prediction = result.get_prediction({"x": line.get_xdata(), "price": label})
        assert_allclose(line.get_ydata(), prediction.predicted)
        assert_allclose(
            band.get_paths()[0].vertices[:, 1].max(), prediction.conf_int(0.2).upper.max()
        )
        assert_allclose(rows.get_offsets()[:, 1], result.endog[result.exog.price == label])


def test_without_a_continuous_input_each_level_is_a_point(ax):
    result = fit("y ~ price")
    level_means(result, ax=ax).draw_without_rendering()
    assert_allclose(ax.collections[1].get_offsets()[:, 1], result.predict({"price": LABELS}))


@pytest.mark.parametrize("plot", [level_means, level_positions])
def test_a_model_without_levels_has_nothing_to_draw(ax, plot):
    with pytest.raises(NotAvailableError, match="has no"):
        plot(fit("y ~ x"), ax=ax)
