"""A formula's terms on the training rows: evaluated once, on all of them, before any is dropped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ordstat.data.columns import (
    Column,
    Labels,
    is_missing,
    read_column,
    read_labels,
    read_numbers,
    refuse_infinite,
)
from ordstat.data.design import Design
from ordstat.data.evaluation import Context, Value, column_of, evaluate, evaluate_where_possible
from ordstat.data.expression import Expression
from ordstat.data.factor import learn_factors
from ordstat.data.habits import refuse_fixed_effects, warn_of_bare_power
from ordstat.data.levels import order_labels
from ordstat.data.patsy_adapter import Term, parse_formula
from ordstat.data.random_terms import refuse_random_terms
from ordstat.data.rowwise import is_rowwise
from ordstat.data.selection import Selection
from ordstat.data.table import Table
from ordstat.data.vocabulary import Categorised
from ordstat.linalg.columns import Matrix

Source = Callable[[str], Any]


def split_formula(formula: str, scale: str | None) -> tuple[str, dict[str, Sequence[Term]]]:
    """Split a model's formulas into the response and the terms.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + z"``.
    scale : str or None
        A one-sided formula for the scale.

    Returns
    -------
    response : str
        The expression on the left side.
    terms : dict
        The terms of "exog", and of "scale" if there is one.
    """
    if not isinstance(formula, str):
        raise TypeError(f"formula comes first, and must be text, not {type(formula).__name__}.")
    refuse_fixed_effects(formula)
    warn_of_bare_power(formula)
    refuse_random_terms(formula)
    response, terms = parse_formula(formula)
    if len(response) != 1:
        raise ValueError(f'formula must have one response, as in "y ~ x + z", not {formula!r}.')
    if scale is None:
        return response[0], {"exog": terms}
    if not isinstance(scale, str) or parse_formula(scale)[0]:
        raise ValueError(f'scale must be a one-sided formula, such as "~ z", not {scale!r}.')
    refuse_random_terms(scale)
    return response[0], {"exog": terms, "scale": parse_formula(scale)[1]}


def read_variables(expressions: Iterable[Expression], source: Source) -> dict[str, Column]:
    """Read each variable once: as labels if ``C`` or ``mo`` wraps it, or else by its type.

    Parameters
    ----------
    expressions : iterable of Expression
        Those whose variables are wanted.
    source : callable
        Gives a variable's values by its name.

    Returns
    -------
    dict
        The numbers or labels of each variable.
    """
    expressions = list(expressions)
    wrapped = {expression.wrapped_variable for expression in expressions}
    names = dict.fromkeys(name for expression in expressions for name in expression.variables)
    return {
        name: (read_labels if name in wrapped else read_column)(repr(name), source(name))
        for name in names
    }


def read_response(
    expression: Expression, source: Source, context: Context, ordinal: bool
) -> Column:
    """Evaluate the left side of a formula on every supplied row.

    Parameters
    ----------
    expression : Expression
        The left side.
    source : callable
        Gives a variable's values by its name.
    context : Context
        The supplied rows.
    ordinal : bool
        Whether the response is labels, rather than numbers.

    Returns
    -------
    ndarray or Labels
        With missing values still in place.
    """
    name = repr(expression.code)
    if expression.is_column:
        value = source(expression.variables[0])
    else:
        columns = read_variables([expression], source)
        value = _evaluate(expression, columns, replace(context, as_labels=ordinal))
    if isinstance(value, Categorised):
        levels = value.levels
        value = value.values if levels is None else order_labels(name, value.values, levels)[0]
    return (read_labels if ordinal else read_numbers)(name, value)


@dataclass
class ModelFrame:
    """The variables that one design reads, and the values of its expressions.

    Attributes
    ----------
    expressions : dict of str to Expression
        By their code.
    columns : dict
        The numbers or labels of each variable.
    values : dict
        The value of each expression, once evaluated.
    finite : set of str
        The expressions that were finite in every row, and need no second look.
    """

    expressions: dict[str, Expression]
    columns: dict[str, Column]
    values: dict[str, Value] = field(default_factory=dict)
    finite: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, expressions: dict[str, Expression], source: Source) -> Self:
        """Read the variables of some expressions.

        Parameters
        ----------
        expressions : dict of str to Expression
            By their code.
        source : callable
            Gives a variable's values by its name.

        Returns
        -------
        ModelFrame
            Not yet evaluated.
        """
        return cls(expressions, read_variables(expressions.values(), source))

    @classmethod
    def of_table(cls, table: Table) -> Self:
        """Read each column of a table as a term, with booleans as 0 and 1.

        Parameters
        ----------
        table : Table
            The predictors.

        Returns
        -------
        ModelFrame
            Not yet evaluated.
        """
        frame = cls.read({name: Expression.column(name) for name in table.names}, table.__getitem__)
        for name, column in frame.columns.items():
            if isinstance(column, Labels) and column.kind == "bool":
                frame.columns[name] = read_numbers(name, column)
        return frame

    def evaluate(self, context: Context, selection: Selection) -> None:
        """Evaluate on every supplied row, and drop the rows in which an expression is missing.

        Parameters
        ----------
        context : Context
            The supplied rows.
        selection : Selection
            The rows in play, which this narrows.
        """
        for code, expression in self.expressions.items():
            self.values[code] = value = _evaluate(expression, self.columns, context)
            column = column_of(value)
            if isinstance(column, np.ndarray) and np.isfinite(column).all():
                self.finite.add(code)
            elif (absent := is_missing(column)).any():
                for name in expression.variables:  # Name the variable, where that is the cause.
                    selection.drop_missing(repr(name), absent & is_missing(self.columns[name]))
                selection.drop_missing(repr(code), absent)

    def keep(self, selection: Selection) -> "ModelFrame":
        """Take the rows that stay, and raise for an infinity among them.

        Parameters
        ----------
        selection : Selection
            The rows that the fit uses.

        Returns
        -------
        ModelFrame
            With just those rows.
        """
        columns = {name: selection.of(column) for name, column in self.columns.items()}
        values = {
            code: columns[code] if value is self.columns.get(code) else selection.of(value)
            for code, value in self.values.items()
        }
        for name, column in {**columns, **values}.items():
            if name not in self.finite and isinstance(column, np.ndarray):
                refuse_infinite(repr(name), column)
        return ModelFrame(self.expressions, columns, values)

    def learn_design(
        self,
        terms: Sequence[Term],
        *,
        dummies: bool = True,
        by_position: bool = False,
        intercept: bool = True,
        takes_sparse: bool = False,
    ) -> Design:
        """Learn the columns that some terms give on these rows.

        Parameters
        ----------
        terms : sequence of tuple of str
            The expressions of each term.
        dummies : bool, default True
            Whether categories become contrasts, rather than one column of positions.
        by_position : bool, default False
            Whether new rows may come as an array.
        intercept : bool, default True
            Whether the columns stand beside one, so that a factor has a base category.
        takes_sparse : bool, default False
            Whether the dummies of many categories may be held sparse.

        Returns
        -------
        Design
            With each factor marked as row-wise or not.
        """
        factors, contrasts = learn_factors(self.expressions, self.values, keep_unused=not dummies)
        design = Design.of_terms(
            terms,
            factors,
            contrasts,
            self.columns,
            dummies=dummies,
            by_position=by_position,
            intercept=intercept,
            takes_sparse=takes_sparse,
        )
        for code, factor in factors.items():
            factor.check_rowwise(self.columns, self.values[code])
        return design

    def matrix(self, design: Design, n_rows: int) -> Matrix:
        """Compute a design's matrix of these rows.

        Parameters
        ----------
        design : Design
            Whose factors are these expressions.
        n_rows : int
            The number of rows.

        Returns
        -------
        ndarray or SplitMatrix
            Column-major.
        """
        encoded = {
            code: factor.encode(self.values[code]) for code, factor in design.factors.items()
        }
        return design.matrix(encoded, n_rows)


def parse_terms(
    terms: Sequence[Term], table: Table, namespace: Mapping[str, Any]
) -> dict[str, Expression]:
    """Parse each distinct expression of some terms.

    Parameters
    ----------
    terms : sequence of tuple of str
        The expressions of each term.
    table : Table
        The training data.
    namespace : mapping
        The names that the caller can see.

    Returns
    -------
    dict of str to Expression
        By their code.
    """
    codes = dict.fromkeys(code for term in terms for code in term)
    return {code: Expression.parse(code, table, namespace) for code in codes}


def _evaluate(expression: Expression, columns: Mapping[str, Column], context: Context) -> Value:
    if expression.is_column:
        return evaluate(expression, columns)
    value, error = evaluate_where_possible(expression, columns, context)
    column = column_of(value)
    if error:
        # A lag, say, must not be computed on the rows that happen to be left.
        rows = ~is_missing(column)
        own = {name: columns[name][rows] for name in expression.variables}
        if rows.any() and not is_rowwise(expression, own, value[rows], context.as_labels):
            raise error
    is_text = isinstance(column, Labels) and column.kind == "text"
    if is_text and not (context.as_labels or expression.code.startswith("C(")):
        # Arithmetic on text can succeed: twice "1.5" is "1.51.5".
        expression.refuse_text_variables(columns)
    return value
