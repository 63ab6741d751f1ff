"""Whether a model without its rows would still tell about an individual.

``remove_data`` keeps the levels and their counts, the names of categories, whatever the formula
took from its caller or learned, and the estimates with their covariance. These describe groups,
unless a group is one observation.
"""

import operator
from collections.abc import Iterator, Mapping, Set
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels
from ordstat.data.expression import Expression
from ordstat.data.matrix_design import MatrixDesign
from ordstat.data.training import TrainingData
from ordstat.exceptions import StorageError
from ordstat.linalg.bordered import BorderedMatrix
from ordstat.linalg.columns import (
    Columns,
    dense_part,
    merge,
    squared,
    stack,
    to_dense,
    with_dense_part,
)
from ordstat.objective.blocks import Block, Blocks, MemoryBlocks
from ordstat.options import listing

# A scale may have a rare level at each end. More than that are individuals' own values.
MAX_SINGLE_LEVELS = 2
# A list of more than MAX_LIST entries, with under MIN_GROUP rows to each, is a list of individuals.
MAX_LIST = 20
MIN_GROUP = 5


def refuse_disclosure(
    training: TrainingData,
    *,
    has_freed_columns: bool = False,
    n_clusters: int | None = None,
    coded_columns: Mapping[int, list] | None = None,
    is_wide: bool = False,
) -> None:
    """Raise if a model would still tell about an individual once its rows are gone.

    Parameters
    ----------
    training : TrainingData
        The training set, before its rows are removed.
    has_freed_columns : bool, default False
        Whether some slopes differ by cut.
    n_clusters : int, optional
        The fewest clusters that a covariance was estimated from.
    coded_columns : dict of int to list, optional
        The labels that the model keeps for columns whose distinct values it takes as levels.
    is_wide : bool, default False
        Whether the columns are too many for a Gram matrix. The model must then keep no
        covariance, and only each column's own coefficient is judged.

    Raises
    ------
    StorageError
        Naming the outcome or the term, and the remedy.
    """
    blocks = training.partitions if training.rows is None else MemoryBlocks(training.rows.block())
    reasons = [
        *_outcome_reasons(training, blocks, has_freed_columns),
        *_formula_reasons(training),
        *_coded_column_reasons(training, coded_columns or {}),
    ]
    if n_clusters == 2:
        reasons.append(
            "The covariance of two clusters is each one's own influence on the estimates. Use "
            "another cov_type."
        )
    if not reasons and blocks is not None:  # last, since it costs as much as a step of the fit
        reasons += (_rare_column_reasons if is_wide else _leverage_reasons)(training, blocks)
    if reasons:
        raise StorageError(f"remove_data would leave data on individuals. {reasons[0]}")


def _n_observations(block: Block) -> np.ndarray:
    """Count the observations in each row. A weight that is no whole number is not a count."""
    weights = block.weigh(np.ones(block.n_rows))
    frequencies = weights if block.sampling is None else weights / block.sampling
    return np.where(np.isclose(frequencies, frequencies.round(), 1e-12, 0), frequencies.round(), 1)


# The outcome


def _outcome_reasons(
    training: TrainingData, blocks: Blocks | None, has_freed_columns: bool
) -> Iterator[str]:
    if training.levels is None:
        return
    name, fitted = repr(training.response_name), training.levels.fitted
    counts = training.levels.counts[fitted]
    if blocks is not None:
        n_rows, sizes = blocks.total(partial(_count_by_level, len(fitted)))
    else:  # as loaded from a file without rows
        is_sampled = "sampling_weights" in training.extra_names
        sizes = np.full(len(fitted), training.nobs / len(fitted)) if is_sampled else counts
        n_rows = sizes * training.n_rows / training.nobs
    is_single = sizes == 1
    if is_single.sum() > MAX_SINGLE_LEVELS or (n_rows < MIN_GROUP).sum() > MAX_LIST:
        yield (
            f"The outcome {name} has {len(fitted):,} levels in {training.n_rows:,} rows. The "
            "labels of the rarest are individuals' values, and a covariance gives those "
            "individuals' predictors. Group the outcome, as with pd.qcut."
        )
    singles = listing([training.levels.labels[position] for position in fitted[is_single]])
    remedy = "Merge the level with a neighbour."
    if (counts[is_single] != 1).any():
        yield f"The outcome {name} has one row at {singles}, so that count is its weight. {remedy}"
    if has_freed_columns and is_single.any():
        yield (
            f"The outcome {name} has one row at {singles}, whose freed columns can be computed "
            f"from the covariance. {remedy}"
        )


