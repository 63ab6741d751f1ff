"""The splines of a formula: ``bs``, ``cr``, ``cc`` and ``te``.

They take patsy's arguments and give its columns. Each has a function that learns a record of
plain values from the training rows, and one that computes the basis from that record. Rows that
are not finite are ignored in learning, and stay as they are in the basis.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import interpolate, linalg

from ordstat.limits import refuse_large_basis


@dataclass(frozen=True, eq=False)
class BSplineKnots:
    """What ``bs`` has learned.

    Attributes
    ----------
    knots : ndarray
        The lower bound, the inner knots and the upper bound, in order.
    degree : int
        The degree of the polynomial pieces.
    """

    knots: np.ndarray
    degree: int


@dataclass(frozen=True, eq=False)
class CubicSplineKnots:
    """What ``cr`` or ``cc`` has learned.

    Attributes
    ----------
    knots : ndarray
        The lower bound, the inner knots and the upper bound, in order.
    constraints : ndarray or None
        A row for each combination of the spline's values at the knots that is held at zero.
    """

    knots: np.ndarray
    constraints: np.ndarray | None


@dataclass(frozen=True, eq=False)
class TensorConstraints:
    """What ``te`` has learned.

    Attributes
    ----------
    constraints : ndarray or None
        A row for each combination of the product's coefficients that is held at zero.
    """

    constraints: np.ndarray | None


def learn_b_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> BSplineKnots:
    """Place the knots of ``bs``.

    Parameters
    ----------
    x : array_like
        The training values.
    df : int, optional
        The number of columns. The inner knots are then at equally spaced quantiles.
    knots : array_like, optional
        The inner knots.
    degree : int, default 3
        The degree of the polynomial pieces.
    include_intercept : bool, default False
        Whether to keep the first column, so that the columns sum to one.
    lower_bound, upper_bound : float, optional
        The ends of the spline; by default those of `x`.

    Returns
    -------
    BSplineKnots
        The knots and the degree.
    """
    if degree < 0 or degree != int(degree):
        raise ValueError(f"degree must be a whole number, 0 or more, not {degree!r}")
    values = _finite(x)
    n_inner = _count_inner_knots(df, knots, int(degree) + bool(include_intercept), len(values))
    lower, upper = _bounds(values, lower_bound, upper_bound)
    if knots is None:
        knots = _quantiles(values, n_inner)
    return BSplineKnots(_between(lower, knots, upper), int(degree))


def b_spline_basis(
    learned: BSplineKnots,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    *_: Any,
    **__: Any,
) -> Any:
    """Compute the columns of ``bs``.

    Parameters
    ----------
    learned : BSplineKnots
        The knots.
    x : array_like
        Values between the bounds.
    df, knots, degree : object
        The formula's arguments, which `learned` supersedes.
    include_intercept : bool, default False
        Whether to keep the first column.
    *_, **__ : object
        The bounds, which `learned` supersedes.

    Returns
    -------
    DataFrame or ndarray
        A row for each value.
    """
    lower, upper = learned.knots[[0, -1]]
    padded = np.pad(learned.knots, learned.degree, mode="edge")
    units = np.eye(len(padded) - learned.degree - 1)[0 if include_intercept else 1 :]

    def basis(values: np.ndarray) -> np.ndarray:
        outside = values[(values < lower) | (values > upper)]
        if len(outside):
            raise ValueError(
                f"{outside[0]:g} is outside the outermost knots, {lower:g} and {upper:g}. Fit with "
                "a wider lower_bound= and upper_bound=, or with cr(), which continues as a line"
            )
        columns = np.empty((len(values), len(units)), order="F")
        for column, unit in zip(columns.T, units, strict=True):
            column[:] = interpolate.splev(values, (padded, unit, learned.degree))
        return columns

    return _on_finite_rows(basis, x, stand_in=lower)


def learn_cubic_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
    *,
    cyclic: bool,
) -> CubicSplineKnots:
    """Place the knots of ``cr`` or ``cc``.

    Parameters
    ----------
    x : array_like
        The training values.
    df : int, optional
        The number of columns. The inner knots are then at quantiles of the distinct values.
    knots : array_like, optional
        The inner knots.
    lower_bound, upper_bound : float, optional
        The outer knots; by default the ends of `x`.
    constraints : "center" or array_like, optional
        Combinations of the coefficients to hold at zero. "center" gives columns of mean zero.
    cyclic : bool
        Whether the spline joins its ends.

    Returns
    -------
    CubicSplineKnots
        The knots and the constraints.
    """
    values, is_centred = _finite(x), _asks_to_center(constraints)
    matrix = None if is_centred or constraints is None else _constraint_matrix(constraints)
    n_constraints = int(is_centred) if matrix is None else len(matrix)
    knots = None if knots is None else np.unique(knots)
    n_inner = _count_inner_knots(df, knots, 2 - cyclic - n_constraints, len(values))
    lower, upper = _bounds(values, lower_bound, upper_bound)
    if knots is None:
        knots = _quantiles(np.unique(values[(lower <= values) & (values <= upper)]), n_inner)
    knots = _between(lower, knots, upper)
    if not np.diff(knots).all():
        raise ValueError(f"there are too few distinct values for {len(knots)} distinct knots")
    if is_centred:
        free = cubic_spline_basis(CubicSplineKnots(knots, None), values, cyclic=cyclic)
        matrix = free.mean(axis=0, keepdims=True)
    return CubicSplineKnots(knots, matrix)


def cubic_spline_basis(learned: CubicSplineKnots, x: Any, *_: Any, cyclic: bool, **__: Any) -> Any:
    """Compute the columns of ``cr`` or ``cc``.

    Parameters
    ----------
    learned : CubicSplineKnots
        The knots and the constraints.
    x : array_like
        The values. Beyond the outer knots ``cr`` is a line, and ``cc`` repeats.
    *_ : object
        The formula's other arguments, which `learned` supersedes.
    cyclic : bool
        Whether the spline joins its ends.
    **__ : object
        As `_`.

    Returns
    -------
    DataFrame or ndarray
        A row for each value.

    Notes
    -----
    The coefficients are the spline's values v at the knots, which fix its second derivatives m
    there. At a share t of the way across an interval of width h, with s = 1 - t, the spline is
    ``s v0 + t v1 + h**2 ((s**3 - s) m0 + (t**3 - t) m1) / 6``.

    References
    ----------
    Wood, S. N. (2006). *Generalized Additive Models: An Introduction with R*, section 4.1.
    """
    knots, widths = learned.knots, np.diff(learned.knots)
    heights = _constrain(np.eye(len(knots) - cyclic), learned.constraints)
    curvatures = _second_derivatives(widths, cyclic) @ heights

    def basis(values: np.ndarray) -> np.ndarray:
        if cyclic:
            values = knots[0] + (values - knots[0]) % (knots[-1] - knots[0])
        left = np.clip(np.searchsorted(knots, values) - 1, 0, len(widths) - 1)
        t = (values - knots[left]) / widths[left]
        columns = np.zeros((len(values), heights.shape[1]))
        for knot, share in ((left, 1 - t), ((left + 1) % len(heights), t)):
            cubic = widths[left] ** 2 * (np.maximum(share, 0) ** 3 - share) / 6
            columns += share[:, None] * heights[knot] + cubic[:, None] * curvatures[knot]
        return columns

    return _on_finite_rows(basis, x, stand_in=knots[0])


def learn_tensor_product(*bases: Any, constraints: Any = None) -> TensorConstraints:
    """Find the constraints of ``te``.

    Parameters
    ----------
    *bases : array_like
        The marginal bases on the training rows.
    constraints : "center" or array_like, optional
        Combinations of the coefficients to hold at zero. "center" gives columns of mean zero.

    Returns
    -------
    TensorConstraints
        The constraints as a matrix.
    """
    if not _asks_to_center(constraints):
        return TensorConstraints(None if constraints is None else _constraint_matrix(constraints))
    product = tensor_product_basis(TensorConstraints(None), *bases)
    return TensorConstraints(product[np.isfinite(product).all(axis=1)].mean(axis=0, keepdims=True))


def tensor_product_basis(learned: TensorConstraints, *bases: Any, **_: Any) -> np.ndarray:
    """Compute the columns of ``te``.

    Parameters
    ----------
    learned : TensorConstraints
        The constraints.
    *bases : array_like
        The marginal bases.
    **_ : object
        The formula's constraints, which `learned` supersedes.

    Returns
    -------
    ndarray
        Every product of one column from each basis, with the last basis varying fastest.
    """
    matrices = [np.column_stack([np.asarray(each, float)]) for each in bases]
    refuse_large_basis(len(matrices[0]), math.prod(each.shape[1] for each in matrices))
    product = functools.reduce(lambda a, b: linalg.khatri_rao(a.T, b.T).T, matrices)
    return _constrain(product, learned.constraints)


def _second_derivatives(widths: np.ndarray, cyclic: bool) -> np.ndarray:
    """Return the matrix that takes values at the knots to second derivatives there.

    A continuous first derivative requires ``mass @ m = differences @ v`` at each knot.
    """
    size = len(widths) + (not cyclic)
    mass, differences = np.zeros((2, size, size))
    left = np.arange(len(widths))
    right = (left + 1) % size
    for end in (left, right):
        mass[end, end] += widths / 3
        differences[end, end] -= 1 / widths
    # In a cycle of two intervals both join the same knots. As in patsy, the first one counts.
    for i, j, width in zip(left[::-1], right[::-1], widths[::-1], strict=True):
        mass[i, j] = mass[j, i] = width / 6
        differences[i, j] = differences[j, i] = 1 / width
    free = slice(None) if cyclic else slice(1, -1)  # A natural spline is straight at its ends.
    curvatures = np.zeros((size, size))
    curvatures[free] = np.linalg.solve(mass[free, free], differences[free])
    return curvatures


def _constrain(basis: np.ndarray, constraints: np.ndarray | None) -> np.ndarray:
    """Change to coefficients that span the null space of the constraints."""
    if constraints is None:
        return basis
    if constraints.shape[1] != basis.shape[1]:
        raise ValueError(f"constraints needs {basis.shape[1]} columns, not {constraints.shape[1]}")
    return basis @ linalg.qr(constraints.T)[0][:, len(constraints) :]


def _asks_to_center(constraints: Any) -> bool:
    return isinstance(constraints, str) and constraints == "center"


def _constraint_matrix(constraints: Any) -> np.ndarray:
    if isinstance(constraints, str) or np.ndim(constraints) > 2:
        raise ValueError(f'constraints must be "center" or a matrix, not {constraints!r}')
    return np.array(constraints, float, ndmin=2)


def _count_inner_knots(df: int | None, knots: Any, base_df: int, n_rows: int) -> int:
    """Check `df` against `knots`. `base_df` is the number of columns without inner knots."""
    if df is None and knots is None:
        raise ValueError("give either df or knots")
    width = base_df + np.size(knots) if df is None else df
    refuse_large_basis(n_rows, width)
    if width != int(width) or width < max(base_df, 1):
        raise ValueError(f"df must be a whole number, at least {max(base_df, 1)}, not {width!r}")
    if knots is not None and np.size(knots) != width - base_df:
        raise ValueError(f"df={df} needs {width - base_df} knots, not {np.size(knots)}")
    return int(width - base_df)


def _quantiles(values: np.ndarray, count: int) -> np.ndarray:
    if count and not len(values):
        raise ValueError("there are no values between the bounds to place the knots by")
    return np.percentile(values, np.linspace(0, 100, count + 2)[1:-1]) if count else np.empty(0)


def _bounds(values: np.ndarray, lower: float | None, upper: float | None) -> tuple[float, float]:
    if not len(values) and (lower is None or upper is None):
        raise ValueError("every value is missing")
    return values.min() if lower is None else lower, values.max() if upper is None else upper


def _between(lower: float, inner: Any, upper: float) -> np.ndarray:
    knots = np.concatenate([[lower], np.sort(np.ravel(inner)), [upper]], dtype=float)
    if not (np.diff(knots) >= 0).all():
        raise ValueError(f"the knots must lie between the bounds, {lower:g} and {upper:g}")
    return knots


def _vector(x: Any) -> np.ndarray:
    values = np.atleast_1d(np.asarray(x, float))
    if values.size != len(values):
        raise ValueError(f"a spline takes one column, not an array of shape {values.shape}")
    return values.ravel()


def _finite(x: Any) -> np.ndarray:
    values = _vector(x)
    return values[np.isfinite(values)]


def _on_finite_rows(basis: Callable[[np.ndarray], np.ndarray], x: Any, stand_in: float) -> Any:
    values = _vector(x)
    is_finite = np.isfinite(values)
    columns = basis(np.where(is_finite, values, stand_in))
    columns[~is_finite] = values[~is_finite, None]
    is_pandas = isinstance(x, pd.Series | pd.DataFrame)
    return pd.DataFrame(columns, x.index, copy=False) if is_pandas else columns
