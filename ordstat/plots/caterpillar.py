"""The groups' estimated random effects, in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ordstat import canvas
from ordstat.mixed.results import MixedOrdinalResults
from ordstat.options import critical_value
from ordstat.plots import fits

_MAX_NAMED = 30
# Past this many groups, their bars merge, so evenly spaced ranks are drawn.
_MAX_DRAWN = 1_000


def caterpillar(
    result: MixedOrdinalResults,
    group: str | None = None,
    effects: str | Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot each group's conditional mode with its interval, from the lowest to the highest.

    Up to 30 groups are named. Of more than 1,000, so many evenly spaced ranks are drawn.

    Parameters
    ----------
    result : MixedOrdinalResults
        A fit that still has its data.
    group : str, optional
        The grouping factor; by default the one with the fewest groups.
    effects : str or list of str, optional
        Some of its effects; by default all. The first decides the order of the groups.
    alpha : float, default 0.05
        The intervals cover ``1 - alpha``, each on its own, given the parameters.
    ax : Axes, optional
        To draw one effect on. By default each gets a panel of a new figure.

    Returns
    -------
    Figure
        The one that was drawn on.
    """
    if not isinstance(result, MixedOrdinalResults):
        raise TypeError(
            "This plot needs the results of MixedOrdinalModel, as its fit() returns them, not "
            f"{type(result).__name__}."
        )
    every = result.random_effects
    group = fits.select("group", list(every)[-1] if group is None else group, list(every))[0]
    modes, reach = every[group], critical_value(alpha) * result.random_effects_se[group]
    names = fits.select("effects", list(modes) if effects is None else effects, list(modes))
    if ax is not None and len(names) > 1:
        raise ValueError(f"One ax takes one effect. Choose it, as with effects={names[0]!r}.")
    figure, panels = canvas.panels(len(names)) if ax is None else (ax.figure, [ax])
    ranks = np.array(canvas.spaced(len(modes), _MAX_DRAWN))
    order = np.argsort(modes[names[0]].to_numpy(), kind="stable")[ranks]
    is_named = len(modes) <= _MAX_NAMED
    if ax is None and is_named:
        figure.set_figheight(max(figure.get_figheight(), 1 + 0.17 * len(modes)))
    for panel, name in zip(panels, names, strict=True):
        centres, half = modes[name].to_numpy()[order], reach[name].to_numpy()[order]
        bars = {"color": canvas.COLORS[0], "alpha": 1 if is_named else 0.35, "linewidth": 1}
        panel.hlines(ranks + 1, centres - half, centres + half, **bars)
        panel.plot(
            centres, ranks + 1, "o", color=canvas.COLORS[0], markersize=4 if is_named else 1.5
        )
        panel.axvline(0, **canvas.REFERENCE_LINE)
        if is_named:
            labels = [each if isinstance(each, tuple) else [each] for each in modes.index[order]]
            panel.set_yticks(ranks + 1, [":".join(map(canvas.plain, each)) for each in labels])
        ylabel = canvas.plain(group) + ("" if is_named else ", by rank")
        canvas.open_frame(panel, xlabel=canvas.wrapped(name), ylabel=ylabel)
    return figure
