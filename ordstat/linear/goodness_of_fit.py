"""Lipsitz's test and the ordinal Hosmer-Lemeshow test: their groups, forms and report."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.covariance.base import ModelBased
from ordstat.data.columns import label_text
from ordstat.distribution.grid import level_index
from ordstat.exceptions import CrossingWarning, NotAvailableError, SizeError, warn
from ordstat.inference.concordance import tied_ranks
from ordstat.inference.equal_slopes import REFITTED
from ordstat.inference.grouped_fit import GroupedFit
from ordstat.inference.hypotheses import ChiSquareTest
from ordstat.inference.reference import Reference
from ordstat.linear.curves import LinearCurves
from ordstat.linear.diagnostics import ordinal_scores
from ordstat.linear.refits import Refits
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.options import choose, whole_number
from ordstat.report import Summary, Table, count
from ordstat.threads import serial_blas

_MAX_GROUPS, _MAX_CELLS, _MAX_PRINTED_LEVELS = 100, 1_000, 8
# A cell whose expected count is below this joins its neighbour.
_THIN_CELL = 1.0
# A likelihood ratio holds its size from about this mean count in a cell.
_FILLED_CELL = 5


@dataclass(frozen=True, repr=False)
class GoodnessOfFitTest:
    """A test of a fit in groups of rows. A small p-value speaks against the model.

    Attributes
    ----------
    statistic, df, pvalue : float
        The p-value allows for the covariance and the form, so it need not be the chi-square's.
    n_groups : int
    observed, expected : DataFrame or None
        The weight of each level in each group, from the lowest predictions to the highest.
        Sampling weights have a mean of 1. They are None past 1,000 levels.
    notes : list of str
        Which form and distribution the test uses.
    """

    title: str
    statistic: float
    pvalue: float
    df: int
    n_groups: int
    notes: list[str]
    observed: Any = None
    expected: Any = None

    def summary(self) -> Summary:
        """Tabulate the test, and the counts if there are few levels.

        Returns
        -------
        Summary
            It renders as text, HTML, LaTeX, CSV, Markdown and Word.
        """
        test = {"statistic": self.statistic, "df": self.df, "pvalue": self.pvalue}
        tables = [Table.from_frame("", pd.DataFrame(test, [f"{self.n_groups} groups"]))]
        if self.observed is not None and self.observed.shape[1] <= _MAX_PRINTED_LEVELS:
            rows = []
            for group, observed in self.observed.iterrows():
                rows.append([f"Group {group}", *map(count, observed)])
                rows.append(["", *map("({:,.1f})".format, self.expected.loc[group])])
            header = ["", *map(label_text, self.observed.columns)]
            tables.append(Table("Observed (expected) counts, by level", header, rows))
        return Summary(self.title, tables, self.notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


@serial_blas()
def lipsitz_test(
    refits: Refits, reference: Reference, n_groups: int, kind: str | None
) -> GoodnessOfFitTest:
    """Test the groups' indicators as further columns."""
    kind = kind if kind is None else choose("kind", kind, ("lr", "score"))
    grouped = _grouped(refits, reference, n_groups, "Lipsitz's test")
    report, reason = partial(_report, "Lipsitz's test", refits, grouped), _why_not_classical(refits)
    if kind == "lr" and reason:
        raise NotAvailableError(f'kind="lr" is not valid, since {reason}. Use kind="score".')
    if kind is None and grouped.fit.problem.counts.mean() < _FILLED_CELL * grouped.n_groups:
        reason = reason or f"there are under {_FILLED_CELL} rows for each group and level"
    if kind != "score" and not reason:
        try:
            return report(grouped.ratio_test_of_shifts(), "This is the likelihood-ratio test.")
        except NotAvailableError:
            if kind == "lr":
                raise
            reason = "the model with the groups' indicators has no finite optimum"
    note = f"This is the score test, since {reason}." if kind is None else "This is the score test."
    return report(grouped.score_test_of_shifts(), note)


