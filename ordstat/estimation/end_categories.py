"""Categories whose rows all lie at the top level, or all at the bottom.

The likelihood's supremum gives such a category an infinite slope and its rows probability 1.
Everything else is what the remaining rows give. Finding them takes only counting.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.estimation.cells import Cells
from ordstat.estimation.column_moments import measure_moments, needs_only_marginals
from ordstat.estimation.problem import Problem
from ordstat.linalg.columns import Columns, to_sparse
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

    def indicator(self, exog: Columns) -> np.ndarray:
        """Return 1 for its rows and 0 for the other training rows."""
        return (self.intercept + self.loadings @ exog[self.columns]).round(9)


def _category(design: Design, cells: Cells, cell: int, side: int) -> EndCategory:
    if cells.coding is None and cell:
        intercept, used, loadings = 0.0, np.array([cell - 1]), np.ones(1)
    else:
        combination = cells.taking(np.arange(cells.size) == cell).round(12)
        intercept, used = combination[0], np.flatnonzero(combination[1:])
        loadings = combination[1:][used]
    label, term, sign = cells.label(design, cell), cells.term, 1
    if len(used) == 1 and not (intercept and cells.factors):  # It has a column of its own.
        column, sign = cells.columns[used[0]], int(np.sign(loadings[0]))
        name, term = design.names[column], design.terms[column]
    elif cells.factors:
        pairs = zip(cells.factors, cells.labels[cell], strict=True)
        name = ":".join(f"{factor}[T.{label_text(each)}]" for factor, each in pairs)
    else:
        name = label
    columns = cells.columns[used]
    return EndCategory(name, term, label, intercept, columns, loadings, sign, side)


def _memberships(
    categories: Sequence[EndCategory], exog: Columns
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the category, the row and the value of each `indicator` that is not zero."""
    columns = np.concatenate([each.columns for each in categories])
    used, places = np.unique(columns, return_inverse=True)
    owners = np.repeat(np.arange(len(categories)), [len(each.columns) for each in categories])
    loadings = np.concatenate([each.loadings for each in categories])
    values = sparse.csc_array((loadings, (owners, places))) @ to_sparse(exog[used])
    if (intercepts := np.array([[each.intercept] for each in categories])).any():
        values += sparse.csc_array(intercepts) @ sparse.csc_array(np.ones((1, exog.shape[1])))
    values = values.tocoo()
    rounded = values.data.round(9)
    return values.row[rounded != 0], values.col[rounded != 0], rounded[rounded != 0]


def sides(categories: Sequence[EndCategory], exog: Columns) -> np.ndarray:
    """Return 1 for rows that go to the top level, -1 for the bottom, and 0 for neither.

    A new row that two categories of the same depth send to opposite ends gets NaN.
    """
    result = np.zeros(exog.shape[1])
    for _, group in itertools.groupby(categories, lambda category: category.depth):
        owners, rows, values = _memberships(peers := list(group), exog)
        signs = np.array([each.side for each in peers])[owners] * values
        up, down = np.zeros((2, exog.shape[1]), bool)
        up[rows[signs > 0]] = down[rows[signs < 0]] = True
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
    fixed |= set() if spec.constraints is None else spec.constraints.columns
    if spec.penalty:  # It keeps the other slopes finite.
        spared_columns = spec.penalty.spared(spec.layout.columns)
        if not spared_columns or spec.constraints is not None:
            return problem, []
        fixed |= {*range(len(problem.names.columns))} - {*spared_columns}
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
        moments = measure_moments(blocks, counts, needs_only_marginals(spec, blocks))
        remaining = replace(problem, blocks=blocks, counts=counts, moments=moments)
    return remaining, found


def _candidates(problem: Problem, cells: list[Cells]) -> Iterator[EndCategory]:
    """Yield the cells whose sums say that they may lie at an end."""
    assert problem.design is not None
    moments = problem.moments.exog
    columns = np.unique(np.concatenate([each.columns for each in cells]))
    # For a column of ones and then each column: its mean, and the end levels' parts of that.
    shares = np.zeros((1 + len(moments.mean), 3))
    shares[:, 0] = np.append(1, moments.mean)
    shares[0, 1:] = problem.counts[[0, -1]] / moments.total
    sums = problem.blocks.total(partial(_sums_at_ends, columns, len(problem.counts) - 1))
    shares[columns + 1, 1:] = sums / moments.total
    for each in cells:
        totals = each.totals(shares)
        is_at_end = np.abs(totals[:, 1:] - totals[:, :1]) < _ROUNDING
        for cell, end in np.argwhere(is_at_end & (totals[:, :1] != 0)).tolist():
            yield _category(problem.design, each, cell, side=2 * end - 1)


def _sums_at_ends(columns: np.ndarray, top: int, block: Block) -> np.ndarray:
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
    """Count each candidate's rows that lie at its end, and its other rows."""
    assert block.levels is not None
    owners, rows, values = _memberships(candidates, block.exog)
    ends = np.array([top if each.side > 0 else 0 for each in candidates])
    is_exception = (values != 1) | (block.levels[rows] != ends[owners])
    return np.bincount(2 * owners + is_exception, minlength=2 * len(candidates)).reshape(-1, 2)


def _count_new_rows(categories: list[EndCategory], block: Block) -> np.ndarray:
    owners, rows, _ = _memberships(categories, block.exog)
    first = np.full(block.n_rows, len(categories))
    np.minimum.at(first, rows, owners)
    return np.bincount(first, minlength=len(categories) + 1)[:-1]


def level_counts(categories: Sequence[EndCategory], n_levels: int, block: Block) -> np.ndarray:
    """Return each level's weight in the rows that belong to none of the categories."""
    return block.reweighted(is_informative(categories, block)).level_totals(n_levels)
