"""Level and cumulative probabilities along one variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ordstat import canvas
from ordstat.data.columns import label_text
from ordstat.families.base import TIE
from ordstat.plots import fits

_CROSSING_COLOR = "#D55E00"
_RUG_BINS = 400


def probabilities(
    result: fits.Forecaster,
    variable: str,
    *,
    values: Sequence | None = None,
    at: Mapping[str, Any] | None = None,
    levels: Sequence | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot each level's probability along a variable, averaged over the training rows.

    The figures are those of ``result.average_prediction``. A network's have no intervals.

    Parameters
    ----------
    result : GeneralizedOrdinalResults, PooledResults or NeuralOrdinalResults
        A fit with probabilities.
    variable : str
        A column of the data, which moves every term that it enters. The columns of an array
        are "x1", "x2" and so on. A categorical one gets points and bars, not lines and bands.
    values : list, optional
        The variable's values; by default its categories or its training range.
    at : dict, optional
        A value for each of some other variables.
    levels : list, optional
        The labels to draw; by default all, or up to 12 evenly spaced ones.
    alpha : float, default 0.05
        The intervals cover ``1 - alpha``, each on its own.
    ax : Axes, optional
        To draw on; by default a new figure's.

    Returns
    -------
    Figure
        The one that was drawn on.
    """
    fits.require_results(result, fits.Forecaster)
    sweep = fits.Sweep(result, variable, values, at, n_points=31)
    labels = result.levels.labels
    shown = canvas.spaced(len(labels))
    if levels is not None:
        shown = sorted(map(labels.index, fits.select("levels", levels, labels)))
    middle, lower, upper = sweep.average_probabilities(alpha)
    figure, ax = canvas.axes(ax)
    colors = canvas.level_colors(len(labels))
    for place, level in enumerate(shown):
        x, color, limits = sweep.positions, colors[level], (lower[:, level], upper[:, level])
        if sweep.is_categorical or len(x) == 1:
            x = x + 0.7 * ((place + 0.5) / len(shown) - 0.5) * sweep.is_categorical
            ax.vlines(x, *limits, color=color, linewidth=1.4)
            look: dict[str, Any] = {"marker": "o", "markersize": 5, "linestyle": "none"}
        else:
            opacity = 0.2 if len(shown) < 8 else 0.08
            ax.fill_between(x, *limits, color=color, alpha=opacity, linewidth=0)
            # Neighbouring colours are close, so their lines differ too.
            look = {"linestyle": "--" if place % 2 and len(shown) > 4 else "-", "linewidth": 1.7}
            look |= _markers(sweep)
        ax.plot(x, middle[:, level], color=color, label=canvas.wrapped(labels[level]), **look)
    # The band of a probability near 0 can reach up to 1, and would flatten every curve.
    highest = [np.nanmax(each[:, shown], initial=0) for each in (np.fmax(upper, middle), middle)]
    ax.set_ylim(0, min(1.05 * highest[0], 2 * highest[1], 1) or 1)
    _label(ax, sweep, variable, "Average probability")
    canvas.side_legend(ax, canvas.legend_title(result.model.endog_names, len(shown), len(labels)))
    return figure


