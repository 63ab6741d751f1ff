"""Estimates with their intervals, in panels and colours."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat import canvas
from ordstat.data.columns import label_text
from ordstat.exceptions import NotAvailableError, SizeError

MAX_SERIES = 18
# Past this many points, error bars merge into a hedge, so a band is drawn.
_MAX_BARS = 25
_OUTCOMES = ("level", "threshold", "q")


def draw_series(
    ax: Any,
    x: np.ndarray,
    table: pd.DataFrame,
    style: int,
    color: Any = None,
    is_line: bool = False,
) -> Any:
    """Draw points with bars or, if they are many or `is_line`, a line with a band."""
    color = color or canvas.COLORS[style % len(canvas.COLORS)]
    limits, look = (table["ci_lower"], table["ci_upper"]), {}
    if is_line or len(x) > _MAX_BARS:
        ax.fill_between(x, *limits, color=color, alpha=0.2, linewidth=0)
    else:
        ax.vlines(x, *limits, color=color, linewidth=1.4)
        marker = canvas.MARKERS[style % len(canvas.MARKERS)]
        look = {"marker": marker, "markersize": 5, "linestyle": "none"}
    return ax.plot(x, table["estimate"].to_numpy(), color=color, **look)[0]


def dodge(number: int, n_series: int, n_points: int) -> float:
    """Return how far one of several series stands aside, so that their bars do not overlap."""
    return 0.6 * ((number + 0.5) / n_series - 0.5) if n_points <= _MAX_BARS else 0.0


def label_panels(panels: list, ticks: list | None, xlabel: str, ylabel: str, is_grid: bool) -> None:
    """Name the axes of a grid of panels along its left and bottom edges."""
    n_columns = panels[0].get_gridspec().ncols if is_grid else 1
    for j, panel in enumerate(panels):
        if ticks is not None:
            canvas.name_ticks(panel, ticks)
        canvas.open_frame(panel, ylabel="" if j % n_columns else ylabel)
        if j + n_columns < len(panels):  # The panel below names the ticks.
            panel.tick_params(labelbottom=False)
        else:
            panel.set_xlabel(canvas.wrapped(xlabel, 40))


def draw(
    frame: pd.DataFrame, x: int | None, by: int | None, ylabel: str, baseline: float | None, ax: Any
) -> Any:
    """Draw a table along level `x` of its index, with colours by `by` and panels by the rest."""
    if frame.empty:
        raise NotAvailableError("The table has no figures to plot.")
    if x is not None and x == by:
        raise ValueError("x and by must be different dimensions.")
    index = frame.index
    x, colours, facets = _arrange(index, x, by)
    if ax is not None:
        colours, facets = colours + facets, []
    (series, series_names), (places, titles) = _groups(index, colours), _groups(index, facets)
    if max(len(series_names), len(titles)) > MAX_SERIES:
        raise SizeError(
            f"A figure shows up to {MAX_SERIES} panels and as many colours, not {len(titles):,} "
            f"and {len(series_names):,}. Choose some figures with select."
        )
    figure, panels = canvas.panels(len(titles)) if ax is None else (ax.figure, [ax])
    values, is_line = index.get_level_values(x), _is_continuum(index, x)
    positions, ticks = (values.to_numpy(float), None) if is_line else values.factorize()
    is_ordered = [index.names[j] for j in colours] == ["level"]
    palette = canvas.level_colors(len(series_names)) if is_ordered else [None] * len(series_names)
    lines = {}
    for place, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        for number, name in enumerate(series_names):
            rows = np.flatnonzero((places == place) & (series == number))
            rows = rows[np.argsort(positions[rows])]
            aside = 0 if is_line else dodge(number, len(series_names), len(rows))
            lines[name] = draw_series(
                panel, positions[rows] + aside, frame.iloc[rows], number, palette[number], is_line
            )
        panel.set_title(canvas.wrapped(title, 36), fontsize="medium")
        if baseline is not None:
            panel.axhline(baseline, **canvas.REFERENCE_LINE)
    xlabel = "" if index.names[x] in ("variable", "expression") else index.names[x]
    label_panels(
        panels, None if ticks is None else list(ticks), xlabel, canvas.plain(ylabel), ax is None
    )
    for name, line in lines.items():
        line.set_label(canvas.wrapped(name))
    if colours and ax is None:
        figure.legend(handles=list(lines.values()), loc="outside right upper", frameon=False)
    elif colours:
        canvas.side_legend(ax)
    return figure


def _is_continuum(index: pd.Index, level: int) -> bool:
    """Tell whether a dimension has numbers enough to draw a line through."""
    values = index.unique(level)
    fewest = _MAX_BARS + 1 if index.names[level] in ("level", "row") else 3
    return values.dtype.kind in "iuf" and len(values) >= fewest


def _arrange(index: pd.Index, x: int | None, by: int | None) -> tuple[int, list[int], list[int]]:
    """Choose the dimension along the x axis, and those for the colours and the panels."""
    names = index.names
    free = [j for j in range(index.nlevels) if len(index.unique(j)) > 1 and j not in (x, by)]
    if x is None:
        x = min(
            free or [j for j in range(index.nlevels) if j != by] or [0],
            key=lambda j: (
                names[j] in _OUTCOMES or not _is_continuum(index, j),
                names[j] not in _OUTCOMES,
                names[j] == "variable",
            ),
        )
        free = [j for j in free if j != x]
    if by is None:  # Variables and measures have units of their own, and so need their own panels.
        by = next((j for j in free if names[j] not in ("variable", "measure")), None)
    return x, [] if by is None else [by], [j for j in free if j != by]


def _groups(index: pd.Index, levels: list[int]) -> tuple[np.ndarray, list[str]]:
    """Return each figure's code among the combinations of some dimensions, and their names."""
    if not levels:
        return np.zeros(len(index), int), [""]
    codes, keys = pd.MultiIndex.from_arrays([index.get_level_values(j) for j in levels]).factorize()
    names = [index.names[j] for j in levels]
    prefixes = ["" if name in ("variable", "measure") else f"{name} = " for name in names]
    return codes, [
        ", ".join(prefix + label_text(value) for prefix, value in zip(prefixes, key, strict=True))
        for key in keys
    ]
