"""Rows in which some original variables are set or moved, with the columns following."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordstat.data.columns import Column, Labels, label_text
from ordstat.data.design import Design
from ordstat.data.factor import Factor
from ordstat.data.training import TrainingData
from ordstat.margins.estimability import Changes, Estimability
from ordstat.margins.smoothness import neighbours
from ordstat.objective.blocks import Block
from ordstat.options import listing, suggestion


def apply_changes(block: Block, changes: Changes) -> Block:
    """Return a copy of the block with the changed columns."""
    for role, columns in changes.items():
        if columns:
            matrix = getattr(block, role).copy()
            for position, values in columns.items():
                matrix[position] = values
            block = block._replace(**{role: matrix})
    return block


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

    def where(self, is_kept: np.ndarray) -> "Scenario":
        """Return the marked rows."""
        rows = np.flatnonzero(is_kept)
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
        """Return the categories of a variable that have rows."""
        column = self.variables.get(name)
        if not isinstance(column, Labels):
            raise ValueError(
                f"{name!r} is not a categorical variable of the model. Give its values, as in "
                f"{{{name!r}: [1, 2]}}."
            )
        return column.without_unused().labels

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
        rows, means = self if sides is None else self.where(sides == 0), {}
        for name, column in rows.variables.items():
            if not isinstance(column, Labels) and name not in but:
                is_present = ~np.isnan(column)
                means[name] = rows.mean(np.nan_to_num(column)) / rows.mean(is_present)
        return rows.setting(means)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average over the rows, keeping their axis."""
        if values.shape[-1] == 1:
            return values
        if self.block.weights is None:
            return values.mean(axis=-1, keepdims=True)
        return (values @ self.block.weights / self.block.weights.sum())[..., None]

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
        return self._columns(moved)

    def derivatives(self, name: str, observed: np.ndarray, factors: Sequence[Factor]) -> Changes:
        """Return each column's derivative in a variable, through these numeric factors.

        `observed` has the variable's training values.
        """
        if len(factors) == 1 and factors[0].expression.is_column:
            # The columns are linear in it, so its derivative is what multiplies it.
            return self._columns({factors[0].name: np.ones(1)})
        low, high = neighbours(np.asarray(self.variables[name]), observed)
        below, above = (
            self._columns({f.name: self._evaluate(f, {name: end}) for f in factors})
            for end in (low, high)
        )
        # A missing value that the formula fills stays as it is.
        steps = np.where(high > low, high - low, np.inf)
        return {
            role: {j: (above[role][j] - below[role][j]) / steps for j in above[role]}
            for role in above
        }

    def contrasts(
        self, name: str, observed: Column, new_bases: Mapping[str, str]
    ) -> Iterator[tuple[str, Changes]]:
        """Yield the name and columns of each value of a discrete variable, its base first.

        `new_bases` has the label of each factor's base where the fit has taken another.
        """
        using = [f for f in self._factors.values() if name in f.expression.variables]
        if isinstance(observed, Labels):
            present = observed.without_unused().labels
            direct = next((factor for factor in using if factor.is_direct), None)
            labels = (direct and direct.categories) or present
            labels = self._base_first(direct, labels)
            if direct is not None and direct.name in new_bases:
                labels.sort(key=lambda label: label_text(label) != new_bases[direct.name])
            for label in labels:
                yield f"{name}[{label_text(label)}]", self.changes({name: self.read(name, [label])})
        else:
            for value in (0.0, 1.0):
                yield name, self.changes({name: np.array([value])})

    def factor_contrasts(
        self, factor: Factor, values: np.ndarray | None = None
    ) -> Iterator[tuple[str, Changes]]:
        """Do as :meth:`contrasts`, for categories that the formula derives, as ``I(age > 65)``.

        A numeric factor needs its `values`.
        """
        labels = (factor.categories or []) if values is None else values.tolist()
        for label, code in zip(
            labels, range(len(labels)) if values is None else values, strict=True
        ):
            changes = self._columns({factor.name: np.array([code])})
            yield f"{factor.name}[{label_text(label)}]", changes

    def _base_first(self, factor: Factor | None, labels: list) -> list:
        """Put first the category at which the factor's own columns are all zero, if any."""
        codings = [
            recipe[0][1]
            for design in self.designs.values()
            for recipe in design.recipes
            if factor is not None and len(recipe) == 1 and recipe[0][0] == factor.name
        ]
        base = int(np.array(codings).any(axis=0).argmin()) if codings else 0
        return [labels[base], *labels[:base], *labels[base + 1 :]]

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

    def _columns(self, moved: Mapping[str, np.ndarray]) -> Changes:
        """Compute the columns that involve these factors, given their encoded values."""
        encoded, changes = dict(moved), {}
        for role, design in self.designs.items():
            changed = sorted({j for name in moved for j in self._columns_of.get((role, name), ())})
            for name in {name for j in changed for name, _ in design.recipes[j]} - set(encoded):
                encoded[name] = self.values_of(self._factors[name])
            changes[role] = {j: design.column(j, encoded) for j in changed}
        return changes
