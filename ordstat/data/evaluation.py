"""Evaluating an expression on some rows, to numbers or categories with missing values marked."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import (
    Column,
    Labels,
    any_missing,
    is_missing,
    read_column,
    read_labels,
    read_numbers,
)
from ordstat.data.expression import Expression
from ordstat.data.habits import remedy
from ordstat.data.patsy_adapter import as_transform
from ordstat.data.splines import BSplineKnots
from ordstat.data.syntax import compile_with_hooks, identifier, nodes_of
from ordstat.data.times import restore_times
from ordstat.data.transforms import Learned, Transform
from ordstat.data.undecided import Undecided, is_test
from ordstat.data.vocabulary import VOCABULARY, Categorised
from ordstat.exceptions import SizeError

# Floats with a row for each of the data's, or categories whose values are `Labels`.
Value = np.ndarray | Categorised

_MAX_UNDECIDED_TESTS = 6
_INDEX_WORDS = {"index", "level", "freq"}
_REORDERING_WORDS = {"groupby", "sort_values", "sort_index"}
_NAMES_A_LEVEL = re.compile(r"""(groupby|rolling)\(\s*(\w+\s*=\s*)?\[?["']""")


@dataclass(frozen=True)
class Context:
    """What evaluation needs to know of the rows, beyond their variables.

    Attributes
    ----------
    n_rows : int
        How many there are.
    index : Index or None
        Their labels, for an expression such as ``x.groupby(level="id").shift()``.
    eligible : ndarray of bool or None
        The rows inside `subset` and of positive weight, from which transforms learn.
    learn : callable or None
        Called with a transform and its arguments, in place of the transform's own learning.
    as_labels : bool
        Whether numbers are wanted as labels, as an outcome's are.
    """

    n_rows: int
    index: pd.Index | None = None
    eligible: np.ndarray | None = None
    learn: Callable[[Transform, tuple, dict], Learned] | None = None
    as_labels: bool = False


class Interrupted(Exception):
    """Raised by a context's `learn` to stop the evaluation."""


def evaluate(
    expression: Expression, columns: Mapping[str, Column], context: Context | None = None
) -> Value:
    """Evaluate an expression. A transform that has learned nothing yet learns from these rows.

    Parameters
    ----------
    expression : Expression
        What to evaluate.
    columns : mapping
        The values of its variables, which may be missing.
    context : Context, optional
        By default, the rows are unlabelled and all eligible.

    Returns
    -------
    ndarray or Categorised
        A value for each row, missing where it is unknown.
    """
    if expression.is_column:
        column = columns[expression.variables[0]]
        return _read(expression, column, as_labels=False) if isinstance(column, Labels) else column
    context = context or Context(len(columns[expression.variables[0]]))
    undecided = Undecided(context.n_rows)
    value = _run(expression, columns, context, undecided)
    if undecided.n_tests or undecided.lost.any():
        value = with_missing(value, _undecided_rows(expression, columns, context, value, undecided))
    return value


def evaluate_where_possible(
    expression: Expression, columns: Mapping[str, Column], context: Context
) -> tuple[Value, ValueError | None]:
    """Evaluate an expression that may fail on missing values, as ``x.astype(int)`` does.

    Parameters
    ----------
    expression : Expression
        What to evaluate.
    columns : mapping
        The values of its variables.
    context : Context
        The rows.

    Returns
    -------
    value : ndarray or Categorised
        A value for each row, missing in those that had to be left out.
    error : ValueError or None
        Why rows were left out. It stands if the expression turns out to depend on other rows.
    """
    n_learned = len(expression.transforms)
    try:
        return evaluate(expression, columns, context), None
    except SizeError:
        raise
    except ValueError as error:
        failure = error
    for rows in _rows_to_retry(expression, columns, context):
        if not rows.any():
            return np.full(context.n_rows, np.nan), None
        del expression.transforms[n_learned:]
        fewer = replace(context, n_rows=int(rows.sum()), index=None, eligible=None)
        try:
            value = evaluate(expression, {n: columns[n][rows] for n in expression.variables}, fewer)
        except ValueError as error:
            failure = error
        else:
            return with_missing(value[np.cumsum(rows) - 1], ~rows), failure
    raise failure


def _rows_to_retry(
    expression: Expression, columns: Mapping[str, Column], context: Context
) -> Iterator[np.ndarray]:
    """Yield ever fewer rows, so that a variable which the expression fills keeps its own."""
    eligible = np.ones(context.n_rows, bool) if context.eligible is None else context.eligible
    # If filling a variable is what failed, dropping its missing rows would only hide that.
    attributes = nodes_of(expression.code, ast.Attribute)
    filled = {getattr(each.value, "id", None) for each in attributes if each.attr == "fillna"}
    unfilled = [columns[name] for name in expression.variables if name not in filled]
    incomplete = [column for column in unfilled if is_missing(column).any()]
    for size in sorted({0, 1, 2, len(incomplete)}):
        for chosen in combinations(incomplete, size):
            rows = eligible & ~any_missing(chosen, context.n_rows)
            if not rows.all():
                yield rows


def column_of(value: Value) -> Column:
    """Take the numbers or labels out of a value.

    Parameters
    ----------
    value : ndarray or Categorised
        As :func:`evaluate` gave it.

    Returns
    -------
    ndarray or Labels
        Without any contrast or stated levels.
    """
    return value.values if isinstance(value, Categorised) else value


def with_missing(value: Value, rows: np.ndarray) -> Value:
    """Make some rows of a value missing.

    Parameters
    ----------
    value : ndarray or Categorised
        As :func:`evaluate` gave it.
    rows : ndarray of bool
        The rows to blank.

    Returns
    -------
    ndarray or Categorised
        A copy.
    """
    if isinstance(value, np.ndarray):
        return np.where(rows, np.nan, value.T).T
    return replace(
        value, values=replace(value.values, codes=np.where(rows, -1, value.values.codes))
    )


def rows_differ(first: Value, second: Value, noise: float = 0.0) -> np.ndarray:
    """Compare two values of the same rows.

    Parameters
    ----------
    first, second : ndarray or Categorised
        As :func:`evaluate` gave them.
    noise : float, default 0
        An absolute difference to allow, beside a relative one of 1e-9.

    Returns
    -------
    ndarray of bool
        The rows that differ. Two missing values are equal.
    """
    a, b = column_of(first), column_of(second)
    if isinstance(a, Labels) and isinstance(b, Labels):
        position = {label: code for code, label in enumerate(a.labels)}
        return a.codes != b.recode([position.get(label, -2) for label in b.labels])
    if isinstance(a, Labels) or isinstance(b, Labels) or a.shape != b.shape:
        return ~(is_missing(a) & is_missing(b))
    with np.errstate(invalid="ignore"):
        equal = (a == b) | (abs(a - b) <= noise + 1e-9 * np.minimum(abs(a), abs(b)))
    return ~(equal | (np.isnan(a) & np.isnan(b))).reshape(len(a), -1).all(axis=1)


def _undecided_rows(
    expression: Expression,
    columns: Mapping[str, Column],
    context: Context,
    value: Value,
    undecided: Undecided,
) -> np.ndarray:
    """Mark the rows whose value depends on how the tests of missing values come out."""
    tests = range(undecided.n_tests)
    if len(tests) > _MAX_UNDECIDED_TESTS:
        return undecided.lost | undecided.rows
    rows = undecided.lost
    for size in tests:
        for reverse in combinations(tests, size + 1):
            try:
                other = _run(expression, columns, context, Undecided(context.n_rows, reverse))
            except ValueError:
                return rows | undecided.rows
            rows = rows | rows_differ(value, other)
    return rows


class _Hooks:
    """Runs the calls and tests of one evaluation, as `compile_with_hooks` routes them."""

    def __init__(self, learned: list[Learned], context: Context, undecided: Undecided) -> None:
        self._learned, self._context, self._undecided = learned, context, undecided
        self._n_transforms = 0

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if transform := as_transform(function):
            return self._transform(transform, args, kwargs)
        return self._watch(function(*args, **kwargs), [*args, *kwargs.values()], [function])

    def method(self, owner: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
        function, name = operator.attrgetter(path)(owner), path.rpartition(".")[2]
        if name in ("where", "mask") and args:
            args = (self._undecided.condition(args[0]), *args[1:])
        outcome, operands = function(*args, **kwargs), [owner, *args, *kwargs.values()]
        if name in ("apply", "map", "pipe"):
            return self._watch(outcome, operands, args[:1])
        return self._watch(outcome, operands, [function], name)

    def compare(self, name: str, left: Any, right: Any) -> Any:
        return self._undecided.note(getattr(operator, name)(left, right), (left, right))

    def combine(self, name: str, *operands: Any) -> Any:
        return getattr(operator, name)(*map(self._undecided.condition, operands))

    def _watch(self, outcome: Any, operands: list, functions: Collection, name: str = "") -> Any:
        has_rows = getattr(outcome, "shape", None) == (self._context.n_rows,)
        if has_rows and any(is_test(function, name) for function in functions):
            return self._undecided.note(outcome, operands)
        return outcome

    def _transform(self, transform: Transform, args: tuple, kwargs: dict) -> Any:
        eligible, learn = self._context.eligible, self._context.learn
        if self._n_transforms == len(self._learned):
            taught = args if eligible is None else tuple(_take(each, eligible) for each in args)
            self._learned.append(
                learn(transform, taught, kwargs) if learn else transform.learn(*taught, **kwargs)
            )
        learned = self._learned[self._n_transforms]
        self._n_transforms += 1
        if eligible is not None and args and isinstance(learned, BSplineKnots):
            # The other rows may lie beyond the knots.
            args = (args[0] + np.where(eligible, 0, np.nan).reshape(np.shape(args[0])), *args[1:])
        return transform.apply(learned, *args, **kwargs)


def _take(argument: Any, rows: np.ndarray) -> Any:
    return argument[rows] if getattr(argument, "shape", ())[:1] == rows.shape else argument


def _run(
    expression: Expression, columns: Mapping[str, Column], context: Context, undecided: Undecided
) -> Value:
    code, wrapped, words = expression.code, expression.wrapped_variable, expression.words
    # Only where it is asked for, since a Series that the caller's function makes would not align.
    index = context.index if words & _INDEX_WORDS or _NAMES_A_LEVEL.search(code) else None
    values = {
        name: columns[name] if name == wrapped else _series(expression, name, columns[name], index)
        for name in expression.variables
    }
    scope = {**VOCABULARY, **expression.captured, "Q": values.__getitem__}
    names = {identifier(name): value for name, value in values.items()}
    hooks = _Hooks(expression.transforms, context, undecided)
    try:
        with np.errstate(all="ignore"):
            result = eval(
                compile_with_hooks(code), {**scope, **names, "_hooks": hooks, "_scope": scope}
            )
        if words & _REORDERING_WORDS:
            result = _in_row_order(
                result, pd.RangeIndex(context.n_rows) if index is None else index
            )
    except (Interrupted, SizeError):
        raise
    except Exception as error:
        expression.refuse_text_variables(columns)
        raise ValueError(
            f"The formula's {code} cannot be evaluated: {error}.{remedy(code)}"
        ) from error
    value = _read(expression, result, context.as_labels)
    if len(column_of(value)) != context.n_rows:
        raise ValueError(
            f"The formula's {code} must give one value for each of the {context.n_rows:,} rows, "
            f"but gives {len(column_of(value)):,}."
        )
    return value


def _series(expression: Expression, name: str, column: Column, index: pd.Index | None) -> pd.Series:
    if isinstance(column, Labels):
        series = column.to_series()
    elif name in expression.times:
        series = restore_times(column, expression.times[name])
    else:  # A copy, because the caller's own functions may change their argument.
        series = pd.Series(column, copy=True)
    return series if index is None else series.set_axis(index)


def _in_row_order(result: Any, index: pd.Index) -> Any:
    """Undo the sorting by group of ``x.groupby(g).rolling(3).mean()`` and the like."""
    if isinstance(result, Categorised):
        return replace(result, values=_in_row_order(result.values, index))
    if not isinstance(result, pd.Series | pd.DataFrame) or len(result) != len(index):
        return result
    result = result.droplevel(list(range(result.index.nlevels - index.nlevels)))
    if result.index.equals(index) or result.index.equals(pd.RangeIndex(len(index))):
        return result
    if not (result.index.is_unique and index.isin(result.index).all()):
        raise ValueError("its index does not say which row each value belongs to")
    return result.reindex(index)


def _read(expression: Expression, result: Any, as_labels: bool) -> Value:
    name = repr(expression.code)
    if isinstance(result, Categorised):
        return replace(result, values=read_labels(name, result.values))
    if as_labels:
        return Categorised(read_labels(name, result))
    if not isinstance(result, Labels) and np.ndim(result) == 2 and np.shape(result)[1] > 1:
        return np.asarray(result, dtype=float)
    column = read_column(name, result)
    if isinstance(column, Labels) and column.kind == "number":
        return read_numbers(name, column)
    return Categorised(column) if isinstance(column, Labels) else column
