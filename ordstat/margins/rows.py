"""The rows that a prediction or an average is for."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.columns import read_numbers, refuse_infinite
from ordstat.data.grouping import new_group_columns, unnamed_slope
from ordstat.data.table import Table
from ordstat.data.training import TrainingData
from ordstat.linalg.columns import Columns, SplitColumns, to_dense, to_sparse
from ordstat.objective.blocks import Block
from ordstat.options import listing


class GroupedRows(NamedTuple):
    """New rows for a mixed model, with any groups and random slopes' columns given apart."""

    exog: Any
    groups: Any = None
    exog_re: Any = None


def read_rows(
    training_data: TrainingData, exog: Any, offset: Any = None, exog_scale: Any = None
) -> tuple[Block, pd.Index | None]:
    """Return new rows, or the training rows, with the index that their results get."""
    exog, groups, exog_re = exog if isinstance(exog, GroupedRows) else GroupedRows(exog)
    if exog is None:
        if offset is not None or exog_scale is not None:
            raise ValueError("offset and exog_scale describe new rows, so pass exog too.")
        if groups is not None or exog_re is not None:
            raise ValueError("groups and exog_re describe new rows, so pass exog too.")
        rows = training_data.require_rows("Prediction without exog")
        return rows.block(), rows.index
    table = training_data.new_table(exog)
    matrix = training_data.design.transform(table).T
    scale = _read_scale(training_data, table, exog_scale)
    block = Block(matrix, scale, offset=_read_offset(training_data, table, offset))
    if isinstance(matrix, SplitColumns) and np.isnan(first := matrix[0]).any():
        # A missing row may have NaN in no other column, and the fit may have omitted this one.
        block = block._replace(offset=0 * first + (0 if block.offset is None else block.offset))
    if training_data.groupings:
        block = block._replace(
            groups=_read_groups(training_data, table, groups),
            random=_read_random(training_data, table, exog_re),
        )
        if block.random is not None and isinstance(matrix, np.ndarray):
            matrix[:, np.isnan(block.random[0])] = np.nan
    return block, table.output_index


def _read_groups(training_data: TrainingData, table: Table, given: Any) -> np.ndarray | None:
    """Return the rows' groups, or None if the rows or the model lack what tells them."""
    groupings = training_data.groupings.values()
    columns = new_group_columns(training_data.groupings, table, given)
    if columns is None or any(each.labels is None for each in groupings):
        return None
    return np.array([each.encode(columns) for each in groupings])


def _read_random(training_data: TrainingData, table: Table, given: Any) -> np.ndarray | None:
    design = training_data.designs.get("random")
    if design is None:
        return None
    if training_data.formula is not None:
        if given is not None:
            raise ValueError("A model from a formula finds its random slopes in exog, by name.")
        return to_dense(design.transform(table).T)
    # A random slope's column is one of exog's, under its name there, or else one of exog_re's.
    fixed = list(training_data.design.variables)
    by_name = table.is_named and any(name in table for name in [*fixed, *design.variables])
    sources = dict(zip(table.names if by_name else fixed, table.names, strict=False))
    columns = {name: table[sources[name]] for name in design.variables if name in sources}
    if given is not None:
        extra = Table(table.align("exog_re", given), "exog_re")
        for position, name in enumerate(extra.names):
            columns[name if extra.is_named else unnamed_slope(position)] = extra[name]
    if lacking := [name for name in design.variables if name not in columns]:
        raise ValueError(
            f"The model has random slopes, so new rows need exog_re: {listing(lacking)}."
        )
    return to_dense(
        design.transform(Table({n: np.asarray(columns[n]) for n in design.variables})).T
    )


def _read_scale(training_data: TrainingData, table: Table, given: Any) -> np.ndarray | None:
    design = training_data.designs.get("scale")
    if design is None:
        if given is not None:
            raise ValueError("exog_scale was given, but the model has no scale terms.")
        return None
    if given is not None:
        table = Table(table.align("exog_scale", given), "exog_scale")
    elif training_data.formula is None and not all(name in table for name in design.variables):
        raise ValueError("The model has scale terms, so new rows need exog_scale.")
    return to_dense(design.transform(table).T)


def _read_offset(training_data: TrainingData, table: Table, given: Any) -> np.ndarray | None:
    if given is None:
        if "offset" not in training_data.extra_names:
            return None
        if (given := training_data.extra_names["offset"]) is None:
            raise ValueError("The model has an offset, so new rows need one: pass offset= (or 0).")
    is_one_number = np.ndim(given) == 0 and not isinstance(given, str)
    given = np.full(table.n_rows, given) if is_one_number else table.align("offset", given)
    values = read_numbers("offset", given)
    refuse_infinite("offset", values)
    return values


def read_weights(training_data: TrainingData, table: Table, given: Any = None) -> np.ndarray | None:
    """Return the weights of given rows, or None if they have none.

    They are those that are `given`, or those in the columns that the model took its own from.
    Failing that, rows that are training rows have the weights that they had there.
    """
    names = {k: name for k, name in training_data.extra_names.items() if k.endswith("_weights")}
    if given is not None:
        weights = read_numbers("weights", table.align("weights", given))
    elif names and all(name is not None and name in table for name in names.values()):
        weights = np.prod([read_numbers(k, table[str(n)]) for k, n in names.items()], axis=0)
    else:
        return _training_weights(training_data, table) if names else None
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("The rows' weights must be finite and non-negative, and not all zero.")
    return weights


def _training_weights(training_data: TrainingData, table: Table) -> np.ndarray | None:
    rows, index = training_data.rows, table.output_index
    if rows is None or rows.weights is None:
        return None
    positions = np.arange(table.n_rows)
    if rows.index is not None and index is not None and not rows.index.equals(index):
        positions = rows.index.get_indexer(index) if rows.index.is_unique else -1 - positions
    if positions.min() < 0 or positions.max() >= len(rows.response):
        return None
    matrix = training_data.design.transform(table)
    is_same = _are_close(matrix.T, rows.matrices["exog"][positions].T)
    return rows.weights[positions] if is_same else None


def _are_close(first: Columns, second: Columns) -> bool:
    """Tell whether columns are equal but for rounding, without writing sparse ones out."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.allclose(first, second, rtol=1e-9, atol=0)
    left, right = to_sparse(first), to_sparse(second)
    return bool(((abs(left - right) - 1e-9 * abs(right)).data <= 0).all())
