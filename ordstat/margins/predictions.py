"""Predictions for rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ordstat.distribution import statistics
from ordstat.distribution.target import Target
from ordstat.exceptions import CrossingWarning, NotEstimableWarning, SizeError, warn
from ordstat.limits import MAX_TABLE_CELLS
from ordstat.linalg.columns import row_width
from ordstat.margins.curves import Curves
from ordstat.margins.estimability import Estimability
from ordstat.margins.measures import Cumulative
from ordstat.margins.table import MarginsTable
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.threads import thread_map

Prediction = MarginsTable  # as older pickles name it


def check_rows(estimability: Estimability, block: Block) -> tuple[np.ndarray | None, list[str]]:
    """Return the rows' `Estimability.sides`, and warn of any that is not estimable in a note."""
    sides = estimability.sides(block)
    if sides is None or not len(unknown := np.flatnonzero(np.isnan(sides))):
        return sides, []
    note = (
        f"{len(unknown):,} of {block.n_rows:,} rows are not estimable, and are NaN: "
        f"{estimability.describe(block.rows(unknown))}."
    )
    warn(note, NotEstimableWarning)
    return sides, [note]


def probabilities(curves: Curves, block: Block, sides: np.ndarray | None) -> np.ndarray:
    """Return the fitted levels' probabilities, with a row for each of the block's."""
    if block.n_rows * curves.n_levels > MAX_TABLE_CELLS:
        raise SizeError(
            f"Probabilities of {curves.n_levels:,} levels for {block.n_rows:,} rows take "
            f"{block.n_rows * curves.n_levels * 8 / 1e9:,.1f} GB; the limit is {MAX_TABLE_CELLS:,} "
            'cells. Pass fewer rows, or which="median".'
        )
    return fill(curves, block, sides, np.empty((block.n_rows, curves.n_levels), order="F"))


def fill(
    curves: Curves,
    block: Block,
    sides: np.ndarray | None,
    out: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """Write a `statistic` of each row's probabilities into `out`, and warn of repairs."""

    def on_rows(rows: slice) -> int:
        with np.errstate(all="ignore"):
            table, crossed = curves.probabilities(block.rows(rows))
        if sides is not None:
            special_rows = np.flatnonzero(sides[rows])
            side = sides[rows][special_rows]
            table[:, special_rows] *= 0 * side
            table[np.where(side > 0, -1, 0), special_rows] += 1
        out[rows] = statistic(table.T)
        return crossed

    slices = block.slices(row_width(block.exog) + 4 * curves.n_levels)
    if crossed := sum(thread_map(on_rows, slices)):
        warn(
            f"The cumulative curves cross in {crossed:,} of {block.n_rows:,} rows. Their negative "
            "probabilities were set to 0, and the rest rescaled to sum to 1.",
            CrossingWarning,
        )
    return out


def row_figures(
    curves: Curves, target: Target, block: Block, sides: np.ndarray | None
) -> np.ndarray:
    """Return what `Target.of_probabilities` would, without a table of rows by many levels."""
    if target.is_by_level:
        return target.of_probabilities(probabilities(curves, block, sides))
    if not curves.has_many_cuts:
        out = np.empty((block.n_rows, target.size), float if target.q is None else np.intp)
        return fill(curves, block, sides, out, target.of_probabilities)
    if target.q is None:
        figures = Cumulative.of(curves, target).by_row(block).T
    else:
        searches = (partial(_search, curves, q) for q in target.q)
        figures = np.column_stack([MemoryBlocks(block).collect(each) for each in searches])
    if sides is not None:
        ends = np.zeros((3, curves.n_levels))
        ends[0, 0], ends[1, -1], ends[2] = 1, 1, np.nan
        kinds = np.where(np.isnan(sides), 2, sides > 0)
        figures[sides != 0] = target.of_probabilities(ends)[kinds[sides != 0]]
    return figures


def _search(curves: Curves, q: float, block: Block) -> np.ndarray:
    """Find each row's quantile by bisection, trying a cut point of its own at each step."""
    at_zero, points = curves.with_cuts(np.zeros(1)), curves.cut_points
    offset = 0.0 if block.offset is None else block.offset
    passed = np.zeros(block.n_rows, np.intp)
    for power in reversed(range(len(points).bit_length())):
        trial = passed + 2**power
        moved = block._replace(offset=offset - points.take(trial - 1, mode="clip"))
        cumulative = at_zero.cumulative(moved)[0]
        is_passed = (cumulative <= q * (1 - statistics.ROUNDING)) & (trial <= len(points))
        np.copyto(passed, trial, where=is_passed)
    return np.where(np.isnan(cumulative), -1, passed)
