"""Separation within groups: slopes under which no row outranks one at a higher level.

The loss then falls for ever as those slopes are multiplied up. The pairs of rows are too many to
list, so a linear programme is given only those that its trial slopes put in the wrong order.
"""

import numpy as np
from scipy import optimize

from ordstat.fixed_effects.panel import Panel

_VIOLATION = 1e-9
_MAX_ROUNDS = 200
_MAX_NAMED = 10
_MAX_TRIED = 30


def separating_columns(panel: Panel, columns: np.ndarray) -> list[int]:
    """Find columns whose slopes have no finite estimate.

    Parameters
    ----------
    panel : Panel
        The informative groups.
    columns : ndarray of shape (n_columns, n_observations)
        Independent within groups, and in like units.

    Returns
    -------
    list of int
        Their positions, or none if the data are not separated.
    """
    pairs, is_named = _Pairs(panel, columns), np.zeros(len(columns), bool)
    while is_named.sum() < _MAX_NAMED and (slopes := pairs.search(~is_named)) is not None:
        # Where the outcome is predicted perfectly, innocent columns can have a slope too.
        is_used = np.abs(slopes) > _VIOLATION
        for column in sorted(np.flatnonzero(is_used), key=lambda j: abs(slopes[j]))[:_MAX_TRIED]:
            is_used[column] = False
            is_used[column] = pairs.search(is_used) is None
        is_named |= is_used
    return np.flatnonzero(is_named).tolist()


class _Pairs:
    """The pairs of rows at neighbouring levels of a group. A run is a group's rows at one level."""

    def __init__(self, panel: Panel, columns: np.ndarray) -> None:
        self._columns, self._runs = columns, panel.runs
        self._lasts = np.cumsum(np.bincount(self._runs)) - 1
        self._firsts = np.append(0, self._lasts[:-1] + 1)
        has_lower = panel.gaps[self._lasts] > 0
        self._upper_runs = np.flatnonzero(has_lower)
        # These pairs connect each group's rows, so separating slopes order some of them strictly.
        above = np.flatnonzero(has_lower[self._runs])
        below = np.flatnonzero(has_lower[self._runs - 1])
        gain = self._differences(above, self._firsts[self._runs[above] + 1]).sum(axis=0)
        gain += self._differences(self._lasts[self._runs[below] - 1], below).sum(axis=0)
        self._gain = gain / max(np.abs(gain).max(), 1.0)
        self._known = np.empty((0, len(columns)))

    def _differences(self, higher: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """Return a row for each pair, no longer than 1, so that a far row counts as any other."""
        differences = (self._columns[:, higher] - self._columns[:, lower]).T
        return differences / np.abs(differences).max(axis=1, keepdims=True).clip(1)

    def search(self, is_allowed: np.ndarray) -> np.ndarray | None:
        """Return separating slopes on some columns. The least absolute sum makes most of them 0."""
        bounds = [(0, None if each else 0) for each in is_allowed] * 2
        for _ in range(_MAX_ROUNDS):
            rows = np.vstack([self._gain, self._known])
            result = optimize.linprog(
                np.ones(len(bounds)),
                A_ub=np.hstack([-rows, rows]),
                b_ub=-np.eye(1, len(rows))[0],
                bounds=bounds,
                options={"primal_feasibility_tolerance": _VIOLATION / 10},
            )
            if not result.success:
                break
            slopes = np.subtract(*result.x.reshape(2, -1))
            slopes /= np.abs(slopes).sum()
            if not len(violated := self._violated(slopes)):
                return slopes
            self._known = np.vstack([self._known, violated])
        return None

    def _violated(self, slopes: np.ndarray) -> np.ndarray:
        """Return some pairs in the wrong order: a run's lowest row, and the next run's highest."""
        ranked = np.lexsort((slopes @ self._columns, self._runs))
        lowest = ranked[self._firsts[self._upper_runs]]
        pairs = self._differences(lowest, ranked[self._lasts[self._upper_runs + 1]])
        violated = pairs[pairs @ slopes < -_VIOLATION]
        return violated[:: len(violated) // (20 + 4 * len(slopes)) + 1]
