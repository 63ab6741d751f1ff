"""Warps: how one input becomes coordinates of about unit extent.

A warp's `shape` is its parameters as they are reported. The search moves `free` parameters
instead, any values of which give a valid shape. The methods `shape` and `locate` also take a
stack of vectors, one in each row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

# Keeps the logarithms of the Kumaraswamy warp finite at both ends.
_EDGE = 1e-10
# No kernel reaches this far, and its square cannot overflow.
_FAR = 1e50
_OUTER_SHARE = 0.25
_QUANTILES = (np.arange(16) + 0.5) / 16

# The strength of each penalty, as the negative log of a prior.
_EXPONENT_SPREAD = 0.2
_GAP_WEIGHT = 0.5
_SEPARATION_WEIGHT = 2.0
_SQUARED_DISTANCE_OFFSET = 0.02


@dataclass(frozen=True)
class Warp:
    """The warp of an input that never varies, and the defaults for the others."""

    kind: ClassVar[str] = "omitted"
    in_trend: ClassVar[bool] = False
    free_limit: ClassVar[float] = np.inf

    @property
    def n_coordinates(self) -> int:
        """How many coordinates the input becomes."""
        return 1

    @property
    def n_free(self) -> int:
        """How many numbers the search moves."""
        return 0

    def shape_names(self, name: str, labels: Sequence[str]) -> list[str]:
        """Name the entries of the shape, for an input with this name and these labels."""
        return []

    def start(self, values: np.ndarray, response: np.ndarray, attempt: int) -> np.ndarray:
        """Return the free parameters from which a search sets out."""
        return np.zeros(self.n_free)

    def from_normal(
        self, scores: np.ndarray, values: np.ndarray, response: np.ndarray
    ) -> np.ndarray:
        """Turn rows of standard normal scores into free parameters drawn from their prior."""
        return scores

    def shape(self, free: np.ndarray) -> np.ndarray:
        """Turn free parameters into a shape."""
        return free

    def describe_invalid(self, shape: np.ndarray) -> str | None:
        """Say what is wrong with a shape that the caller gave, if anything."""
        return None

    def locate(self, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """Return the coordinates of each training value."""
        return np.zeros((len(values), 1))

    def count_imputations(self, values: np.ndarray) -> np.ndarray:
        """Count the equally likely places of each new value: one, unless it had no rows."""
        return np.ones(len(values), np.intp)

    def place(self, values: np.ndarray, shape: np.ndarray, imputation: int) -> np.ndarray:
        """Return the coordinates of new values, imputing those of levels without rows."""
        return self.locate(values, shape)

    def chain_gradient(
        self, values: np.ndarray, free: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """Turn a gradient by the coordinates of `values` into one by the free parameters."""
        return np.zeros(0)

    def penalty(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the cost of departing from a plain shape, and its gradient."""
        return 0.0, np.zeros(0)


