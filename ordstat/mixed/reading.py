"""Reading a training set together with its grouping factors and random slopes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ordstat.data.columns import Labels, read_labels, read_numbers
from ordstat.data.design import Design
from ordstat.data.expression import find_variable
from ordstat.data.grouping import Grouping, read_group_columns, unnamed_slope
from ordstat.data.random_terms import split_random_terms
from ordstat.data.read_options import ReadOptions
from ordstat.data.reading import Reader, start_arrays, start_formula
from ordstat.data.table import Table
from ordstat.data.terms import ModelFrame, parse_terms
from ordstat.data.training import TrainingData
from ordstat.mixed.structure import INTERCEPT, GroupingFactor, RandomStructure, RandomTerm
from ordstat.options import listing


class _Request(NamedTuple):
    """A random term, of which the reader has the slopes under the name `role`."""

    variables: tuple[str, ...]
    role: str | None
    has_intercept: bool
    is_correlated: bool = True


def read_mixed_formula(
    formula: str,
    data: Any,
    options: ReadOptions,
    namespace: Mapping[str, Any],
    subset: Any,
    scale: str | None,
) -> tuple[TrainingData, RandomStructure]:
    """Read the rows that a formula with random terms needs."""
    fixed, written = split_random_terms(formula)
    reader = start_formula(fixed, data, options, namespace, subset, scale)
    if not written:
        raise ValueError(
            f'{formula!r} has no random term. Add one, as in "y ~ x + (1 | id)", or use '
            "GeneralizedOrdinalModel."
        )
    source = partial(find_variable, table=reader.table, namespace=namespace)
    requests, columns = [], dict[str, Labels]()
    for number, (slopes, has_intercept, is_correlated, variables) in enumerate(written):
        columns |= {v: read_labels(repr(v), source(v)) for v in variables if v not in columns}
        role = f"random{number}" if slopes else None
        if role:
            frame = ModelFrame.read(parse_terms(slopes, reader.table, namespace), source)
            reader.add_terms(role, slopes, frame, has_intercept)
        requests.append(_Request(variables, role, has_intercept, is_correlated))
    return _finish(reader, formula, columns, requests)


def read_mixed_arrays(
    endog: Any, exog: Any, groups: Any, exog_re: Any, options: ReadOptions, exog_scale: Any
) -> tuple[TrainingData, RandomStructure]:
    """Read a response, its matrices and its groups."""
    reader = start_arrays(endog, exog, options, exog_scale)
    columns = read_group_columns(reader.table, groups)
    if not isinstance(exog_re, Mapping):
        if exog_re is not None and len(columns) > 1:
            raise ValueError(
                "With several grouping factors, exog_re must be a dict from their names, "
                f"{listing(list(columns))}, to their columns."
            )
        exog_re = dict.fromkeys(columns, exog_re)
    if unknown := [name for name in exog_re if name not in columns]:
        raise ValueError(f"exog_re has {listing(unknown)}; groups has {listing(list(columns))}.")
    requests: list[_Request] = []
    for name in columns:
        slopes, has_intercept = _read_exog_re(reader.table, exog_re.get(name), len(columns) > 1)
        role = f"random{len(requests)}" if slopes else None
        if role:
            frame = ModelFrame.of_table(Table(slopes, "exog_re"))
            reader.add_terms(role, [(each,) for each in slopes], frame)
        requests.append(_Request((name,), role, has_intercept))
    return _finish(reader, None, columns, requests)


def _read_exog_re(exog: Table, given: Any, needs_names: bool) -> tuple[dict[str, np.ndarray], bool]:
    """Return the columns that vary, under exog's names if it has them, and whether one is 1."""
    if given is None:
        return {}, True
    table, slopes, has_intercept = Table(exog.align("exog_re", given), "exog_re"), {}, False
    fixed = {name: np.asarray(exog[name]) for name in exog.names}
    for position, name in enumerate(table.names):
        values = read_numbers(f"exog_re's {name!r}", table[name])
        if (values[~np.isnan(values)] == 1).all():
            has_intercept = True
            continue
        twins = [
            other
            for other, column in fixed.items()
            if column.dtype.kind in "biuf" and np.array_equal(column, values, equal_nan=True)
        ]
        if not table.is_named and not twins and needs_names:
            raise ValueError("With several grouping factors, give exog_re as DataFrames.")
        if table.is_named and name in fixed and name not in twins:
            raise ValueError(f"{name!r} differs between exog and exog_re. Rename one of them.")
        if name not in twins or not table.is_named:
            name = twins[0] if twins else name if table.is_named else unnamed_slope(position)
        slopes[name] = values
    if not (slopes or has_intercept):
        raise ValueError("exog_re has no columns. For a random intercept, leave it out.")
    return slopes, has_intercept


