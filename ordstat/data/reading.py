"""Reading a training set: aligned, checked, and stripped of the same rows everywhere."""

import os
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import (
    Column,
    Labels,
    is_missing,
    read_labels,
    read_numbers,
    refuse_infinite,
)
from ordstat.data.design import Design, complete_rows, read_variables
from ordstat.data.expression import Expression
from ordstat.data.factor import Factor, read_value, refuse_text
from ordstat.data.habits import warn_of_bare_power
from ordstat.data.levels import count_levels, order_labels
from ordstat.data.patsy_adapter import Term, parse_formula
from ordstat.data.table import Table
from ordstat.data.training import Rows, TrainingData, total_weights
from ordstat.data.vocabulary import Categorised
from ordstat.exceptions import MissingDataError
from ordstat.options import choose, listing


def caller_namespace(eval_env: int | Mapping[str, Any] = 0) -> Mapping[str, Any]:
    """Return the names that the caller of a public function can see.

    `eval_env` is a number of further frames to go up, or the namespace itself.
    """
    if not isinstance(eval_env, int):
        return getattr(eval_env, "namespace", eval_env)
    frame = sys._getframe(2 + eval_env)
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a training set.

    Attributes
    ----------
    missing : {"raise", "drop"}
    class_order : list or str, optional
    ordinal : bool
        Whether the response is ordered labels, rather than numbers.
    dummies : bool
        Whether categories become contrasts, rather than one column of positions.
    extras : dict
        Further numbers for each row by argument name, each a column name, a Series, an
        array or None. Rows are dropped where one named ``*_weights`` is zero.
    """

    missing: str = "raise"
    class_order: Any = None
    ordinal: bool = True
    dummies: bool = True
    extras: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Part:
    """Terms, with the expressions that they name and the variables that those read."""

    terms: Sequence[Term]
    expressions: dict[str, Expression]
    columns: dict[str, Column]

    @classmethod
    def parse(cls, terms: Sequence[Term], table: Table, namespace: Mapping[str, Any]) -> "Part":
        """Read the variables of a formula's terms."""
        codes = dict.fromkeys(code for term in terms for code in term)
        expressions = {code: Expression.parse(code, table, namespace) for code in codes}
        source = _variable_source(table, namespace)
        return cls(terms, expressions, read_variables(list(expressions.values()), source))

    @classmethod
    def of_table(cls, table: Table) -> "Part":
        """Read each column of a table as a term, with booleans as 0 and 1."""
        expressions = {name: Expression.column(name) for name in table.names}
        columns = read_variables(list(expressions.values()), table.__getitem__)
        for name, column in columns.items():
            if isinstance(column, Labels) and column.kind == "bool":
                columns[name] = read_numbers(name, column)
        return cls([(name,) for name in table.names], expressions, columns)


class Selection:
    """The rows still in play, and how many went for each reason."""

    def __init__(self, n_rows: int, missing: str, subset: np.ndarray | None = None) -> None:
        self._drops = choose("missing", missing, ("raise", "drop")) == "drop"
        self.kept = np.ones(n_rows, bool) if subset is None else subset
        self.is_whole = subset is None
        self.n_missing = self.n_zero_weight = 0
        self.incomplete: list[str] = []

    def of(self, column: Any) -> Any:
        """Return the kept rows of a column."""
        return column if self.is_whole else column[self.kept]

    def drop_missing(self, name: str, absent: np.ndarray) -> bool:
        """Drop the rows that `absent` marks among all supplied; tell whether any went."""
        count = int(np.count_nonzero(self.of(absent)))
        if count and not self._drops:
            raise MissingDataError(
                f'{name} has {count:,} missing value(s) (NaN). Fill them, or pass missing="drop".'
            )
        if count:
            self.n_missing += count
            self.incomplete.append(name)
            self.kept, self.is_whole = self.kept & ~absent, False
        return bool(count)

    def check(self, name: str, column: Column) -> None:
        """Drop the rows where a column is missing, and raise if it is infinite in another."""
        if isinstance(column, Labels) or not np.isfinite(column).all():
            self.drop_missing(name, is_missing(column))
            if not isinstance(column, Labels):
                refuse_infinite(name, self.of(column))

    def check_weights(self, name: str, weights: np.ndarray) -> None:
        """Drop the rows of zero weight, and raise for a negative one."""
        if (self.of(weights) < 0).any():
            count = int((self.of(weights) < 0).sum())
            raise ValueError(f"{name} has {count:,} negative value(s). Weights cannot be negative.")
        count = int((self.of(weights) == 0).sum())
        if count:
            self.n_zero_weight += count
            self.kept, self.is_whole = self.kept & (weights != 0), False

    def require_some(self) -> None:
        """Raise if no row is left."""
        if not self.kept.any():
            where = f" in {listing(self.incomplete, show=str)}" if self.incomplete else ""
            raise ValueError(
                f"There are no rows to fit: of {len(self.kept):,} supplied, {self.n_missing:,} "
                f"have missing values{where} and {self.n_zero_weight:,} have zero weight."
            )


