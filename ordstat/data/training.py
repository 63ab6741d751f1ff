"""A training set: its clean rows, and what describes them once they are gone."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.data.columns import Column
from ordstat.data.design import Design
from ordstat.data.grouping import Grouping
from ordstat.data.levels import Levels
from ordstat.data.table import Table
from ordstat.exceptions import NotAvailableError
from ordstat.linalg.columns import Matrix
from ordstat.objective.blocks import Block


def total_weights(extras: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Multiply the frequency and sampling weights, if there are any.

    Parameters
    ----------
    extras : mapping of str to ndarray
        Weights and offsets, by argument name.

    Returns
    -------
    ndarray or None
        A weight for each row.
    """
    weights = [values for name, values in extras.items() if name.endswith("_weights")]
    return functools.reduce(np.multiply, weights) if weights else None


@dataclass
class Rows:
    """The arrays of a training set, none of which shares memory with the caller's.

    Attributes
    ----------
    response : ndarray
        Positions among the fitted levels, or the numbers of a continuous response.
    matrices : dict of str to ndarray or SplitMatrix
        The column-major matrix of each design. Only that of the predictors can be sparse.
    extras : dict of str to ndarray
    variables : dict of str to ndarray or Labels
        The variables that are not themselves a column of a matrix.
    index : Index or None
    positions : ndarray or None
        Where these rows stood among those supplied, if any were left out.
    groups : ndarray or None
        A row of codes for each grouping factor of a mixed or fixed-effects model.
    """

    response: np.ndarray
    matrices: dict[str, Any]
    extras: dict[str, np.ndarray]
    variables: dict[str, Column]
    index: pd.Index | None
    positions: np.ndarray | None
    groups: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray | None:
        """The product of the frequency and sampling weights, if there are any."""
        return total_weights(self.extras)

    def block(self) -> Block:
        """Return a view of the rows as the computation takes them.

        Returns
        -------
        Block
            With the matrices transposed.
        """
        scale = self.matrices["scale"].T if "scale" in self.matrices else None
        offset, sampling = self.extras.get("offset"), self.extras.get("sampling_weights")
        random = self.matrices["random"].T if "random" in self.matrices else None
        exog = self.matrices["exog"].T
        return Block(
            exog, scale, self.response, offset, self.weights, sampling, self.groups, random
        )


@dataclass
class TrainingData:
    """A training set: what describes it, and its `rows` until they are removed.

    Attributes
    ----------
    designs : dict of str to Design
        "exog" for the predictors, and "scale" and "random" for any scale terms and random slopes.
    levels : Levels or None
        None for a continuous response.
    extra_names : dict of str to str or None
        For each extra that was given, the column that it named, if any.
    is_labelled : bool
        Whether the input had names, so that the output should be pandas.
    source : Table or None
        The caller's data, in which cluster columns are looked up. It is never saved.
    partitions : Blocks or None
        The rows of a Dask DataFrame, in place of `rows`. They are never saved.
    groupings : dict of str to Grouping
        The grouping factors of a mixed or fixed-effects model.
    """

    response_name: str
    formula: str | None
    designs: dict[str, Design]
    levels: Levels | None
    extra_names: dict[str, str | None]
    is_labelled: bool
    n_rows: int
    nobs: float
    n_supplied: int
    n_missing: int
    n_zero_weight: int
    rows: Rows | None
    source: Table | None = None
    partitions: Any = None
    groupings: dict[str, Grouping] = field(default_factory=dict)

    @property
    def design(self) -> Design:
        """The design of the predictors."""
        return self.designs["exog"]

    def describe_rows(self) -> str:
        """Say how many rows were used and dropped, for a summary.

        Returns
        -------
        str
            Such as "940; 4 dropped for missing values".
        """
        parts = [f"{self.n_rows:,}"]
        if self.nobs != self.n_rows:
            parts = [f"{self.nobs:,.10g}, by frequency weight, in {self.n_rows:,} rows"]
        if self.n_missing:
            parts.append(f"{self.n_missing:,} dropped for missing values")
        if self.n_zero_weight:
            parts.append(f"{self.n_zero_weight:,} dropped for zero weight")
        return "; ".join(parts)

    def require_rows(self, purpose: str) -> Rows:
        """Return the training rows, or say that `purpose` needs them.

        Parameters
        ----------
        purpose : str
            What the message says needs them.

        Returns
        -------
        Rows
            Not a copy.
        """
        if self.rows is None:
            raise NotAvailableError(
                f"{purpose} needs the training data in memory. It is not there after "
                "remove_data(), or in a fit to a Dask DataFrame."
            )
        return self.rows

    def variables(self, purpose: str) -> dict[str, Column]:
        """Return the training values of every variable that the designs read.

        Parameters
        ----------
        purpose : str
            What the message says needs them, if they are gone.

        Returns
        -------
        dict
            Numbers or labels by name. They are missing where a term did without, as ``x.fillna(0)``
            does.
        """
        rows = self.require_rows(purpose)
        columns = dict(rows.variables)
        for role, design in self.designs.items():
            for name, position in design.plain_columns().items():
                columns.setdefault(name, rows.matrices[role][:, position])
        return columns

    def new_rows(self, exog: Any) -> tuple[Matrix, pd.Index | None]:
        """Return the predictors' matrix and the index of `exog`, or of the training rows.

        Parameters
        ----------
        exog : array_like, DataFrame or None
            New rows, or None for the training rows.

        Returns
        -------
        matrix : ndarray
            Rows by columns.
        index : Index or None
            None where the results should be arrays.
        """
        if exog is None:
            rows = self.require_rows("Prediction without exog")
            return rows.matrices["exog"], rows.index
        table = self.new_table(exog)
        return self.design.transform(table), table.output_index

    def new_table(self, exog: Any) -> Table:
        """Read new rows, taking a flat array or a Series of named values as one row.

        Parameters
        ----------
        exog : array_like or DataFrame
            The new rows.

        Returns
        -------
        Table
            Not yet checked against the design.
        """
        design = self.design
        if isinstance(exog, pd.Series) and set() < design.variables.keys() <= set(exog.index):
            exog = exog.to_frame().T
        elif isinstance(exog, list | tuple | np.ndarray) and np.ndim(exog) == 1:
            exog = [exog] if 1 < design.n_variables == len(exog) else exog
        elif sparse.issparse(exog) and exog.shape == (design.n_variables,):
            exog = exog.reshape(1, -1)
        return Table(exog, "exog")

    def without_rows(self) -> Self:
        """Return the description alone.

        Returns
        -------
        TrainingData
            Without `rows`, `source`, `partitions` or the groups' labels.
        """
        groupings = {name: replace(each, labels=None) for name, each in self.groupings.items()}
        return replace(self, rows=None, source=None, partitions=None, groupings=groupings)
