"""Predicted probabilities for rows, and their intervals."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.covariance.matrix import Covariance
from ordstat.data.levels import Levels
from ordstat.data.limits import MAX_CELLS
from ordstat.distribution.grid import level_index
from ordstat.exceptions import CrossingWarning, NotEstimableWarning, SizeError, warn
from ordstat.inference.reference import Reference
from ordstat.margins.curves import Curves
from ordstat.margins.estimability import Estimability
from ordstat.margins.figures import SeparateFigures
from ordstat.margins.scales import LogitScale
from ordstat.margins.table import MarginsTable
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.prediction import present
from ordstat.threads import row_slices, serial_blas, thread_map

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
    if block.n_rows * curves.n_levels > MAX_CELLS:
        raise SizeError(
            f"Probabilities of {curves.n_levels:,} levels for {block.n_rows:,} rows take "
            f"{block.n_rows * curves.n_levels * 8 / 1e9:,.0f} GB; the limit is {MAX_CELLS:,} "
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

    slices = row_slices(block.n_rows, len(block.exog) + 4 * curves.n_levels)
    if crossed := sum(thread_map(on_rows, slices)):
        warn(
            f"The cumulative curves cross in {crossed:,} of {block.n_rows:,} rows. Their negative "
            "probabilities were set to 0, and the rest rescaled to sum to 1.",
            CrossingWarning,
        )
    return out


def with_errors(
    levels: Levels,
    table: np.ndarray,
    errors: np.ndarray,
    which: str,
    index: Any,
    reference: Reference,
    notes: Sequence[str],
) -> Prediction:
    """Present the fitted levels' probabilities, and the errors of `which`, over every level."""
    predicted = present(table, which, levels, index)
    if which == "prob":
        if (is_zero := table < 1e-8).any():
            # A level between likely ones has no probability only where a constraint or a repair
            # has put it at 0, and the delta method does not hold there.
            below = np.cumsum(table, axis=1)
            errors = np.where(is_zero & (np.minimum(below, 1 - below) > 1e-4), np.nan, errors)
        errors = levels.widen(errors)
    else:  # An empty level's cumulative probability is that of the level below it.
        errors = np.column_stack([0 * errors[:, 0], errors])[:, np.cumsum(levels.counts > 0)]
    return MarginsTable(
        SeparateFigures(np.ravel(predicted), np.ravel(0 * predicted + errors), reference),
        pd.RangeIndex(len(table)) if index is None else index,
        level_index(levels.labels).rename("level"),
        "Predicted probabilities",
        "probability",
        notes,
        LogitScale(),
        True,
        index is not None,
    )


@serial_blas()
def get_prediction(
    curves: Curves,
    covariance: Covariance,
    reference: Reference,
    levels: Levels,
    which: str,
    block: Block,
    index: pd.Index | None,
) -> Prediction:
    """Return level or cumulative probabilities with their standard errors."""
    root, (sides, notes) = covariance.full_root(), check_rows(curves.estimability, block)
    table = probabilities(curves, block, sides)
    errors_of = partial(curves.errors, root, which == "cumprob")
    errors = MemoryBlocks(block).collect(errors_of, 4 * len(root) + curves.width).T
    if sides is not None:
        errors[sides != 0] = np.nan
    return with_errors(levels, table, errors, which, index, reference, [*curves.notes, *notes])