@dataclass(frozen=True)
class Unwarped(Warp):
    """A number, scaled so that its training values run from 0 to 1."""

    low: float
    high: float
    kind = "none"
    in_trend = True

    def _unit(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.low) / (self.high - self.low)).clip(-_FAR, _FAR)

    def locate(self, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return self._unit(values)[:, None]


@dataclass(frozen=True)
class Kumaraswamy(Unwarped):
    """``1 - (1 - u**a)**b`` within the training range, and straight lines beyond it."""

    kind = "kumaraswamy"
    free_limit = 3.0

    @property
    def n_free(self) -> int:
        return 2

    def shape_names(self, name: str, labels: Sequence[str]) -> list[str]:
        return [f"a[{name}]", f"b[{name}]"]

    def from_normal(
        self, scores: np.ndarray, values: np.ndarray, response: np.ndarray
    ) -> np.ndarray:
        return _EXPONENT_SPREAD * scores

    def shape(self, free: np.ndarray) -> np.ndarray:
        return np.exp(free)

    def describe_invalid(self, shape: np.ndarray) -> str | None:
        return None if (shape > 0).all() else "a and b must be positive"

    def _log_unit(self, values: np.ndarray) -> np.ndarray:
        return np.log(self._unit(values).clip(_EDGE, 1 - _EDGE))

    def locate(self, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
        a, b = shape if shape.ndim == 1 else shape.T[..., None, None]
        return 1 - (-np.expm1(a * self._log_unit(values)[:, None])) ** b

    def place(self, values: np.ndarray, shape: np.ndarray, imputation: int) -> np.ndarray:
        # The derivative at either end is 0 or infinite, so continue along a chord instead.
        inner = self.low + (self.high - self.low) * np.array([_OUTER_SHARE, 1 - _OUTER_SHARE])
        lower, upper = self.locate(inner, shape)
        unit = self._unit(values)[:, None]
        beyond = lower * np.minimum(unit, 0) + (1 - upper) * np.maximum(unit - 1, 0)
        return self.locate(values, shape) + beyond / _OUTER_SHARE

    def chain_gradient(
        self, values: np.ndarray, free: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        a, b = self.shape(free)
        log_power = a * self._log_unit(values)
        rest = -np.expm1(log_power)
        common = gradient[:, 0] * b * rest**b
        return np.array([common @ (np.exp(log_power) * log_power / rest), -common @ np.log(rest)])

    def penalty(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = free / _EXPONENT_SPREAD**2
        return float(0.5 * free @ gradient), gradient


@dataclass(frozen=True)
class LevelWarp(Warp):
    """A warp of the codes 0 to ``n_levels - 1``. Its shape places those that were `seen`."""

    n_levels: int
    seen: np.ndarray

    def _ranks(self, values: np.ndarray) -> np.ndarray:
        return self.seen.searchsorted(values)

    def locate(self, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return shape.reshape(*shape.shape[:-1], len(self.seen), -1).take(self._ranks(values), -2)

    @property
    def _n_imputations(self) -> int:
        raise NotImplementedError

    def count_imputations(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isin(values, self.seen), 1, self._n_imputations)

    def place(self, values: np.ndarray, shape: np.ndarray, imputation: int) -> np.ndarray:
        return self._table(shape, imputation % self._n_imputations)[values.astype(np.intp)]

    def _table(self, shape: np.ndarray, imputation: int) -> np.ndarray:
        """Return the coordinates of every level, with one imputation of those without rows."""
        raise NotImplementedError

    def _totals(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        ranks = self._ranks(values)
        return np.column_stack([np.bincount(ranks, each, len(self.seen)) for each in columns.T])


@dataclass(frozen=True)
class Ordinal(LevelWarp):
    """Increasing positions from 0 to 1. The free parameters are the logs of the gaps."""

    kind = "ordinal"
    in_trend = True
    free_limit = 10.0

    @property
    def n_free(self) -> int:
        return len(self.seen) - 1

    @property
    def _even(self) -> np.ndarray:
        """Even positions of the seen levels. The outer two stay there, which fixes the scale."""
        return self.seen / (self.n_levels - 1)

    def shape_names(self, name: str, labels: Sequence[str]) -> list[str]:
        return [f"position[{name}={labels[code]}]" for code in self.seen]

    def start(self, values: np.ndarray, response: np.ndarray, attempt: int) -> np.ndarray:
        scatter = np.random.default_rng(attempt).normal(size=self.n_free) if attempt > 2 else 0
        return np.log(np.diff(self.seen)) + 0.7 * scatter

    def from_normal(
        self, scores: np.ndarray, values: np.ndarray, response: np.ndarray
    ) -> np.ndarray:
        # Independent gamma gaps have the penalty's Dirichlet shares.
        return np.log(special.gammaincinv(_GAP_WEIGHT * np.diff(self.seen), special.ndtr(scores)))

    @staticmethod
    def _shares(free: np.ndarray) -> np.ndarray:
        gaps = np.exp(free)
        return gaps / gaps.sum()

    def shape(self, free: np.ndarray) -> np.ndarray:
        cumulative = np.zeros((*free.shape[:-1], len(self.seen)))
        cumulative[..., 1:] = np.exp(free).cumsum(axis=-1)
        even = self._even
        return even[0] + (even[-1] - even[0]) * (cumulative / cumulative[..., -1:])

    def describe_invalid(self, shape: np.ndarray) -> str | None:
        are_valid = (np.diff(shape) > 0).all() and np.allclose(shape[[0, -1]], self._even[[0, -1]])
        ends = f"from {self._even[0]:.6g} to {self._even[-1]:.6g}"
        return None if are_valid else f"the positions must increase {ends}"

    def positions(self, shape: np.ndarray) -> np.ndarray:
        """Return every level's position, spacing those without rows evenly."""
        codes = np.arange(self.n_levels)
        is_outside = (codes < self.seen[0]) | (codes > self.seen[-1])
        return np.where(is_outside, codes / (self.n_levels - 1), np.interp(codes, self.seen, shape))

    @property
    def _n_imputations(self) -> int:
        return len(_QUANTILES)

    def _table(self, shape: np.ndarray, imputation: int) -> np.ndarray:
        # Gaps that no row measured are taken as exponential, with the average gap as their mean.
        table = self.positions(shape)
        for code in np.delete(np.arange(self.n_levels), self.seen):
            above = self.seen.searchsorted(code)
            if 0 < above < len(self.seen):
                steps = code - self.seen[above - 1], self.seen[above] - code
                share = special.betaincinv(*steps, _QUANTILES[imputation])
                table[code] = shape[above - 1] + share * (shape[above] - shape[above - 1])
            else:
                end = 0 if above == 0 else -1
                gaps = special.gammaincinv(abs(code - self.seen[end]), _QUANTILES)
                table[code] = (
                    shape[end] + (table[code] - shape[end]) * gaps[imputation] / gaps.mean()
                )
        return table[:, None]

    def chain_gradient(
        self, values: np.ndarray, free: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        # A gap carries every level above it.
        by_gap = self._totals(values, gradient)[:0:-1, 0].cumsum()[::-1]
        shares, even = self._shares(free), self._even
        return (even[-1] - even[0]) * shares * (by_gap - shares @ by_gap)

    def penalty(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        # A Dirichlet prior: it favours even gaps, yet lets the data bring two levels together.
        steps, shares = np.diff(self.seen), self._shares(free)
        total = steps.sum()
        cost = steps @ np.log(steps / (total * shares))
        return float(_GAP_WEIGHT * cost), _GAP_WEIGHT * (total * shares - steps)


@dataclass(frozen=True)
class Embedding(LevelWarp):
    """A point for each level, at a root mean square distance of 1/2 from their centre."""

    dimension: int
    kind = "categorical"

    @property
    def n_coordinates(self) -> int:
        return self.dimension

    @property
    def n_free(self) -> int:
        return len(self.seen) * self.dimension

    def shape_names(self, name: str, labels: Sequence[str]) -> list[str]:
        axes = range(1, self.dimension + 1)
        return [f"axis{axis}[{name}={labels[code]}]" for code in self.seen for axis in axes]

    def _response_ranks(self, values: np.ndarray, response: np.ndarray) -> np.ndarray:
        """Rank the levels by their mean response, so that their names have no say."""
        total, count = self._totals(values, np.column_stack([response, np.ones(len(values))])).T
        return (total / np.maximum(count, 1)).argsort().argsort()

    def from_normal(
        self, scores: np.ndarray, values: np.ndarray, response: np.ndarray
    ) -> np.ndarray:
        points = scores.reshape(len(scores), -1, self.dimension)
        return points[:, self._response_ranks(values, response)].reshape(scores.shape)

    def start(self, values: np.ndarray, response: np.ndarray, attempt: int) -> np.ndarray:
        ranks = self._response_ranks(values, response)
        axes = np.arange(1, self.dimension + 1)
        curve = np.cos(np.pi * np.outer(np.arange(len(ranks)) + 0.5, axes) / len(ranks)) / axes
        scatter = np.random.default_rng(attempt).normal(size=curve.shape)
        return (curve + (0.05 if attempt < 2 else 1.0) * scatter)[ranks].ravel()

    def _standardise(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = free.reshape(*free.shape[:-1], -1, self.dimension)
        points = points - points.sum(axis=-2, keepdims=True) / len(self.seen)
        size = 2 * np.sqrt((points**2).sum(axis=(-2, -1), keepdims=True) / len(self.seen))
        return points / size, size

    def shape(self, free: np.ndarray) -> np.ndarray:
        return self._standardise(free)[0].reshape(free.shape)

    @property
    def _n_imputations(self) -> int:
        return len(self.seen)

    def _table(self, shape: np.ndarray, imputation: int) -> np.ndarray:
        # A level without rows could be like any of the others. A new draw from their population
        # lies further from their centre than they do themselves, by a known factor.
        points = shape.reshape(-1, self.dimension)
        center, factor = points.mean(axis=0), np.sqrt((len(points) + 1) / (len(points) - 1))
        table = np.tile(center + factor * (points[imputation] - center), (self.n_levels, 1))
        table[self.seen] = points
        return table

    def _by_free(self, free: np.ndarray, by_points: np.ndarray) -> np.ndarray:
        points, size = self._standardise(free)
        radial = points * (points * by_points).sum() / (points**2).sum()
        return ((by_points - by_points.mean(axis=0) - radial) / size).ravel()

    def chain_gradient(
        self, values: np.ndarray, free: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        return self._by_free(free, self._totals(values, gradient))

    def penalty(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        # Close levels are costly, so that chance alone does not merge two of them.
        points, _ = self._standardise(free)
        differences = points[:, None] - points
        squares = (differences**2).sum(axis=2) + _SQUARED_DISTANCE_OFFSET
        np.fill_diagonal(squares, 1)
        weight = _SEPARATION_WEIGHT / len(points)
        by_points = -2 * weight * (differences / squares[:, :, None]).sum(axis=1)
        return float(-0.5 * weight * np.log(squares).sum()), self._by_free(free, by_points)
