"""What a caller's ``which`` asks of a distribution over the levels."""

import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.data.columns import label_key, read_numbers
from ordstat.data.levels import Levels
from ordstat.distribution import statistics
from ordstat.distribution.grid import level_index
from ordstat.options import choose, listing, proportion

PROBABILITIES = ("prob", "cumprob", "exceedance")
_TAKEN_BY = {
    "threshold": ("exceedance", "cumprob"),
    "q": ("quantile",),
    "codes": ("mean", "quantile", "median"),
}


@dataclass(frozen=True, eq=False)
class Target:
    """One or several figures of a distribution.

    Attributes
    ----------
    which : str
    columns : Index or None
        The figures' labels, unless there is just one.
    n_below : ndarray or None
        For probabilities, the number of fitted levels on the lower side of each figure.
    q : ndarray or None
        For quantiles, their shares.
    codes : ndarray or None
        The caller's number for each fitted level.
    label : object
        The threshold or share, as the caller gave it.
    """

    which: str
    levels: Levels
    columns: pd.Index | None = None
    n_below: np.ndarray | None = None
    q: np.ndarray | None = None
    codes: np.ndarray | None = None
    label: Any = None

    @classmethod
    def read(
        cls,
        levels: Levels,
        which: Any,
        choices: Collection[str],
        threshold: Any = None,
        q: Any = None,
        codes: Any = None,
    ) -> "Target":
        """Check the caller's arguments."""
        which = choose("which", which, choices)
        for name, value in {"threshold": threshold, "q": q, "codes": codes}.items():
            if value is not None and which not in _TAKEN_BY[name]:
                raise ValueError(f'{name} goes with which="{_TAKEN_BY[name][0]}", not {which!r}.')
        if which in PROBABILITIES and threshold is None:
            counts = np.cumsum(levels.counts > 0) - (which == "exceedance") * (levels.counts > 0)
            return cls(which, levels, level_index(levels.labels).rename("level"), counts)
        if which in PROBABILITIES:
            values, columns = _one_or_several("threshold", threshold)
            counts = _count_below(levels, values, which == "cumprob")
            return cls(which, levels, columns, counts, label=threshold)
        codes = None if codes is None else _read_codes(levels, codes)
        if which not in ("quantile", "median"):
            return cls(which, levels, codes=codes)
        if q is None and which == "quantile":
            raise ValueError('which="quantile" needs q, such as q=0.9 or q=[0.25, 0.75].')
        if codes is not None and (np.diff(codes) < 0).any():
            raise ValueError("The codes of a quantile must rise with the levels.")
        values, columns = _one_or_several("q", 0.5 if q is None else q)
        shares = np.array([proportion("q", each) for each in values])
        return cls("quantile", levels, columns, q=shares, codes=codes, label=values[0])

    @property
    def size(self) -> int:
        """The number of figures."""
        return 1 if self.columns is None else len(self.columns)

    @property
    def is_by_level(self) -> bool:
        """Whether there is a figure for every level."""
        return self.columns is not None and self.columns.name == "level"

    @cached_property
    def values(self) -> np.ndarray:
        """The number that each fitted level stands for."""
        values = _numbers(self.levels) if self.codes is None else self.codes
        if values is None:
            raise ValueError(
                f"The levels {listing(self.levels.labels)} are not numbers, so their {self.which} "
                f"needs codes: a number for each, such as codes=range({len(self.levels)})."
            )
        return values

    @cached_property
    def linear_form(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The figures as ``weights @ cumulative + constants``, with P(y <= k) at each cut."""
        if self.which == "mean":
            return sparse.csr_array(-np.diff(self.values)[None]), self.values[-1:]
        assert self.n_below is not None
        n_cuts, counts = len(self.levels.fitted) - 1, self.n_below
        is_inner, constants = (counts > 0) & (counts <= n_cuts), 1.0 * (counts > n_cuts)
        sign = -1.0 if self.which == "exceedance" else 1.0
        entries = (
            np.full(is_inner.sum(), sign),
            counts[is_inner] - 1,
            np.append(0, is_inner.cumsum()),
        )
        weights = sparse.csr_array(entries, (len(counts), n_cuts))
        if self.which == "prob":
            starts = np.append(0, weights.indptr[:-1])
            below = sparse.csr_array((weights.data, weights.indices, starts), weights.shape)
            return weights - below, np.diff(constants, prepend=0)
        return weights, constants if sign > 0 else 1 - constants

    def of_probabilities(self, table: np.ndarray) -> np.ndarray:
        """Return a row of figures for each row of the fitted levels' probabilities.

        A mode or a quantile is given as its position among those levels.
        """
        if self.which in ("label", "mode"):
            return statistics.mode(table)[:, None]
        if self.q is not None:
            return np.column_stack([statistics.quantile(table, share) for share in self.q])
        if self.which == "mean":
            return (table @ self.values)[:, None]
        if self.which == "prob":
            return self.levels.widen(table)
        assert self.n_below is not None
        counts = self.n_below
        if (
            self.which == "exceedance"
        ):  # Summed from the top, so that a small tail keeps its digits.
            table, counts = table[:, ::-1], table.shape[1] - counts
        figures = statistics.at_most(table)[:, counts - 1]
        figures[:, counts == 0] *= 0
        return figures


def _one_or_several(name: str, given: Any) -> tuple[list, pd.Index | None]:
    if not np.ndim(given):
        return [given], None
    columns = pd.Index(list(given), name=name)
    if not len(columns) or not columns.is_unique:
        raise ValueError(f"{name} must be one value or a list of different ones, not {given!r}.")
    return columns.tolist(), columns


def _numbers(levels: Levels) -> np.ndarray | None:
    """Return the fitted levels as numbers, if that is what they are."""
    values = np.array(levels.labels, object)
    if pd.api.types.infer_dtype(values) not in ("floating", "integer"):
        values = np.array([label_key(label) for label in levels.labels], object)
        if not all(isinstance(value, numbers.Real) for value in values):
            return None
    return values[levels.fitted].astype(float)


def _position(levels: Levels, argument: str, label: Any) -> int:
    keys = [label_key(each) for each in levels.labels]
    if label_key(label) not in keys:
        raise ValueError(f"{argument} has {label!r}, but the levels are {listing(levels.labels)}.")
    return keys.index(label_key(label))


def _count_below(levels: Levels, thresholds: list, inclusive: bool) -> np.ndarray:
    """Count the fitted levels below each threshold, which is a label or any number."""
    scale, keys = _numbers(levels), [label_key(each) for each in thresholds]
    are_numbers = all(isinstance(key, numbers.Real) and key == key for key in keys)
    if scale is None or (np.diff(scale) < 0).any() or not are_numbers:
        scale, keys = levels.fitted, [_position(levels, "threshold", each) for each in thresholds]
    return np.searchsorted(scale, np.array(keys, float), "right" if inclusive else "left")


def _read_codes(levels: Levels, codes: Any) -> np.ndarray:
    if isinstance(codes, Mapping | pd.Series):
        given = {label_key(label): value for label, value in codes.items()}
        fitted = [levels.labels[j] for j in levels.fitted]
        if lacking := [label for label in fitted if label_key(label) not in given]:
            raise ValueError(f"codes has no number for {listing(lacking)}.")
        values = read_numbers("codes", [given[label_key(label)] for label in fitted])
    elif np.ndim(codes) != 1 or len(codes) != len(levels):
        raise ValueError(
            f"codes needs a number for each of the {len(levels):,} levels, lowest first, or a dict "
            f"by label: {listing(levels.labels)}."
        )
    else:
        values = read_numbers("codes", list(codes))[levels.fitted]
    if not np.isfinite(values).all():
        raise ValueError("codes must be finite numbers.")
    return values
