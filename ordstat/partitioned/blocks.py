"""Blocks that stay on Dask's workers. Only sums over them come back."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, read_labels
from ordstat.data.table import Table
from ordstat.exceptions import NotAvailableError
from ordstat.objective.blocks import Block, Blocks, MemoryBlocks, Result, add, thin
from ordstat.partitioned.reader import PartitionReader, pair_codes
from ordstat.threads import serial_blas


def empty_like(collection: Any) -> Any:
    """Return a pandas object without rows that has a Dask collection's names and types.

    Parameters
    ----------
    collection : Dask DataFrame or Series
        The lazy data.

    Returns
    -------
    DataFrame or Series
        Empty.
    """
    return dd.utils.make_meta(collection)


def real_columns(frame: Any, names: Iterable[str]) -> list:
    """Check that a frame has these variables, and return those that are not in its index.

    Parameters
    ----------
    frame : Dask DataFrame
        The data.
    names : iterable of str
        The variables.

    Returns
    -------
    list
        The columns to select, each once.
    """
    empty = empty_like(frame)
    table = Table(empty)
    keys = dict.fromkeys(table[name].name for name in names)
    return [key for key in keys if key in empty.columns]


def on_each(function: Callable[[Any], Any], partitions: Sequence[Any]) -> list:
    """Compute `function` of every delayed partition, in order, leaving out None.

    Parameters
    ----------
    function : callable
        Takes one partition.
    partitions : sequence
        The delayed partitions.

    Returns
    -------
    list
        The results.
    """
    results = dask.compute(*_lazily(function, partitions))
    return [result for result in results if result is not None]


def _lazily(function: Callable[[Any], Any], partitions: Sequence[Any]) -> list:
    task = dask.delayed(partial(_call, function), name=None, pure=False, traverse=False)
    return [task(partition) for partition in partitions]


def _call(function: Callable[[Any], Any], partition: Any) -> Any:
    with serial_blas():
        return function(partition)


def _through(steps: Sequence[Callable], value: Any) -> Any:
    for step in steps:
        value = None if value is None else step(value)
    return value


def _map_blocks(function: Callable, width: int, at_least: int, block: Block) -> list:
    return list(MemoryBlocks(block).map(function, width, at_least))


def _total_blocks(function: Callable, width: int, at_least: int, block: Block) -> Any:
    return MemoryBlocks(block).total(function, width, at_least)


class DaskBlocks(Blocks):
    """Delayed partitions, with the `steps` that make a block of each.

    Every pass reads the partitions again, so that workers hold only a few at a time. Persist
    the frame first if it fits in their memory.

    Parameters
    ----------
    partitions : sequence
        The delayed partitions.
    steps : sequence of callable
        Applied in turn. One that gives None leaves the partition out.
    n_rows : int
        The number of rows in all the blocks.
    """

    rereads = True

    def __init__(self, partitions: Sequence[Any], steps: Sequence[Callable], n_rows: int) -> None:
        self._partitions, self._steps, self.n_rows = partitions, steps, n_rows
        self._shares: np.ndarray | None = None
        self._sample: DaskBlocks | None = None

    def _then(self, step: Callable) -> Callable:
        return partial(_through, [*self._steps, step])

    def map(
        self, function: Callable[[Block], Result], width: int = 0, at_least: int = 0
    ) -> Iterable[Result]:
        """Apply `function` to each block, in order.

        Parameters
        ----------
        function : callable
            Takes one block.
        width : int, default 0
            The number of temporaries to a row, which sets the size of a block.
        at_least : int, default 0
            The fewest rows in a block.

        Returns
        -------
        list
            A result for each block.
        """
        step = partial(_map_blocks, function, width, at_least)
        return [result for each in on_each(self._then(step), self._partitions) for result in each]

    def total(self, function: Callable[[Block], Any], width: int = 0, at_least: int = 0) -> Any:
        """Add up `function` within each partition, and then over them, in order.

        Parameters
        ----------
        function : callable
            Takes one block.
        width : int, default 0
            The number of temporaries to a row, which sets the size of a block.
        at_least : int, default 0
            The fewest rows in a block.

        Returns
        -------
        object
            The sum of its results.
        """
        step = partial(_total_blocks, function, width, at_least)
        if self._shares is None or self._sample is not None:
            return functools.reduce(add, on_each(self._then(step), self._partitions))
        both = partial(_with_sample, step, self._shares)
        pairs = dask.persist(*_lazily(self._then(both), self._partitions))
        kept = DaskBlocks(pairs, [operator.itemgetter(1)], 0)
        kept.n_rows = sum(kept.map(operator.attrgetter("n_rows")))
        self._sample = kept
        return functools.reduce(add, on_each(partial(_through, [operator.itemgetter(0)]), pairs))

    def transformed(self, function: Callable[[Block], Block]) -> "DaskBlocks":
        """Return the rows with `function` applied to them.

        Parameters
        ----------
        function : callable
            Takes a block and gives a block.

        Returns
        -------
        DaskBlocks
            Still lazy.
        """
        return DaskBlocks(self._partitions, [*self._steps, function], self.n_rows)

    def sample(self, shares: np.ndarray) -> "DaskBlocks":
        """Return a repeatable subsample, kept in the workers' memory.

        Parameters
        ----------
        shares : ndarray
            The share of each level's rows to keep.

        Returns
        -------
        DaskBlocks
            The kept rows.
        """
        self.plan_sample(shares)
        if self._sample is None:
            self.total(operator.attrgetter("n_rows"))
        assert self._sample is not None
        return self._sample

    def plan_sample(self, shares: np.ndarray) -> None:
        """Have the next :meth:`total` draw a subsample too, which saves a pass.

        Parameters
        ----------
        shares : ndarray
            As in :meth:`sample`.
        """
        if self._shares is None or not np.allclose(shares, self._shares):
            self._shares, self._sample = shares, None


def _with_sample(step: Callable, shares: np.ndarray, block: Block) -> tuple[Any, Block | None]:
    kept = thin(block, shares)
    return step(block), kept if kept.n_rows else None


class TrainingPartitions(DaskBlocks):
    """The training rows of `frame`, of which the `reader` needs only some `columns`.

    Parameters
    ----------
    frame : Dask DataFrame
        The caller's data.
    columns : list
        The columns that the model reads.
    reader : PartitionReader
        Makes a block of each partition.
    n_rows : int
        The number of rows that the fit uses.
    """

    def __init__(
        self, frame: Any, columns: list[str], reader: PartitionReader, n_rows: int
    ) -> None:
        super().__init__(frame[columns].to_delayed(), [reader.block], n_rows)
        self.frame, self._columns, self._reader = frame, columns, reader

    def used_rows(self, others: Sequence[str] = ()) -> Any:
        """Return, lazily, the rows that the fit uses.

        Parameters
        ----------
        others : sequence of str
            Further columns to keep.

        Returns
        -------
        Dask DataFrame
            With the columns that the model reads.
        """
        rows = self.frame[real_columns(self.frame, [*self._columns, *others])]
        return rows.map_partitions(self._reader.used_rows, meta=empty_like(rows))

    def grouped_by(self, names: list) -> tuple["TrainingPartitions", tuple[int, ...]]:
        """Return the rows with codes for these columns, and the number of each one's groups.

        Parameters
        ----------
        names : list of str
            One or two grouping columns.

        Returns
        -------
        rows : TrainingPartitions
            Whose blocks have `groups`.
        sizes : tuple of int
            The number of groups in each column, and for two, in their combination.
        """
        columns = self._columns_with(names)
        found = on_each(
            partial(_group_labels, self._reader, names), self.frame[columns].to_delayed()
        )
        indexes = [pd.Index(np.concatenate(each)).unique() for each in zip(*found, strict=True)]
        reader = replace(self._reader, groups=list(zip(names, indexes, strict=True)))
        if len(names) == 2:
            pairs = TrainingPartitions(self.frame, columns, reader, self.n_rows).map(_pairs)
            indexes.append(pd.Index(np.concatenate(list(pairs))).unique())
            reader = replace(reader, pairs=indexes[2])
        return TrainingPartitions(self.frame, columns, reader, self.n_rows), tuple(
            map(len, indexes)
        )

    def tally(self, names: list) -> tuple["TrainingPartitions", list[Labels], Any, Any]:
        """Count the rows in each combination of these columns, dropped rows included.

        Parameters
        ----------
        names : list of str
            The grouping columns.

        Returns
        -------
        rows : TrainingPartitions
            Whose blocks have, as `groups`, their codes in `labels`.
        labels : list of Labels
            Each column's value in each combination. A combination may be listed several times.
        n_rows : ndarray
            The supplied rows in each.
        n_used : ndarray
            The observations among them that the fit uses, by frequency weight.
        """
        columns = self._columns_with(names)
        counted = on_each(partial(_tally, self._reader, names), self.frame[columns].to_delayed())
        table = pd.concat(counted, ignore_index=True)
        labels = [read_labels(repr(name), table[j]) for j, name in enumerate(names)]
        indexes = [pd.Index(each.labels, object) for each in labels]
        reader = replace(self._reader, groups=list(zip(names, indexes, strict=True)))
        rows = TrainingPartitions(self.frame, columns, reader, self.n_rows)
        return rows, labels, table["n_rows"].to_numpy(), table["n_used"].to_numpy()

    def _columns_with(self, names: list) -> list:
        if not all(isinstance(name, str) for name in names):
            raise NotAvailableError(
                "With a Dask DataFrame, groups must be column names. Values need it in memory."
            )
        return real_columns(self.frame, [*self._columns, *names])


def _tally(reader: PartitionReader, names: list[str], frame: pd.DataFrame) -> pd.DataFrame | None:
    if not len(frame):
        return None
    selection, _, _, extras, _ = reader.open(frame)
    n_used = np.zeros(len(frame))
    n_used[selection.kept] = extras.get("freq_weights", 1)
    columns = [reader.labels_of(frame, name, selection) for name in names]
    rows = pd.DataFrame({"n_rows": 1.0, "n_used": n_used})
    table = rows.groupby([each.codes for each in columns], sort=False).sum()
    for j, each in enumerate(columns):
        table[j] = np.array([*each.labels, None], object)[table.index.get_level_values(j)]
    return table


def _group_labels(
    reader: PartitionReader, names: list[str], frame: pd.DataFrame
) -> list[np.ndarray] | None:
    if not len(frame):
        return None
    selection = reader.open(frame).selection
    columns = [selection.of(reader.labels_of(frame, name, selection)) for name in names]
    return [np.array(each.without_unused().labels, object) for each in columns]


def _pairs(block: Block) -> np.ndarray:
    assert block.groups is not None
    return np.unique(pair_codes(block.groups))
