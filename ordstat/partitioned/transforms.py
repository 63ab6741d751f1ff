"""Learning stateful transforms over all partitions."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from ordstat.data.evaluation import Interrupted, evaluate_where_possible
from ordstat.data.transforms import TRANSFORMS, Learned, Moments, Transform
from ordstat.exceptions import NotAvailableError
from ordstat.partitioned.blocks import on_each
from ordstat.partitioned.reader import PartitionReader

IN_MEMORY = "Compute it as a column first, or bring the data in memory with .compute()."


def learn_transforms(reader: PartitionReader, partitions: Sequence[Any]) -> None:
    """Teach the reader's expressions, in one pass for each depth to which transforms are nested.

    Parameters
    ----------
    reader : PartitionReader
        Whose expressions gain their transforms.
    partitions : sequence
        The delayed partitions.
    """
    if reader.response.may_have_transforms:
        raise NotAvailableError(
            f"{reader.response.code} would differ between partitions. {IN_MEMORY}"
        )
    expressions = {
        (role, code): each
        for role, part in reader.expressions.items()
        for code, each in part.items()
    }
    waiting = [key for key, each in expressions.items() if each.may_have_transforms]
    while waiting:
        found = on_each(partial(_learn_next, reader, waiting), partitions)
        waiting = [key for key in waiting if any(key in each for each in found)]
        for key in waiting:
            first, *others = (each[key] for each in found if key in each)
            merged = sum(others, first) if isinstance(first, Moments) else first
            expressions[key].transforms.append(merged)


def _learn_next(
    reader: PartitionReader, waiting: list[tuple[str, str]], frame: pd.DataFrame
) -> dict[tuple[str, str], Learned] | None:
    """Return what the next transform of each waiting expression learns from a partition."""
    if not len(frame):
        return None
    frames, extras = reader.variables(frame)
    context, learned = replace(extras.context(), learn=_interrupt), {}
    for role, code in waiting:
        try:
            evaluate_where_possible(frames[role].expressions[code], frames[role].columns, context)
        except Interrupted as stop:
            transform, args, kwargs = stop.args
            _require_mergeable(code, transform, args, kwargs)
            learned[role, code] = transform.learn(*args, **kwargs)
    return learned


def _interrupt(transform: Transform, args: tuple, kwargs: dict) -> Learned:
    raise Interrupted(transform, args, kwargs)


def _require_mergeable(code: str, transform: Transform, args: tuple, kwargs: dict) -> None:
    """Allow moments, which add up, and splines that owe nothing to the rows."""
    given = inspect.signature(transform.learn).bind(*args, **kwargs).arguments
    has_knots = all(given.get(name) is not None for name in ("knots", "lower_bound", "upper_bound"))
    is_fixed = (has_knots or transform is TRANSFORMS["te"]) and not isinstance(
        given.get("constraints"), str
    )
    if not (is_fixed or transform.learn is TRANSFORMS["center"].learn):
        raise NotAvailableError(
            f"{code} cannot be learned partition by partition. A spline needs knots=, "
            f"lower_bound= and upper_bound=. {IN_MEMORY}"
        )
