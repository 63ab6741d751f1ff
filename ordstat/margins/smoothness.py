"""Whether an expression of a formula has a derivative in one of its variables.

An expression can be any function, so this is found by evaluating it.
"""

from collections.abc import Mapping

import numpy as np

from ordstat.data.columns import Column
from ordstat.data.factor import Factor

_N_ROWS, _N_INTERVALS, _N_PARTS, _N_ROUNDS = 16, 32, 8, 6
# So many rows are searched for distinct values, of which so many are tried.
_N_SEARCHED, _N_VALUES = 20_000, 200


def neighbours(
    values: np.ndarray, observed: np.ndarray, relative_step: float = 1e-5
) -> tuple[np.ndarray, np.ndarray]:
    """Return values just below and above, for differences, given the variable's `observed` ones."""
    lowest, highest = np.nanmin(observed), np.nanmax(observed)
    spread = highest - lowest or 1.0
    # Steps are relative, as a logarithm needs, except where the variable passes through zero.
    few = np.abs(observed[:: 1 + len(observed) // 1000])
    floor = 1e-3 * (np.median(np.nan_to_num(few, nan=spread)) or spread)
    sizes = np.abs(values)
    sizes = np.maximum(sizes, floor * ((sizes == 0) | (lowest < 0 < highest)))
    step = relative_step * np.minimum(sizes, spread / 10)
    # Splines end at the training range, so the differences are one-sided there.
    low = np.maximum(values - step, np.where(values < lowest, -np.inf, lowest))
    high = np.minimum(values + step, np.where(values > highest, np.inf, highest))
    return low, high


def has_jump(factor: Factor, name: str, variables: Mapping[str, Column]) -> bool:
    """Tell whether a numeric factor jumps somewhere in the range of one variable.

    Each of some intervals is narrowed, again and again, to the part over which the factor
    changes most. Only a jump keeps its size.
    """
    observed = np.asarray(variables[name])
    rows = _some_rows(observed, _N_ROWS if len(factor.expression.variables) > 1 else 1)
    edges = np.linspace(np.nanmin(observed), np.nanmax(observed), _N_INTERVALS + 1)
    lows, highs = np.tile(edges[:-1], len(rows)), np.tile(edges[1:], len(rows))
    rows = rows.repeat(_N_INTERVALS)
    # A term can differ at one value alone, as x == 2 does, so each also starts an interval.
    spaced = _some_rows(observed, _N_SEARCHED)
    distinct = spaced[np.unique(observed[spaced], return_index=True)[1]]
    distinct = distinct[:: 1 + len(distinct) // _N_VALUES]
    lows, rows = np.append(lows, observed[distinct]), np.append(rows, distinct)
    highs = np.append(highs, neighbours(observed[distinct], observed)[1])
    rows, each = rows.repeat(_N_PARTS + 1), np.arange(len(lows))
    others = {other: variables[other][rows] for other in factor.expression.variables}
    sizes = []
    for _ in range(_N_ROUNDS):
        grid = np.linspace(lows, highs, _N_PARTS + 1, axis=1)
        values = factor.evaluate({**others, name: grid.ravel()}).reshape(*grid.shape, -1)
        with np.errstate(invalid="ignore"):
            changes = np.nan_to_num(np.abs(np.diff(values, axis=1)), posinf=0).max(axis=2)
        part = changes.argmax(axis=1)
        lows, highs = grid[each, part], grid[each, part + 1]
        sizes.append(changes[each, part])
    return bool(((sizes[-1] > 0.9 * sizes[-2]) & (sizes[-1] > 1e-6 * sizes[0].max())).any())


def has_infinite_derivative(
    factor: Factor, name: str, variables: Mapping[str, Column], observed: np.ndarray
) -> bool:
    """Tell whether a factor's difference quotient keeps growing as the step shrinks, in some row.

    It does for a square root at zero.
    """
    rows = _some_rows(np.asarray(variables[name]), 200)
    columns = {other: variables[other][rows] for other in factor.expression.variables}
    slopes = []
    for relative_step in (1e-3, 1e-4, 1e-5):
        ends = neighbours(np.asarray(columns[name]), observed, relative_step)
        below, above = (factor.evaluate({**columns, name: end}).T for end in ends)
        with np.errstate(all="ignore"):
            slopes.append(np.abs(above - below) / (ends[1] - ends[0]))
    noise = 1e-8 * np.nanmax(np.abs(above), initial=0) / (ends[1] - ends[0] + 1e-300) * 1e-5
    is_growing = (slopes[2] > 1.1 * slopes[1] + noise) & (slopes[1] > 1.1 * slopes[0] + noise)
    return bool(is_growing.any())


def _some_rows(values: np.ndarray, count: int) -> np.ndarray:
    """Choose rows with a value: evenly spaced ones, and the extremes and that nearest zero."""
    present = np.flatnonzero(~np.isnan(values))
    if count == 1 or not len(present):
        return present[:1]
    special = [np.nanargmin(values), np.nanargmax(values), np.nanargmin(np.abs(values))]
    return np.append(present[:: 1 + len(present) // count], special)
