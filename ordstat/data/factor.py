"""A factor: an expression, with what the training rows showed about its values."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ordstat.data.columns import (
    Column,
    Labels,
    label_key,
    read_column,
    read_labels,
    read_numbers,
    refuse_numbers_as_text,
)
from ordstat.data.expression import Expression
from ordstat.data.levels import order_labels
from ordstat.data.vocabulary import Categorised
from ordstat.exceptions import DataWarning, warn
from ordstat.options import listing, suggestion


@dataclass
class Factor:
    """An expression whose value is `width` numbers or one of `categories`.

    `is_rowwise` is false if a row's value depends on other rows, as in ``x - x.mean()``.
    """

    expression: Expression
    width: int = 1
    categories: list | None = None
    ordered: bool = False
    monotone: bool = False
    is_rowwise: bool = True

    @property
    def name(self) -> str:
        """The factor as the formula writes it."""
        return self.expression.code

    @property
    def is_direct(self) -> bool:
        """Whether the factor is one variable, bare or wrapped in ``C`` or ``mo``."""
        return self.expression.is_column or self.expression.wrapped_variable is not None

    @classmethod
    def learn(cls, expression: Expression, value: Any, keep_unused: bool = False) -> Self:
        """Describe a factor from `value`, as :func:`read_value` gave it on the training rows."""
        name = repr(expression.code)
        if isinstance(value, np.ndarray):
            return cls(expression, width=1 if value.ndim == 1 else value.shape[1])
        column = value.values
        if value.monotone:
            column, _ = order_labels(name, column, value.levels, argument="levels")
        elif value.levels is not None:
            return cls(expression, categories=list(value.levels), ordered=column.ordered)
        if column.kind != "bool" and not (keep_unused and column.kind == "category"):
            column = column.without_unused()
        warn_of_near_duplicates(name, column.labels)
        return cls(expression, 1, column.labels, column.ordered, value.monotone)

    def encode(self, value: Any) -> np.ndarray:
        """Return numbers as they are, and categories as their positions, -1 if missing."""
        name = repr(self.name)
        if self.categories is None:
            return value if isinstance(value, np.ndarray) else read_numbers(name, value.values)
        column = read_labels(name, value if isinstance(value, np.ndarray) else value.values)
        if column.labels == self.categories:
            return column.codes
        column = column.without_unused()
        exact = {label: position for position, label in enumerate(self.categories)}
        loose = {label_key(label): position for label, position in exact.items()}
        found = [exact.get(label, loose.get(label_key(label), -1)) for label in column.labels]
        unseen = [label for label, at in zip(column.labels, found, strict=True) if at < 0]
        if unseen:
            raise ValueError(
                f"{name} has {listing(unseen, 5)}, not among the categories that the model knows: "
                f"{listing(self.categories)}.{suggestion(unseen[0], self.categories[:1000])}"
            )
        return column.recode(np.array(found, np.intp))

    def require_rowwise(self) -> None:
        """Raise if the factor cannot be evaluated on other values than the training rows'."""
        if not self.is_rowwise:
            raise ValueError(
                f"The formula's {self.name} depends on other rows, so it would mean something else "
                "on new values. Use center() or standardize(), or compute it as a column."
            )

    def evaluate(self, columns: Mapping[str, Column]) -> np.ndarray:
        """Evaluate and encode the factor on rows other than the training rows."""
        self.require_rowwise()
        return self.encode(read_value(self.expression, columns))

    def check_rowwise(self, columns: Mapping[str, Column], encoded: np.ndarray) -> None:
        """Set `is_rowwise`, by whether rows keep their values in other company."""
        if self.is_direct:
            return
        first = encoded.reshape(len(encoded), -1)[:, 0]
        own = {name: columns[name] for name in self.expression.variables}
        ends = int(first.argmin()), int(first.argmax())

        def agrees(row: int, company: Mapping[str, Column]) -> bool:
            found = self.evaluate(company)
            noise = 1e-12 * np.abs(encoded[list(ends)]).max()
            return len(found) <= 3 and np.allclose(found[0], encoded[row], 1e-9, noise)

        try:
            is_rowwise = all(agrees(row, {n: c[[row]] for n, c in own.items()}) for row in ends)
        except ValueError:
            is_rowwise = False
        # Made-up neighbours show it even where all the rows at hand are alike, as in a partition.
        with contextlib.suppress(ValueError):
            company = {name: _with_neighbours(column, ends[0]) for name, column in own.items()}
            is_rowwise = is_rowwise and agrees(ends[0], company)
        self.is_rowwise = is_rowwise
        if not is_rowwise:  # It is never evaluated again, and what it captured may be rows.
            self.expression = replace(self.expression, captured={}, transforms=[])


def _with_neighbours(column: Column, row: int) -> Column:
    thrice = column[[row] * 3]
    return (
        thrice if isinstance(thrice, Labels) else thrice + np.array([0, -1, 2]) * (1 + abs(thrice))
    )


def read_value(expression: Expression, columns: Mapping[str, Column]) -> np.ndarray | Categorised:
    """Evaluate an expression to floats, or to a `Categorised` whose values are `Labels`."""
    name = repr(expression.code)
    value = expression.evaluate(columns)
    if isinstance(value, Categorised):
        return replace(value, values=read_labels(name, value.values))
    if not isinstance(value, Labels) and np.ndim(value) == 2 and np.shape(value)[1] > 1:
        return np.asarray(value, dtype=float)
    column = read_column(name, value)
    if isinstance(column, Labels) and column.kind == "number":
        return read_numbers(name, column)
    return Categorised(column) if isinstance(column, Labels) else column


def refuse_text(expression: Expression, value: np.ndarray | Categorised) -> None:
    """Raise if a bare column, which nobody marked as categories, is numbers held as text."""
    if expression.is_column and isinstance(value, Categorised):
        refuse_numbers_as_text(repr(expression.variables[0]), value.values)


def warn_of_near_duplicates(name: str, categories: list) -> None:
    """Warn of categories that differ only by case or spaces."""
    spellings = defaultdict(list)
    for label in categories:
        if isinstance(label, str):
            spellings[" ".join(label.split()).casefold()].append(label)
    alike = [labels for labels in spellings.values() if len(labels) > 1]
    if alike:
        warn(
            f"{name} has categories that differ only by case or spaces: {listing(alike, 5)}. They "
            "are kept apart; to merge them, clean the column with .str.strip().str.lower().",
            DataWarning,
        )
