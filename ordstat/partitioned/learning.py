"""Learning levels and categories over all partitions, from their summaries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data import plausibility
from ordstat.data.columns import Column, Labels, sort_key
from ordstat.data.design import Design
from ordstat.data.expression import Expression
from ordstat.data.factor import learn_factors
from ordstat.data.levels import Levels, count_levels, order_labels
from ordstat.data.read_options import ReadOptions
from ordstat.data.rowwise import evident_rowwise, is_rowwise
from ordstat.data.table import Table
from ordstat.data.terms import ModelFrame, parse_terms, split_formula
from ordstat.data.training import TrainingData, total_weights
from ordstat.data.vocabulary import Categorised
from ordstat.exceptions import NotAvailableError
from ordstat.partitioned.blocks import TrainingPartitions, empty_like, on_each, real_columns
from ordstat.partitioned.reader import PartitionReader
from ordstat.partitioned.transforms import IN_MEMORY, learn_transforms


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
        # A partition in which the column is all missing says nothing of its kind.
        tallies = [tally for tally in tallies if tally.column.labels] or tallies
        first = tallies[0].column
        totals: Counter = Counter()
        for tally in tallies:
            totals.update(dict(zip(tally.column.labels, tally.counts, strict=True)))
        if first.ordered and any(tally.column.labels != first.labels for tally in tallies):
            raise ValueError(f"{name} has different ordered categories in different partitions.")
        # As in .compute(), a Categorical's categories come in the order in which they are met.
        labels = list(totals) if first.kind == "category" else sorted(totals, key=sort_key)
        return cls(replace(first, labels=labels), np.array([totals[label] for label in labels]))

    def stand_in(self) -> Labels:
        """Return a short column in which the labels have about their true shares."""
        repeats = np.ceil(1000 * self.counts / self.counts.sum()).astype(int)
        return replace(self.column, codes=np.repeat(np.arange(len(repeats)), repeats))


@dataclass
class _Summary:
    """What one partition tells the client. `values` and `columns` have no rows.

    The outcome's labels are tallied three times: by the rows that list them, zero weights
    included, by frequency weight, and by the whole weight.
    """

    totals: Counter
    response: tuple[_Tally, _Tally, _Tally]
    values: dict[str, dict[str, Any]] = field(default_factory=dict)
    columns: dict[str, dict[str, Column]] = field(default_factory=dict)


def read_partitioned(
    formula: str,
    data: Any,
    options: ReadOptions,
    namespace: Mapping[str, Any],
    subset: Any = None,
    scale: str | None = None,
) -> TrainingData:
    """Describe the rows of a Dask DataFrame that a formula needs, leaving them where they are.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + z"``.
    data : Dask DataFrame
        The variables.
    options : ReadOptions
        How to read them. Weights and offsets must be column names.
    namespace : mapping
        The names that the caller can see.
    subset : None
        Not available here.
    scale : str, optional
        A one-sided formula for the scale.

    Returns
    -------
    TrainingData
        With `partitions` in place of `rows`.
    """
    given = options.extra_names
    if subset is not None or None in given.values():
        raise NotAvailableError(
            "With a Dask DataFrame, weights and offsets must be column names, and rows are chosen "
            "by filtering it. Arrays and subset need data in memory."
        )
    code, terms = split_formula(formula, scale)
    data = data.copy()  # Assigning a column changes a Dask frame in place.
    table = Table(empty_like(data))
    response = Expression.parse(code, table, namespace)
    expressions = {role: parse_terms(each, table, namespace) for role, each in terms.items()}
    used = [response, *(each for role in expressions.values() for each in role.values())]
    for expression in used:
        if evident_rowwise(expression) is False:
            raise _needs_other_rows(expression)
    names = [*(name for each in used for name in each.variables), *filter(None, given.values())]
    columns = real_columns(data, names)
    reader, partitions = PartitionReader(options, response, expressions), data[columns].to_delayed()
    learn_transforms(reader, partitions)
    found = on_each(partial(_summarize, reader), partitions)
    totals: Counter = sum((each.totals for each in found), Counter())
    if not totals["rows"]:
        raise ValueError("There are no rows to fit: all are missing, or have zero weight.")

    designs = {}
    for role, part in expressions.items():
        values = {code: _merge(code, [each.values[role][code] for each in found]) for code in part}
        variables = {
            name: _merge_variable(name, [each.columns[role][name] for each in found])
            for name in found[0].columns[role]
        }
        designs[role] = Design.of_terms(terms[role], *learn_factors(part, values), variables)
    name = response.variables[0] if response.is_column else code
    levels, codes = _learn_levels(repr(name), found, options.class_order, totals["unanswered"])
    plausibility.warn_of_fractional_frequencies(totals["fractional"])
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


def _learn_levels(
    name: str, found: Sequence[_Summary], class_order: Any, n_unanswered: int
) -> tuple[Levels, dict]:
    """Return the levels, and each label's position among the fitted ones."""
    listed, cases, weights = (
        _Tally.merge(name, tallies)
        for tallies in zip(*(each.response for each in found), strict=True)
    )
    present = np.flatnonzero(listed.counts)
    ordered, ordering = order_labels(name, replace(listed.column, codes=present), class_order)
    counts = ordered.counts(weights.counts[present])
    levels = count_levels(name, ordered.labels, ordering, counts, n_unanswered)
    if ordering == "numeric":
        plausibility.warn_of_stray_codes(name, levels.labels, ordered.counts(cases.counts[present]))
    codes = ordered.recode(np.cumsum(counts > 0) - 1)
    return levels, {listed.column.labels[j]: code for j, code in zip(present, codes, strict=True)}


