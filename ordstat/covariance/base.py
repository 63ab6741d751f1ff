"""What a covariance estimator needs of a fit, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ordstat.covariance.elimination import Elimination
from ordstat.covariance.matrix import Covariance
from ordstat.linalg.columns import Columns
from ordstat.objective.blocks import Block, Blocks, MemoryBlocks

if TYPE_CHECKING:
    from ordstat.covariance.groups import Groups
    from ordstat.covariance.many_levels import ManyLevels


class EstimatingEquations(NamedTuple):
    """Equations that are weighted sums over rows.

    Attributes
    ----------
    scores : callable
        Gives each row's `size` unweighted terms, as a column. It has to hold no rows itself.
    n_fitted : int
        The number of parameters that small-sample corrections count.
    is_eliminated : ndarray of bool, optional
        Marks the categories of a term that has too many for a dense sum of products.
    """

    blocks: Blocks
    scores: Callable[[Block], Columns]
    size: int
    n_fitted: int
    is_eliminated: np.ndarray | None = None

    @property
    def width(self) -> int:
        """At most how many numbers a row's scores take."""
        return self.size if self.is_eliminated is None else 1 + int(np.sum(~self.is_eliminated))


class MEstimate(ABC):
    """A solution of estimating equations: all that any estimator needs to know of a model.

    Attributes
    ----------
    params : ndarray
        The reported parameters.
    """

    params: np.ndarray
    equations: EstimatingEquations

    @abstractmethod
    def bread(self) -> np.ndarray:
        """Return a square root of the inverse Hessian, in the coordinates of the scores."""

    @abstractmethod
    def report(self, directions: np.ndarray) -> np.ndarray:
        """Return how the reported parameters move along columns in those coordinates."""

    @abstractmethod
    def refit(self, rows: MemoryBlocks) -> np.ndarray | None:
        """Return the parameters on reweighted rows, or None if those don't determine them all."""

    def elimination(self) -> Elimination | None:
        """Return what takes the place of the bread, if a term has many categories."""
        return None

    def many_levels(self) -> "ManyLevels | None":
        """Return what a sandwich takes in place of the bread, if the levels are too many for it."""
        return None

    def model_based(self) -> Covariance:
        """Return the covariance that holds if the model is right and the rows are independent."""
        if elimination := self.elimination():
            return elimination.model_based()
        return Covariance(self.report(self.bread()))


class CovarianceEstimator(ABC):
    """A way to measure uncertainty, with all that it needs to know of how rows were sampled."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Its ``cov_type``."""

    @property
    @abstractmethod
    def description(self) -> str:
        """A phrase for a summary."""

    @property
    def df(self) -> int | None:
        """The degrees of freedom, if the estimate rests on clusters or sampling units."""
        return None

    @property
    def n_clusters(self) -> int | None:
        """The fewest clusters or sampling units that a sandwich is estimated from, if any."""
        return None

    @property
    def clusters_of_rows(self) -> "Groups | None":
        """The groupings within which a sandwich lets rows depend on each other, if any."""
        return None

    @property
    def caveats(self) -> list[str]:
        """What a reader of the errors has to be told."""
        return []

    @abstractmethod
    def estimate(self, fit: MEstimate, disp: bool = False) -> Covariance:
        """Return the covariance of a fit's reported parameters."""

    def linearized(self) -> "CovarianceEstimator":
        """Return the estimator to use where nothing is refitted."""
        return self

    def without_rows(self) -> Self:
        """Return the estimator with its description and degrees of freedom, but no row's group."""
        return self


@dataclass(frozen=True)
class ModelBased(CovarianceEstimator):
    """The inverse of the observed information."""

    name = description = "nonrobust"

    def estimate(self, fit: MEstimate, disp: bool = False) -> Covariance:
        """Return the covariance of a fit's reported parameters."""
        return fit.model_based()
