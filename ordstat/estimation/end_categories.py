"""Categories whose rows all lie at the top level, or all at the bottom.

The likelihood's supremum gives such a category an infinite slope and its rows probability 1.
Everything else is what the remaining rows give. Finding them takes only counting.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.estimation.column_moments import measure_moments
from ordstat.estimation.problem import Problem
from ordstat.linalg.products import inner
from ordstat.objective.blocks import Block, Blocks

# Sums over the rows cannot tell a share this small from none. Counting then decides.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class EndCategory:
    """A set of rows, marked by ``intercept + loadings @ exog[columns] == 1``.

    Attributes
    ----------
    name, term : str
        Of its parameter.
    label : str
        Such as "state = Wyoming".
    slope_sign : int
        1 or -1, the sign of that parameter if the rows lie at the top level.
    side : int
        1 for the top level, and -1 for the bottom.
    depth : int
        How many rounds of other categories had to go before this one lay at an end.
    new_base : str or None
        The category that takes its place, if it was its factor's base.
    """

    name: str
    term: str
    label: str
    intercept: float
    columns: np.ndarray
    loadings: np.ndarray
    slope_sign: int = 1
    side: int = 0
    n_rows: int = 0
    depth: int = 0
    new_base: str | None = None

    @property
    def description(self) -> str:
        """A sentence for a warning or a summary."""
        rows = "its one row lies" if self.n_rows == 1 else f"all its {self.n_rows:,} rows lie"
        text = f"{self.label}: {rows} at the {'top' if self.side > 0 else 'bottom'} level"
        if self.new_base is not None:
            return f"{text}, so {self.new_base} is the base instead"
        return (
            f"{text}, so the other estimates are relative to the rest" if self.intercept else text
        )

    @property
    def slope(self) -> float:
        """The reported parameter."""
        return self.slope_sign * self.side * np.inf

    def indicator(self, exog: np.ndarray) -> np.ndarray:
        """Return 1 for its rows and 0 for the other training rows."""
        return (self.intercept + self.loadings @ exog[self.columns]).round(9)


class Cells(NamedTuple):
    """The categories of a term, or the cells of an interaction of categories.

    `coding` has a row for each: a one, and then its values in `columns`.
    """

    term: str
    factors: tuple[str, ...]
    labels: list[tuple]
    columns: np.ndarray
    coding: np.ndarray

    def totals(self, sums: np.ndarray) -> np.ndarray:
        """Return each cell's total, from the total over all rows and those times each column."""
        return np.linalg.solve(self.coding.T, sums[np.append(0, self.columns + 1)])

    def shares(self, problem: Problem) -> np.ndarray:
        """Return each cell's share of the total weight."""
        return self.totals(np.append(1, problem.moments.exog.mean))

    def category(self, design: Design, cell: int) -> EndCategory:
        """Describe one cell."""
        is_cell = np.arange(len(self.coding)) == cell
        intercept, *loadings = np.linalg.solve(self.coding, is_cell).round(12)
        used, texts = np.flatnonzero(loadings), map(label_text, self.labels[cell])
        pairs = list(zip(self.factors, texts, strict=True))
        name = ":".join(f"{factor}[T.{text}]" for factor, text in pairs)
        if len(used) == 1 and not intercept:
            name = design.names[self.columns[used[0]]]
        label = " and ".join(f"{factor} = {text}" for factor, text in pairs)
        return EndCategory(
            name, self.term, label, intercept, self.columns[used], np.array(loadings)[used]
        )


def cells_of(design: Design) -> list[Cells]:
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
            coding = np.array(
                [np.ones(len(columns) + 1), *(design.column(j, codes) for j in columns)]
            )
            labels = list(itertools.product(*categories))
            found.append(Cells(term, factors, labels, np.array(columns), coding.T))
    return found


def sides(categories: Sequence[EndCategory], exog: np.ndarray) -> np.ndarray:
    """Return 1 for rows that go to the top level, -1 for the bottom, and 0 for neither.

    A new row that two categories of the same depth send to opposite ends gets NaN.
    """
    result = np.zeros(exog.shape[1])
    for _, peers in itertools.groupby(categories, lambda category: category.depth):
        up, down = np.zeros((2, exog.shape[1]), bool)
        for category in peers:
            signs = category.side * category.indicator(exog)
            up, down = up | (signs > 0), down | (signs < 0)
        result = np.where(result == 0, np.where(up & down, np.nan, 1.0 * up - down), result)
    return result


def is_informative(categories: Sequence[EndCategory], block: Block) -> np.ndarray:
    """Mark the rows that belong to none of the categories."""
    return sides(categories, block.exog) == 0


