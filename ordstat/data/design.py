"""The design: how variables become the columns of a matrix, in training and on new rows."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Self

import numpy as np

from ordstat.data.columns import (
    Column,
    Labels,
    is_missing,
    label_text,
    read_column,
    read_labels,
    read_numbers,
    refuse_infinite,
)
from ordstat.data.expression import Expression
from ordstat.data.factor import Factor
from ordstat.data.limits import MAX_CELLS, MAX_COLUMNS
from ordstat.data.patsy_adapter import Term, code_subterms
from ordstat.data.table import Table
from ordstat.data.vocabulary import Categorised
from ordstat.exceptions import SizeError
from ordstat.threads import serial_blas, thread_map

# One column is a product of pieces. A piece is a factor's name and either which of its
# numeric columns to take, or the value that each of its categories gets.
Recipe = list[tuple[str, int | np.ndarray]]


@dataclass
class Design:
    """The columns of a model matrix, without an intercept.

    Attributes
    ----------
    factors : dict of str to Factor
    names, terms, recipes : list
        For each column: its name, its term's name, and how it is computed.
    variables : dict of str to Labels or None
        For each variable read: None for numbers, or else a column without rows that has
        its kind and, if it is ordered, its labels.
    by_position : bool
        Whether new rows may come as an array, with the variables in order.
    """

    factors: dict[str, Factor]
    names: list[str]
    terms: list[str]
    recipes: list[Recipe]
    variables: dict[str, Labels | None]
    by_position: bool

    @classmethod
    def of_numbers(cls, names: list[str]) -> Self:
        """Make the design whose columns are numeric variables, as they are."""
        factors = {name: Factor(Expression.column(name)) for name in names}
        recipes: list[Recipe] = [[(name, 0)] for name in names]
        return cls(factors, names, names, recipes, dict.fromkeys(names), by_position=True)

    @classmethod
    def of_terms(
        cls,
        terms: Sequence[Term],
        factors: Mapping[str, Factor],
        contrasts: Mapping[str, Any],
        columns: Mapping[str, Column],
        *,
        dummies: bool = True,
        by_position: bool = False,
    ) -> Self:
        """Code the terms as patsy does beside an intercept, which the cut points replace.

        Without `dummies`, a categorical factor is one column of its categories' positions.
        """
        used = {name: factors[name] for term in terms for name in term}
        if dummies:
            _refuse_too_wide(terms, used, max(map(len, columns.values()), default=0))
        coded = _code_terms(terms, used, contrasts, dummies, in_order=by_position)
        variables = {
            name: _template(columns[name])
            for factor in used.values()
            for name in factor.expression.variables
        }
        names, term_names, recipes = ([each[part] for each in coded] for part in range(3))
        return cls(used, names, term_names, recipes, variables, by_position)  # type: ignore[arg-type]

    def columns_of_terms(self) -> dict[str, list[int]]:
        """Map each term to the positions of its columns."""
        positions: dict[str, list[int]] = {}
        for position, term in enumerate(self.terms):
            positions.setdefault(term, []).append(position)
        return positions

    def plain_columns(self) -> dict[str, int]:
        """Map each numeric variable that is itself a column to that column's position."""
        return {
            factor.expression.variables[0]: position
            for position, name in enumerate(self.names)
            if (factor := self.factors.get(name))
            and factor.expression.is_column
            and self.variables[factor.expression.variables[0]] is None
        }

    def column(self, position: int, encoded: Mapping[str, np.ndarray]) -> np.ndarray:
        """Compute one column from the encoded factors."""
        pieces = []
        for name, piece in self.recipes[position]:
            values = encoded[name]
            if isinstance(piece, np.ndarray):
                pieces.append(piece.take(values))
            else:
                pieces.append(values if values.ndim == 1 else values[:, piece])
        return functools.reduce(np.multiply, pieces)

    def matrix(self, encoded: Mapping[str, np.ndarray], n_rows: int) -> np.ndarray:
        """Compute every column, into a new column-major matrix."""
        matrix = np.empty((n_rows, len(self.names)), order="F")

        def fill(positions: range) -> None:
            for position in positions:
                matrix[:, position] = self.column(position, encoded)

        every = range(len(self.names))
        list(thread_map(fill, [every] if n_rows < 50_000 else [every[j : j + 1] for j in every]))
        return matrix

    def read_variable(self, name: str, values: Any) -> Column:
        """Read new values of a variable in the way that its training values were read."""
        template = self.variables[name]
        if template is None:
            numbers = read_numbers(repr(name), values)
            refuse_infinite(repr(name), numbers)
            return numbers
        column = read_labels(repr(name), values)
        if not template.ordered:
            return column
        # Comparisons such as x >= "good" need the training order, whatever these rows have.
        known = Factor(Expression.column(name), categories=template.labels)
        return replace(template, codes=known.encode(Categorised(column)))

    def transform(self, table: Table) -> np.ndarray:
        """Compute the matrix of new rows. A row with a missing value is all NaN."""
        names = list(self.variables)
        sources = names
        if names and self.by_position and not (table.is_named and self._is_named(table)):
            if len(table.names) != len(names):
                raise ValueError(
                    f"{table.argument} has {len(table.names)} column(s), but the model was fitted "
                    f"on {len(names)}."
                )
            sources = table.names
            matrix = table.copy_numbers() if self.names == names else None
            if matrix is not None and all(each is None for each in self.variables.values()):
                matrix[~complete_rows(matrix, names)] = np.nan
                return matrix
        elif names and not table.is_named:
            raise ValueError("A model fitted from a formula needs new rows as a DataFrame.")
        columns = {
            name: self.read_variable(name, table[source])
            for name, source in zip(names, sources, strict=True)
        }
        absent = any_missing(list(columns.values()), table.n_rows)
        if absent.all():
            return np.full((table.n_rows, len(self.names)), np.nan, order="F")
        if absent.any():
            # Stand in a complete row, since transforms may not accept missing values.
            rows = np.where(absent, absent.argmin(), np.arange(table.n_rows))
            columns = {name: column[rows] for name, column in columns.items()}
        encoded = {name: factor.evaluate(columns) for name, factor in self.factors.items()}
        for name, factor in self.factors.items():
            if factor.categories is not None:
                absent |= encoded[name] < 0
        matrix = self.matrix(encoded, table.n_rows)
        matrix[absent | ~complete_rows(matrix, self.names)] = np.nan
        return matrix

    def _is_named(self, table: Table) -> bool:
        """Tell whether to match by name: always, unless the model only knows "x1", "x2", ..."""
        placeholders = [f"x{j + 1}" for j in range(len(self.variables))]
        return list(self.variables) != placeholders or any(name in table for name in placeholders)