def read_arrays(
    endog: Any, exog: Any, reading: ReadOptions, exog_scale: Any = None
) -> TrainingData:
    """Read a response and its matrices: arrays, DataFrames or polars frames."""
    if isinstance(endog, str) or not hasattr(endog, "__len__"):
        raise ValueError("endog must be a column of values. For a formula, use from_formula.")
    table = Table(np.empty((len(endog), 0)) if exog is None else exog, "exog")
    is_pandas = isinstance(endog, pd.Series | pd.DataFrame)
    if table.index is None and is_pandas and len(endog) == table.n_rows:
        table.index = endog.index
    if is_pandas and len(endog) != table.n_rows:
        endog = endog.to_numpy()  # reported as a wrong length, not aligned away
    tables = {"exog": table}
    if exog_scale is not None:
        tables["scale"] = Table(table.align("exog_scale", exog_scale), "exog_scale")
    name = endog.columns[0] if hasattr(endog, "columns") else getattr(endog, "name", None)
    name = "y" if name in (None, "") else str(name)
    selection = Selection(table.n_rows, reading.missing)
    response = (read_labels if reading.ordinal else read_numbers)(
        "endog", table.align("endog", endog)
    )
    parts: dict[str, Part | np.ndarray] = {}
    for role, each in tables.items():
        matrix = each.copy_numbers()
        parts[role] = Part.of_table(each) if matrix is None else matrix
    return _read(table, reading, selection, name, response, parts, None)


def read_formula(
    formula: str,
    data: Any,
    reading: ReadOptions,
    namespace: Mapping[str, Any],
    subset: Any = None,
    scale: str | None = None,
) -> TrainingData:
    """Read the rows of `data` that a formula, and a one-sided `scale` formula, need."""
    code, terms = split_formula(formula, scale)
    if isinstance(data, str | os.PathLike) or not (table := Table(data)).is_named:
        raise TypeError(
            "data must be a DataFrame or a mapping of columns. Read a file with pandas."
        )
    selection = Selection(table.n_rows, reading.missing, _subset_mask(table, subset))
    expression = Expression.parse(code, table, namespace)
    response = read_response(expression, _variable_source(table, namespace), reading, selection)
    parts = {role: Part.parse(each, table, namespace) for role, each in terms.items()}
    name = expression.variables[0] if expression.is_column else code
    return _read(table, reading, selection, name, response, parts, formula)


def split_formula(formula: str, scale: str | None) -> tuple[str, dict[str, Sequence[Term]]]:
    """Return the response's expression, and the terms of each design."""
    if not isinstance(formula, str):
        raise TypeError(f"formula comes first, and must be text, not {type(formula).__name__}.")
    warn_of_bare_power(formula)
    response, terms = parse_formula(formula)
    if len(response) != 1:
        raise ValueError(f'formula must have one response, as in "y ~ x + z", not {formula!r}.')
    if scale is None:
        return response[0], {"exog": terms}
    if not isinstance(scale, str) or parse_formula(scale)[0]:
        raise ValueError(f'scale must be a one-sided formula, such as "~ z", not {scale!r}.')
    return response[0], {"exog": terms, "scale": parse_formula(scale)[1]}


