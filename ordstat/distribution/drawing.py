"""Bar charts of ordinal distributions."""

from typing import Any

import numpy as np

from ordstat.canvas import MAX_NAMED, axes, level_colors, name_ticks, plain, spaced
from ordstat.distribution.grid import Grid
from ordstat.exceptions import SizeError

MAX_ROWS = 100
_MAX_NAMED_ROWS = 25


def draw(grid: Grid, ax: Any) -> Any:
    """Draw one row as a bar per level, or several as a stacked bar each."""
    if not 0 < len(grid.values) <= MAX_ROWS:
        raise SizeError(
            f"A plot shows 1 to {MAX_ROWS} rows, not {len(grid.values):,}. Choose some, as in "
            "distribution[:20].plot(), or plot their average, distribution.average().plot()."
        )
    figure, ax = axes(ax)
    (_bars if len(grid.values) == 1 else _stacks)(grid, ax)
    return figure


def _bars(grid: Grid, ax: Any) -> None:
    n_levels = len(grid.labels)
    bars = ax.bar(range(n_levels), grid.values[0], color=level_colors(n_levels))
    name_ticks(ax, grid.labels)
    if n_levels <= MAX_NAMED:
        ax.bar_label(bars, fmt="%.2f", padding=2)
    ax.margins(y=0.1)
    ax.set_ylabel("Probability")


def _stacks(grid: Grid, ax: Any) -> None:
    n_rows, n_levels = grid.values.shape
    starts = np.cumsum(grid.values, axis=1) - grid.values
    height = 0.8 if n_rows <= _MAX_NAMED_ROWS else 1  # Gaps between thin bars would flicker.
    bars = [
        ax.barh(range(n_rows), grid.values[:, level], height, starts[:, level], color=color)
        for level, color in enumerate(level_colors(n_levels))
    ]
    rows = range(n_rows) if grid.index is None else grid.index
    named = spaced(n_rows, _MAX_NAMED_ROWS)
    ax.set_yticks(named, [plain(rows[row]) for row in named])
    ax.set(xlim=(0, 1), ylim=(n_rows - 0.5, -0.5), xlabel="Probability")
    listed = spaced(n_levels)
    ax.legend(
        [bars[level] for level in listed],
        [plain(grid.labels[level]) for level in listed],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
