"""A factor: an expression, with what the training rows showed about its values."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ordstat.data.columns import (
    Column,
    label_key,
    read_labels,
    read_numbers,
    refuse_numbers_as_text,
)
from ordstat.data.evaluation import Context, Value, column_of, evaluate, evaluate_where_possible
from ordstat.data.expression import Expression
from ordstat.data.levels import order_labels
from ordstat.data.rounding import match_rounded, merge_rounding
from ordstat.data.rowwise import evident_rowwise, is_rowwise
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
        """Describe a factor from `value`, on the training rows.

        Parameters
        ----------
        expression : Expression
            What was evaluated.
        value : ndarray or Categorised
            Its value.
        keep_unused : bool, default False
            Whether to keep those categories of a Categorical that have no rows.

        Returns
        -------
        Factor
            Not yet checked for being row-wise.
        """
        name = repr(expression.code)
        if isinstance(value, np.ndarray):
            return cls(expression, width=1 if value.ndim == 1 else value.shape[1])
        column = value.values
        if value.monotone:
            column, _ = order_labels(name, column, value.levels, argument="levels")
        elif value.levels is not None:
            return cls(expression, categories=list(value.levels), ordered=column.ordered)
        if column.kind != "bool" and not (keep_unused and column.kind == "category"):
            column = merge_rounding(column.without_unused())
        warn_of_near_duplicates(name, column.labels)
        return cls(expression, 1, column.labels, column.ordered, value.monotone)

    def encode(self, value: Any) -> np.ndarray:
        """Return numbers as they are, and categories as their positions, -1 if missing.

        Parameters
        ----------
        value : ndarray or Categorised
            The expression's value on any rows.

        Returns
        -------
        ndarray
            An entry, or a row, for each of them.
        """
        name = repr(self.name)
        if self.categories is None:
            return value if isinstance(value, np.ndarray) else read_numbers(name, value.values)
        column = read_labels(name, column_of(value))
        if column.labels == self.categories:
            return column.codes
        column = column.without_unused()
        exact = {label: position for position, label in enumerate(self.categories)}
        if all(label in exact for label in column.labels):
            return column.recode([exact[label] for label in column.labels])
        loose = {label_key(label): position for label, position in exact.items()}
        equal = [exact.get(label, loose.get(label_key(label), -1)) for label in column.labels]
        found = match_rounded(column.labels, equal, self.categories)
        unseen = [label for label, at in zip(column.labels, found, strict=True) if at < 0]
        if unseen:
            raise ValueError(
                f"{name} has {listing(unseen, 5)}, not among the categories that the model knows: "
                f"{listing(self.categories)}.{suggestion(unseen[0], self.categories[:1000])}"
            )
        return column.recode(found)

    def require_rowwise(self) -> None:
        """Raise if the factor cannot be evaluated on other values than the training rows'."""
        # The source is read again, for a model that was saved when less could be told from it.
        if not self.is_rowwise or evident_rowwise(self.expression) is False:
            raise self._needs_other_rows()

    def _needs_other_rows(self) -> ValueError:
        return ValueError(
            f"The formula's {self.name} depends on other rows, so it would mean something else "
            "on new values. Use center() or standardize(), or compute it as a column."
        )

    def evaluate(self, columns: Mapping[str, Column]) -> np.ndarray:
        """Evaluate and encode the factor on rows other than the training rows.

        Parameters
        ----------
        columns : mapping
            The values of its variables.

        Returns
        -------
        ndarray
            As :meth:`encode` gives it.
        """
        return self.encode(self._value(columns))

    def checked_value(self, columns: Mapping[str, Column]) -> Value:
        """Evaluate on new rows, and raise if they show a dependence that training did not.

        Parameters
        ----------
        columns : mapping
            The values of its variables.

        Returns
        -------
        ndarray or Categorised
            Not yet encoded.
        """
        value = self._value(columns)
        if len(column_of(value)) > 1 and not is_rowwise(
            self.expression, columns, value, made_up=False
        ):
            raise self._needs_other_rows()
        return value

    def _value(self, columns: Mapping[str, Column]) -> Value:
        if self.expression.is_column:
            return evaluate(self.expression, columns)
        self.require_rowwise()
        context = Context(len(columns[self.expression.variables[0]]))
        return evaluate_where_possible(self.expression, columns, context)[0]

    def check_rowwise(self, columns: Mapping[str, Column], value: Value) -> None:
        """Set `is_rowwise` from the training rows.

        Parameters
        ----------
        columns : mapping
            The values of its variables.
        value : ndarray or Categorised
            The expression's value on those rows.
        """
        self.is_rowwise = is_rowwise(self.expression, columns, value)
        if not self.is_rowwise:  # It is never evaluated again, and what it captured may be rows.
            self.expression = replace(self.expression, captured={}, transforms=[])


def learn_factors(
    expressions: Mapping[str, Expression], values: Mapping[str, Value], keep_unused: bool = False
) -> tuple[dict[str, Factor], dict[str, Any]]:
    """Return the factors, and the contrasts that the formula asks of the categorical ones.

    Parameters
    ----------
    expressions : mapping of str to Expression
        By their code.
    values : mapping
        Their values on the training rows.
    keep_unused : bool, default False
        Whether to keep those categories of a Categorical that have no rows.

    Returns
    -------
    factors : dict of str to Factor
        By their code.
    contrasts : dict
        None where the formula names no contrast.
    """
    for code, expression in expressions.items():
        _refuse_text(expression, values[code])
    factors = {c: Factor.learn(e, values[c], keep_unused) for c, e in expressions.items()}
    return factors, {c: v.contrast for c, v in values.items() if isinstance(v, Categorised)}


def _refuse_text(expression: Expression, value: np.ndarray | Categorised) -> None:
    """Raise if a bare column, which nobody marked as categories, is numbers held as text."""
    if expression.is_column and isinstance(value, Categorised):
        refuse_numbers_as_text(repr(expression.variables[0]), value.values)


def warn_of_near_duplicates(name: str, categories: list) -> None:
    """Warn of categories that differ only by case, spaces, width or a full stop.

    Parameters
    ----------
    name : str
        What messages call the column.
    categories : list
        Its labels.
    """
    spellings = defaultdict(list)
    for label in categories:
        if isinstance(label, str):
            # NFKC takes full-width letters, as East Asian keyboards type them, for plain ones.
            text = " ".join(unicodedata.normalize("NFKC", label).split())
            spellings[text.casefold().removesuffix(".")].append(label)
    alike = [labels for labels in spellings.values() if len(labels) > 1]
    if alike:
        warn(
            f"{name} has categories that differ only by case or spaces, or by a like slip: "
            f"{listing(alike, 5)}. They are kept apart; to merge them, clean the column, as with "
            ".str.strip().str.lower().",
            DataWarning,
        )
