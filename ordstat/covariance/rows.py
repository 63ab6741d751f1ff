"""The rows of a fit, and the columns that say how they were sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, read_labels, read_numbers, refuse_infinite
from ordstat.data.factor import warn_of_near_duplicates
from ordstat.data.table import Table
from ordstat.data.training import TrainingData
from ordstat.objective.blocks import Block


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The training rows that inform a fit, as an estimator needs to know them.

    Attributes
    ----------
    nobs : float
        Their number, by frequency weight.
    n_parameters : int
    informs : callable, optional
        Marks them in a block, if they are not all of the training rows.
    """

    training_data: TrainingData
    nobs: float
    n_parameters: int
    informs: Callable[[Block], np.ndarray] | None = None

    def read(self, argument: str, values: Any) -> Labels:
        """Read a grouping for every supplied row, or for the training rows if it has only those."""
        column = read_labels(argument, self._align(argument, values))
        name = _name(argument, values)
        _refuse_missing(name, self.in_training(column.codes) < 0)
        if column.kind != "number":
            warn_of_near_duplicates(name, column.labels)
        return column

    def read_numbers(self, argument: str, values: Any) -> np.ndarray:
        """Read a number for each training row."""
        name = _name(argument, values)
        numbers = self.in_training(read_numbers(name, self._align(argument, values)))
        if not np.isfinite(numbers).all():
            _refuse_missing(name, np.isnan(numbers))
            refuse_infinite(name, numbers)
        return numbers

    def source(self, argument: str, name: str) -> Table:
        """Return the caller's data, in which `argument` gave this `name`."""
        if self.training_data.source is None:
            raise ValueError(
                f"{argument}={name!r} names a column, but the model has no data frame to look "
                "in. Pass the values."
            )
        return self.training_data.source

    def _align(self, argument: str, values: Any) -> Any:
        data = self.training_data
        rows = data.require_rows(f"This cov_type with {argument}")
        if isinstance(values, str):
            return self.source(argument, values)[values]
        table = data.source or Table(np.empty((data.n_supplied, 0)), "exog")
        if hasattr(values, "__len__"):
            by_index = isinstance(values, pd.Series) and rows.index is not None
            if len(values) != data.n_supplied and (by_index or len(values) == data.n_rows):
                table = Table(pd.DataFrame(index=rows.index if by_index else range(data.n_rows)))
        return table.align(argument, values)

    def in_training(self, values: Any) -> Any:
        """Return the training rows' values, from those of the supplied or of the training rows."""
        positions = self.training_data.require_rows("This cov_type").positions
        is_training = positions is None or len(values) == self.training_data.n_rows
        return values if is_training else values[positions]

    def in_fit(self, values: np.ndarray) -> np.ndarray:
        """Do as :meth:`in_training`, for the rows that inform the fit."""
        values = self.in_training(values)
        return values if self.informs is None else values[self._informing]

    @cached_property
    def _informing(self) -> np.ndarray:
        assert self.informs is not None
        return self.informs(self.training_data.require_rows("This cov_type").block())


def _name(argument: str, values: Any) -> str:
    return f"{argument}={values!r}" if isinstance(values, str) else argument


def _refuse_missing(name: str, is_missing: np.ndarray) -> None:
    if count := np.count_nonzero(is_missing):
        raise ValueError(
            f"{name} has {count:,} missing value(s) in rows that the model uses. Fill them, "
            "or drop those rows from the data."
        )