def cumulative(
    result: fits.Likelihood,
    variable: str,
    *,
    values: Sequence | None = None,
    at: Mapping[str, Any] | None = None,
    ax: Any = None,
) -> Any:
    """Plot ``P(y <= level)`` along a variable, with the others at their means, marking crossings.

    The curves are the model's own, without the repair that predictions get. A cross marks
    where two meet, and shading where they are out of order. Ticks on the x axis mark the
    training rows that cross, which they can do at other values of the other variables.

    Parameters
    ----------
    result : GeneralizedOrdinalResults or PooledResults
        A fit with probabilities.
    variable : str
        As in :func:`probabilities`.
    values : list, optional
        The variable's values. Go past the training range to see where new rows would cross.
    at : dict, optional
        A value for each of some other variables, in place of its mean.
    ax : Axes, optional
        To draw on; by default a new figure's.

    Returns
    -------
    Figure
        The one that was drawn on.
    """
    fits.require_results(result)
    sweep = fits.Sweep(result, variable, values, at, n_points=101)
    x, curves, levels = sweep.positions, sweep.cumulative_at_means(), result.levels
    figure, ax = canvas.axes(ax)
    colors, named = canvas.level_colors(len(levels)), canvas.spaced(len(curves))
    # From the top, so that the legend is in the curves' order.
    for cut in reversed(range(len(curves))):
        level = levels.fitted[cut]
        (line,) = ax.plot(x, curves[cut], color=colors[level], linewidth=0.4, alpha=0.6)
        if cut in named:
            label = canvas.wrapped(f"≤ {label_text(levels.labels[level])}")
            line.set(label=label, linewidth=1.7, alpha=1, **_markers(sweep))
    _mark_crossings(ax, x, curves)
    if result.crossing_rate:
        _mark_rows(ax, sweep.crossing_rows())
    ax.set_ylim(-0.05, 1.02)
    _label(ax, sweep, variable, "Cumulative probability")
    canvas.side_legend(ax, canvas.wrapped(result.model.endog_names))
    return figure


def _markers(sweep: fits.Sweep) -> dict[str, Any]:
    """Mark the values if they are so few that the line between them is only a guide."""
    is_sparse = sweep.is_categorical or len(sweep.values) <= canvas.MAX_NAMED
    return {"marker": "o", "markersize": 3} if is_sparse else {}


def _mark_crossings(ax: Any, x: np.ndarray, curves: np.ndarray) -> None:
    gaps = np.diff(curves, axis=0)
    crossed = gaps < -TIE
    if not crossed.any():
        return
    cut, before = np.nonzero(crossed[:, :-1] != crossed[:, 1:])
    share = np.clip(gaps[cut, before] / (gaps[cut, before] - gaps[cut, before + 1]), 0, 1)
    meeting_x = x[before] + share * (x[before + 1] - x[before])
    meeting_y = curves[cut, before] + share * (curves[cut, before + 1] - curves[cut, before])
    if len(cut):
        look = {"markersize": 7 if len(cut) < 20 else 3, "markeredgewidth": 1.6}
        ax.plot(meeting_x, meeting_y, "x", color=_CROSSING_COLOR, label="curves meet", **look)
    # Between consecutive edges, the curves are either in order or out of it throughout.
    edges = np.union1d(x, meeting_x)
    middles = (edges[:-1] + edges[1:]) / 2
    is_out = np.any([np.interp(middles, x, gap) < -TIE for gap in gaps], axis=0)
    stretches = edges[np.flatnonzero(np.diff(is_out, prepend=False, append=False))].reshape(-1, 2)
    for j, (start, end) in enumerate(stretches):
        label = None if j else "out of order"
        ax.axvspan(start, end, color=_CROSSING_COLOR, alpha=0.1, linewidth=0, label=label)


def _mark_rows(ax: Any, positions: np.ndarray) -> None:
    if len(positions) > _RUG_BINS:  # One tick stands for all those that would overprint it.
        bins = np.round(_RUG_BINS * (positions - positions[0]) / np.ptp(positions))
        positions = positions[np.unique(bins, return_index=True)[1]]
    if len(positions):
        look = {"color": _CROSSING_COLOR, "transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(positions, np.full(len(positions), 0.018), "|", label="rows that cross", **look)


def _label(ax: Any, sweep: fits.Sweep, variable: str, ylabel: str) -> None:
    if sweep.is_categorical:
        canvas.name_ticks(ax, sweep.values)
    else:
        ax.margins(x=0.01)
        ax.ticklabel_format(axis="x", scilimits=(-3, 4), useOffset=False, useMathText=True)
    held = ", ".join(f"{name} = {label_text(value)}" for name, value in sweep.at.items())
    xlabel = f"{variable}, at {held}" if held else variable
    canvas.open_frame(ax, xlabel=canvas.wrapped(xlabel, 40), ylabel=ylabel)
