"""The ways in which a design's columns sort the rows into categories."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.estimation.column_moments import ColumnMoments


class Cells(NamedTuple):
    """Categories that each have a parameter, and of which every row is in exactly one.

    They are those of a term, the cells of an interaction, or dummies that the caller made.

    Attributes
    ----------
    factors : tuple of str
        The term's. Dummies have none, and their first cell is the rows in which all are zero.
    labels : list of tuple
        Each cell's category in each factor.
    coding : ndarray
        A row for each cell: a one, and then its values in `columns`.
    """

    term: str
    factors: tuple[str, ...]
    labels: list[tuple]
    columns: np.ndarray
    coding: np.ndarray

    def totals(self, sums: np.ndarray) -> np.ndarray:
        """Return each cell's total, from the total over all rows and those times each column."""
        return np.linalg.solve(self.coding.T, sums[np.append(0, self.columns + 1)])

    def shares(self, moments: ColumnMoments) -> np.ndarray:
        """Return each cell's share of the total weight."""
        return self.totals(np.append(1, moments.mean))

    def taking(self, values: np.ndarray) -> np.ndarray:
        """Return the intercept and loadings of the combination that has these values by cell."""
        return np.linalg.solve(self.coding, values)

    def label(self, design: Design, cell: int) -> str:
        """Write a cell out, as in "state = Wyoming"."""
        if self.factors:
            pairs = zip(self.factors, self.labels[cell], strict=True)
            return " and ".join(f"{factor} = {label_text(label)}" for factor, label in pairs)
        first, last = (design.names[column] for column in self.columns[[0, -1]])
        if cell:
            return f"{design.names[self.columns[cell - 1]]} = 1"
        return f"{first} = 0" if first == last else f"{first} to {last} all 0"


def categorical_cells(design: Design) -> list[Cells]:
    """Return the terms made of categories alone, in which each cell has a parameter of its own."""
    categorical = {n for n, f in design.factors.items() if f.categories and not f.monotone}
    if not categorical:
        return []
    factors_of = [tuple(name for name, _ in recipe) for recipe in design.recipes]
    found = []
    for term, own in design.columns_of_terms().items():
        factors = max((factors_of[column] for column in own), key=len)
        if not categorical.issuperset(factors):
            continue
        categories = [design.factors[name].categories or [] for name in factors]
        columns = [j for j, names in enumerate(factors_of) if set(names) <= set(factors)]
        shape = [len(each) for each in categories]
        if len(columns) + 1 == math.prod(shape):
            codes = dict(zip(factors, np.indices(shape).reshape(len(shape), -1), strict=True))
            coding = [np.ones(len(columns) + 1), *(design.column(j, codes) for j in columns)]
            labels = list(itertools.product(*categories))
            found.append(Cells(term, factors, labels, np.array(columns), np.transpose(coding)))
    return found


def all_cells(design: Design, moments: ColumnMoments) -> list[Cells]:
    """Return those, and each run of other 0/1 columns of which no row has two."""
    found = categorical_cells(design)
    taken = {column for each in found for column in each.columns}
    runs: list[list[int]] = []
    for column in np.flatnonzero(moments.is_dummy).tolist():
        if column in taken:
            continue
        if runs and runs[-1][-1] == column - 1 and _is_exclusive(moments, runs[-1], column):
            runs[-1].append(column)
        else:
            runs.append([column])
    for run in runs:
        coding = np.eye(len(run) + 1)
        coding[:, 0] = 1
        found.append(Cells(design.terms[run[0]], (), [], np.array(run), coding))
    return found


def _is_exclusive(moments: ColumnMoments, others: list[int], column: int) -> bool:
    covariance = moments.root[:, others].sum(axis=1) @ moments.root[:, column]
    both = covariance + moments.mean[others].sum() * moments.mean[column]
    return bool(abs(both) < 1e-9 * moments.mean[column])