def remove_end_categories(
    problem: Problem, design: Design, cells: list[Cells], spared: str | None = None
) -> tuple[Problem, list[EndCategory]]:
    """Return the problem on the remaining rows, and the categories, but for one named `spared`.

    Removing some rows can leave another category at an end, so this goes on in rounds. If a
    level would lose all its rows, its cut point is infinite too, and nothing is removed.
    """
    spec, remaining = problem.spec, problem
    found: list[EndCategory] = []
    fixed = {*spec.layout.freed, *(column for term in spec.monotone for column in term)}
    for depth in itertools.count():
        blocks, n_before = remaining.blocks, len(found)
        candidates = [
            replace(each, depth=depth)
            for each in _candidates(remaining, design, cells)
            if fixed.isdisjoint(each.columns) and each.name != spared
        ]
        if candidates:
            found += _confirmed(candidates, blocks, spec.layout.n_cuts)
        if len(found) == n_before:
            break
        counts = blocks.total(partial(level_counts, found[n_before:], len(problem.counts)))
        if not counts.all():
            return problem, []
        blocks = blocks.where(partial(is_informative, found[n_before:]))
        moments = measure_moments(blocks, counts)
        remaining = replace(problem, blocks=blocks, counts=counts, moments=moments)
    return remaining, found


def _candidates(problem: Problem, design: Design, cells: list[Cells]) -> Iterator[EndCategory]:
    """Yield the cells and columns whose sums say that they may lie at an end."""
    moments, in_cells = problem.moments.exog, {j for each in cells for j in each.columns}
    dummies = [j for j in np.flatnonzero(moments.is_dummy).tolist() if j not in in_cells]
    if not (columns := sorted(in_cells.union(dummies))):
        return
    # For a column of ones and then each column: its mean, and the end levels' parts of that.
    shares = np.zeros((1 + len(moments.mean), 3))
    shares[:, 0], shares[0, 1:] = (
        np.append(1, moments.mean),
        problem.counts[[0, -1]] / moments.total,
    )
    sums = problem.blocks.total(partial(_sums_at_ends, columns, len(problem.counts) - 1))
    shares[np.add(columns, 1), 1:] = sums / moments.total
    for each in cells:
        for cell, side in _at_an_end(each.totals(shares)):
            yield replace(each.category(design, cell), side=side)
    for column in dummies:  # Its ones are a category, and so are its zeros.
        name, ones = design.names[column], shares[1 + column]
        for is_zeros, side in _at_an_end(np.array([ones, shares[0] - ones])):
            label, sign = f"{name} = {1 - is_zeros}", -1 if is_zeros else 1
            where, loadings = np.array([column]), np.array([float(sign)])
            yield EndCategory(
                name, design.terms[column], label, is_zeros, where, loadings, sign, side
            )


def _sums_at_ends(columns: list[int], top: int, block: Block) -> np.ndarray:
    is_at_end = np.array([block.levels == 0, block.levels == top], float)
    return inner(block.exog[columns], block.weigh(is_at_end))


def _at_an_end(shares: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the position and side of each row of shares (all, bottom, top) that is all at one."""
    positions, ends = np.nonzero(np.abs(shares[:, 1:] - shares[:, :1]) < _ROUNDING)
    return zip(positions.tolist(), (2 * ends - 1).tolist(), strict=True)


def _confirmed(candidates: list[EndCategory], blocks: Blocks, top: int) -> list[EndCategory]:
    """Return those that do lie at their end, and have rows that no earlier one has."""
    counts, exceptions = blocks.total(partial(_count_rows, candidates, top)).T
    candidates = [
        replace(each, n_rows=int(count))
        for each, count, has_exceptions in zip(candidates, counts, exceptions, strict=True)
        if count and not has_exceptions
    ]
    if len(candidates) < 2:
        return candidates
    return list(itertools.compress(candidates, blocks.total(partial(_count_new_rows, candidates))))


def _count_rows(candidates: list[EndCategory], top: int, block: Block) -> np.ndarray:
    counts = np.empty((len(candidates), 2), int)
    for row, each in zip(counts, candidates, strict=True):
        values = each.indicator(block.exog)
        is_at_end = (values == 1) & (block.levels == (top if each.side > 0 else 0))
        row[:] = is_at_end.sum(), np.count_nonzero(values) - is_at_end.sum()
    return counts


def _count_new_rows(categories: list[EndCategory], block: Block) -> np.ndarray:
    members = np.array([each.indicator(block.exog) == 1 for each in categories])
    return np.bincount(members.argmax(axis=0)[members.any(axis=0)], minlength=len(categories))


def level_counts(categories: Sequence[EndCategory], n_levels: int, block: Block) -> np.ndarray:
    """Return each level's weight in the rows that belong to none of the categories."""
    assert block.levels is not None
    return np.bincount(block.levels, block.weigh(is_informative(categories, block)), n_levels)
