"""Plots of ordered inputs: where their levels lie, and the mean at each level."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.canvas import axes, level_colors, name_ticks, plain
from ordstat.exceptions import NotAvailableError
from ordstat.options import choose


def level_positions(result: Any, name: str | None = None, ax: Any = None) -> Any:
    """Plot the learned positions of an ordered input's levels beside even spacing.

    Parameters
    ----------
    result : results
        Of a :class:`~ordstat.WarpedKriging`, or of a formula with ``mo()``.
    name : str, optional
        The input, by default the first of ``result.level_positions``.
    ax : matplotlib Axes, optional
        Where to draw, by default on a new figure.

    Returns
    -------
    Figure
        The figure that holds the plot.
    """
    available = result.level_positions
    if not available:
        raise NotAvailableError(
            "The model has no ordered input. In kriging, give one as an ordered Categorical or "
            "with the ordinal warp; in a linear model, wrap it in mo()."
        )
    name = next(iter(available)) if name is None else choose("name", name, available)
    positions = available[name]
    ranks = np.arange(len(positions))
    figure, ax = axes(ax)
    ax.plot(ranks[[0, -1]], [0, 1], color="0.6", linestyle="--", label="even spacing")
    ax.plot(ranks, positions.to_numpy(), color="0.2", label="learned")
    ax.scatter(ranks, positions.to_numpy(), s=60, color=level_colors(len(ranks)), zorder=3)
    _label_levels(ax, name, positions.index)
    ax.set_ylabel("position")
    ax.legend(frameon=False, loc="upper left")
    return figure


def level_means(
    result: Any,
    name: str | None = None,
    against: str | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot a kriging fit's mean for each level along a continuous input, with bands.

    Other inputs stand at their median or commonest level. If there are none, the training rows
    are drawn too. Without a continuous input, each level gets a point and a bar.

    Parameters
    ----------
    result : WarpedKrigingResults
        A fit with an ordered or unordered input.
    name, against : str, optional
        The input with levels and the continuous input, by default the first of each kind.
    alpha : float, default 0.05
        The bands cover the mean with probability ``1 - alpha`` at each point.
    ax : matplotlib Axes, optional
        Where to draw, by default on a new figure.

    Returns
    -------
    Figure
        The figure that holds the plot.
    """
    if not hasattr(result, "level_means"):
        raise NotAvailableError("level_means is for kriging. For mo(), use plots.probabilities.")
    means = result.level_means(name, against, alpha)
    name, *others = means.index.names
    labels = means.index.unique(0)
    colors = level_colors(len(labels))
    figure, ax = axes(ax)
    ax.set_ylabel(plain(result.endog_names))
    if not others:
        ranks = np.arange(len(labels))
        ax.vlines(ranks, means["mean_ci_lower"], means["mean_ci_upper"], colors)
        ax.scatter(ranks, means["mean"], color=colors)
        _label_levels(ax, name, labels)
        return figure

    exog = result.exog
    for label, color in zip(labels, colors, strict=True):
        curve = means.xs(label, level=0)
        ax.plot(curve.index, curve["mean"], color=color, label=plain(label))
        limits = curve["mean_ci_lower"], curve["mean_ci_upper"]
        ax.fill_between(curve.index, *limits, color=color, alpha=0.2, linewidth=0)
        if exog.shape[1] == 2:
            own = (exog[name] == label).to_numpy()
            ax.scatter(exog[others[0]][own], np.asarray(result.endog)[own], s=14, color=color)
    ax.set_xlabel(plain(others[0]))
    # Beside the axes, since the curves leave no corner free.
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + len(labels) // 16}
    ax.legend(title=plain(name), frameon=False, reverse=True, **place)
    return figure


def _label_levels(ax: Any, name: str, labels: pd.Index) -> None:
    name_ticks(ax, list(labels))
    ax.set_xlabel(plain(name))
