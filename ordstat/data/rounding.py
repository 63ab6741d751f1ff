"""Numeric labels that differ only by rounding, as those of ``after - before`` do.

No fixed tolerance would serve: the error follows the size and precision of operands that are
long gone, and a continuous outcome has true gaps of every size. Rounding shows as a break in the
sizes of the gaps, with small clusters of labels far closer together than the clusters are.
"""

import numbers
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordstat.data.columns import Labels

# How many times wider than any cluster the narrowest gap between clusters must be.
_BREAK = 200
_MAX_CLUSTER_SIZE = 64


def merge_rounding(column: Labels) -> Labels:
    """Merge the numeric labels that differ only by rounding.

    Parameters
    ----------
    column : Labels
        Any column. Only one of kind "number" can change.

    Returns
    -------
    Labels
        With one label for each cluster, written as briefly as the rounding allows.
    """
    if column.kind != "number" or len(column.labels) < 3 or not isinstance(column.labels[0], float):
        return column
    values = np.array(column.labels, float)
    gaps = values[1:] - values[:-1]
    if not _BREAK * gaps.min() < gaps.max() < np.inf:
        return column
    sizes = np.sort(gaps)
    for widest in sizes[:-1][sizes[1:] > _BREAK * sizes[:-1]][::-1]:
        clusters = np.append(0, np.cumsum(gaps > widest))
        if noise := _noise(values, clusters):
            commonest = np.lexsort((-column.counts(), clusters))[_firsts(clusters)]
            labels = [_tidy(value, noise) for value in values[commonest].tolist()]
            return replace(column, codes=column.recode(clusters), labels=labels)
    return column


def match_rounded(labels: Sequence, positions: Sequence[int], known: Sequence) -> np.ndarray:
    """Match the numbers that equal no known label to those from which they differ by rounding.

    Parameters
    ----------
    labels : sequence
        The labels of a column.
    positions : sequence of int
        The position of each in `known`, or -1 if it is not there.
    known : sequence
        Levels or categories.

    Returns
    -------
    ndarray of int
        The positions, with -1 for the labels that still have no match.
    """
    found = np.array(positions, np.intp)
    unmatched = [j for j in np.flatnonzero(found < 0).tolist() if isinstance(labels[j], float)]
    unmatched = [j for j in unmatched if not _is_brief(labels[j])]
    if not unmatched or len(known) < 2 or not all(isinstance(x, numbers.Real) for x in known):
        return found
    order = np.argsort(np.array(known, float))
    values, wanted = np.array(known, float)[order], np.array([labels[j] for j in unmatched])
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, wanted)
    reach = min(np.diff(values).min() / _BREAK, 1e-3 * np.abs(values).max())
    found[unmatched] = np.where(np.abs(values[nearest] - wanted) <= reach, order[nearest], -1)
    return found


def _firsts(clusters: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(clusters, prepend=-1))


def _noise(values: np.ndarray, clusters: np.ndarray) -> float:
    """Return the width of the widest cluster, or 0 if the clusters don't look like rounding."""
    sizes, firsts = np.bincount(clusters), _firsts(clusters)
    low, high = values[firsts], values[firsts + sizes - 1]
    widths, apart = high - low, (low[1:] - high[:-1]).min()
    # One close pair can be chance, so it must be closer still.
    needed = _BREAK if len(values) - len(sizes) > 1 else 1e5
    if sizes.max() > _MAX_CLUSTER_SIZE or needed * widths.max() > apart:
        return 0.0
    # Only at zero can the error be large beside the value, and then it is like the others'.
    is_relative = _BREAK * widths <= np.abs(low)
    if (widths[~is_relative] > max(100 * widths[is_relative].max(initial=0), 1e-12 * apart)).any():
        return 0.0
    if all(map(_is_brief, values[sizes[clusters] > 1].tolist())):
        return 0.0
    return float(widths.max())


def _is_brief(value: float) -> bool:
    """Tell a number that someone could have typed."""
    return value.is_integer() or float(f"{value:.6g}") == value


def _tidy(value: float, noise: float) -> float:
    """Round to the digits that the noise leaves certain, if that only removes noise."""
    rounded = round(value, int(-np.log10(20 * noise))) + 0.0
    return rounded if abs(rounded - value) <= 4 * noise and _is_brief(rounded) else value
