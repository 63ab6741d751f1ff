"""Predicted probabilities for rows, and their intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat import report
from ordstat.covariance.matrix import Covariance
from ordstat.data.columns import label_text
from ordstat.data.levels import Levels
from ordstat.data.limits import MAX_CELLS
from ordstat.exceptions import CrossingWarning, NotEstimableWarning, SizeError, warn
from ordstat.inference.reference import Reference
from ordstat.margins.curves import Curves
from ordstat.margins.estimability import Estimability
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.prediction import present
from ordstat.threads import row_slices, serial_blas, thread_map


@dataclass(frozen=True, repr=False)
class Prediction:
    """Probabilities with delta-method standard errors.

    A probability that is not estimable is NaN. One that an infinite slope or a constraint puts
    at 0 or 1 has no standard error and no interval.

    Attributes
    ----------
    predicted, se : DataFrame or ndarray
        A row for each case and a column for each level.
    """

    predicted: Any
    se: Any
    _labels: list
    _reference: Reference = Reference()
    _notes: Sequence[str] = ()

    def conf_int(self, alpha: float = 0.05) -> tuple[Any, Any]:
        """Return intervals that are symmetric on the logit scale, and so stay inside [0, 1].

        Parameters
        ----------
        alpha : float, default 0.05
            Each interval covers ``1 - alpha``.

        Returns
        -------
        lower, upper : DataFrame or ndarray
            The limits, each in the shape of `predicted`.
        """
        p, reach = np.asarray(self.predicted), self._reference.critical_value(alpha) * self.se
        reach, limits = np.asarray(reach), []
        for side in (-1, 1):
            with np.errstate(all="ignore"):
                limit = special.expit(special.logit(p) + side * reach / (p * (1 - p)))
            # A probability can round to 0 or 1 and still have an error.
            limit = np.where(p * (1 - p) > 0, limit, p + side * reach)
            limit = np.where(reach > 0, np.nextafter(limit, side * np.inf), limit)
            limits.append(0 * self.predicted + limit.clip(0, 1))
        return limits[0], limits[1]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the figures with a row for each case and level.

        Parameters
        ----------
        alpha : float, default 0.05
            Each interval covers ``1 - alpha``.

        Returns
        -------
        DataFrame
            With the columns ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        cases = pd.DataFrame(self.predicted).index
        n_levels = len(self._labels)
        keys = [cases.get_level_values(j).repeat(n_levels) for j in range(cases.nlevels)]
        keys.append(pd.Index(self._labels * len(cases), name="level", tupleize_cols=False))
        figures = map(np.ravel, (self.predicted, self.se, *self.conf_int(alpha)))
        columns = dict(zip(("predicted", "se", "ci_lower", "ci_upper"), figures, strict=True))
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays(keys))

    def summary(self, alpha: float = 0.05) -> report.Summary:
        """Return a table for each case.

        Parameters
        ----------
        alpha : float, default 0.05
            Each interval covers ``1 - alpha``.

        Returns
        -------
        Summary
            It renders as text, HTML, LaTeX and CSV.
        """
        frame, n_levels = self.summary_frame(alpha), len(self._labels)
        frame.columns = ["probability", "std err", *report.limit_headings(alpha)]
        tables, labels = [], [label_text(label) for label in self._labels]
        for first in range(0, len(frame), n_levels):
            case = zip(frame.index.names[:-1], frame.index[first], strict=False)
            title = ", ".join(f"{name or 'row'} = {label_text(value)}" for name, value in case)
            rows = frame.iloc[first : first + n_levels].set_axis(labels)
            tables.append(report.Table.from_frame(title, rows))
        return report.Summary("Predicted probabilities", tables, self._notes)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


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
    return Prediction(predicted, 0 * predicted + errors, levels.labels, reference, notes)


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
