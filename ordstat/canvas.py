"""What every plot shares: axes, colours, ticks and legends, with labels as literal text."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ordstat.data.columns import label_text
from ordstat.options import import_extra

MAX_NAMED = 12
# Okabe and Ito's colours, for things that have no order.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP"
REFERENCE_LINE = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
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


def spaced(count: int, limit: int = MAX_NAMED) -> list[int]:
    """Choose evenly spaced positions, few enough for their names to be legible."""
    return list(range(0, count, -(-count // limit)))


def wrapped(label: Any, width: int = 28) -> str:
    """Write a label as it is, on several lines if it is long."""
    lines = [""]
    for piece in re.split(r"(?<=[ _:|,])", label_text(label)):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(plain(line.rstrip()) for line in lines)


def name_ticks(ax: Any, labels: Sequence) -> None:
    """Name the positions 0, 1, ... of the x axis, slanting names that would collide."""
    named = spaced(len(labels))
    names = [wrapped(labels[position], 20) for position in named]
    inches = ax.get_position().width * ax.figure.get_figwidth()
    longest = max(len(line) for name in names for line in name.split("\n"))
    is_crowded = (longest + 1) * len(names) > 12 * inches
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(named, names, **slant)
    ax.set_xlim(-0.5, len(labels) - 0.5)


def legend_title(name: str, n_shown: int, n_levels: int) -> str:
    """Name the outcome, and say so if only some of its levels are drawn."""
    return wrapped(name) + ("" if n_shown == n_levels else f"\n({n_shown} of {n_levels:,})")


def side_legend(ax: Any, title: str | None = None) -> None:
    """Put the legend beside the axes, where it hides no data."""
    ax.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, alignment="left")


def open_frame(ax: Any, **labels: Any) -> None:
    """Set the axes' properties, and remove the top and right of their frame."""
    ax.set(**labels)
    ax.spines[["top", "right"]].set_visible(False)


def panels(count: int) -> tuple[Any, list]:
    """Return a new figure, and its axes in rows of up to three."""
    n_columns = 2 if count == 4 else min(count, 3)
    n_rows = math.ceil(count / n_columns)
    size = max(3.3 * n_columns, 5.6), 2.4 * n_rows + (1.5 if count == 1 else 1)
    figure = import_extra("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(n_rows, n_columns, j + 1) for j in range(count)]
