"""Reading the groups, so that their rows are dropped and aligned with all the others."""

import ast
from typing import Any

from ordstat.data.grouping import Grouping, read_group_columns
from ordstat.data.habits import split_at_bar
from ordstat.data.reading import Reader
from ordstat.data.syntax import parse_expression, quoted_name
from ordstat.data.training import TrainingData

_ONE_SET = 'Write any other fixed effects as terms, as in "y ~ x + C(wave) | id".'


def finish_with_groups(reader: Reader, groups: Any, formula: str | None) -> TrainingData:
    """Read the ``groups`` argument, and keep the usable rows.

    Parameters
    ----------
    reader : Reader
        With everything else already read.
    groups : str or array_like
        A label for each row, or with a formula the name of a column.
    formula : str or None
        The formula, if any.

    Returns
    -------
    TrainingData
        With one grouping.
    """
    table = reader.table
    if formula is not None and isinstance(groups, str):
        groups = {groups: table[groups]}
    is_names = isinstance(groups, list | tuple) and len(groups) < min(table.n_rows, 4)
    if is_names or len(columns := read_group_columns(table, groups)) != 1:
        raise ValueError(f"groups must be one column, or a label for each row. {_ONE_SET}")
    ((name, labels),) = columns.items()
    reader.add_labels(name, labels)
    data = reader.finish(formula)
    rows = data.require_rows("Grouping")
    kept = labels if rows.positions is None else labels[rows.positions]
    data.groupings[name], codes = Grouping.learn({name: kept})
    rows.groups = codes[None]
    return data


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
        if groups is None:
            raise TypeError(
                'groups is needed: the person or unit of each row, as in groups="id" or '
                '"y ~ x | id".'
            )
        return formula, groups
    if groups is not None:
        raise ValueError(
            "Give the groups once: after the formula's bar, or as groups. For a logical or, "
            "write I(a | b)."
        )
    node = parse_expression(parts[1])
    if (name := parts[1] if isinstance(node, ast.Name) else quoted_name(node)) is None:
        raise ValueError(
            f"The bar must be followed by one column's name, not {parts[1]!r}. {_ONE_SET}"
        )
    return parts[0], name
