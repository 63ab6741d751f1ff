"""What every plot shares: axes, colours for ordered levels, and literal text."""

from typing import Any

import numpy as np

from ordstat.data.columns import label_text
from ordstat.options import import_extra

_ZERO_WIDTH_SPACE = "\u200b"


def axes(ax: Any = None) -> tuple[Any, Any]:
    """Return the figure and the axes to draw on, making both if `ax` is None."""
    if ax is None:
        return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
    return ax.figure, ax


def level_colors(n_levels: int) -> list[tuple[float, ...]]:
    """Return colours from dark to light, which keep their order under colour blindness."""
    viridis = import_extra("matplotlib", "plot").colormaps["viridis"]
    # The palest yellow is left out: a line in it is hard to see on white.
    return [tuple(color) for color in viridis(np.linspace(0, 0.9, n_levels)).tolist()]


def plain(label: Any) -> str:
    """Write a label so that matplotlib shows it as it is.

    Otherwise text between dollar signs is typeset as mathematics, and a legend leaves out
    an entry that starts with an underscore.
    """
    text = label_text(label).replace("$", r"\$")
    return _ZERO_WIDTH_SPACE + text if text.startswith("_") else text
