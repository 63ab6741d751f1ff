"""Rows in which some original variables are set or moved, with the columns following."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ordstat.data.coding import Recipe
from ordstat.data.columns import Column, Labels, label_text
from ordstat.data.design import Design
from ordstat.data.factor import Factor
from ordstat.data.training import TrainingData
from ordstat.linalg.columns import Columns, SplitColumns, stack
from ordstat.margins.estimability import Changes, Estimability
from ordstat.margins.smoothness import neighbours
from ordstat.objective.blocks import Block
from ordstat.options import listing, suggestion

# More columns of zeros than this are left out of a changed matrix, rather than written into it.
_MANY_ZEROS = 32
_ZERO = np.zeros(1)


def apply_changes(block: Block, changes: Changes) -> Block:
    """Return a copy of the block with the changed columns."""
    for role, columns in changes.items():
        if columns:
            matrix: Any = _with_columns(getattr(block, role), columns, role)
            block = block._replace(**{role: matrix})
    return block


def _with_columns(matrix: Columns, columns: Mapping[int, np.ndarray], role: str) -> Columns:
    zeros = [j for j, values in columns.items() if len(values) == 1 and not values[0]]
    if isinstance(matrix, np.ndarray) and (role != "exog" or len(zeros) <= _MANY_ZEROS):
        matrix = matrix.copy()
        for position, values in columns.items():
            matrix[position] = values
        return matrix
    written, n_rows = sorted(columns.keys() - set(zeros)), matrix.shape[1]
    kept = np.delete(np.arange(len(matrix)), list(columns))
    dense = np.empty((len(written), n_rows))
    for row, position in zip(dense, written, strict=True):
        row[:] = columns[position]
    empty = SplitColumns.of_sparse(sparse.csc_array((len(zeros), n_rows)))
    return stack([matrix[kept], dense, empty])[np.argsort([*kept, *written, *zeros])]


def each_change(function: Callable[[np.ndarray], np.ndarray], changes: Changes) -> Changes:
    """Apply a function to each changed column."""
    return {role: {j: function(v) for j, v in each.items()} for role, each in changes.items()}


@dataclass(frozen=True, eq=False)
class Scenario:
    """Rows, as both their original `variables` and the `block` that the designs make of them."""

    designs: Mapping[str, Design]
    variables: Mapping[str, Column]
    block: Block

    @classmethod
    def observed(cls, training_data: TrainingData, purpose: str) -> "Scenario":
        """Return the training rows, or say that `purpose` needs them."""
        block = training_data.require_rows(purpose).block()
        return cls(training_data.designs, training_data.variables(purpose), block)

    def take(self, rows: np.ndarray) -> "Scenario":
        """Return the rows at some positions."""
        variables = {name: column[rows] for name, column in self.variables.items()}
        return Scenario(self.designs, variables, self.block.rows(rows))

    def read(self, name: str, values: Any) -> Column:
        """Read values that the caller chose for a variable."""
        for design in self.designs.values():
            if name in design.variables:
                column = design.read_variable(name, values)
                if np.any(column.codes < 0 if isinstance(column, Labels) else np.isnan(column)):
                    raise ValueError(f"The value chosen for {name!r} is missing.")
                return column
        known = list(self.variables)
        hint = suggestion(name, known) or f" It has {listing(known)}."
        raise ValueError(f"The model has no variable {name!r}.{hint}")

    def categories(self, name: str) -> list:
        """Return the categories of a variable that have rows, or 0 and 1 for a numeric dummy."""
        if name not in self.variables:
            self.read(name, [])
        column = self.variables[name]
        if isinstance(column, Labels):
            return column.without_unused().labels
        if not is_dummy(column):
            raise ValueError(
                f"{name!r} is not a categorical variable of the model. Give its values, as in "
                f"{{{name!r}: [1, 2]}}."
            )
        return [0, 1]

    def setting(self, values: Mapping[str, Column]) -> "Scenario":
        """Return the rows with each of these variables at its one value."""
        if not values:
            return self
        every = np.zeros(self.block.n_rows, np.intp)
        variables = {**self.variables, **{name: value[every] for name, value in values.items()}}
        return Scenario(self.designs, variables, apply_changes(self.block, self.changes(values)))

    def at_means(self, estimability: Estimability, but: Mapping[str, Any]) -> "Scenario":
        """Return the rows with the numeric variables, other than those of `but`, at their means.

        Rows with an infinite slope are left out, since any share of that is infinite too.
        """
        sides = estimability.sides(self.block)
        rows, means = self if sides is None else self.take(np.flatnonzero(sides == 0)), {}
        for name, column in rows.variables.items():
            if not isinstance(column, Labels) and name not in but:
                is_present = ~np.isnan(column)
                means[name] = rows.mean(np.nan_to_num(column)) / rows.mean(is_present)
        return rows.setting(means)

    def mean(self, values: Columns) -> np.ndarray:
        """Average over the rows, keeping their axis."""
        if isinstance(values, np.ndarray) and values.shape[-1] == 1:
            return values
        weights = self.block.weigh(np.ones(self.block.n_rows))
        return (values @ weights / weights.sum())[..., None]

    def values_of(self, factor: Factor) -> np.ndarray:
        """Return a factor's encoded values on these rows."""
        return self._evaluate(factor, {})

    def changes(self, values: Mapping[str, Column]) -> Changes:
        """Return the columns that change when variables take other values."""
        moved = {
            name: self._evaluate(factor, values)
            for name, factor in self._factors.items()
            if not values.keys().isdisjoint(factor.expression.variables)
        }
        return self.columns(moved)

    def derivatives(self, name: str, observed: np.ndarray, factors: Sequence[Factor]) -> Changes:
        """Return each column's derivative in a variable, through these numeric factors.

        `observed` has the variable's training values.
        """
        if len(factors) == 1 and factors[0].expression.is_column:
            # The columns are linear in it, so its derivative is what multiplies it.
            return self.columns({factors[0].name: np.ones(1)})
        low, high = neighbours(np.asarray(self.variables[name]), observed)
        below, above = (
            self.columns({f.name: self._evaluate(f, {name: end}) for f in factors})
            for end in (low, high)
        )
        # A missing value that the formula fills stays as it is.
        steps = np.where(high > low, high - low, np.inf)
        return {
            role: {j: (above[role][j] - below[role][j]) / steps for j in above[role]}
            for role in above
        }

    def own_columns(self, names: Collection[str]) -> np.ndarray | None:
        """Return the predictors' columns that some variables enter, if they enter nothing else.

        That is None if they are in a scale or random term, or share a column with other variables.
        """
        moved = {
            n for n, f in self._factors.items() if not set(f.expression.variables).isdisjoint(names)
        }
        columns = {j for name in moved for j in self._columns_of.get(("exog", name), ())}
        recipes = self.designs["exog"].recipes
        is_alone = (
            all(
                variable in names
                for name in moved
                for variable in self._factors[name].expression.variables
            )
            and all(role == "exog" for role, name in self._columns_of if name in moved)
            and all(name in moved for j in columns for name, _ in recipes[j])
        )
        return np.array(sorted(columns), np.intp) if is_alone else None

    def row_at(self, row: int, values: Mapping[str, Column]) -> Block:
        """Return one row again and again, with the predictors that `values` give it."""
        copies, design = (
            self.take(np.full(max(map(len, values.values())), row)),
            self.designs["exog"],
        )
        variables = {**copies.variables, **values}
        encoded = {name: factor.evaluate(variables) for name, factor in design.factors.items()}
        return copies.block._replace(exog=design.matrix(encoded, copies.block.n_rows).T)

    def base_first(self, name: str, new_bases: Mapping[str, str]) -> list:
        """Return a variable's categories, starting with that at which its columns are all zero.

        `new_bases` has the label of each factor's base where the fit has taken another.
        """
        using = (f for f in self._factors.values() if name in f.expression.variables)
        factor = next((each for each in using if each.is_direct), None)
        if factor is None or not factor.categories:
            return self.categories(name)
        labels, is_coded = list(factor.categories), np.zeros(len(factor.categories), bool)
        for design in self.designs.values():
            for (own, piece), *others in design.recipes:
                if own == factor.name and not others:
                    is_coded[piece != 0 if isinstance(piece, np.ndarray) else piece] = True
        labels.insert(0, labels.pop(int(is_coded.argmin())))
        if factor.name in new_bases:
            labels.sort(key=lambda label: label_text(label) != new_bases[factor.name])
        return labels

    @functools.cached_property
    def _factors(self) -> dict[str, Factor]:
        return {n: f for design in self.designs.values() for n, f in design.factors.items()}

    @functools.cached_property
    def _columns_of(self) -> dict[tuple[str, str], list[int]]:
        """Map a design's role and a factor's name to the columns that the factor enters."""
        columns: dict[tuple[str, str], list[int]] = {}
        for role, design in self.designs.items():
            for position, recipe in enumerate(design.recipes):
                for name, _ in recipe:
                    columns.setdefault((role, name), []).append(position)
        return columns

    def _evaluate(self, factor: Factor, values: Mapping[str, Column]) -> np.ndarray:
        columns = {n: values.get(n, self.variables[n]) for n in factor.expression.variables}
        every = np.zeros(max(map(len, columns.values())), np.intp)
        return factor.evaluate({n: c[every] if len(c) == 1 else c for n, c in columns.items()})

    def columns(self, moved: Mapping[str, np.ndarray]) -> Changes:
        """Compute the columns that involve these factors, given their encoded values."""
        encoded, changes = dict(moved), {}
        codes = {
            n: int(x[0]) for n, x in moved.items() if len(x) == 1 and self._factors[n].categories
        }
        for role, design in self.designs.items():
            changed = sorted({j for name in moved for j in self._columns_of.get((role, name), ())})
            for name in {name for j in changed for name, _ in design.recipes[j]} - set(encoded):
                encoded[name] = self.values_of(self._factors[name])
            changes[role] = {
                j: _ZERO if _is_off(design.recipes[j], codes) else design.column(j, encoded)
                for j in changed
            }
        return changes


def _is_off(recipe: Recipe, codes: Mapping[str, int]) -> bool:
    """Tell whether a column is zero in every row, once some factors have these categories."""
    return any(
        not piece[codes[name]] if isinstance(piece, np.ndarray) else piece != codes[name]
        for name, piece in recipe
        if name in codes
    )


def is_dummy(column: np.ndarray) -> bool:
    """Tell whether a numeric variable has only the values 0 and 1."""
    return bool(((column == 0) | (column == 1) | np.isnan(column)).all())
