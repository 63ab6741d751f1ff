"""Warnings of training data that can be fitted, but that are probably not what was meant."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from ordstat.data.columns import label_key, label_text
from ordstat.data.levels import Levels
from ordstat.data.order_check import suggest_order
from ordstat.exceptions import DataWarning, warn
from ordstat.options import listing

# What survey files use for "don't know", "refused" and "not asked".
_LONG_CODE = re.compile(r"-?(9+[5-9]|88+|77+|666+)|-66")
_MAX_SCALE_POINTS = 11

_IN_ESTIMATOR = ContextVar("in_estimator", default=False)


@contextmanager
def estimator_conventions() -> Iterator[None]:
    """Read data for a scikit-learn estimator, which takes any weights and checks the order itself.

    Yields
    ------
    None
        Meanwhile, this thread gives neither of those warnings.
    """
    token = _IN_ESTIMATOR.set(True)
    try:
        yield
    finally:
        _IN_ESTIMATOR.reset(token)


def warn_of_stray_codes(name: str, labels: list, n_rows: np.ndarray) -> bool:
    """Warn of codes such as 99 or -9 that lie far off an outcome's scale.

    Parameters
    ----------
    name : str
        What messages call the outcome.
    labels : list
        Its numeric labels, in order.
    n_rows : ndarray
        The number of rows at each.

    Returns
    -------
    bool
        Whether there are any.
    """
    if len(labels) < 3:
        return False
    # Nearly every scale stops here: it is not negative, and it ends without a leap.
    first, last = float(label_key(labels[0])), float(label_key(labels[-1]))  # type: ignore[arg-type]
    if first >= 0 and last < 8:
        return False
    low = next((j for j, label in enumerate(labels) if not _is_low_code(label)), len(labels))
    high = len(labels)
    while high > low and _is_high_code(labels[high - 1], is_one_digit=last < 10):
        high -= 1
    if high - low < 2 or (low == 0 and high == len(labels)):
        return False
    values = np.array([label_key(label) for label in labels], float)
    scale = values[low:high]
    strays = [
        *_far_codes(values, n_rows, range(low - 1, -1, -1), scale[::-1]),
        *_far_codes(values, n_rows, range(high, len(labels)), scale),
    ]
    if strays:
        rest = np.delete(values, strays).tolist()
        found = listing(
            sorted(strays), show=lambda j: f"{label_text(labels[j])} in {n_rows[j]:,.0f} row(s)"
        )
        warn(
            f"{name} has {found}, far off its other levels, which run from "
            f"{label_text(rest[0])} to {label_text(rest[-1])}. If that marks a refusal or a "
            "missing answer, set it to missing. If it is a level, list the levels in class_order.",
            DataWarning,
        )
    return bool(strays)


def _is_low_code(label: object) -> bool:
    text = label_text(label_key(label))
    return text.startswith("-") and (len(text) == 2 or bool(_LONG_CODE.fullmatch(text)))


def _is_high_code(label: object, is_one_digit: bool) -> bool:
    text = label_text(label_key(label))
    return text in ("8", "9") if is_one_digit else bool(_LONG_CODE.fullmatch(text))


def _far_codes(values: np.ndarray, n_rows: np.ndarray, outward: range, scale: np.ndarray) -> range:
    """Return those of the codes at one end that lie beyond a leap. `scale` ends at that end."""
    inner = scale.tolist()
    for count, position in enumerate(outward):
        rows, code = n_rows[outward[count:]].sum(), values[position]
        leap, span = abs(code - inner[-1]), abs(inner[-1] - inner[0])
        # A skewed count has leaps too, but its tail thins out first, and is a row here or there.
        is_unbroken = span == len(inner) - 1 < _MAX_SCALE_POINTS
        if abs(code) > 9:
            is_far = leap > span and (rows >= 3 or (is_unbroken and leap > 5 * span))
            is_far |= code < 0 <= min(inner) and leap > 10 and rows >= 3
        elif code < 0:
            is_far = min(inner) >= 0 and leap >= 2 and (rows >= 5 or leap > max(span, 6))
            is_far &= leap >= 5 or (is_unbroken and span >= 3 and -values[0] != max(inner))
        else:
            is_far = is_unbroken and span >= 2 and leap >= 3 and rows >= 5
        if is_far:
            return outward[count:]
        inner.append(code)
    return range(0)


def warn_of_contradicted_order(
    name: str, levels: Levels, codes: np.ndarray, exog: np.ndarray
) -> None:
    """Warn if the predictors overwhelmingly put the levels in another order.

    Parameters
    ----------
    name : str
        What messages call the outcome.
    levels : Levels
        Its levels.
    codes : ndarray
        Each row's position among the fitted levels.
    exog : ndarray
        The predictors' matrix.
    """
    if not _IN_ESTIMATOR.get() and (order := suggest_order(codes, exog)):
        shown = [levels.labels[position] for position in levels.fitted[order].tolist()]
        warn(
            f"The levels of {name} are taken in numeric order, but the predictors rank them as "
            f"{listing(shown, 12, label_text)}, or the reverse. Were the codes given in "
            "alphabetical order? State the order, whichever it is, in class_order.",
            DataWarning,
        )


def warn_of_fractional_frequencies(n_fractional: int) -> None:
    """Warn if some frequency weights are not whole numbers.

    Parameters
    ----------
    n_fractional : int
        How many are not, as :func:`count_fractional` gave it.
    """
    if n_fractional and not _IN_ESTIMATOR.get():
        warn(
            f"freq_weights has {n_fractional:,} value(s) that are not whole numbers. They count "
            "as copies of a row, so the standard errors take their sum for the sample size. For "
            "survey or inverse-probability weights, use sampling_weights.",
            DataWarning,
        )


def count_fractional(weights: np.ndarray | None) -> int:
    """Count the weights that are not whole numbers, allowing for rounding.

    Parameters
    ----------
    weights : ndarray or None
        Frequency weights, if there are any.

    Returns
    -------
    int
        The count.
    """
    if weights is None:
        return 0
    return int(np.count_nonzero(np.abs(weights - np.rint(weights)) > 1e-6 * weights))
