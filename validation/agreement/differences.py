"""Fit a case with ordstat, and measure how far it is from the source's figures."""

import re
import warnings
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.exceptions import CovarianceWarning, CrossingWarning, TiedCutsWarning
from validation.agreement.cases import Case
from validation.agreement.measures import MEASURES, Measure, build


class Difference(NamedTuple):
    """The largest difference in one figure. It is NaN if any value is."""

    figure: str
    unit: str
    size: float
    limit: float

    @property
    def passes(self) -> bool:
        """Whether it is within its limit."""
        return self.size <= self.limit


def differences(case: Case) -> list[Difference]:
    """Return a difference for each of the case's figures."""
    with warnings.catch_warnings():
        # Several cases cross or tie on purpose. Any other warning is left to be seen.
        warnings.simplefilter("ignore", CrossingWarning)
        warnings.simplefilter("ignore", TiedCutsWarning)
        warnings.simplefilter("ignore", CovarianceWarning)
        result = build(case.model).fit(**case.fit)
        return [
            _difference(MEASURES[name], result, case, expected)
            for name, expected in case.figures.items()
        ]


def _difference(measure: Measure, result: Any, case: Case, expected: Any) -> Difference:
    ours, theirs = _aligned(measure.get(result, case), expected)
    unit, limit, divisor = measure.unit, measure.limit, 1.0
    if theirs.dtype.kind == "U":
        unit, limit = "last printed digit", 1.0
        divisor = np.vectorize(lambda text: 10.0 ** Decimal(text).as_tuple().exponent)(theirs)
    elif unit == "relative":
        divisor = np.abs(theirs)
    elif unit == "standard errors":
        divisor = _aligned(build(case.model).fit().bse, expected)[0]
    size = np.max(np.abs(ours - theirs.astype(float)) / divisor)
    return Difference(measure.label, unit, float(size), np.inf if case.approximate else limit)


def _aligned(ours: Any, theirs: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return both as arrays of one shape, picking ours by label if theirs have labels."""
    if isinstance(theirs, dict):
        table = pd.Series(ours) if isinstance(ours, dict) else ours
        ours = table.rename(index=_plain).loc[[_plain(label) for label in theirs]]
        theirs = list(theirs.values())
    ours, theirs = np.asarray(ours, float), np.asarray(theirs)
    if ours.shape != theirs.shape:
        raise ValueError(f"ordstat gives shape {ours.shape}, and the source {theirs.shape}.")
    return ours, theirs


def _plain(label: str) -> str:
    """Remove what sets ``temp[T.warm]`` and ``temp[warm]`` apart from R's ``tempwarm``."""
    return re.sub(r"\[(T\.)?|\]", "", label)
