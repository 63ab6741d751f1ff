"""Predictions for rows, and their intervals."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat import report
from ordstat.data.columns import label_text, read_numbers, refuse_infinite
from ordstat.data.design import MAX_CELLS
from ordstat.data.table import Table, is_dask
from ordstat.distribution import statistics
from ordstat.exceptions import CrossingWarning, SizeError, warn
from ordstat.inference.covariance import Covariance
from ordstat.inference.curves import Curves
from ordstat.linear.definition import Definition
from ordstat.linear.specify import training_block
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.options import choose, critical_value, import_extra
from ordstat.prediction import OUTPUTS, present
from ordstat.threads import row_slices, serial_blas, thread_map

_SUMMARIES: dict[str, Any] = {
    "label": statistics.mode,
    "mode": statistics.mode,
    "median": partial(statistics.quantile, q=0.5),
}


def read_rows(
    definition: Definition, exog: Any, offset: Any = None, exog_scale: Any = None
) -> tuple[Block, pd.Index | None]:
    """Return new rows, or the training rows, with the index that their results get."""
    sample = definition.sample
    if exog is None:
        if offset is not None or exog_scale is not None:
            raise ValueError("offset and exog_scale describe new rows, so pass exog too.")
        purpose = "Prediction without exog"
        return training_block(sample, purpose), sample.require_rows(purpose).index
    table = sample.new_table(exog)
    block = Block(sample.design.transform(table).T)
    if definition.layout.scale:
        design = sample.designs["scale"]
        if (
            exog_scale is None
            and sample.formula is None
            and not all(v in table for v in design.variables)
        ):
            raise ValueError("The model has scale terms, so new rows need exog_scale.")
        rows = (
            table
            if exog_scale is None
            else Table(table.align("exog_scale", exog_scale), "exog_scale")
        )
        block = block._replace(scale=design.transform(rows).T)
    elif exog_scale is not None and "scale" not in sample.designs:
        raise ValueError("exog_scale was given, but the model has no scale terms.")
    if offset is None and "offset" in sample.extra_names:
        offset = sample.extra_names["offset"]
        if offset is None:
            raise ValueError("The model has an offset, so new rows need one: pass offset= (or 0).")
    if offset is not None:
        is_one_number = np.ndim(offset) == 0 and not isinstance(offset, str)
        given = np.full(table.n_rows, offset) if is_one_number else table.align("offset", offset)
        values = read_numbers("offset", given)
        refuse_infinite("offset", values)
        block = block._replace(offset=values)
    return block, table.output_index


@serial_blas()
def predict(
    definition: Definition,
    params: np.ndarray,
    exog: Any,
    which: str | None,
    offset: Any = None,
    exog_scale: Any = None,
) -> Any:
    """Return the prediction that `which` names."""
    default = "prob" if definition.spec.is_likelihood else "label"
    which = default if which is None else choose("which", which, (*OUTPUTS, "linpred"))
    if which not in ("label", "linpred"):
        definition.require_likelihood(f"which={which!r}")
    partitions = definition.sample.partitions
    if is_dask(exog) or (exog is None and partitions is not None):
        portable = definition.without_rows()
        function = partial(predict, portable, params, which=which, offset=offset)
        frame = exog if partitions is None or exog is not None else partitions.frame
        return import_extra("ordstat.partitioned", "dask").map_rows(function, frame)
    block, index = read_rows(definition, exog, offset, exog_scale)
    curves, levels = definition.curves(params), definition.levels
    if which == "linpred":
        location = curves.location(block)
        if not curves.layout.freed:
            return location[0] if index is None else pd.Series(location[0], index)
        return location.T if index is None else pd.DataFrame(location.T, index, levels.cut_names)
    if which in _SUMMARIES:
        return levels.decode(label_codes(definition, params, block, which), index)
    return present(probabilities(curves, block), which, levels, index)


def label_codes(definition: Definition, params: np.ndarray, block: Block, which: str) -> np.ndarray:
    """Return each row's "label" or "median" as a position among the fitted levels, or -1."""
    curves = definition.curves(params)
    if not definition.spec.is_likelihood:
        return MemoryBlocks(block).collect(partial(_cuts_passed, curves), curves.layout.n_cuts)
    return _fill(curves, block, np.empty(block.n_rows, np.intp), which)


def _cuts_passed(curves: Curves, block: Block) -> np.ndarray:
    t = curves.predictor(block).t
    return np.where(np.isnan(t[0]), -1, (t < 0).sum(axis=0))


