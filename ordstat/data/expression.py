"""One Python expression of a formula, such as ``age`` or ``bs(np.log(income), df=4)``."""

import ast
import builtins
import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from ordstat.data.columns import Column, refuse_numbers_as_text
from ordstat.data.frames import is_foreign_column
from ordstat.data.habits import remedy
from ordstat.data.patsy_adapter import as_transform
from ordstat.data.syntax import (
    identifier,
    nodes_of,
    parse_expression,
    quoted_name,
    words_in_code,
    words_in_function,
)
from ordstat.data.table import Table
from ordstat.data.times import describe_times
from ordstat.data.transforms import Learned
from ordstat.data.vocabulary import VOCABULARY

_TIME_WORDS = {
    *("dt", "year", "month", "weekday", "hour", "days"),
    *("Timestamp", "to_datetime", "datetime64", "datetime", "DatetimeIndex"),
    *("Timedelta", "to_timedelta", "timedelta64", "timedelta"),
}
_TIME_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_MUTABLE_TYPES = (np.ndarray, list, dict, set, pd.Series, pd.DataFrame)
_WRITTEN_DATE = re.compile(r"""["']\d{4}-\d\d""")


@dataclass
class Expression:
    """An expression, with all that it needs apart from the data.

    Attributes
    ----------
    code : str
        The expression as the formula writes it.
    variables : list of str
        The data columns that it reads.
    is_column : bool
        Whether it is only the name of its one variable.
    captured : dict
        What it takes from the caller's namespace.
    transforms : list
        What each call of a stateful transform has learned, innermost first.
    times : dict of str to str
        The variables that it takes as dates or durations, not as days. Each has its time zone,
        "naive" or "duration".
    """

    code: str
    variables: list[str]
    is_column: bool = False
    captured: dict[str, Any] = field(default_factory=dict)
    transforms: list[Learned] = field(default_factory=list)
    times: dict[str, str] = field(default_factory=dict)

    @classmethod
    def column(cls, name: str) -> Self:
        """Make the expression that is just a column.

        Parameters
        ----------
        name : str
            The column's name.

        Returns
        -------
        Expression
            With that one variable.
        """
        return cls(name, [name], is_column=True)

    @classmethod
    def parse(cls, code: str, table: Table, namespace: Mapping[str, Any]) -> Self:
        """Find each name of `code` in the data, the caller's namespace or the built-ins.

        Parameters
        ----------
        code : str
            The expression.
        table : Table
            The training data.
        namespace : mapping
            The names that the caller can see.

        Returns
        -------
        Expression
            Whose transforms have yet to learn.
        """
        if code in table:
            return cls.column(code)
        tree = parse_expression(code)
        variables, captured = _resolve_names(code, table, namespace)
        if isinstance(tree, ast.Name) and not variables:
            variables, captured = [code], {}
        is_column = isinstance(tree, ast.Name) or quoted_name(tree) is not None
        expression = cls(code, variables, is_column, captured)
        if expression._mentions_times():
            for name in variables:
                if found := describe_times(repr(name), find_variable(name, table, namespace)):
                    expression.times[name] = found
        return expression

    @property
    def wrapped_variable(self) -> str | None:
        """The variable `x`, if the expression is ``C(x, ...)`` or ``mo(x, ...)``."""
        if self.is_column or not self.code.startswith(("C(", "mo(")):
            return None
        tree = parse_expression(self.code)
        if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and tree.args):
            return None
        argument = tree.args[0]
        name = argument.id if isinstance(argument, ast.Name) else quoted_name(argument)
        return next((v for v in self.variables if name in (v, identifier(v))), None)

    @property
    def may_have_transforms(self) -> bool:
        """Whether the expression names a stateful transform."""
        scope = {**VOCABULARY, **self.captured}
        names = () if self.is_column else nodes_of(self.code, ast.Name)
        return any(as_transform(scope.get(node.id)) for node in names)

    @property
    def words(self) -> frozenset[str]:
        """The attributes, keywords and functions that it or the caller's functions use."""
        if self.is_column:
            return frozenset()
        return words_in_code(self.code).union(*map(words_in_function, self.captured.values()))

    def _mentions_times(self) -> bool:
        return not self.is_column and bool(
            self.words & _TIME_WORDS
            or _WRITTEN_DATE.search(self.code)
            or any(isinstance(value, _TIME_TYPES) for value in self.captured.values())
        )

    def refuse_text_variables(self, columns: Mapping[str, Column]) -> None:
        """Raise if a variable that is not marked as categories is numbers held as text.

        Parameters
        ----------
        columns : mapping
            The values of the variables.
        """
        for name in self.variables:
            if name != self.wrapped_variable:
                refuse_numbers_as_text(repr(name), columns[name])


def find_variable(name: str, table: Table, namespace: Mapping[str, Any]) -> Any:
    """Look for a variable in the data, and then among the caller's own names.

    Parameters
    ----------
    name : str
        The variable.
    table : Table
        The training data.
    namespace : mapping
        The names that the caller can see.

    Returns
    -------
    array_like
        One value for each row of `table`.
    """
    if name in table:
        return table[name]
    outside = namespace.get(name)
    return table.align(repr(name), outside) if _is_vector(outside) else table[name]


def _resolve_names(
    code: str, table: Table, namespace: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """Return the variables that an expression reads, and what else it takes from the caller."""
    columns = {identifier(name): name for name in table.variable_names}
    calls, names = nodes_of(code, ast.Call), nodes_of(code, ast.Name)
    callees = [call.func for call in calls]
    bound = {node.arg for node in nodes_of(code, ast.arg)}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    variables = [name for name in map(quoted_name, calls) if name is not None]
    captured = {}
    for node in names:
        name, value, is_called = node.id, namespace.get(node.id), node in callees
        # The caller's own function of that name wins, but not patsy's, and not a plain value.
        module = getattr(value, "__module__", None) or ""
        is_ours = not callable(value) or module.startswith("patsy")
        if name in bound or (is_called and name in VOCABULARY and is_ours):
            continue
        if name in columns and not is_called:
            variables.append(columns[name])
        elif name in namespace and not _is_row_data(value, table.n_rows):
            captured[name] = value.copy() if isinstance(value, _MUTABLE_TYPES) else value
        elif name in namespace or not (name in VOCABULARY or hasattr(builtins, name)):
            if is_called:
                raise ValueError(
                    f"The formula's {code} calls {name!r}, which is not defined.{remedy(code)}"
                )
            if name not in namespace and (hint := remedy(code)):
                raise ValueError(
                    f"The formula's {code} uses {name!r}, which is not a column.{hint}"
                )
            variables.append(name)
    return list(dict.fromkeys(variables)), captured


def _is_vector(value: Any) -> bool:
    is_native = isinstance(value, np.ndarray | list | pd.Series | pd.Categorical)
    return is_native or is_foreign_column(value)


def _is_row_data(value: Any, n_rows: int) -> bool:
    """Tell a column held outside the data, which must lose the same rows as the data."""
    if isinstance(value, pd.Series):
        return len(value) >= n_rows
    return _is_vector(value) and np.shape(value) == (n_rows,)