def read_response(
    expression: Expression, source: Callable[[str], Any], reading: ReadOptions, selection: Selection
) -> Column:
    """Evaluate the left side of a formula on every supplied row."""
    name = repr(expression.code)
    if expression.is_column:
        value = source(expression.variables[0])
    else:
        columns = read_variables([expression], source)
        for variable, column in columns.items():
            selection.check(repr(variable), column)
        value = expression.evaluate(columns)
    if isinstance(value, Categorised):
        levels = value.levels
        value = value.values if levels is None else order_labels(name, value.values, levels)[0]
    return (read_labels if reading.ordinal else read_numbers)(name, value)


def read_extras(table: Table, reading: ReadOptions, selection: Selection) -> dict[str, np.ndarray]:
    """Read weights and offsets for every supplied row, dropping the rows that they rule out."""
    extras = {}
    for name, given in reading.extras.items():
        if given is not None:
            title = f"{name} ({given!r})" if isinstance(given, str) else name
            extras[name] = read_numbers(title, table.align(name, given))
            selection.check(title, extras[name])
            if name.endswith("_weights"):
                selection.check_weights(title, extras[name])
    return extras


def evaluate_parts(
    parts: Sequence[Part], selection: Selection, relearn: bool = True
) -> list[tuple[dict, dict]]:
    """Return each part's variables and values on the kept rows.

    An expression can make a value missing, as the log of a negative number does. Its row
    then goes from every part, and all are evaluated again; with `relearn`, their transforms
    learn again too. The list is empty if no row is left.
    """
    if not selection.kept.any():
        return []
    evaluated = []
    for part in parts:
        columns = {name: selection.of(column) for name, column in part.columns.items()}
        values = {code: read_value(each, columns) for code, each in part.expressions.items()}
        for code, value in values.items():
            if part.expressions[code].is_column:
                continue
            column = value.values if isinstance(value, Categorised) else value
            if len(column) != np.count_nonzero(selection.kept):
                raise ValueError(
                    f"The formula's {code} must give one value for each row that is used. If it "
                    "reads values from outside the data, make them a column."
                )
            if isinstance(column, Labels) and column.kind == "text" and not code.startswith("C("):
                # Arithmetic on text can succeed: twice "1.5" is "1.51.5".
                part.expressions[code].refuse_text_variables(columns)
            absent = np.zeros(len(selection.kept), bool)
            absent[selection.kept] = is_missing(column)
            if selection.drop_missing(repr(code), absent):
                for each in parts if relearn else ():
                    for expression in each.expressions.values():
                        expression.transforms.clear()
                return evaluate_parts(parts, selection, relearn)
            if not isinstance(column, Labels):
                refuse_infinite(repr(code), column)
        evaluated.append((columns, values))
    return evaluated


def _read(
    table: Table,
    reading: ReadOptions,
    selection: Selection,
    name: str,
    response: Column,
    parts: Mapping[str, Part | np.ndarray],
    formula: str | None,
) -> TrainingData:
    selection.check(repr(name), response)
    designs, matrices, variables = {}, {}, {}
    for role, part in parts.items():
        if isinstance(part, Part):
            for variable, column in part.columns.items():
                selection.check(repr(variable), column)
            continue
        letter = "x" if role == "exog" else "z"
        designs[role] = Design.of_numbers([f"{letter}{j + 1}" for j in range(part.shape[1])])
        if not complete_rows(part, designs[role].names).all():
            for variable, column in zip(designs[role].names, part.T, strict=True):
                selection.check(f"Column {variable!r} of {role}", column)
    # Levels are ordered before rows of zero weight go, so that a level left empty is named.
    declared = selection.kept
    extras = read_extras(table, reading, selection)
    formulas = {role: part for role, part in parts.items() if isinstance(part, Part)}
    evaluated = evaluate_parts(list(formulas.values()), selection)
    selection.require_some()
    n_rows = int(np.count_nonzero(selection.kept))
    for (role, part), (columns, values) in zip(formulas.items(), evaluated, strict=True):
        designs[role], matrices[role] = _learn_design(
            part, columns, values, n_rows, reading, formula
        )
        plain = designs[role].plain_columns()
        for variable, column in columns.items():
            if variable not in plain:
                variables[variable] = column if isinstance(column, Labels) else column.copy()
    for role, part in parts.items():
        if not isinstance(part, Part):
            matrices[role] = part if selection.is_whole else part.T.compress(selection.kept, 1).T
    extras = {key: np.array(selection.of(values)) for key, values in extras.items()}

    levels = None
    if isinstance(response, Labels):
        listed = response if selection.is_whole else response[declared]
        ordered, ordering = order_labels(repr(name), listed, reading.class_order)
        ordered = ordered if selection.is_whole else ordered[selection.kept[declared]]
        counts = ordered.counts(total_weights(extras))
        levels = count_levels(repr(name), ordered.labels, ordering, counts)
        outcome = ordered.codes if counts.all() else ordered.recode(np.cumsum(counts > 0) - 1)
    else:
        outcome = np.array(selection.of(response))
    index = table.output_index
    return TrainingData(
        response_name=name,
        formula=formula,
        designs={role: designs[role] for role in parts},
        levels=levels,
        extra_names=extra_names(reading),
        is_labelled=index is not None,
        n_rows=n_rows,
        nobs=float(extras["freq_weights"].sum() if "freq_weights" in extras else n_rows),
        n_supplied=table.n_rows,
        n_missing=selection.n_missing,
        n_zero_weight=selection.n_zero_weight,
        rows=Rows(
            outcome,
            matrices,
            extras,
            variables,
            None if index is None else selection.of(index),
            None if selection.is_whole else np.flatnonzero(selection.kept),
        ),
        source=table if index is not None else None,
    )


