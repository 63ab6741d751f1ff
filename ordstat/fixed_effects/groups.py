"""Reading the groups, so that their rows are dropped and aligned with all the others."""

import ast
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.columns import read_labels
from ordstat.data.factor import warn_of_near_duplicates
from ordstat.data.habits import split_at_bar
from ordstat.data.syntax import parse_expression, quoted_name
from ordstat.data.table import Table


class Grouping(NamedTuple):
    """The groups of the supplied rows.

    Attributes
    ----------
    column : str or None
        The column that they were looked up in, if any.
    labels : Index
    codes : ndarray or Series
        Each row's position in `labels`, or NaN, as the reader takes a further column of numbers.
    """

    column: str | None
    labels: pd.Index
    codes: Any


def read_groups(groups: Any, table: Table | None) -> Grouping:
    """Read the ``groups`` argument.

    Parameters
    ----------
    groups : str or array_like
        A column's name, or a label for each row.
    table : Table or None
        Where to look up a name.

    Returns
    -------
    Grouping
        Its codes keep the index of a Series.
    """
    if groups is None:
        raise TypeError(
            'groups is needed: the person or unit of each row, as in groups="id" or "y ~ x | id".'
        )
    column = groups if isinstance(groups, str) else None
    if column is not None:
        if table is None:
            raise TypeError(f"groups={column!r} names a column. Pass its values, or use a formula.")
        groups = table[column]
    elif isinstance(groups, list | tuple) and table is not None and len(groups) != table.n_rows:
        raise ValueError(
            f"groups needs one column name, or a label for each of the {table.n_rows:,} rows. Add "
            "any other fixed effects to the formula, as in C(wave)."
        )
    read = read_labels("groups", groups)
    if read.kind != "number":
        warn_of_near_duplicates("groups", read.labels)
    codes: Any = np.where(read.codes < 0, np.nan, read.codes)
    if isinstance(groups, pd.Series | pd.DataFrame):
        codes = pd.Series(codes, groups.index)
    return Grouping(column, pd.Index(read.labels, name=column, tupleize_cols=False), codes)


def groups_of_formula(formula: str, groups: Any) -> tuple[str, Any]:
    """Take the groups from ``"y ~ x | id"``, if the formula has that form.

    Parameters
    ----------
    formula : str
        With or without a bar.
    groups : str, array_like or None
        The ``groups`` argument.

    Returns
    -------
    formula : str
        Without the bar and what follows it.
    groups : str or array_like
        The name after the bar, or else the argument.
    """
    if not isinstance(formula, str):
        raise TypeError(f"formula comes first, and must be text, not {type(formula).__name__}.")
    if (parts := split_at_bar(formula)) is None:
        return formula, groups
    if groups is not None:
        raise ValueError(
            "Give the groups once: after the formula's bar, or as groups. For a logical or, "
            "write I(a | b)."
        )
    node = parse_expression(parts[1])
    if (name := parts[1] if isinstance(node, ast.Name) else quoted_name(node)) is None:
        raise ValueError(
            f"The bar must be followed by one column's name, not {parts[1]!r}. Write any other "
            'fixed effects as terms, as in "y ~ x + C(wave) | id".'
        )
    return parts[0], name
