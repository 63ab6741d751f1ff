"""What the solvers take and give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ordstat.linalg.hessian import Factor, Hessian


class Evaluation(NamedTuple):
    """An objective at a point. `value` is infinite where the point is not allowed."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: Hessian


# It takes a point, and the order of derivatives wanted: 0, 1 or 2. The others may be None.
Function = Callable[[np.ndarray, int], Evaluation]
Progress = Callable[[float], None]

# Objective values closer than this, relatively, differ only by rounding.
ROUNDING = 1e-12


def silent(value: float) -> None:
    """Show no progress."""


@dataclass
class Solution:
    """Where a solver ended.

    `history` has the objective after each step, and `factor` is of the Hessian at the end,
    if the solver had it.
    """

    point: np.ndarray
    value: float
    converged: bool
    history: list[float] = field(default_factory=list)
    factor: Factor | None = None
