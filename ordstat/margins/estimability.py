"""Which rows a fit can speak for, once columns are omitted or slopes are infinite.

A row's predictor is estimable only if its omitted columns are the same combination of the other
columns as in the training rows. Otherwise it depends on which column happened to be omitted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.estimation.cells import Cells, categorical_cells
from ordstat.estimation.column_moments import Moments
from ordstat.estimation.end_categories import EndCategory, sides
from ordstat.linalg import rank
from ordstat.linalg.columns import Columns, to_dense, to_sparse
from ordstat.objective.blocks import Block
from ordstat.options import listing

# New values, or derivatives, of some columns of each matrix. One value stands for all rows.
Changes = dict[str, dict[int, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Aliases:
    """The omitted columns of a matrix, as ``intercepts + loadings @ matrix``.

    The training rows keep to that within `tolerances`. `loadings` has a column for each of the
    matrix's, which is zero for an omitted one. It is sparse if some of those columns are.
    """

    omitted: np.ndarray
    intercepts: np.ndarray
    loadings: np.ndarray | sparse.csr_array
    tolerances: np.ndarray

    @classmethod
    def of(cls, moments: Moments, kept: Sequence[int]) -> "Aliases":
        """Express the other columns in those that are `kept`."""
        mean, loadings = moments.mean, moments.loadings(kept)
        omitted = np.setdiff1d(np.arange(len(mean)), kept)
        # One row can be further out than the root mean square that the rank was judged by.
        tolerances = 1e3 * rank.negligible_spread(moments.spread[omitted], mean[omitted])
        return cls(omitted, mean[omitted] - loadings @ mean, loadings, tolerances)

    def among(self, columns: Sequence[int], n_columns: int) -> "Aliases":
        """Return the aliases of a larger matrix, of which this one is those `columns`."""
        places = sparse.eye_array(n_columns, format="csr")[columns]
        omitted = np.asarray(columns)[self.omitted]
        return Aliases(omitted, self.intercepts, self.loadings @ places, self.tolerances)

    def first_broken(self, matrix: Columns) -> np.ndarray:
        """Return, for each row, the first alias that it breaks, or their number if none."""
        first = np.full(matrix.shape[1], len(self.omitted))
        if isinstance(self.loadings, np.ndarray):
            residuals = (
                to_dense(matrix[self.omitted]) - self.loadings @ matrix - self.intercepts[:, None]
            )
            is_broken = np.abs(residuals) > self.tolerances[:, None]
            return np.where(is_broken.any(axis=0), is_broken.argmax(axis=0), first)
        # Most relations among dummies have no constant, and so hold trivially in most rows.
        intercepts = np.where(np.abs(self.intercepts) > self.tolerances / 100, self.intercepts, 0)
        columns, ones = to_sparse(matrix), sparse.csc_array(np.ones((1, matrix.shape[1])))
        expected = self.loadings @ columns + sparse.csc_array(intercepts[:, None]) @ ones
        found = (columns[self.omitted] - expected).tocoo()
        is_broken = np.abs(found.data) > self.tolerances[found.row]
        np.minimum.at(first, found.col[is_broken], found.row[is_broken])
        return first

    def are_broken(self, matrix: Columns) -> np.ndarray:
        """Mark the rows in which some omitted column is something else."""
        return self.first_broken(matrix) < len(self.omitted)

    def are_broken_by(self, moves: Mapping[int, np.ndarray]) -> np.ndarray:
        """Mark the rows in which some columns' derivatives leave the training rows' span."""
        if not moves:
            return np.zeros(1, bool)
        columns, values = list(moves), np.array(np.broadcast_arrays(*moves.values()))
        weights = self.loadings[:, columns] - 1.0 * (self.omitted[:, None] == columns)
        weights = weights[weights.any(axis=1)]
        return (np.abs(weights @ values) > 1e-5 * np.abs(weights) @ np.abs(values)).any(axis=0)


@dataclass(frozen=True, eq=False)
class Estimability:
    """The `aliases` of each design that has any, and the categories at an end level."""

    designs: Mapping[str, Design]
    aliases: Mapping[str, Aliases] = field(default_factory=dict)
    end_categories: Sequence[EndCategory] = ()

    @property
    def fitted_columns(self) -> np.ndarray:
        """The predictors' columns that have a finite slope."""
        omitted = self.aliases["exog"].omitted if "exog" in self.aliases else np.empty(0, int)
        return np.delete(np.arange(len(self.designs["exog"].names)), omitted)

    def used_columns(self, role: str) -> list[int]:
        """Return the columns of a design that have a parameter."""
        unused = set(self.aliases[role].omitted) if role in self.aliases else set()
        if role == "exog":
            unused -= {column for each in self.end_categories for column in each.columns}
        return [j for j in range(len(self.designs[role].names)) if j not in unused]

    def sides(self, block: Block) -> np.ndarray | None:
        """Return 0 for ordinary rows, 1 or -1 for those at an end level, and NaN for the rest.

        If every row is ordinary, return None.
        """
        if not (self.aliases or self.end_categories):
            return None
        result = sides(self.end_categories, block.exog)
        for role, aliases in self.aliases.items():
            result[aliases.are_broken(getattr(block, role)) & (result == 0)] = np.nan
        return result if result.any() else None

    def has_derivative(self, block: Block, moves: Changes) -> bool:
        """Tell whether the rows stay estimable as their columns move."""
        broken = [each.are_broken_by(moves[role]) for role, each in self.aliases.items()]
        if not any(each.any() for each in broken):
            return True
        is_ordinary = sides(self.end_categories, block.exog) == 0
        return not any((each & is_ordinary).any() for each in broken)

    def describe(self, block: Block) -> str:
        """Name the cells that some rows which are not estimable lie in."""
        block = block.rows(slice(100))
        cells: dict[str, None] = {}
        for role, aliases in self.aliases.items():
            design, matrix = self.designs[role], getattr(block, role)
            first = aliases.first_broken(matrix)
            rows = np.flatnonzero(first < len(aliases.omitted))[:20]
            every = categorical_cells(design) if len(rows) else []
            for row, alias in zip(rows, first[rows], strict=True):
                columns = [*aliases.loadings[[alias]].nonzero()[1], aliases.omitted[alias]]
                cells[_cell(design, every, columns, to_dense(matrix[:, [row]])[:, 0])] = None
        if not cells:
            return "the data have no rows in two categories that lie at opposite ends"
        return f"the data have no rows like those with {listing(list(cells), 3, '({})'.format)}"


def _cell(design: Design, every: list[Cells], columns: list[int], row: np.ndarray) -> str:
    """Give a row's values of the factors that some columns are made of."""
    factors = dict.fromkeys(name for column in columns for name, _ in design.recipes[column])
    values = {
        name: f"{row[design.names.index(name)]:g}" for name in factors if name in design.names
    }
    for cells in every:
        if set(cells.factors) <= set(factors):
            for cell in cells.find(row):
                values |= zip(cells.factors, map(label_text, cells.labels[cell]), strict=True)
    values = values or {design.names[columns[-1]]: f"{row[columns[-1]]:g}"}
    return ", ".join(f"{name} = {value}" for name, value in values.items())