def _finish(
    reader: Reader, formula: str | None, columns: Mapping[str, Labels], requests: Sequence[_Request]
) -> tuple[TrainingData, RandomStructure]:
    for name, column in columns.items():
        reader.add_labels(name, column)
    data = reader.finish(formula)
    rows = data.require_rows("A mixed model")
    kept = {
        n: each if rows.positions is None else each[rows.positions] for n, each in columns.items()
    }
    # Requests for a:b and for b:a are of one factor.
    names = {frozenset(each.variables): ":".join(each.variables) for each in reversed(requests)}
    learned = {
        name: Grouping.learn({variable: kept[variable] for variable in each.variables})
        for each in requests
        if (name := ":".join(each.variables)) in names.values()
    }
    # The order in which the terms were written must not matter.
    order = sorted(learned, key=lambda name: (-learned[name][1].max(), name))
    data.groupings = {name: learned[name][0] for name in order}
    rows.groups = np.array([learned[name][1] for name in order])

    effects = _merge_designs(data, [each.role for each in requests])
    terms = []
    for request, own in zip(requests, effects, strict=True):
        own = [(INTERCEPT, -1), *own] if request.has_intercept else own
        for part in [own] if request.is_correlated else [[each] for each in own]:
            terms.append(RandomTerm(names[frozenset(request.variables)], *zip(*part, strict=True)))
    terms.sort(key=lambda term: (order.index(term.factor), -1 not in term.columns, term.names))
    factors = _describe_factors(order, rows.groups, rows.weights)
    return data, RandomStructure(tuple(terms), factors)


def _merge_designs(data: TrainingData, roles: list[str | None]) -> list[list[tuple[str, int]]]:
    """Replace the terms' designs by one, and return each term's names and positions in it."""
    matrices = data.require_rows("A mixed model").matrices
    merged, columns = Design({}, [], [], [], {}, by_position=False), []
    effects: list[list[tuple[str, int]]] = [[] for _ in roles]
    for role, own in zip(roles, effects, strict=True):
        if role is None:
            continue
        design, matrix = data.designs.pop(role), matrices.pop(role)
        if any(factor.monotone for factor in design.factors.values()):
            raise ValueError("mo() cannot be a random slope. Use C() there.")
        merged.factors |= design.factors
        merged.variables |= design.variables
        for name, term, recipe, column in zip(
            design.names, design.terms, design.recipes, matrix.T, strict=True
        ):
            if name not in merged.names:
                merged = replace(
                    merged,
                    names=[*merged.names, name],
                    terms=[*merged.terms, term],
                    recipes=[*merged.recipes, recipe],
                )
                columns.append(column)
            own.append((name, merged.names.index(name)))
    if columns:
        data.designs["random"], matrices["random"] = merged, np.array(columns).T
    return effects


def _describe_factors(
    names: list[str], groups: np.ndarray, weights: np.ndarray | None
) -> dict[str, GroupingFactor]:
    factors = {}
    for name, codes in zip(names, groups, strict=True):
        sizes = np.bincount(codes, weights)
        within = [
            other
            for other, outer in zip(names, groups, strict=True)
            if other != name and lies_within(codes, outer)
        ]
        spread = float(sizes.min()), float(np.median(sizes)), float(sizes.max())
        factors[name] = GroupingFactor(len(sizes), *spread, tuple(within))
    return factors


def lies_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Tell whether rows that share one code always share the other."""
    container = np.empty(inner.max() + 1, outer.dtype)
    container[inner] = outer
    return np.array_equal(container[inner], outer)
