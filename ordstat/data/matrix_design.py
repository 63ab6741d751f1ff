"""The design of a matrix whose columns are used as they are."""

from functools import cached_property

import numpy as np

from ordstat.data.coding import Recipe
from ordstat.data.design import Design, complete_rows
from ordstat.data.expression import Expression
from ordstat.data.factor import Factor
from ordstat.data.sparse_input import blank_rows, is_narrow, split
from ordstat.data.table import Table
from ordstat.linalg.columns import Matrix


class MatrixDesign(Design):
    """There can be a million columns, so what describes each one is made only on request.

    Parameters
    ----------
    names : list of str
        The columns, each of which is a numeric variable and a term.
    keeps_sparse : bool, default False
        Whether the model takes sparse columns, so that sparse new rows can stay so.
    """

    by_position = True

    def __init__(self, names: list[str], keeps_sparse: bool = False) -> None:
        self.names = self.terms = names
        self.keeps_sparse = keeps_sparse

    @cached_property
    def factors(self) -> dict[str, Factor]:  # type: ignore[override]
        """A factor for each column."""
        return {name: Factor(Expression.column(name)) for name in self.names}

    @cached_property
    def recipes(self) -> list[Recipe]:  # type: ignore[override]
        """Each column is its own factor."""
        return [[(name, 0)] for name in self.names]

    @cached_property
    def variables(self) -> dict[str, None]:  # type: ignore[override]
        """Each column is a numeric variable."""
        return dict.fromkeys(self.names)

    @property
    def n_variables(self) -> int:
        """The number of columns."""
        return len(self.names)

    @property
    def coded_factors(self) -> dict[str, Factor]:
        """There are none."""
        return {}

    def transform(self, table: Table) -> Matrix:
        """Take the matrix of new rows. A row with a missing value has NaN in its first column.

        Parameters
        ----------
        table : Table
            The new rows.

        Returns
        -------
        ndarray or SplitMatrix
            Rows by columns.
        """
        if not (self.keeps_sparse and table.is_sparse) or is_narrow(table.n_rows, self.n_variables):
            return super().transform(table)
        rows = table.sparse_numbers(self.names if self._matches_by_name(table) else None)
        matrix = split(rows)
        missing = np.flatnonzero(~complete_rows(matrix, self.names))
        return split(blank_rows(rows, missing)) if len(missing) else matrix
