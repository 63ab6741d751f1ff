"""Learning levels, categories and transforms over all partitions, from their summaries."""

import copy
import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, label_key, sort_key
from ordstat.data.design import Design
from ordstat.data.expression import Expression
from ordstat.data.factor import Factor
from ordstat.data.levels import count_levels, order_labels
from ordstat.data.reading import (
    ReadOptions,
    evaluate_parts,
    extra_names,
    learn_factors,
    split_formula,
)
from ordstat.data.table import Table
from ordstat.data.training import TrainingData, total_weights
from ordstat.data.transforms import TRANSFORMS, Moments
from ordstat.data.vocabulary import Categorised
from ordstat.exceptions import NotAvailableError
from ordstat.partitioned.blocks import TrainingPartitions, on_each
from ordstat.partitioned.reader import PartitionReader

_IN_MEMORY = "Compute it as a column first, or bring the data in memory with .compute()."


@dataclass
class _Tally:
    """A column of labels without its rows: the rows, or weight, of each label."""

    column: Labels
    counts: np.ndarray

    @classmethod
    def of(cls, column: Labels, weights: np.ndarray | None = None) -> "_Tally":
        return cls(column[np.arange(0)], column.counts(weights))

    @classmethod
    def merge(cls, name: str, tallies: Sequence["_Tally"]) -> "_Tally":
        first = tallies[0].column
        totals: Counter = Counter()
        for tally in tallies:
            totals.update(dict(zip(tally.column.labels, tally.counts, strict=True)))
        labels = first.labels
        if any(tally.column.labels != labels for tally in tallies):
            if first.ordered:
                raise ValueError(
                    f"{name} has different ordered categories in different partitions."
                )
            labels = sorted(totals, key=sort_key)
        return cls(replace(first, labels=labels), np.array([totals[label] for label in labels]))

    def stand_in(self) -> Labels:
        """Return a short column in which the labels have about their true shares."""
        repeats = np.ceil(1000 * self.counts / self.counts.sum()).astype(int)
        return replace(self.column, codes=np.repeat(np.arange(len(repeats)), repeats))


@dataclass
class _Description:
    """What one partition tells the client. `values` and `columns` have no rows."""

    totals: Counter
    response: _Tally | None = None
    values: Sequence[dict[str, Any]] = ()
    columns: Sequence[dict[str, Any]] = ()


def read_partitioned(
    formula: str,
    data: Any,
    reading: ReadOptions,
    namespace: Mapping[str, Any],
    subset: Any = None,
    scale: str | None = None,
) -> TrainingData:
    """Describe the rows of a Dask DataFrame that a formula needs, leaving them where they are."""
    given = extra_names(reading)
    if subset is not None or None in given.values():
        raise NotAvailableError(
            "With a Dask DataFrame, weights and offsets must be column names, and rows are chosen "
            "by filtering it. Arrays and subset need data in memory."
        )
    code, terms = split_formula(formula, scale)
    table = Table(data._meta)
    response = Expression.parse(code, table, namespace)
    expressions = {
        role: {code: Expression.parse(code, table, namespace) for term in each for code in term}
        for role, each in terms.items()
    }
    used = [response, *(each for role in expressions.values() for each in role.values())]
    names = [*(name for each in used for name in each.variables), *given.values()]
    columns = list(dict.fromkeys(table[name].name for name in names))  # type: ignore[index]
    reader, partitions = PartitionReader(reading, response, expressions), data[columns].to_delayed()
    _learn_transforms(reader, partitions)
    found = on_each(partial(_describe, reader), partitions)
    totals: Counter = sum((each.totals for each in found), Counter())
    found = [each for each in found if each.response is not None]
    if not found:
        raise ValueError("There are no rows to fit: all are missing, or have zero weight.")
    if totals["by expression"] and any(each.transforms for each in used):
        # Transforms must learn from just the rows that stay, as they do in memory.
        screen = copy.deepcopy(expressions, {id(v): v for e in used for v in e.captured.values()})
        for each in used:
            each.transforms.clear()
        _learn_transforms(replace(reader, screen=screen), partitions)

    designs = {}
    for number, role in enumerate(terms):
        values = {c: _merge(c, [f.values[number][c] for f in found]) for c in expressions[role]}
        factors, contrasts = learn_factors(expressions[role], values)
        designs[role] = Design.of_terms(terms[role], factors, contrasts, found[0].columns[number])
    name = response.variables[0] if response.is_column else code
    tally = _Tally.merge(repr(name), [each.response for each in found if each.response])
    present = np.flatnonzero(tally.counts)
    ordered, ordering = order_labels(
        repr(name), replace(tally.column, codes=present), reading.class_order
    )
    levels = count_levels(
        repr(name), ordered.labels, ordering, ordered.counts(tally.counts[present])
    )
    codes = {label_key(levels.labels[j]): code for code, j in enumerate(levels.fitted)}
    reader = replace(reader, designs=designs, codes=codes)
    return TrainingData(
        response_name=name,
        formula=formula,
        designs=designs,
        levels=levels,
        extra_names=given,
        is_labelled=True,
        n_rows=totals["rows"],
        nobs=float(totals["nobs"]),
        n_supplied=totals["supplied"],
        n_missing=totals["missing"],
        n_zero_weight=totals["zero weight"],
        rows=None,
        partitions=TrainingPartitions(data, columns, reader, totals["rows"]),
    )


