"""What a worker does with one partition: drop its rows as in memory, and make its block."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, label_key, read_labels
from ordstat.data.design import Design, read_variables
from ordstat.data.expression import Expression
from ordstat.data.reading import (
    Part,
    ReadOptions,
    Selection,
    evaluate_parts,
    read_extras,
    read_response,
)
from ordstat.data.table import Table
from ordstat.data.training import Rows
from ordstat.objective.blocks import Block


class Partition(NamedTuple):
    """A partition's columns on every supplied row, and which rows are kept."""

    selection: Selection
    response: Labels
    extras: dict[str, np.ndarray]
    parts: list[Part]


@dataclass(frozen=True)
class PartitionReader:
    """Reads partitions. It holds no rows, and gains the later fields as they are learned.

    Attributes
    ----------
    expressions : dict
        For each design, its expressions by their code.
    screen : dict
        Expressions that only decide which rows go, while `expressions` learn on the rest.
    codes : dict
        The position among the fitted levels of each label's key.
    groups : sequence
        For each grouping column, its name and an index of its labels.
    pairs : Index or None
        The combinations of two groupings' codes that occur.
    """

    reading: ReadOptions
    response: Expression
    expressions: dict[str, dict[str, Expression]]
    screen: dict[str, dict[str, Expression]] = field(default_factory=dict)
    designs: dict[str, Design] = field(default_factory=dict)
    codes: dict = field(default_factory=dict)
    groups: Sequence[tuple[str, pd.Index]] = ()
    pairs: pd.Index | None = None

    def open(self, frame: pd.DataFrame) -> Partition:
        """Read a partition's columns, dropping rows for missing values and zero weights."""
        table = Table(frame)
        selection = Selection(table.n_rows, self.reading.missing)
        response = read_response(self.response, table.__getitem__, self.reading, selection)
        assert isinstance(response, Labels)
        selection.check(repr(self.response.code), response)
        parts = []
        for expressions in self.expressions.values():
            parts.append(
                Part((), expressions, read_variables([*expressions.values()], table.__getitem__))
            )
            for name, column in parts[-1].columns.items():
                selection.check(repr(name), column)
        extras = read_extras(table, self.reading, selection)
        if self.screen:
            screens = [
                Part((), s, p.columns) for s, p in zip(self.screen.values(), parts, strict=True)
            ]
            evaluate_parts(screens, selection, relearn=False)
        return Partition(selection, response, extras, parts)

    def labels_of(self, frame: pd.DataFrame, name: str, selection: Selection) -> Labels:
        """Read a grouping column on the kept rows."""
        column = selection.of(read_labels(repr(name), frame[name]))
        if (column.codes < 0).any():
            raise ValueError(
                f"groups={name!r} has missing values in rows that the model uses. Fill them, or "
                "drop those rows from the data."
            )
        return column

    def block(self, frame: pd.DataFrame) -> Block | None:
        """Return the partition's kept rows, or None if it has none."""
        selection, response, extras, parts = self.open(frame)
        evaluated = evaluate_parts(parts, selection, relearn=False)
        if not evaluated:
            return None
        levels = selection.of(response).recode(
            [self.codes.get(label_key(label), -1) for label in response.labels]
        )
        matrices = {}
        for (role, design), (_, values) in zip(self.designs.items(), evaluated, strict=True):
            encoded = {code: factor.encode(values[code]) for code, factor in design.factors.items()}
            matrices[role] = design.matrix(encoded, len(levels))
        extras = {name: selection.of(values) for name, values in extras.items()}
        block = Rows(levels, matrices, extras, {}, None, None).block()
        codes = []
        for name, index in self.groups:
            column = self.labels_of(frame, name, selection)
            codes.append(column.recode(index.get_indexer(column.labels)))
        if self.pairs is not None:
            codes.append(self.pairs.get_indexer(pair_codes(codes)))
        return block._replace(groups=np.array(codes)) if codes else block


def pair_codes(codes: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Combine two groupings' codes into one number."""
    return (codes[0].astype(np.int64) << 32) + codes[1]
