"""What a worker does with one partition: drop its rows as in memory, and make its block."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, read_labels
from ordstat.data.design import Design
from ordstat.data.expression import Expression
from ordstat.data.read_options import Extras, ReadOptions
from ordstat.data.selection import Selection
from ordstat.data.table import Table
from ordstat.data.terms import ModelFrame, read_response
from ordstat.data.training import Rows
from ordstat.objective.blocks import Block


class Partition(NamedTuple):
    """One partition, read.

    Attributes
    ----------
    selection : Selection
        The rows that the fit uses.
    response : Labels
        The outcome in every supplied row.
    listed : ndarray of bool
        The rows whose outcome counts as a level, which include those of zero weight.
    extras : dict of str to ndarray
        The weights and offsets of the rows in use.
    frames : dict of str to ModelFrame
        Each design's variables and values in every supplied row.
    """

    selection: Selection
    response: Labels
    listed: np.ndarray
    extras: dict[str, np.ndarray]
    frames: dict[str, ModelFrame]


@dataclass(frozen=True)
class PartitionReader:
    """Reads partitions. It holds no rows, and gains the later fields as they are learned.

    Attributes
    ----------
    expressions : dict
        For each design, its expressions by their code.
    codes : dict
        The position among the fitted levels of each of the outcome's labels.
    groups : sequence
        For each grouping column, its name and an index of its labels.
    pairs : Index or None
        The combinations of two groupings' codes that occur.
    """

    options: ReadOptions
    response: Expression
    expressions: dict[str, dict[str, Expression]]
    designs: dict[str, Design] = field(default_factory=dict)
    codes: dict = field(default_factory=dict)
    groups: Sequence[tuple[str, pd.Index]] = ()
    pairs: pd.Index | None = None

    def variables(self, frame: pd.DataFrame) -> tuple[dict[str, ModelFrame], Extras]:
        """Read a partition's columns, without evaluating anything.

        Parameters
        ----------
        frame : DataFrame
            One partition.

        Returns
        -------
        frames : dict of str to ModelFrame
            The variables of each design.
        extras : Extras
            The weights and offsets.
        """
        table = Table(frame)
        frames = {
            role: ModelFrame.read(each, table.__getitem__)
            for role, each in self.expressions.items()
        }
        return frames, Extras(table, self.options)

    def open(self, frame: pd.DataFrame) -> Partition:
        """Evaluate the formula on a partition, and choose its rows as in memory.

        Parameters
        ----------
        frame : DataFrame
            One partition.

        Returns
        -------
        Partition
            Its values, and which rows are kept.
        """
        frames, extras = self.variables(frame)
        selection, context = Selection(len(frame), self.options.missing), extras.context()
        response = read_response(self.response, Table(frame).__getitem__, context, ordinal=True)
        assert isinstance(response, Labels)
        selection.check(repr(self.response.code), response)
        for each in frames.values():
            each.evaluate(context, selection)
        listed = selection.kept
        return Partition(selection, response, listed, extras.select(selection), frames)

    def used_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of a partition that the fit uses.

        Parameters
        ----------
        frame : DataFrame
            One partition.

        Returns
        -------
        DataFrame
            Without the rows that were dropped.
        """
        return frame[self.open(frame).selection.kept] if len(frame) else frame

    def labels_of(self, frame: pd.DataFrame, name: str, selection: Selection) -> Labels:
        """Read a grouping column.

        Parameters
        ----------
        frame : DataFrame
            One partition.
        name : str
            The column.
        selection : Selection
            The rows that the fit uses.

        Returns
        -------
        Labels
            For all the rows. None is missing in those that are kept.
        """
        column = read_labels(repr(name), Table(frame)[name])
        if (selection.of(column.codes) < 0).any():
            raise ValueError(
                f"The grouping column {name!r} has missing values in rows that the model uses. "
                "Fill them, or drop those rows from the data."
            )
        return column

    def block(self, frame: pd.DataFrame) -> Block | None:
        """Return the partition's kept rows, or None if it has none.

        Parameters
        ----------
        frame : DataFrame
            One partition.

        Returns
        -------
        Block or None
            As the computation takes them.
        """
        if not len(frame):
            return None
        selection, response, _, extras, frames = self.open(frame)
        if not selection.n_kept:
            return None
        levels = selection.of(response).recode(
            [self.codes.get(label, -1) for label in response.labels]
        )
        matrices = {
            role: frames[role].keep(selection).matrix(design, len(levels))
            for role, design in self.designs.items()
        }
        block = Rows(levels, matrices, extras, {}, None, None).block()
        codes = []
        for name, index in self.groups:
            column = selection.of(self.labels_of(frame, name, selection))
            codes.append(column.recode(index.get_indexer(column.labels)))
        if self.pairs is not None:
            codes.append(self.pairs.get_indexer(pair_codes(codes)))
        return block._replace(groups=np.array(codes)) if codes else block


def pair_codes(codes: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Combine two groupings' codes into one number.

    Parameters
    ----------
    codes : sequence of ndarray
        The two groupings' codes.

    Returns
    -------
    ndarray
        Equal just where both codes are.
    """
    return (codes[0].astype(np.int64) << 32) + codes[1]
