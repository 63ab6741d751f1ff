"""Whether an expression gives each row a value that owes nothing to the other rows.

Only then does it mean the same on new rows as in training. The source settles most expressions:
arithmetic and the known elementwise functions are row-wise, and ``x.mean()`` or ``x.shift()``
anywhere is not. The rest, such as the caller's own functions, are tried on the same rows in other
company, both in training and at each prediction.
"""

import ast
import dis
import enum
import functools
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ordstat.data.columns import Column, Labels, is_missing
from ordstat.data.evaluation import (
    Context,
    Value,
    column_of,
    evaluate_where_possible,
    rows_differ,
)
from ordstat.data.expression import Expression
from ordstat.data.syntax import identifier, parse_expression, quoted_name
from ordstat.data.transforms import TRANSFORMS

_ELEMENTWISE = {
    *("abs", "round", "clip", "where", "mask", "between", "pow", "astype"),
    *("fillna", "nan_to_num", "isna", "isnull", "notna", "notnull"),
}
_ACROSS_ROWS = {
    *("mean", "average", "median", "mode", "quantile", "percentile", "std", "var", "sem"),
    *("min", "max", "ptp", "sum", "prod", "count", "any", "all", "skew", "kurt"),
    *("nanmean", "nanmedian", "nanquantile", "nanpercentile", "nanstd", "nanmin", "nanmax"),
    *("argmin", "argmax", "idxmin", "idxmax", "nlargest", "nsmallest", "corr", "cov"),
    *("cumsum", "cumprod", "cummin", "cummax", "rolling", "expanding", "ewm", "groupby"),
    *("shift", "diff", "pct_change", "roll", "gradient", "ffill", "bfill", "interpolate"),
    *("rank", "argsort", "sort", "qcut", "value_counts", "nunique", "factorize", "duplicated"),
}
_ARITHMETIC_STEPS = (
    *("RESUME", "LOAD_FAST", "STORE_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "RETURN_VALUE"),
    *("BINARY_OP", "UNARY_NEGATIVE", "PUSH_NULL", "PRECALL", "CALL"),
)
_MAX_TRIAL_ROWS = 1000


class _Reach(enum.IntEnum):
    """What a part of an expression reads. A whole has the furthest reach of its parts."""

    CONSTANT = 0
    OWN_ROW = 1
    UNKNOWN = 2
    OTHER_ROWS = 3


def evident_rowwise(expression: Expression) -> bool | None:
    """Judge an expression by its source alone.

    Parameters
    ----------
    expression : Expression
        What to judge.

    Returns
    -------
    bool or None
        Whether it is row-wise, or None if only trials can tell.
    """
    if expression.is_column or expression.wrapped_variable is not None:
        return True
    if not expression.variables:
        return False
    captured = expression.captured.items()
    names = _Names(
        frozenset(map(identifier, expression.variables)),
        frozenset(name for name, value in captured if isinstance(value, numbers.Number | str)),
        frozenset(name for name, value in {"np": np, **dict(captured)}.items() if value is np),
        frozenset(name for name, value in captured if _is_plain_arithmetic(value)),
        frozenset(expression.captured),
    )
    return {_Reach.OWN_ROW: True, _Reach.OTHER_ROWS: False}.get(_reach(expression.code, names))


def is_rowwise(
    expression: Expression,
    columns: Mapping[str, Column],
    value: Value,
    as_labels: bool = False,
    made_up: bool = True,
) -> bool:
    """Judge an expression by its source or, failing that, by trials.

    Parameters
    ----------
    expression : Expression
        What to judge. Its transforms must have learned.
    columns : mapping
        Its variables on some rows.
    value : ndarray or Categorised
        The value that those rows got, perhaps among others.
    as_labels : bool, default False
        Whether `value` has numbers as labels, as an outcome does.
    made_up : bool, default True
        Whether to try made-up rows too, which need be done only once.

    Returns
    -------
    bool
        Whether it is row-wise.
    """
    evident = evident_rowwise(expression)
    if evident is not None:
        return evident
    own = {name: columns[name] for name in expression.variables}
    result = _sort_keys(column_of(value))
    noise = 1e-12 * np.abs(result[np.isfinite(result)]).max(initial=0)

    def on(variables: Mapping[str, Column]) -> Value:
        n_rows = len(variables[expression.variables[0]])
        return evaluate_where_possible(expression, variables, Context(n_rows, as_labels=as_labels))[
            0
        ]

    try:
        for rows in _companies([*map(_sort_keys, own.values()), result]):
            if rows_differ(value[rows], on({n: c[rows] for n, c in own.items()}), noise).any():
                return False
    except ValueError:
        return False
    # Made-up rows show it even where all those at hand are alike, or none is missing.
    for company in _made_up_companies(own) if made_up else ():
        try:
            together, alone = on(company), on({n: c[:1] for n, c in company.items()})
        except ValueError:
            continue
        if rows_differ(together[:1], alone, noise).any():
            return False
    return True


def _sort_keys(column: Column) -> np.ndarray:
    if isinstance(column, Labels):
        return np.where(column.codes < 0, np.nan, column.codes)
    return column if column.ndim == 1 else column[:, 0]


def _companies(keys: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield sets of rows that have other means, quantiles, groups and order than the whole."""
    n_rows = len(keys[0])
    alone = {n_rows // 2}
    for key in keys:
        missing = np.isnan(key)
        alone.add(int(missing.argmax()) if missing.any() else n_rows // 2)
        if not missing.all():
            alone |= {int(np.nanargmin(key)), int(np.nanargmax(key))}
    yield from (np.array([row]) for row in sorted(alone))
    some = np.arange(0, n_rows, -(-n_rows // _MAX_TRIAL_ROWS))
    some = some[np.argsort(keys[0][some])]
    yield from (half[::-1] for half in np.array_split(some, 2) if len(half) > 1)


def _made_up_companies(columns: Mapping[str, Column]) -> Iterator[dict[str, Column]]:
    """Yield one row beside unlike ones, and then that row with each variable missing."""
    row = int(sum(map(is_missing, columns.values())).argmin())  # type: ignore[union-attr]
    company = {name: _with_neighbours(column[[row] * 4]) for name, column in columns.items()}
    yield company
    for name, column in company.items():
        if isinstance(column, Labels):
            yield {**company, name: replace(column, codes=np.append(-1, column.codes[1:]))}
        else:
            yield {**company, name: np.append(np.nan, column[1:])}


def _with_neighbours(alike: Column) -> Column:
    if isinstance(alike, Labels):
        return alike
    return alike + np.array([0, -1, 2, 3]) * (1 + abs(alike))


def _is_ufunc(function: Any) -> bool:
    return isinstance(function, np.ufunc) and not function.signature


def _is_plain_arithmetic(function: Any) -> bool:
    """Tell a ufunc, or a function such as ``lambda x: np.log(x + 1)``, which needs no trials."""
    if not isinstance(function, FunctionType) or function.__defaults__ or function.__kwdefaults__:
        return _is_ufunc(function)
    names = _arithmetic_names(function.__code__)
    return names is not None and all(function.__globals__.get(name) is np for name in names)


@functools.lru_cache(maxsize=256)
def _arithmetic_names(body: CodeType) -> frozenset[str] | None:
    """Return the globals that a function loads, or None if it does more than arithmetic."""
    names = set()
    for step in dis.get_instructions(body):
        if step.opname == "LOAD_GLOBAL":
            names.add(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            # Of the ufuncs' names, a Series has only elementwise methods.
            if not _is_ufunc(getattr(np, step.argval, None)):
                return None
        elif not step.opname.startswith(_ARITHMETIC_STEPS) or step.argrepr in ("@", "@=", "[]"):
            return None
    return frozenset(names)


@dataclass(frozen=True)
class _Names:
    """What the names in an expression stand for."""

    variables: frozenset[str]
    scalars: frozenset[str]
    numpy: frozenset[str]
    arithmetic: frozenset[str]
    captured: frozenset[str]

    def reach(self, node: ast.AST) -> _Reach:
        match node:
            case ast.Constant():
                return _Reach.CONSTANT
            case ast.Name(id=name) if name in self.variables:
                return _Reach.OWN_ROW
            case ast.Name(id=name) if name in self.scalars or name in ("int", "float"):
                return _Reach.CONSTANT
            case ast.BinOp(op=op) if not isinstance(op, ast.MatMult):
                return self._furthest([node.left, node.right])
            case ast.UnaryOp(operand=operand):
                return self.reach(operand)
            case ast.Compare(left=left, ops=[op]) if not isinstance(op, ast.In | ast.NotIn):
                return self._furthest([left, *node.comparators])
            case ast.Attribute(value=ast.Attribute(value=owner, attr="dt")):
                return self.reach(owner)
            case ast.Call() if (reach := self._reach_of_call(node)) is not None:
                return reach
        return max(_Reach.UNKNOWN, self._furthest(list(ast.iter_child_nodes(node))))

    def _furthest(self, nodes: list) -> _Reach:
        return max(map(self.reach, nodes), default=_Reach.CONSTANT)

    def _reach_of_call(self, call: ast.Call) -> _Reach | None:
        keywords = {each.arg: each.value for each in call.keywords}
        arguments = [*call.args, *keywords.values()]
        match call.func:
            case _ if quoted_name(call) is not None:
                return _Reach.OWN_ROW
            case ast.Name(id=name) if name in self.arithmetic:
                return self._furthest(arguments)
            case ast.Name(id=name) if name not in self.captured and call.args:
                # Their other arguments only say what to learn in training.
                if name in ("I", "C", "mo", *TRANSFORMS):
                    return self._furthest(call.args if name == "te" else call.args[:1])
            case ast.Attribute(value=owner, attr=name) if not {"axis", "method", "limit"} & set(
                keywords
            ):
                in_numpy = isinstance(owner, ast.Name) and owner.id in self.numpy - self.variables
                operands = arguments if in_numpy else [owner, *arguments]
                if name in _ACROSS_ROWS:
                    subject = arguments[:1] if name == "qcut" else operands[:1]
                    return _Reach.OTHER_ROWS if self._furthest(subject) == _Reach.OWN_ROW else None
                if name in _ELEMENTWISE or (in_numpy and _is_ufunc(getattr(np, name, None))):
                    return self._furthest(operands)
        return None


@functools.lru_cache(maxsize=1024)
def _reach(code: str, names: _Names) -> _Reach:
    return names.reach(parse_expression(code))