@serial_blas()
def hosmer_lemeshow_test(
    refits: Refits, reference: Reference, n_groups: int, form: str
) -> GoodnessOfFitTest:
    """Compare the observed and the expected table of group by level."""
    form = choose("form", form, ("adjusted", "classical"))
    grouped = _grouped(refits, reference, n_groups, "The Hosmer-Lemeshow test")
    report = partial(_report, "Ordinal Hosmer-Lemeshow test", refits, grouped)
    if (size := grouped.n_groups * len(grouped.fit.problem.counts)) > _MAX_CELLS:
        raise SizeError(
            f"The table of group by level has {size:,} cells; the limit is {_MAX_CELLS:,}. Use "
            "lipsitz_test, which takes any number of levels."
        )
    if form == "classical":
        if reason := _why_not_classical(refits):
            raise NotAvailableError(f'form="classical" is not valid, since {reason}. Leave it out.')
        return report(grouped.classical_pearson_test(), "The p-value is that of the chi-square.")
    cells = linalg.block_diag(*map(_merged_cells, grouped.counts[1]))
    notes = ["The p-value is from the statistic's own large-sample distribution."]
    if len(cells) < size:
        notes.append(
            f"Cells that expect under {_THIN_CELL:g} row joined a neighbouring level, which left "
            f"{len(cells):,} of {size:,}."
        )
    return report(grouped.pearson_test(cells), *notes)


def _why_not_classical(refits: Refits) -> str:
    if not isinstance(refits.estimator, ModelBased):
        return f"the fit has cov_type={refits.estimator.name!r}"
    return "the fit is bias-reduced" if refits.definition.spec.bias_reduction else ""


def _grouped(refits: Refits, reference: Reference, n_groups: int, purpose: str) -> GroupedFit:
    """Split the rows by their predictions into groups of about equal weight, never parting ties."""
    definition, n_groups = refits.definition, whole_number("n_groups", n_groups, 2)
    if n_groups > _MAX_GROUPS:
        raise SizeError(f"n_groups={n_groups:,} is past the limit of {_MAX_GROUPS}.")
    definition.require_likelihood(purpose)
    if definition.spec.penalty:
        raise NotAvailableError(
            f"{purpose} is not valid with a penalty (alpha > 0), which it would take for a lack "
            "of fit. Use plots.calibration on new rows."
        )
    definition.training_data.require_rows(purpose)
    if refits.estimates.crossing_rate:
        warn(REFITTED, CrossingWarning)
    fit = refits.exact_fit()
    if not fit.solution.converged:
        raise NotAvailableError(f"{purpose} needs the fit to have converged.")
    curves, blocks = definition.curves(fit.params, purpose), fit.problem.blocks
    assert isinstance(blocks, MemoryBlocks)
    scores = ordinal_scores(curves, blocks.whole)
    ranks = tied_ranks(scores)
    weights, values = np.bincount(ranks, blocks.whole.weights), np.empty(ranks.max() + 1)
    values[ranks] = scores
    # Tied rows go where the middle of their weight lies.
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    last = np.flatnonzero(np.diff(np.minimum(np.floor(n_groups * middles + 1e-9), n_groups - 1)))
    if not len(last):
        raise NotAvailableError(f"{purpose} needs predictions that differ between rows.")
    group_of = partial(_group_of, curves, (values[last] + values[last + 1]) / 2)
    return GroupedFit(fit, group_of, len(last) + 1, refits.estimator, reference)


def _group_of(curves: LinearCurves, edges: np.ndarray, block: Block) -> np.ndarray:
    return np.searchsorted(edges, ordinal_scores(curves, block))


def _merged_cells(expected: np.ndarray) -> np.ndarray:
    """Join the thinnest cell to its thinner neighbour until none is thin, and mark their levels."""
    cells = np.eye(len(expected))
    while len(cells) > 1 and (totals := cells @ expected).min() < _THIN_CELL:
        thinnest = totals.argmin()
        below, _, above = np.pad(totals, 1, constant_values=np.inf)[thinnest : thinnest + 3]
        cells[thinnest + (-1 if below < above else 1)] += cells[thinnest]
        cells = np.delete(cells, thinnest, axis=0)
    return cells


def _report(
    title: str, refits: Refits, grouped: GroupedFit, test: ChiSquareTest, *notes: str
) -> GoodnessOfFitTest:
    levels, lines = refits.definition.levels, list(notes)
    if not isinstance(refits.estimator, ModelBased):
        lines.append(f"It has Rao and Scott's correction: {refits.estimator.description}.")
    if refits.definition.end_categories:
        lines.append("Rows that an infinite slope fits exactly are left out.")
    index = pd.RangeIndex(1, grouped.n_groups + 1, name="group")
    counts = [] if grouped.has_many_levels else grouped.counts
    tables = (
        pd.DataFrame(levels.widen(each), index, level_index(levels.labels)) for each in counts
    )
    return GoodnessOfFitTest(title, *test, grouped.n_groups, lines, *tables)
