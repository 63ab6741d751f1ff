"""How a training set is to be read, and the weights and offsets that come with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ordstat.data.columns import read_numbers
from ordstat.data.evaluation import Context
from ordstat.data.selection import Selection
from ordstat.data.table import Table


@dataclass(frozen=True)
class ReadOptions:
    """How to read a training set.

    Attributes
    ----------
    missing : {"raise", "drop"}
        What to do with a row that has a missing value.
    class_order : list or str, optional
        The outcome's levels, lowest first.
    ordinal : bool
        Whether the response is ordered labels, rather than numbers.
    dummies : bool
        Whether categories become contrasts, rather than one column of positions.
    extras : dict
        Further numbers for each row by argument name, each a column name, a Series, an
        array or None. Rows are dropped where one named ``*_weights`` is zero.
    check_order : bool
        Whether to warn of a numeric order that the predictors contradict. Slopes that differ by
        cut can rightly do so.
    takes_wide : bool
        Whether the model takes predictors that are sparse, or too many for a Gram matrix.
    """

    missing: str = "raise"
    class_order: Any = None
    ordinal: bool = True
    dummies: bool = True
    extras: Mapping[str, Any] = field(default_factory=dict)
    check_order: bool = True
    takes_wide: bool = False

    @property
    def extra_names(self) -> dict[str, str | None]:
        """For each extra that was given, the column that it named, if any."""
        given = {name: value for name, value in self.extras.items() if value is not None}
        return {name: value if isinstance(value, str) else None for name, value in given.items()}


class Extras:
    """The weights and offsets of every supplied row.

    Parameters
    ----------
    table : Table
        The supplied rows.
    options : ReadOptions
        Which extras there are.
    """

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._titles, self._values = table, {}, {}
        for name, column in options.extra_names.items():
            title = self._titles[name] = name if column is None else f"{name} ({column!r})"
            self._values[name] = read_numbers(title, table.align(name, options.extras[name]))

    def context(self, subset: np.ndarray | None = None) -> Context:
        """Describe the supplied rows for evaluation.

        Parameters
        ----------
        subset : ndarray of bool, optional
            The rows that the caller chose.

        Returns
        -------
        Context
            In which rows of zero weight, like those outside `subset`, teach transforms nothing.
        """
        eligible = subset
        for name, values in self._values.items():
            if name.endswith("_weights") and not values.all():
                eligible = (values != 0) & (True if eligible is None else eligible)
        return Context(self._table.n_rows, self._table.index, eligible)

    def select(self, selection: Selection) -> dict[str, np.ndarray]:
        """Drop the rows that the extras rule out.

        Parameters
        ----------
        selection : Selection
            The rows in play, which this narrows.

        Returns
        -------
        dict of str to ndarray
            A copy of each extra on the rows that are left.
        """
        for name, values in self._values.items():
            selection.check(self._titles[name], values)
            if name.endswith("_weights"):
                selection.check_weights(self._titles[name], values)
        return {name: np.array(selection.of(values)) for name, values in self._values.items()}
