"""The functions that every formula can use: patsy's, and ``mo``."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordstat.data.patsy_adapter import PATSY_BUILTINS
from ordstat.data.transforms import TRANSFORMS


@dataclass(frozen=True)
class Categorised:
    """Values that a formula has marked as categories."""

    values: Any
    contrast: Any = None
    levels: Any = None
    monotone: bool = False

    def __getitem__(self, rows: Any) -> "Categorised":
        return replace(self, values=self.values[rows])


def categorical(data: Any, contrast: Any = None, levels: Any = None) -> Categorised:
    """``C(x)``: treat `data` as categories, with patsy's contrasts.

    Parameters
    ----------
    data : array_like
        The values.
    contrast : object, optional
        Such as ``Treatment("base")``, ``Sum`` or a matrix.
    levels : sequence, optional
        The categories, in order.

    Returns
    -------
    Categorised
        The marked values.
    """
    return Categorised(data, contrast, levels)


def monotone(data: Any, levels: Any = None) -> Categorised:
    """``mo(x)``: an ordered predictor whose effect only rises or only falls.

    Parameters
    ----------
    data : array_like
        The values.
    levels : sequence, optional
        The categories, lowest first.

    Returns
    -------
    Categorised
        The marked values.
    """
    return Categorised(data, levels=levels, monotone=True)


VOCABULARY: dict[str, Any] = {
    **PATSY_BUILTINS,
    **TRANSFORMS,
    "C": categorical,
    "mo": monotone,
    "np": np,
}