def _count_by_level(n_levels: int, block: Block) -> tuple[np.ndarray, np.ndarray]:
    assert block.levels is not None
    count = partial(np.bincount, block.levels, minlength=n_levels)
    return count(), count(_n_observations(block))


# What the formula keeps


def _formula_reasons(training: TrainingData) -> Iterator[str]:
    for design in training.designs.values():
        if isinstance(design, MatrixDesign):
            continue
        for name, template in design.variables.items():
            yield from _id_reasons(training, name, [] if template is None else template.labels)
        for name, factor in design.factors.items():
            yield from _id_reasons(training, name, factor.categories or [])
            # The levels= and contrasts of C(x) are the categories and their coding over again.
            coding = [piece for recipe in design.recipes for key, piece in recipe if key == name]
            yield from _expression_reasons(training, factor.expression, [factor.categories, coding])


def _id_reasons(training: TrainingData, name: str, labels: list) -> Iterator[str]:
    if len(labels) > max(MAX_LIST, training.nobs / MIN_GROUP):
        yield (
            f"{name!r} has {len(labels):,} categories for {training.nobs:,.0f} observations, so "
            "their names are individuals'. Leave the term out, or merge its categories."
        )


def _expression_reasons(
    training: TrainingData, expression: Expression, known: Any
) -> Iterator[str]:
    for name, value in expression.captured.items():
        entries = set(_contents(value))
        if expression.wrapped_variable:
            entries -= set(_contents(known))
        is_long = len(entries) > min(MAX_LIST, training.nobs / 2)
        if is_long or _looks_up_an_individual(training, expression, value):
            yield (
                f"The formula's {expression.code} needs {name!r}, a table that would be kept "
                "whole. Compute the term as a column of the data."
            )
    if len(set(_contents(expression.transforms))) > training.nobs / 3:
        yield (
            f"The formula's {expression.code} has learned almost a value for each row. Use fewer "
            "knots, or compute the term as a column of the data."
        )


def _looks_up_an_individual(training: TrainingData, expression: Expression, table: Any) -> bool:
    """Tell whether a short table has an entry that applies to just one row."""
    is_lookup = isinstance(table, Mapping | Set | pd.Series) or "isin" in expression.code
    if not is_lookup or training.rows is None:
        return False
    keys = set(_contents(list(table.keys()) if hasattr(table, "keys") else table))
    variables, sizes = training.variables(""), _n_observations(training.rows.block())
    for column in map(variables.get, expression.variables):
        values = column.to_series() if isinstance(column, Labels) else column
        totals = pd.Series(sizes).groupby(np.asarray(values)).sum()
        if keys.intersection(totals.index[totals == 1]):
            return True
    return False


def _contents(value: Any, seen: dict[int, Any] | None = None) -> Iterator[Any]:
    """Yield every number and label that saving or pickling a value would keep."""
    seen = {} if seen is None else seen
    if value is None or isinstance(value, ModuleType | type | np.ufunc) or id(value) in seen:
        return
    if pd.api.types.is_scalar(value):
        yield value
        return
    seen[id(value)] = value
    match value:
        case Mapping():
            parts = [*value.keys(), *value.values()]
        case pd.Series() | pd.DataFrame():
            parts = [value.index, value.to_numpy()]
        case np.ndarray():
            parts = value.ravel().tolist()
        case FunctionType():
            parts = [value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())]
        case partial():
            parts = [value.func, value.args, value.keywords]
        case object(__self__=_):
            parts = [value.__self__]
        case object(__len__=_, __iter__=_):
            parts = list(value)
        case object(__dict__=attributes):
            parts = list(attributes.values())
        case _:
            yield repr(value)
            return
    for part in parts:
        yield from _contents(part, seen)


# Rows that the columns single out


