"""Stateful transforms: functions that learn from the training rows, and reuse it on new ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ordstat.data import splines


@dataclass(frozen=True, eq=False)
class Moments:
    """What ``center`` or ``standardize`` has learned.

    Attributes
    ----------
    count : int
        The number of finite rows.
    mean, squares : float or ndarray
        Each column's mean, and its sum of squared deviations from that.
    """

    count: int
    mean: Any
    squares: Any

    def __add__(self, other: "Moments") -> "Moments":
        share = other.count / max(self.count + other.count, 1)
        gap = other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.count * share
        return Moments(self.count + other.count, self.mean + gap * share, squares)


@dataclass(frozen=True, eq=False)
class CustomState:
    """What a transform of the caller's own, made by ``patsy.stateful_transform``, has learned.

    Attributes
    ----------
    attributes : dict
        The attributes of its object.
    """

    attributes: dict[str, Any]


Learned = (
    Moments
    | splines.BSplineKnots
    | splines.CubicSplineKnots
    | splines.TensorConstraints
    | CustomState
)


@dataclass(frozen=True)
class Transform:
    """A stateful transform.

    Attributes
    ----------
    learn : callable
        Takes the formula's arguments on the training rows, and returns a record.
    apply : callable
        Takes that record and the formula's arguments on any rows, and returns the columns.
    """

    learn: Callable[..., Learned]
    apply: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply(self.learn(*args, **kwargs), *args, **kwargs)


def _learn_moments(x: Any, *_: Any, **__: Any) -> Moments:
    values = np.asarray(x, dtype=float)
    values = values[np.isfinite(values).all(axis=tuple(range(1, values.ndim)))]
    if not len(values):
        return Moments(0, 0.0, 0.0)
    return Moments(len(values), values.mean(axis=0), len(values) * values.var(axis=0))


def _center(moments: Moments, x: Any) -> Any:
    return x - moments.mean


def _standardize(
    moments: Moments, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Any:
    spread = np.sqrt(moments.squares / max(moments.count - ddof, 1))
    return (x - center * moments.mean) / (np.where(spread > 0, spread, 1.0) if rescale else 1.0)


def _cubic_spline(cyclic: bool) -> Transform:
    return Transform(
        partial(splines.learn_cubic_spline, cyclic=cyclic),
        partial(splines.cubic_spline_basis, cyclic=cyclic),
    )


TRANSFORMS = {
    "center": Transform(_learn_moments, _center),
    "standardize": Transform(_learn_moments, _standardize),
    "scale": Transform(_learn_moments, _standardize),
    "bs": Transform(splines.learn_b_spline, splines.b_spline_basis),
    "cr": _cubic_spline(cyclic=False),
    "cc": _cubic_spline(cyclic=True),
    "te": Transform(splines.learn_tensor_product, splines.tensor_product_basis),
}