def read_variables(expressions: Sequence[Expression], source: Any) -> dict[str, Column]:
    """Read each variable once: as labels if ``C`` or ``mo`` wraps it, or else by its type."""
    wrapped = {expression.wrapped_variable for expression in expressions}
    names = dict.fromkeys(name for expression in expressions for name in expression.variables)
    return {
        name: (read_labels if name in wrapped else read_column)(repr(name), source(name))
        for name in names
    }


def any_missing(columns: Sequence[Column], n_rows: int) -> np.ndarray:
    """Mark the rows in which any column has a missing value."""
    absent = np.zeros(n_rows, bool)
    for column in columns:
        absent |= is_missing(column)
    return absent


def complete_rows(matrix: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Mark the rows without NaN, and raise for an infinity."""
    complete = np.ones(len(matrix), bool)
    with serial_blas(), np.errstate(all="ignore"):
        totals = np.ones(len(matrix)) @ matrix
    for position in np.flatnonzero(~np.isfinite(totals)).tolist():
        refuse_infinite(repr(names[position]), matrix[:, position])
        complete &= ~np.isnan(matrix[:, position])
    return complete


def _template(column: Column) -> Labels | None:
    if not isinstance(column, Labels):
        return None
    labels = column.labels if column.ordered else []
    return Labels(np.empty(0, np.intp), labels, column.kind, column.ordered)


def _refuse_too_wide(terms: Sequence[Term], factors: Mapping[str, Factor], n_rows: int) -> None:
    def size(factor: Factor) -> int:
        return factor.width if factor.categories is None else len(factor.categories)

    widths = {term: math.prod(size(factors[name]) for name in term) for term in terms}
    total = sum(widths.values())
    if total > MAX_COLUMNS or (total * n_rows > MAX_CELLS and total > 2 * len(factors)):
        widest = max(widths, key=widths.__getitem__)
        raise SizeError(
            f"The model matrix would have {n_rows:,} rows and about {total:,} columns "
            f"({total * n_rows * 8 / 1e9:,.1f} GB), {widths[widest]:,} of them from "
            f"{':'.join(widest)!r}. The limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} "
            "cells. Leave out an ID column, or group rare categories."
        )


def _code_terms(
    terms: Sequence[Term],
    factors: Mapping[str, Factor],
    contrasts: Mapping[str, Any],
    dummies: bool,
    in_order: bool,
) -> list[tuple[str, str, Recipe]]:
    """Return the name, term and recipe of each column."""
    for term in terms:
        if len(term) > 1 and (not dummies or any(factors[name].monotone for name in term)):
            raise ValueError(
                f"{':'.join(term)!r} is an interaction, which "
                + ("mo() cannot be part of." if dummies else "this model finds by itself.")
            )
    # A subterm gives each of its factors a contrast matrix and column suffixes, or None.
    subterms: dict[Term, list[dict[str, Any]]] = {term: [dict.fromkeys(term)] for term in terms}
    categorical = [factor for factor in factors.values() if factor.categories is not None]
    if dummies and categorical:
        shapes = {n: f.width if f.categories is None else f.categories for n, f in factors.items()}
        coded = code_subterms(terms, shapes, contrasts)
        subterms = {term: coded[term] for term in terms} if in_order else coded
    for factor in categorical:
        if factor.monotone or not dummies:
            subterms[factor.name,] = [{factor.name: _ordered_coding(factor, dummies)}]
    columns = []
    for term, parts in subterms.items():
        for part in parts:
            choices = [_pieces(factors[name], coding) for name, coding in part.items()]
            # As in patsy and R, the leftmost factor varies fastest.
            for reverse in product(*reversed(choices)):
                names, recipe = zip(*reversed(reverse), strict=True)
                columns.append((":".join(names), ":".join(term), list(recipe)))
    return columns


def _ordered_coding(factor: Factor, as_steps: bool) -> tuple[np.ndarray, list[str]]:
    labels = [label_text(label) for label in factor.categories or ()]
    if as_steps:
        return np.tri(len(labels), len(labels) - 1, -1), [f"[{a}|{b}]" for a, b in pairwise(labels)]
    return np.arange(len(labels), dtype=float)[:, None], [""]


def _pieces(factor: Factor, coding: Any) -> list[tuple[str, tuple[str, Any]]]:
    name = factor.name
    if coding is None:
        numbered = factor.width > 1
        return [(f"{name}[{j}]" if numbered else name, (name, j)) for j in range(factor.width)]
    matrix, suffixes = coding
    if not suffixes:  # A single category has no contrast; keep it, to be reported as constant.
        return [(name, (name, np.ones(1)))]
    return [(name + suffix, (name, matrix[:, j].copy())) for j, suffix in enumerate(suffixes)]
