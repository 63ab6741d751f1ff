"""The errors and warnings that ordstat raises."""

import contextlib
import functools
import inspect
import os
import warnings
from collections.abc import Sequence

from statsmodels.tools import sm_exceptions

__all__ = [
    "CollinearityWarning",
    "ConvergenceWarning",
    "CovarianceWarning",
    "CrossingWarning",
    "DataWarning",
    "EmptyLevelWarning",
    "MissingDataError",
    "NotAvailableError",
    "NotEstimableWarning",
    "RegularizationWarning",
    "SeparationError",
    "SeparationWarning",
    "SizeError",
    "SpecificationWarning",
    "StorageError",
    "TiedCutsWarning",
]

ConvergenceWarning = sm_exceptions.ConvergenceWarning
SpecificationWarning = sm_exceptions.SpecificationWarning


class SeparationError(sm_exceptions.PerfectSeparationError, ValueError):
    """Some columns predict some levels perfectly, so there is no finite estimate.

    Attributes
    ----------
    columns : sequence of str
        The names of those columns.
    """

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = columns


class MissingDataError(sm_exceptions.MissingDataError, ValueError):
    """The data have missing values and ``missing="raise"``."""


class NotAvailableError(ValueError, AttributeError):
    """The figure asked for does not exist for this fit. The message says why.

    It is an ``AttributeError`` too, so that ``hasattr`` tells whether a fit has the figure.
    """


class SizeError(ValueError):
    """The request is past one of the documented size limits."""


class StorageError(ValueError):
    """A model cannot be saved, or a file cannot be read as a model."""


class CrossingWarning(sm_exceptions.ModelWarning):
    """Cumulative curves cross, which makes some level probabilities negative."""


class CovarianceWarning(sm_exceptions.ModelWarning):
    """A covariance needed repair, or some replicates did not determine every parameter."""


class SeparationWarning(sm_exceptions.PerfectSeparationWarning):
    """All the rows of some category lie at an end level, so its slope is infinite."""


class NotEstimableWarning(sm_exceptions.ModelWarning):
    """The data do not determine a figure, or it does not exist, so it is NaN."""


class CollinearityWarning(sm_exceptions.CollinearityWarning):
    """A constant or collinear column was omitted."""


class EmptyLevelWarning(sm_exceptions.ModelWarning):
    """A declared level has no rows, or no weight."""


class TiedCutsWarning(sm_exceptions.ModelWarning):
    """Two cut points coincide, so the level between them is never predicted."""


class RegularizationWarning(sm_exceptions.ModelWarning):
    """The model that cross-validation chose is empty, or lies at an end of the path."""


class DataWarning(sm_exceptions.ValueWarning):
    """The data look like a slip, such as categories that differ only by case."""


_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
# Decorators and cached properties stand between the caller and the package.
_WRAPPERS = (contextlib.__file__, functools.__file__)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the caller's own line, however deep in the package the cause lies."""
    frame = inspect.currentframe()
    level = outermost = 1
    while frame is not None:
        level += 1
        name = frame.f_code.co_filename
        if name.startswith(_PACKAGE_FOLDER) or (name in _WRAPPERS and outermost == level - 1):
            outermost = level
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=outermost)
