"""Rows at which to show the mean of each level: one input varies and the rest stand still."""

from collections.abc import Sequence

import numpy as np

from ordstat.exceptions import NotAvailableError
from ordstat.kriging.inputs import Input
from ordstat.options import choose

_STEPS = 101


def level_slices(
    inputs: Sequence[Input], values: np.ndarray, name: str | None, against: str | None
) -> tuple[np.ndarray, list[int]]:
    """Return encoded rows, and which inputs vary in them: the levels, then any continuous one."""
    position = {each.name: j for j, each in enumerate(inputs)}
    levelled = [each.name for each in inputs if each.labels is not None]
    continuous = [each.name for each in inputs if each.labels is None and each.warp.in_trend]
    varying = [position[_pick("name", name, levelled, "input with levels")]]
    axes = [np.arange(len(inputs[varying[0]].label_texts), dtype=float)]
    if continuous or against is not None:
        varying.append(position[_pick("against", against, continuous, "continuous input")])
        column = values[:, varying[1]]
        axes.append(np.linspace(column.min(), column.max(), _STEPS))
    typical = [
        np.median(column) if each.labels is None else np.bincount(column.astype(np.intp)).argmax()
        for each, column in zip(inputs, values.T, strict=True)
    ]
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])
    rows = np.tile(np.array(typical, float), (len(grid), 1))
    rows[:, varying] = grid
    return rows, varying


def _pick(argument: str, given: str | None, names: list[str], what: str) -> str:
    """Return the name that was given, or else the first."""
    if not names:
        raise NotAvailableError(f"The model has no {what}.")
    return names[0] if given is None else choose(argument, given, names)
