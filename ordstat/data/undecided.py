"""Tests that a missing value leaves undecided.

NumPy and pandas say that ``NaN > 65`` is false, which would put everyone of unknown age among the
young. As in R, such a row should be missing, unless its value comes out the same either way, as
that of ``(age > 65) | retired`` does for the retired. So an expression is evaluated again with the
undecided outcomes reversed, and the rows whose value changes are missing.
"""

import dis
import functools
from collections.abc import Collection, Iterable
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.syntax import bodies_of, words_in_function

# Functions and methods that give a missing value an ordinary answer.
_TESTS = {
    *("lt", "le", "gt", "ge", "eq", "ne", "between", "isin", "astype"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isclose"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "digitize", "searchsorted"),
    *("contains", "startswith", "endswith", "match", "fullmatch"),
}
# A function that uses one of these has been written with missing values in mind.
_HANDLES_MISSING = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite"),
    *("fillna", "nan_to_num", "combine_first", "ffill", "bfill", "interpolate"),
}


def is_test(function: Any, name: str = "") -> bool:
    """Tell whether a function would give a missing value an answer by accident.

    Parameters
    ----------
    function : object
        A function that a formula calls or applies.
    name : str, optional
        Its name, if it is a method.

    Returns
    -------
    bool
        True for NumPy's and pandas' tests, and for a function of the caller's that compares
        values and never mentions missing ones.
    """
    bodies = list(bodies_of(function))
    if not bodies:
        return (name or getattr(function, "__name__", "")) in _TESTS
    words = words_in_function(function)
    if words & _HANDLES_MISSING:
        return False
    return bool(words & _TESTS) or any(map(_compares, bodies))


@functools.lru_cache(maxsize=256)
def _compares(body: CodeType) -> bool:
    return any(step.opname in ("COMPARE_OP", "CONTAINS_OP") for step in dis.get_instructions(body))


class Undecided:
    """The tests that met missing values in one evaluation of an expression.

    Parameters
    ----------
    n_rows : int
        The number of rows evaluated.
    reverse : collection of int, optional
        The tests, numbered as they are met, whose undecided outcomes are to be changed.

    Attributes
    ----------
    n_tests : int
        How many tests were met whose outcomes can be changed.
    rows : ndarray of bool
        The rows that those tests left undecided.
    lost : ndarray of bool
        The rows left undecided by other tests, such as those that give text.
    """

    def __init__(self, n_rows: int, reverse: Collection[int] = ()) -> None:
        self._reverse = reverse
        self.n_tests = 0
        self.rows, self.lost = np.zeros((2, n_rows), bool)

    def note(self, outcome: Any, operands: Iterable[Any]) -> Any:
        """Record the rows in which a test had an outcome although an operand was missing.

        Parameters
        ----------
        outcome : object
            What the test gave.
        operands : iterable
            What it was given.

        Returns
        -------
        object
            The outcome, changed in those rows if this test is one to reverse.
        """
        missing = [np.asarray(pd.isna(each)) for each in operands if self._is_column(each)]
        if not (any(each.any() for each in missing) and self._is_column(outcome)):
            return outcome
        rows = np.logical_or.reduce(missing) & np.asarray(pd.notna(outcome))
        if not rows.any():
            return outcome
        if outcome.dtype.kind not in "bif":
            self.lost |= rows
            return outcome
        self.rows |= rows
        self.n_tests += 1
        if self.n_tests - 1 not in self._reverse:
            return outcome
        return outcome ^ rows if outcome.dtype.kind == "b" else outcome - rows

    def condition(self, values: Any) -> Any:
        """Read a column that is used as true or false, where NaN would count as true.

        Parameters
        ----------
        values : object
            An operand of ``&``, ``|`` or ``~``, or the condition of ``where``.

        Returns
        -------
        object
            Booleans in place of a column with missing values, and anything else as it is.
        """
        if not isinstance(values, pd.Series) or values.dtype == bool or not values.hasnans:
            return values
        return self.note(
            pd.Series(values.to_numpy(object, na_value=False), values.index, bool), [values]
        )

    def _is_column(self, values: Any) -> bool:
        return getattr(values, "shape", None) == self.rows.shape
