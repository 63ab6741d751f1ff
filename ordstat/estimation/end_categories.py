"""Categories whose rows all lie at the top level, or all at the bottom.

The likelihood's supremum gives such a category an infinite slope and its rows probability 1.
Everything else is what the remaining rows give. Finding them takes only counting.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.estimation.cells import Cells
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
        if len(self.columns) > 1:
            return f'{text}, so the columns that code it keep only their "finite part"'
        return f"{text}, so the cut points are those of the other rows" if self.intercept else text

    @property
    def partly_infinite_columns(self) -> list[int]:
        """The columns whose slopes it makes infinite, but which still fit the other rows."""
        return self.columns.tolist() if len(self.columns) > 1 and self.new_base is None else []

    @property
    def slope(self) -> float:
        """The reported parameter."""
        return self.slope_sign * self.side * np.inf

    def indicator(self, exog: np.ndarray) -> np.ndarray:
        """Return 1 for its rows and 0 for the other training rows."""
        return (self.intercept + self.loadings @ exog[self.columns]).round(9)


def _category(design: Design, cells: Cells, cell: int, side: int) -> EndCategory:
    intercept, *loadings = cells.taking(np.arange(len(cells.coding)) == cell).round(12)
    used, label, term, sign = np.flatnonzero(loadings), cells.label(design, cell), cells.term, 1
    if len(used) == 1 and not (intercept and cells.factors):  # It has a column of its own.
        column, sign = cells.columns[used[0]], int(np.sign(loadings[used[0]]))
        name, term = design.names[column], design.terms[column]
    elif cells.factors:
        pairs = zip(cells.factors, cells.labels[cell], strict=True)
        name = ":".join(f"{factor}[T.{label_text(each)}]" for factor, each in pairs)
    else:
        name = label
    columns = cells.columns[used]
    return EndCategory(name, term, label, intercept, columns, np.array(loadings)[used], sign, side)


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
    problem: Problem, spared: str | None = None
) -> tuple[Problem, list[EndCategory]]:
    """Return the problem on the remaining rows, and the categories, but for one named `spared`.

    Removing some rows can leave another category at an end, so this goes on in rounds. If a
    level would lose all its rows, its cut point is infinite too, and nothing is removed.
    """
    spec, remaining = problem.spec, problem
    found: list[EndCategory] = []
    fixed = {*spec.layout.freed, *(column for term in spec.monotone for column in term)}
    for depth in itertools.count() if problem.cells else ():
        blocks, n_before = remaining.blocks, len(found)
        candidates = [
            replace(each, depth=depth)
            for each in _candidates(remaining, problem.cells)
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


def _candidates(problem: Problem, cells: list[Cells]) -> Iterator[EndCategory]:
    """Yield the cells whose sums say that they may lie at an end."""
    assert problem.design is not None
    moments, columns = problem.moments.exog, sorted({j for each in cells for j in each.columns})
    # For a column of ones and then each column: its mean, and the end levels' parts of that.
    shares = np.zeros((1 + len(moments.mean), 3))
    shares[:, 0] = np.append(1, moments.mean)
    shares[0, 1:] = problem.counts[[0, -1]] / moments.total
    sums = problem.blocks.total(partial(_sums_at_ends, columns, len(problem.counts) - 1))
    shares[np.add(columns, 1), 1:] = sums / moments.total
    for each in cells:
        totals = each.totals(shares)
        for cell, end in np.argwhere(np.abs(totals[:, 1:] - totals[:, :1]) < _ROUNDING).tolist():
            yield _category(problem.design, each, cell, side=2 * end - 1)


def _sums_at_ends(columns: list[int], top: int, block: Block) -> np.ndarray:
    is_at_end = np.array([block.levels == 0, block.levels == top], float)
    return inner(block.exog[columns], block.weigh(is_at_end))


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