def _learn_transforms(reader: PartitionReader, partitions: Sequence[Any]) -> None:
    """Take one pass for each depth to which stateful transforms are nested."""
    expressions = [each for role in reader.expressions.values() for each in role.values()]
    waiting = [number for number, each in enumerate(expressions) if each.may_have_transforms]
    while waiting:
        found = on_each(partial(_learn_next, reader, waiting), partitions)
        learned = {n: each for n, *each in zip(waiting, *found, strict=True) if each and each[0]}
        for number, (first, *others) in learned.items():
            merged = sum(others, first) if isinstance(first, Moments) else first
            expressions[number].transforms.append(merged)
        waiting = list(learned)


def _learn_next(reader: PartitionReader, waiting: list[int], frame: pd.DataFrame) -> list | None:
    """Return, for each waiting expression, what its next transform learns from a partition."""
    selection, _, _, parts = reader.open(frame)
    if not selection.kept.any():
        return None
    every = [(part, each) for part in parts for each in part.expressions.values()]
    learned = []
    for part, expression in (every[number] for number in waiting):
        columns = {name: selection.of(part.columns[name]) for name in expression.variables}
        transform, args, kwargs = expression.next_transform(columns) or (None, (), {})
        if transform is not None:
            _require_learnable(expression, transform, args, kwargs)
        learned.append(transform and transform.learn(*args, **kwargs))
    return learned


def _require_learnable(expression: Expression, transform: Any, args: tuple, kwargs: dict) -> None:
    """Allow moments, which merge, and splines whose knots and bounds owe nothing to the rows."""
    given = inspect.signature(transform.learn).bind(*args, **kwargs).arguments
    is_fixed = all(given.get(name) is not None for name in ("knots", "lower_bound", "upper_bound"))
    if transform.learn is not TRANSFORMS["center"].learn and (
        not is_fixed or isinstance(given.get("constraints"), str)
    ):
        raise NotAvailableError(
            f"{expression.code} cannot be learned partition by partition. A spline needs knots=, "
            f"lower_bound= and upper_bound=. {_IN_MEMORY}"
        )


def _describe(reader: PartitionReader, frame: pd.DataFrame) -> _Description:
    selection, response, extras, parts = reader.open(frame)
    complete = selection.n_missing
    evaluated = evaluate_parts(parts, selection, relearn=False)
    extras = {name: selection.of(values) for name, values in extras.items()}
    n_rows = int(selection.kept.sum())
    totals = Counter(
        {
            "supplied": len(frame),
            "rows": n_rows,
            "nobs": extras["freq_weights"].sum() if "freq_weights" in extras else n_rows,
            "missing": int(selection.n_missing),
            "by expression": selection.n_missing - complete,
            "zero weight": int(selection.n_zero_weight),
        }
    )
    if not evaluated:
        return _Description(totals)
    for part, (columns, values) in zip(parts, evaluated, strict=True):
        for code, expression in part.expressions.items():
            _require_rowwise(expression, columns, values[code])
    return _Description(
        totals,
        _Tally.of(selection.of(response), total_weights(extras)),
        [{code: _without_rows(value) for code, value in values.items()} for _, values in evaluated],
        [{name: column[np.arange(0)] for name, column in each.items()} for each, _ in evaluated],
    )


def _require_rowwise(expression: Expression, columns: dict, value: Any) -> None:
    is_categorical = isinstance(value, Categorised)
    factor = Factor(expression, categories=value.values.labels if is_categorical else None)
    factor.check_rowwise(columns, factor.encode(value))
    if not factor.is_rowwise:
        raise NotAvailableError(
            f"{expression.code} depends on other rows, so it would differ between partitions. "
            + _IN_MEMORY
        )


def _without_rows(value: Any) -> Any:
    if isinstance(value, Categorised):
        return replace(value, values=_Tally.of(value.values))
    return value[np.arange(0)]


def _merge(code: str, values: Sequence[Any]) -> Any:
    """Return a stand-in for a factor's values on all the rows."""
    categorical = [value for value in values if isinstance(value, Categorised)]
    if not categorical:
        return values[0]
    if len(categorical) < len(values):
        raise ValueError(f"{code!r} is numbers in some partitions and text in others.")
    tally = _Tally.merge(repr(code), [value.values for value in categorical])
    return replace(categorical[0], values=tally.stand_in())
