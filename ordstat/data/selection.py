"""Which of the supplied rows a fit uses."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import Column, Labels, is_missing, read_numbers, refuse_infinite
from ordstat.data.table import Table
from ordstat.exceptions import MissingDataError
from ordstat.options import choose, listing


class Selection:
    """The rows still in play, and how many went for each reason.

    Parameters
    ----------
    n_rows : int
        The number supplied.
    missing : {"raise", "drop"}
        What to do with a row that has a missing value.
    subset : ndarray of bool, optional
        The rows to start from.
    """

    def __init__(self, n_rows: int, missing: str, subset: np.ndarray | None = None) -> None:
        self._drops = choose("missing", missing, ("raise", "drop")) == "drop"
        self.kept = np.ones(n_rows, bool) if subset is None else subset
        self.is_whole = subset is None
        self.n_missing = self.n_zero_weight = 0
        self.incomplete: list[str] = []

    @property
    def n_kept(self) -> int:
        """The number of rows still in play."""
        return int(np.count_nonzero(self.kept))

    def of(self, column: Any) -> Any:
        """Take the kept rows of a column.

        Parameters
        ----------
        column : array_like
            With an entry for each supplied row.

        Returns
        -------
        array_like
            The column itself if no row has gone.
        """
        return column if self.is_whole else column[self.kept]

    def drop_missing(self, name: str, absent: np.ndarray) -> None:
        """Drop rows for a missing value, or raise if that is not allowed.

        Parameters
        ----------
        name : str
            What messages call the column.
        absent : ndarray of bool
            For each supplied row, whether it is missing.
        """
        count = int(np.count_nonzero(self.of(absent)))
        if count and not self._drops:
            raise MissingDataError(
                f'{name} has {count:,} missing value(s) (NaN). Fill them, or pass missing="drop".'
            )
        if count:
            self.n_missing += count
            self.incomplete.append(name)
            self.kept, self.is_whole = self.kept & ~absent, False

    def check(self, name: str, column: Column) -> None:
        """Drop the rows where a column is missing, and raise if it is infinite in another.

        Parameters
        ----------
        name : str
            What messages call the column.
        column : ndarray or Labels
            Its value in each supplied row.
        """
        if isinstance(column, Labels) or not np.isfinite(column).all():
            self.drop_missing(name, is_missing(column))
            if not isinstance(column, Labels):
                refuse_infinite(name, self.of(column))

    def check_entries(self, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        """Do as :meth:`check`, for a column of which only some entries are in doubt.

        Parameters
        ----------
        name : str
            What messages call the column.
        rows, values : ndarray
            The positions of those entries among the supplied rows, and their values.
        """
        if self.kept[rows].any():
            column = np.zeros(len(self.kept))
            column[rows] = values
            self.check(name, column)

    def check_weights(self, name: str, weights: np.ndarray) -> None:
        """Drop the rows of zero weight, and raise for a negative one.

        Parameters
        ----------
        name : str
            What messages call the weights.
        weights : ndarray
            The weight of each supplied row.
        """
        if count := int(np.count_nonzero(self.of(weights) < 0)):
            raise ValueError(f"{name} has {count:,} negative value(s). Weights cannot be negative.")
        if count := int(np.count_nonzero(self.of(weights) == 0)):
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


def subset_mask(table: Table, subset: Any) -> np.ndarray | None:
    """Read `subset` as ``DataFrame.loc`` does.

    Parameters
    ----------
    table : Table
        The supplied rows.
    subset : array_like, str or None
        A mask of booleans or of 0 and 1, the name of such a column, or index labels.

    Returns
    -------
    ndarray of bool or None
        None for all the rows.
    """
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


def _is_mask(subset: Any, n_rows: int) -> bool:
    if pd.api.types.infer_dtype(subset, skipna=True) == "boolean":
        return True
    return len(subset) == n_rows > 2 and bool(pd.Index(subset).dropna().isin([0, 1]).all())
