import numpy as np
import pytest
from matplotlib.figure import Figure

from ordstat.canvas import axes, level_colors, plain


def test_given_axes_are_used():
    ax = Figure().subplots()
    assert axes(ax) == (ax.figure, ax)


@pytest.mark.parametrize("n_levels", [2, 5, 12])
def test_colours_lighten_with_the_level(n_levels):
    lightness = np.array(level_colors(n_levels))[:, :3] @ [0.2126, 0.7152, 0.0722]
    assert len(lightness) == n_levels
    assert (np.diff(lightness) > 0).all()


def test_awkward_labels_reach_the_legend_and_are_not_typeset():
    ax = Figure().subplots()
    # As mathematics, the second label would fail to draw.
    for label in ["_other", "$5^^$10", 2.0]:
        ax.plot([0, 1], label=plain(label))
    texts = [text.get_text() for text in ax.legend().get_texts()]
    ax.figure.draw_without_rendering()
    assert [text.lstrip("\u200b") for text in texts] == ["_other", r"\$5^^\$10", "2"]