def _coded_column_reasons(training: TrainingData, columns: Mapping[int, list]) -> Iterator[str]:
    for position, labels in columns.items():
        name = training.design.names[position]
        yield from _id_reasons(training, name, labels)
        if training.rows is not None:
            values = training.rows.matrices["exog"][:, position]
            if 1 in np.unique(values, return_counts=True)[1]:
                yield (
                    f"{name!r} has a level with one row, whose label and position are that row's "
                    "own. Merge its rare levels."
                )


def _rare_column_reasons(training: TrainingData, blocks: Blocks) -> Iterator[str]:
    """Find a column that is zero but for one observation, whose residual its slope then is."""
    if len(single := np.flatnonzero(blocks.total(_count_entries) == 1)):
        yield (
            f"{len(single):,} column(s), such as {training.design.names[single[0]]!r}, are zero in "
            "all rows but one, and their coefficients tell that row's outcome. Leave such columns "
            "out, as a text vectoriser does with min_df=2."
        )


def _count_entries(block: Block) -> np.ndarray:
    exog, sizes = block.exog, _n_observations(block)
    of_dense = (dense_part(exog) != 0) @ sizes
    if isinstance(exog, np.ndarray):
        return of_dense
    return exog.join(of_dense, exog.sparse.astype(bool) @ sizes)


def _leverage_reasons(training: TrainingData, blocks: Blocks) -> Iterator[str]:
    """Find a row of leverage 1, such as the only one in its category.

    Some combination d of the columns is 1 in that row and 0 in all others. The information
    matrix times d is then proportional to the row itself.
    """
    terms = [term for design in training.designs.values() for term in design.terms]
    if not terms:
        return
    nobs, sums = blocks.total(_sums)
    mean = sums / nobs
    gram = blocks.total(partial(_gram, mean), at_least=len(mean))
    norms = np.sqrt(gram.rest.dense().diagonal())
    norms[norms == 0] = 1
    values, vectors = np.linalg.eigh(gram.schur_complement() / np.outer(norms, norms))
    kept = values > 1e-10 * values.max()
    # The inverse of the Gram matrix is root @ root.T, plus this diagonal.
    inverse = np.divide(1, gram.diagonal, out=0 * gram.diagonal, where=gram.diagonal > 0)
    root = vectors[:, kept] / np.sqrt(values[kept]) / norms[:, None]
    root = merge(gram.is_diagonal, (root.T @ gram.border * -inverse).T, root)
    diagonal = merge(gram.is_diagonal, inverse, 0 * norms)
    leverage, row = max(
        blocks.map(partial(_highest_leverage, mean, root, diagonal), root.shape[1]),
        key=operator.itemgetter(0),
    )
    if leverage > 1 - 1e-5:
        sizes = merge(gram.is_diagonal, np.sqrt(gram.diagonal), norms)
        position = np.abs((root @ (row @ root) + diagonal * row) * sizes)[:-1].argmax()
        yield (
            f"The term {terms[position]!r} singles out one row, as a category with one row does. "
            "Its coefficient tells that row's outcome, and its covariance the row's other "
            "predictors. Merge rare categories, or use fewer columns."
        )


def _columns(block: Block) -> Columns:
    return block.exog if block.scale is None else stack([block.exog, block.scale])


def _sums(block: Block) -> tuple[float, np.ndarray]:
    sizes = _n_observations(block)
    return sizes.sum(), dense_part(_columns(block)) @ sizes


def _centred(mean: np.ndarray, block: Block) -> Columns:
    """Return the columns, with the dense ones centred, and then a constant."""
    columns = _columns(block)
    centred = with_dense_part(columns, dense_part(columns) - mean[:, None])
    return stack([centred, np.ones((1, block.n_rows))])


def _gram(mean: np.ndarray, block: Block) -> BorderedMatrix:
    return BorderedMatrix.gram(_centred(mean, block), _n_observations(block))


def _highest_leverage(
    mean: np.ndarray, root: np.ndarray, diagonal: np.ndarray, block: Block
) -> tuple[float, np.ndarray]:
    """Return the most leverage of one observation, and its row."""
    columns = _centred(mean, block)
    leverages = ((root.T @ columns) ** 2).sum(axis=0) + diagonal @ squared(columns)
    row = leverages.argmax()
    return leverages[row], to_dense(columns[:, [row]])[:, 0]
