"""Probabilities with their Jacobian: what predictions, margins and plots need of any model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ordstat.inference.estimand import Estimand
from ordstat.linalg.columns import Columns
from ordstat.linalg.interpolation import interpolation
from ordstat.margins.estimability import Changes, Estimability
from ordstat.objective.blocks import Block

# Past this many cuts, it pays to treat the curve as a function of the cut point.
_FEW_CUTS = 40


class Curves(ABC):
    """A fitted model's distribution of the outcome, as functions of a block of rows.

    They may take every row to be estimable; their callers see to the others.

    Attributes
    ----------
    n_levels : int
        The number of fitted levels.
    n_params : int
        The number of parameters that Jacobians cover.
    cuts : slice
        Where the cut points stand among them.
    cut_points : ndarray
    is_one_curve : bool
        Whether P(y <= k) is, at every cut, the same function of that cut's point.
    width : int
        About how many temporary numbers a row takes, which decides the size of blocks.
    estimability : Estimability
    notes : sequence of str
        What a table of these probabilities has to say of them.
    """

    n_levels: int
    n_params: int
    cuts: slice
    cut_points: np.ndarray
    is_one_curve: bool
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
    def cumulative(self, block: Block) -> np.ndarray:
        """Return P(y <= k), with a row for each cut and without any repair."""

    @abstractmethod
    def errors(self, root: np.ndarray, cumulative: bool, block: Block) -> np.ndarray:
        """Return the standard errors of the level or cumulative probabilities, a row a level.

        `root` is a square root of the parameters' covariance.
        """

    @abstractmethod
    def row_gradients(self, block: Block, weights: np.ndarray) -> Columns:
        """Return, as a column, each row's gradient of the sum over cuts of `weights` P(y <= k).

        `weights` has a row for each cut, and one column or one for each row of data.
        """

    def location_errors(self, block: Block) -> sparse.csr_array | None:
        """Return a root of the covariance that the rows' locations have, given the parameters."""
        return None

    @abstractmethod
    def total_cumulative(self, block: Block) -> Estimand:
        """Return the weighted sum of P(y <= k) over the rows, for each cut."""

    @abstractmethod
    def total_derivatives(self, block: Block, variables: list[Changes]) -> Estimand:
        """Return that sum's derivative in each variable, given the derivatives of its columns."""

    @abstractmethod
    def moved(self, move: np.ndarray) -> "Curves":
        """Return the curves at other parameters, which to first order are these plus `move`."""

    @abstractmethod
    def of_location(self) -> "Curves":
        """Return curves that have the linear predictor in the place of P(y <= k)."""

    def fixed_params(self) -> np.ndarray:
        """Return the parameters whose rows of a Jacobian only serve to carry other derivatives."""
        return np.empty(0, np.intp)

    @abstractmethod
    def shared_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns that shift all cuts alike, and their slopes: the first parameters."""

    @abstractmethod
    def spread(self, block: Block) -> float:
        """Return the least shift of location over which some row's curves change much."""

    @abstractmethod
    def with_cuts(self, points: np.ndarray) -> "Curves":
        """Return the one curve at other cut points."""

    @property
    def has_many_cuts(self) -> bool:
        """Whether to work with :meth:`thinned` curves."""
        return self.is_one_curve and self.n_levels > _FEW_CUTS

    def thinned(self, block: Block, cuts: np.ndarray) -> tuple["Curves", sparse.csr_array]:
        """Return the one curve at a few points, and the weights that interpolate it at `cuts`.

        A pass over the rows then costs the same however many levels there are.
        """
        nodes, weights = interpolation(self.cut_points[cuts], self.spread(block))
        return self.with_cuts(nodes), weights