def probabilities(curves: Curves, block: Block) -> np.ndarray:
    """Return the fitted levels' probabilities, with a row for each of the block's."""
    n_levels = curves.layout.n_cuts + 1
    if block.n_rows * n_levels > MAX_CELLS:
        raise SizeError(
            f"Probabilities of {n_levels:,} levels for {block.n_rows:,} rows take "
            f"{block.n_rows * n_levels * 8 / 1e9:,.0f} GB; the limit is {MAX_CELLS:,} cells. Pass "
            'fewer rows, or which="median".'
        )
    return _fill(curves, block, np.empty((block.n_rows, n_levels), order="F"), None)


def _fill(curves: Curves, block: Block, out: np.ndarray, summary: str | None) -> np.ndarray:
    def fill(rows: slice) -> int:
        with np.errstate(all="ignore"):
            table, crossed = curves.probabilities(block.rows(rows))
        out[rows] = table.T if summary is None else _SUMMARIES[summary](table.T)
        return crossed

    slices = row_slices(block.n_rows, len(block.exog) + 4 * curves.layout.n_cuts)
    if crossed := sum(thread_map(fill, slices)):
        warn(
            f"The cumulative curves cross in {crossed:,} of {block.n_rows:,} rows. Their negative "
            "probabilities were set to 0, and the rest rescaled to sum to 1.",
            CrossingWarning,
        )
    return out


@dataclass(frozen=True, repr=False)
class Prediction:
    """Probabilities with delta-method standard errors.

    Attributes
    ----------
    predicted, se : DataFrame or ndarray
        A row for each case and a column for each level.
    """

    predicted: Any
    se: Any
    _labels: list

    def conf_int(self, alpha: float = 0.05) -> tuple[Any, Any]:
        """Return the lower and the upper limits, each in the shape of `predicted`.

        They are symmetric on the logit scale, so they stay inside [0, 1].
        """
        p, se = np.asarray(self.predicted), np.asarray(self.se)
        critical = critical_value(alpha)
        with np.errstate(all="ignore"):
            reach = np.where(p * (1 - p) > 0, critical * se / (p * (1 - p)), 0)
            limits = [special.expit(special.logit(p) + side * reach) for side in (-1, 1)]
        lower, upper = (0 * self.predicted + limit for limit in limits)
        return lower, upper

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``predicted``, ``se``, ``ci_lower`` and ``ci_upper`` by case and level."""
        cases = pd.DataFrame(self.predicted).index
        n_levels = len(self._labels)
        keys = [cases.get_level_values(j).repeat(n_levels) for j in range(cases.nlevels)]
        keys.append(pd.Index(self._labels * len(cases), name="level", tupleize_cols=False))
        figures = map(np.ravel, (self.predicted, self.se, *self.conf_int(alpha)))
        columns = dict(zip(("predicted", "se", "ci_lower", "ci_upper"), figures, strict=True))
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays(keys))

    def summary(self, alpha: float = 0.05) -> report.Summary:
        """Return a table for each case, as text, HTML, LaTeX or CSV."""
        frame, n_levels = self.summary_frame(alpha), len(self._labels)
        frame.columns = ["probability", "std err", *report.limit_headings(alpha)]
        tables, labels = [], [label_text(label) for label in self._labels]
        for first in range(0, len(frame), n_levels):
            case = zip(frame.index.names[:-1], frame.index[first], strict=False)
            title = ", ".join(f"{name or 'row'} = {label_text(value)}" for name, value in case)
            rows = frame.iloc[first : first + n_levels].set_axis(labels)
            tables.append(report.Table.from_frame(title, rows))
        return report.Summary("Predicted probabilities", tables)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def with_errors(
    definition: Definition, table: np.ndarray, errors: np.ndarray, which: str, index: Any
) -> Prediction:
    """Present the fitted levels' probabilities, and the errors of `which`, over every level."""
    levels = definition.levels
    predicted = present(table, which, levels, index)
    if which == "prob":
        errors = levels.widen(errors)
    else:  # An empty level's cumulative probability is that of the level below it.
        below = np.cumsum(levels.counts > 0)
        errors = np.column_stack([0 * errors[:, 0], errors])[:, below]
    return Prediction(predicted, 0 * predicted + errors, levels.labels)


@serial_blas()
def get_prediction(
    definition: Definition,
    params: np.ndarray,
    covariance: Covariance,
    which: str,
    block: Block,
    index: pd.Index | None,
) -> Prediction:
    """Return level or cumulative probabilities with their standard errors."""
    curves, root = definition.curves(params), covariance.full_root()
    table = probabilities(curves, block)
    errors = MemoryBlocks(block).collect(
        partial(curves.errors, root, which == "cumprob"), 4 * len(root)
    )
    return with_errors(definition, table, errors.T, which, index)
