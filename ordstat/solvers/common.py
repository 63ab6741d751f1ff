"""What the solvers take and give."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ordstat.linalg.arrow import Cholesky
from ordstat.objective.function import Evaluation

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
    factor: Cholesky | None = None
