"""Probabilities with their Jacobian: what predictions, margins and plots need of any model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ordstat.inference.estimand import Estimand
from ordstat.margins.estimability import Changes, Estimability
from ordstat.objective.blocks import Block


class Curves(ABC):
    """A fitted model's distribution of the outcome, as functions of a block of rows.

    They may take every row to be estimable; their callers see to the others.

    Attributes
    ----------
    n_levels : int
        The number of fitted levels.
    width : int
        About how many temporary numbers a row takes, which decides the size of blocks.
    estimability : Estimability
    notes : sequence of str
        What a table of these probabilities has to say of them.
    """

    n_levels: int
    width: int
    estimability: Estimability
    notes: Sequence[str] = ()

    @abstractmethod
    def probabilities(self, block: Block) -> tuple[np.ndarray, int]:
        """Return a row for each level, and the number of rows of data repaired for crossing."""

    @abstractmethod
    def crosses(self, block: Block) -> np.ndarray:
        """Mark the rows whose cumulative curves cross."""

    @abstractmethod
    def errors(self, root: np.ndarray, cumulative: bool, block: Block) -> np.ndarray:
        """Return the standard errors of the level or cumulative probabilities, a row a level.

        `root` is a square root of the parameters' covariance.
        """

    @abstractmethod
    def total_cumulative(self, block: Block) -> Estimand:
        """Return the weighted sum of P(y <= k) over the rows, for each cut."""

    @abstractmethod
    def total_derivatives(self, block: Block, variables: list[Changes]) -> Estimand:
        """Return that sum's derivative in each variable, given the derivatives of its columns."""