def extra_names(reading: ReadOptions) -> dict[str, str | None]:
    """Map each extra that was given to the column that it named, if any."""
    given = {name: value for name, value in reading.extras.items() if value is not None}
    return {name: value if isinstance(value, str) else None for name, value in given.items()}


def learn_factors(
    expressions: Mapping[str, Expression], values: Mapping[str, Any], keep_unused: bool = False
) -> tuple[dict[str, Factor], dict[str, Any]]:
    """Return the factors, and the contrasts that the formula asks of the categorical ones."""
    for code, expression in expressions.items():
        refuse_text(expression, values[code])
    factors = {c: Factor.learn(e, values[c], keep_unused) for c, e in expressions.items()}
    return factors, {c: v.contrast for c, v in values.items() if isinstance(v, Categorised)}


def _learn_design(
    part: Part, columns: dict, values: dict, n_rows: int, reading: ReadOptions, formula: str | None
) -> tuple[Design, np.ndarray]:
    factors, contrasts = learn_factors(part.expressions, values, keep_unused=not reading.dummies)
    design = Design.of_terms(
        part.terms, factors, contrasts, columns, dummies=reading.dummies, by_position=not formula
    )
    encoded = {code: factor.encode(values[code]) for code, factor in factors.items()}
    for code, factor in factors.items():
        factor.check_rowwise(columns, encoded[code])
    return design, design.matrix(encoded, n_rows)


def _variable_source(table: Table, namespace: Mapping[str, Any]) -> Callable[[str], Any]:
    def source(name: str) -> Any:
        outside = None if name in table else namespace.get(name)
        is_column = isinstance(outside, np.ndarray | list | pd.Series | pd.Categorical)
        return table.align(repr(name), outside) if is_column else table[name]

    return source


def _is_mask(subset: Any, n_rows: int) -> bool:
    if pd.api.types.infer_dtype(subset, skipna=True) == "boolean":
        return True
    return len(subset) == n_rows > 2 and bool(pd.Index(subset).dropna().isin([0, 1]).all())


def _subset_mask(table: Table, subset: Any) -> np.ndarray | None:
    """Read `subset` as ``DataFrame.loc`` does: a mask, here of 0 and 1 too, or index labels."""
    if subset is None:
        return None
    if isinstance(subset, str) and subset not in table:
        raise ValueError(f"subset={subset!r} is not a column. Pass a mask, such as data.age > 30.")
    if isinstance(subset, str) or _is_mask(subset, table.n_rows):
        return read_numbers("subset", table.align("subset", subset)) == 1
    index = table.output_index
    absent = pd.Index(subset).difference(index)
    if len(absent):
        raise ValueError(
            f"subset has labels that data's index lacks: {listing(absent.tolist(), 3)}."
        )
    return np.asarray(pd.Index(index).isin(subset))