def _summarize(reader: PartitionReader, frame: pd.DataFrame) -> _Summary | None:
    if not len(frame):
        return None
    selection, response, listed, extras, frames = reader.open(frame)
    frequencies, kept = extras.get("freq_weights"), selection.of(response)
    totals = Counter(
        {
            "supplied": len(frame),
            "rows": selection.n_kept,
            "nobs": selection.n_kept if frequencies is None else frequencies.sum(),
            "missing": selection.n_missing,
            "unanswered": int(np.count_nonzero(response.codes < 0)),
            "zero weight": selection.n_zero_weight,
            "fractional": plausibility.count_fractional(frequencies),
        }
    )
    tallies = (
        _Tally.of(response[listed]),
        _Tally.of(kept, frequencies),
        _Tally.of(kept, total_weights(extras)),
    )
    summary = _Summary(totals, tallies)
    if selection.n_kept and evident_rowwise(reader.response) is None:
        read = ModelFrame.read({"": reader.response}, Table(frame).__getitem__).keep(selection)
        if not is_rowwise(reader.response, read.columns, Categorised(kept), as_labels=True):
            raise _needs_other_rows(reader.response)
    for role, whole in frames.items():
        used = whole.keep(selection)
        for code, expression in used.expressions.items():
            if selection.n_kept and not is_rowwise(expression, used.columns, used.values[code]):
                raise _needs_other_rows(expression)
        summary.values[role] = {code: _without_rows(value) for code, value in used.values.items()}
        summary.columns[role] = {name: each[np.arange(0)] for name, each in used.columns.items()}
    return summary


def _needs_other_rows(expression: Expression) -> NotAvailableError:
    return NotAvailableError(
        f"{expression.code} depends on other rows, so it would differ between partitions. "
        + IN_MEMORY
    )


def _without_rows(value: Any) -> Any:
    if isinstance(value, Categorised):
        return replace(value, values=_Tally.of(value.values))
    # None for no rows, since a column of text that is all missing reads as numbers.
    return value[np.arange(0)] if len(value) else None


def _merge(code: str, values: Sequence[Any]) -> Any:
    """Return a stand-in for a factor's values on all the rows."""
    numeric = [value for value in values if isinstance(value, np.ndarray)]
    categorical = [value for value in values if isinstance(value, Categorised)]
    if not any(value.values.counts.any() for value in categorical):
        return numeric[0]
    if numeric:
        raise ValueError(f"{code!r} is numbers in some partitions and text in others.")
    tally = _Tally.merge(repr(code), [value.values for value in categorical])
    return replace(categorical[0], values=tally.stand_in())


def _merge_variable(name: str, columns: Sequence[Column]) -> Column:
    """Return a variable without rows, with the labels of all the partitions."""
    tallies = [_Tally.of(each) for each in columns if isinstance(each, Labels) and each.labels]
    return _Tally.merge(repr(name), tallies).column if tallies else columns[0]
