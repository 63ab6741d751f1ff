"""One Python expression of a formula, such as ``age`` or ``bs(np.log(income), df=4)``."""

import ast
import builtins
import functools
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Self

import numpy as np
import pandas as pd

from ordstat.data.columns import Column, Labels, refuse_numbers_as_text
from ordstat.data.habits import remedy
from ordstat.data.patsy_adapter import as_transform
from ordstat.data.table import Table
from ordstat.data.transforms import Learned, Transform
from ordstat.data.vocabulary import VOCABULARY
from ordstat.exceptions import SizeError


@dataclass
class Expression:
    """An expression, with all that it needs apart from the data.

    Attributes
    ----------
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
        """Make the expression that is just a column."""
        return cls(name, [name], is_column=True)

    @classmethod
    def parse(cls, code: str, table: Table, namespace: Mapping[str, Any]) -> Self:
        """Find each name of `code` in the data, the caller's namespace or the built-ins."""
        if code in table:
            return cls.column(code)
        tree = _parse(code)
        columns = {_identifier(name): name for name in table.names}
        callees = [call.func for call in _calls(tree)]
        bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        bound |= {node.id for node in _names(tree) if isinstance(node.ctx, ast.Store)}
        variables = [name for name in map(_quoted_name, _calls(tree)) if name is not None]
        captured = {}
        for node in _names(tree):
            name, value, is_called = node.id, namespace.get(node.id), node in callees
            # The caller's own function of that name wins, but not patsy's, and not a plain value.
            module = getattr(value, "__module__", None) or ""
            is_ours = not callable(value) or module.startswith("patsy")
            if name in bound or (is_called and name in VOCABULARY and is_ours):
                continue
            if name in columns and not is_called:
                variables.append(columns[name])
            elif name in namespace and not _is_row_data(value, table.n_rows):
                captured[name] = value.copy() if isinstance(value, np.ndarray | list) else value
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
        if isinstance(tree, ast.Name) and not variables:
            variables, captured = [code], {}
        is_column = isinstance(tree, ast.Name) or _quoted_name(tree) is not None
        return cls(code, list(dict.fromkeys(variables)), is_column, captured)

    @property
    def wrapped_variable(self) -> str | None:
        """The variable `x`, if the expression is ``C(x, ...)`` or ``mo(x, ...)``."""
        if self.is_column or not self.code.startswith(("C(", "mo(")):
            return None
        tree = _parse(self.code)
        if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and tree.args):
            return None
        argument = tree.args[0]
        name = argument.id if isinstance(argument, ast.Name) else _quoted_name(argument)
        return next((v for v in self.variables if name in (v, _identifier(v))), None)

    @property
    def may_have_transforms(self) -> bool:
        """Whether the expression names a stateful transform."""
        scope = {**VOCABULARY, **self.captured}
        names = () if self.is_column else _names(_parse(self.code))
        return any(as_transform(scope.get(n.id)) for n in names)

    def evaluate(self, columns: Mapping[str, Column]) -> Any:
        """Evaluate on some rows. A transform that has learned nothing yet learns from them."""
        if self.is_column:
            return columns[self.variables[0]]
        return self._run(columns, _learn_from_these_rows)

    def next_transform(self, columns: Mapping[str, Column]) -> tuple[Any, tuple, dict] | None:
        """Return the first transform that has yet to learn, with its arguments on these rows."""

        def interrupt(transform: Transform, args: tuple, kwargs: dict) -> Learned:
            raise _UnlearnedError(transform, args, kwargs)

        try:
            if not self.is_column:
                self._run(columns, interrupt)
        except _UnlearnedError as found:
            return found.args  # type: ignore[return-value]
        return None

    def _run(self, columns: Mapping[str, Column], learn: Callable[..., Learned]) -> Any:
        wrapped = self.wrapped_variable
        values = {
            name: columns[name] if name == wrapped else _series(columns[name])
            for name in self.variables
        }
        scope = {**VOCABULARY, **self.captured, "Q": values.__getitem__}
        position = iter(range(len(self.code)))

        def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
            transform = as_transform(function)
            if transform is None:
                return function(*args, **kwargs)
            number = next(position)
            if number == len(self.transforms):
                self.transforms.append(learn(transform, args, kwargs))
            return transform.apply(self.transforms[number], *args, **kwargs)

        names = {_identifier(name): value for name, value in values.items()}
        try:
            with np.errstate(all="ignore"):
                return eval(
                    _compile(self.code), {**scope, **names, "_apply": apply, "_scope": scope}
                )
        except (_UnlearnedError, SizeError):
            raise
        except Exception as error:
            self.refuse_text_variables(columns)
            raise ValueError(
                f"The formula's {self.code} cannot be evaluated: {error}.{remedy(self.code)}"
            ) from error

    def refuse_text_variables(self, columns: Mapping[str, Column]) -> None:
        """Raise if a variable that is not marked as categories is numbers held as text."""
        for name in self.variables:
            if name != self.wrapped_variable:
                refuse_numbers_as_text(repr(name), columns[name])


class _UnlearnedError(Exception):
    """Evaluation has reached a transform that has not seen the data."""


def _learn_from_these_rows(transform: Transform, args: tuple, kwargs: dict) -> Learned:
    return transform.learn(*args, **kwargs)


def _series(column: Column) -> pd.Series:
    # A copy, because the caller's own functions may change their argument.
    return column.to_series() if isinstance(column, Labels) else pd.Series(column, copy=True)


def _is_row_data(value: Any, n_rows: int) -> bool:
    """Tell a column held outside the data, which must lose the same rows as the data."""
    if isinstance(value, pd.Series):
        return len(value) >= n_rows
    return isinstance(value, np.ndarray | list | pd.Categorical) and np.shape(value) == (n_rows,)


def _identifier(name: str) -> str:
    """Spell a name as Python's parser does, which reads the micro sign as a Greek mu."""
    return unicodedata.normalize("NFKC", name)


@functools.lru_cache(maxsize=1024)
def _parse(code: str) -> ast.expr:
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:
        hint = remedy(code) or ' Write Q("a name") for a column whose name has spaces or symbols.'
        raise ValueError(
            f"The formula's {code!r} is not a column or a Python expression.{hint}"
        ) from None


def _calls(tree: ast.AST) -> Iterator[ast.Call]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def _names(tree: ast.AST) -> Iterator[ast.Name]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Name))


def _quoted_name(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


@functools.lru_cache(maxsize=1024)
def _compile(code: str) -> CodeType:
    """Compile with ``f(x)`` as ``_apply(f, x)``, where no column can shadow ``f``."""
    tree = ast.parse(code, mode="eval")
    for call in list(_calls(tree)):
        if isinstance(call.func, ast.Name):
            name = call.func.id
            lookup = f"_scope[{name!r}] if {name!r} in _scope else {name}"
            call.args.insert(0, ast.parse(lookup, mode="eval").body)
            call.func = ast.Name("_apply", ast.Load())
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")
