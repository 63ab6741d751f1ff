"""Estimates with their intervals, along the outcome's cuts or levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordstat import canvas
from ordstat.exceptions import NotAvailableError, SizeError
from ordstat.margins import drawing
from ordstat.margins.table import MarginsTable
from ordstat.options import flag
from ordstat.plots import fits

_DASHED = {"color": "0.25", "linestyle": "--", "linewidth": 1.1, "zorder": 1}


def slopes_by_cut(
    result: fits.Likelihood,
    features: str | Sequence[str] | None = None,
    *,
    shared: bool = True,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot freed columns' slopes at each cut, against the slope that they would share.

    Parameters
    ----------
    result : GeneralizedOrdinalResults or PooledResults
        A fit with freed columns. If it has no standard errors, no intervals are drawn.
    features : str or list of str, optional
        Some of ``result.free_features``; by default all.
    shared : bool, default True
        Refit the model with no column freed, and draw those slopes as dashed lines.
    alpha : float, default 0.05
        The intervals cover ``1 - alpha``, each on its own.
    ax : Axes, optional
        To draw all the columns on. By default each gets a panel of a new figure.

    Returns
    -------
    Figure
        The one that was drawn on.
    """
    fits.require_results(result)
    freed, cuts = result.free_features, result.levels.cut_names
    if not freed:
        raise NotAvailableError(
            "slopes_by_cut needs freed columns, and this fit has one slope for each column. Fit "
            'with free_features, such as "all".'
        )
    names = fits.select("features", freed if features is None else features, freed)
    _require_few("features", names)
    table = result.summary_frame(alpha)
    columns = [p.column if p.kind == "freed" else None for p in result.parameter_table.parameters]
    series = {name: table[[column == name for column in columns]] for name in names}
    slopes = fits.shared_slopes(result) if flag("shared", shared) else {}
    xlabel = f"Cut between levels of {result.model.endog_names}"
    figure, drawn = _draw(series, cuts, xlabel, "Slope", ax)
    is_overlaid = ax is not None and len(names) > 1
    panel, points = drawn[names[0]]
    if not is_overlaid:
        has_intervals = series[names[0]]["std_error"].notna().any()
        interval = f", {100 * (1 - alpha):g}% interval" if has_intervals else ""
        points.set_label(f"slope by cut{interval}")
    if slopes:
        panel.plot([], [], label="shared slope", **_DASHED)
        for name, (own, line) in drawn.items():
            color = {"color": line.get_color()} if is_overlaid else {}
            own.axhline(slopes[name], **(_DASHED | color))
    if ax is None:
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
    else:
        canvas.side_legend(ax)
    return figure


def marginal_effects(
    effects: fits.Likelihood | MarginsTable,
    variables: str | Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot each variable's effect on the probability of each level.

    Parameters
    ----------
    effects : GeneralizedOrdinalResults, PooledResults or MarginsTable
        What ``get_margeff`` returned, or a fit, for its average marginal effects.
    variables : str or list of str, optional
        Some rows of ``margeff``, such as "age" or "region[west]"; by default all.
    alpha : float, default 0.05
        The intervals cover ``1 - alpha``, each on its own.
    ax : Axes, optional
        To draw all the variables on. By default each gets a panel of a new figure.

    Returns
    -------
    Figure
        The one that was drawn on.
    """
    if not isinstance(effects, MarginsTable):
        fits.require_results(effects)
        effects = effects.get_margeff()
    known = effects.rows.unique("variable").tolist()
    if not known:
        raise NotAvailableError("The model has no variables, and so no marginal effects to plot.")
    names = fits.select("variables", known if variables is None else variables, known)
    _require_few("variables", names)
    if effects.dimensions != ["variable", "level"] or effects.heading != "dy/dx":
        return effects.select(variable=names).plot(alpha=alpha, ax=ax)
    table = effects.summary_frame(alpha)
    series = {name: table.xs(name) for name in names}
    figure, drawn = _draw(series, list(effects.margeff), "Level", "Effect on probability", ax)
    for panel in {panel for panel, _ in drawn.values()}:
        panel.axhline(0, **canvas.REFERENCE_LINE)
    if ax is not None and len(names) > 1:
        canvas.side_legend(ax)
    return figure


def _require_few(argument: str, names: list[str]) -> None:
    if len(names) > drawing.MAX_SERIES:
        raise SizeError(
            f"A figure shows up to {drawing.MAX_SERIES} {argument}, not {len(names):,}. Choose "
            f"some, as in {argument}={names[:2]}."
        )


def _draw(
    series: dict[str, pd.DataFrame], ticks: list, xlabel: str, ylabel: str, ax: Any
) -> tuple[Any, dict[str, tuple[Any, Any]]]:
    """Draw tables of estimates, and return the figure with each table's axes and line."""
    figure, panels = canvas.panels(len(series)) if ax is None else (ax.figure, [ax] * len(series))
    is_overlaid = ax is not None and len(series) > 1
    drawn = {}
    for j, (panel, (name, table)) in enumerate(zip(panels, series.items(), strict=True)):
        aside = drawing.dodge(j, len(series), len(ticks)) if is_overlaid else 0.0
        x = np.arange(len(ticks)) + aside
        line = drawing.draw_series(panel, x, table, j if is_overlaid else 0)
        if is_overlaid:
            line.set_label(canvas.wrapped(name))
        else:
            panel.set_title(canvas.wrapped(name, 36), fontsize="medium")
        drawn[name] = panel, line
    drawing.label_panels(list(dict.fromkeys(panels)), ticks, xlabel, ylabel, ax is None)
    return figure, drawn
