"""The plot of a regularisation path."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ordstat import canvas
from ordstat.linear.definition import Definition
from ordstat.options import choose

if TYPE_CHECKING:
    from ordstat.linear.path import RegularizationPath

# More lines than this are slow to draw and show no more. The largest slopes are kept.
_MAX_LINES = 300


def plot_path(
    path: "RegularizationPath",
    definition: Definition,
    estimates: sparse.csr_array,
    has_loss: bool,
    which: str | None,
    ax: Any,
) -> Any:
    """Draw one panel or both, and return the figure."""
    if which is None and ax is None and has_loss:
        figure, (left, right) = canvas.panels(2)
        figure.set_figwidth(10)
        _draw_slopes(left, path.alphas, definition, estimates)
        _draw_loss(right, path, definition)
        return figure
    default = "loss" if has_loss else "slopes"
    which = choose("which", default if which is None else which, ("slopes", "loss"))
    figure, ax = canvas.axes(ax)
    if which == "loss":
        _draw_loss(ax, path, definition)
    else:
        _draw_slopes(ax, path.alphas, definition, estimates)
    return figure


def _draw_slopes(
    ax: Any, alphas: np.ndarray, definition: Definition, estimates: sparse.csr_array
) -> None:
    """Draw a line for each slope, with the columns of the largest ones named."""
    layout, units = definition.layout, definition.spec.penalty.units
    columns = np.append(layout.shared, np.repeat(layout.freed, layout.n_cuts)).astype(int)
    factors = np.ones(len(columns)) if units is None else units[columns]
    # The areas under the lines favour the columns that enter early.
    sizes = abs(estimates).sum(axis=0)[layout.blocks.slopes] * factors
    shown = np.argsort(-sizes, kind="stable")[: min(_MAX_LINES, np.count_nonzero(sizes))]
    lines = estimates[:, shown].toarray() * factors[shown]
    named = list(dict.fromkeys(columns[shown].tolist()))[: len(canvas.COLORS)]
    ax.axhline(0, **canvas.REFERENCE_LINE)
    ax.plot(alphas, lines[:, ~np.isin(columns[shown], named)], color="0.75", linewidth=0.6)
    for column, color in zip(named, canvas.COLORS, strict=False):
        first, *_ = ax.plot(alphas, lines[:, columns[shown] == column], color=color)
        first.set_label(canvas.wrapped(definition.names.columns[column]))
    if named:
        canvas.side_legend(ax)
    label = "Slope" if units is None else "Slope per standard deviation"
    canvas.open_frame(ax, xscale="log", xlabel="alpha", ylabel=label)


def _draw_loss(ax: Any, path: "RegularizationPath", definition: Definition) -> None:
    """Draw the held-out loss with a band of one standard error, and mark the chosen values."""
    alphas, loss, errors, color = path.alphas, path.cv_loss, path.cv_se, canvas.COLORS[0]
    ax.fill_between(alphas, loss - errors, loss + errors, color=color, alpha=0.2, linewidth=0)
    ax.plot(alphas, loss, color=color)
    ax.axvline(path.best_alpha, color="0.2", linewidth=1, label="best")
    if not np.isnan(errors).any():
        ax.axvline(path.best_1se_alpha, color="0.2", linewidth=1, linestyle="--", label="best_1se")
    canvas.side_legend(ax)
    # Overfitting at the path's end would otherwise flatten the part that matters.
    if loss.max() > 1.5 * loss[0]:
        ax.set_ylim(0.95 * np.nanmin([loss, loss - errors]), 1.5 * loss[0])
    label = "Held-out log loss" if definition.has_likelihood else "Held-out loss"
    canvas.open_frame(ax, xscale="log", xlabel="alpha", ylabel=label)
