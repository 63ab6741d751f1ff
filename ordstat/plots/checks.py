"""Checks on a fit: whether its probabilities come true, and how Adam reached it."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat import canvas
from ordstat.data.columns import label_text
from ordstat.data.levels import order_labels
from ordstat.exceptions import NotAvailableError
from ordstat.options import choose, whole_number
from ordstat.plots import fits
from ordstat.results.parametric import ParametricResults


def calibration(
    result: fits.Forecaster,
    endog: Any = None,
    exog: Any = None,
    *,
    which: str = "cumprob",
    bins: int = 10,
    offset: Any = None,
    exog_scale: Any = None,
    ax: Any = None,
) -> Any:
    """Plot observed shares against predicted probabilities. A good fit follows the diagonal.

    For each level, the rows are sorted by their prediction and put in bins of equal weight.
    Of more than 12 levels, evenly spaced ones are drawn.

    Parameters
    ----------
    result : GeneralizedOrdinalResults, PooledResults or NeuralOrdinalResults
        A fit with probabilities.
    endog, exog : array_like, optional
        The labels and predictors of new rows, which count equally; those with a missing value
        are left out. By default the training rows, with their weights.
    which : {"cumprob", "prob"}
        Check ``P(y <= level)`` or ``P(y = level)``.
    bins : int, default 10
        The number of points for each level.
    offset, exog_scale : array_like, optional
        For new rows, as in ``result.predict``.
    ax : Axes, optional
        To draw on; by default a new figure's.

    Returns
    -------
    Figure
        The one that was drawn on.
    """
    fits.require_results(result, fits.Forecaster)
    is_cumulative = choose("which", which, ("cumprob", "prob")) == "cumprob"
    bins, levels = whole_number("bins", bins), result.levels
    given = {"offset": offset, "exog_scale": exog_scale}
    rows = {name: value for name, value in given.items() if value is not None}
    # Each imputation has training rows of its own, and new rows get the pooled prediction.
    sources = fits.single_fits(result) if exog is None else [result]
    forecasts = (_forecasts(fit, endog, exog, which, rows) for fit in sources)
    predicted, truth, weights = map(np.concatenate, zip(*forecasts, strict=True))
    candidates = levels.fitted[:-1] if is_cumulative else levels.fitted
    shown = candidates[canvas.spaced(len(candidates))]
    figure, ax = canvas.axes(ax)
    colors, top = canvas.level_colors(len(levels)), 0.0
    for place, level in enumerate(shown):
        happened = truth <= level if is_cumulative else truth == level
        points = _binned(predicted[:, level], happened, weights, bins)
        label = canvas.wrapped("≤ " * is_cumulative + label_text(levels.labels[level]))
        marker = canvas.MARKERS[place % len(canvas.MARKERS)]
        ax.plot(*points, color=colors[level], marker=marker, markersize=4, lw=1.1, label=label)
        top = max(top, points.max())
    ax.axline((0, 0), slope=1, **canvas.REFERENCE_LINE)
    limits = (-0.02 * top, min(1.06 * top, 1.02))
    ax.set(xlim=limits, ylim=limits)
    canvas.open_frame(ax, xlabel="Predicted probability", ylabel="Observed share")
    canvas.side_legend(
        ax, canvas.legend_title(result.model.endog_names, len(shown), len(candidates))
    )
    return figure


def _forecasts(
    result: Any, endog: Any, exog: Any, which: str, rows: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the complete rows' probabilities, their levels' positions and their weights."""
    if (endog is None) != (exog is None):
        raise ValueError("Pass both endog and exog for new rows, or neither for the training rows.")
    if exog is None:
        training = result.training_data.require_rows("Calibration without endog and exog")
        truth, weights = result.levels.fitted[training.response], training.weights
        predicted = np.asarray(result.predict(which=which, **rows))
        return predicted, truth, np.ones(len(truth)) if weights is None else weights
    table = result.training_data.new_table(exog)
    truth = order_labels("endog", table.align("endog", endog), result.levels.labels)[0].codes
    predicted = np.asarray(result.predict(exog, which, **rows))
    complete = (truth >= 0) & pd.notna(predicted[:, 0])
    if not complete.any():
        raise ValueError("Every row of endog and exog has a missing value.")
    return predicted[complete], truth[complete], np.ones(complete.sum())


def _binned(
    predicted: np.ndarray, happened: np.ndarray, weights: np.ndarray, bins: int
) -> np.ndarray:
    """Return the bins' mean predictions and observed shares. Equal predictions share a bin."""
    order = np.argsort(predicted)
    below = np.cumsum(weights[order])
    edges = predicted[order[np.searchsorted(below, below[-1] * np.arange(1, bins) / bins)]]
    which_bin = np.searchsorted(edges, predicted)
    totals = np.array([np.bincount(which_bin, weights * each) for each in (predicted, happened, 1)])
    totals = totals[:, totals[2] > 0]
    return totals[:2] / totals[2]


def adam_path(result: ParametricResults, *, ax: Any = None) -> Any:
    """Plot how far the objective stood above the fit's own after each of Adam's steps.

    The scale is logarithmic, except near 0. The legend says whether the fit converged, since
    the path of one that did not also ends at 0. Draw several fits on one `ax` to compare them.

    Parameters
    ----------
    result : GeneralizedOrdinalResults
        A fit with ``method="adam"``.
    ax : Axes, optional
        To draw on; by default a new figure's.

    Returns
    -------
    Figure
        The one that was drawn on.
    """
    fits.require_results(result, ParametricResults)
    if (method := result.mle_settings["optimizer"]) != "adam":
        raise NotAvailableError(f'This fit used {method}, not Adam. Fit with method="adam".')
    history = result.mle_retvals["history"]
    figure, ax = canvas.axes(ax)
    verdict = "converged" if result.converged else "NOT converged"
    ax.plot(
        np.arange(1, len(history) + 1),
        np.maximum(history - result.objective, 0),
        color=canvas.COLORS[len(ax.lines) % len(canvas.COLORS)],
        marker="o",
        markersize=4,
        markevery=[-1],
        clip_on=False,
        label=f"{verdict} at {result.objective:.8g}",
    )
    gaps = np.concatenate([line.get_ydata() for line in ax.lines])
    smallest = max(gaps[gaps > 0].min(initial=1), 1e-12 * gaps.max(initial=0))
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)), linscale=0.5)
    ax.set_ylim(0, 2 * gaps.max(initial=1))
    ax.xaxis.get_major_locator().set_params(integer=True)
    canvas.open_frame(ax, xlabel="Adam's step", ylabel="Objective above its final value")
    ax.legend(frameon=False)
    return figure
