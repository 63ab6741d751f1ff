"""Covariances from the replicate weights that come with a survey."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ordstat.covariance.base import CovarianceEstimator, EstimatingEquations
from ordstat.covariance.groups import Groups
from ordstat.covariance.resampling import Resampling
from ordstat.covariance.sandwich import Sandwich
from ordstat.linalg.outer_sum import outer_sum
from ordstat.linalg.products import inner
from ordstat.objective.blocks import Block


@dataclass(frozen=True, eq=False)
class ReplicateWeights:
    """A design whose covariance is ``sum(scales[r] d[r] d[r]')``, for replicates' deviations d.

    Attributes
    ----------
    factors : ndarray or None
        Replicates by fitted rows: each weight over the row's sampling weight.
    scales : ndarray
    df : int
    label : str
        Such as "80 successive-difference replicates".
    mse : bool
        Whether deviations are from the whole sample's figure, rather than the replicates' mean.
    """

    factors: np.ndarray | None
    scales: np.ndarray
    df: int
    label: str
    mse: bool

    def deviations(self, replicates: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """Return the rows whose sums of squares and products are the covariance."""
        centre = whole if self.mse else replicates[self.scales > 0].mean(axis=0)
        return (replicates - centre) * np.sqrt(self.scales)[:, None]

    @cached_property
    def units(self) -> Groups | None:
        """The sets of rows that every replicate treats alike, as it does a sampling unit's."""
        if self.factors is None:
            return None
        # Calibration moves each factor a little, so they are compared in steps of their spread.
        spread = np.sqrt(np.mean([np.mean((each - 1) ** 2) for each in self.factors]))
        keys = np.zeros(self.factors.shape[1], np.int64)
        for each in self.factors:
            keys = keys * 1_000_003 + np.rint((each - 1) / spread).astype(np.int64)
        return Groups.of([pd.factorize(keys)[0]])


@dataclass(frozen=True, eq=False)
class _FromWeights(CovarianceEstimator):
    weights: ReplicateWeights

    name = "replicate"

    @property
    def df(self) -> int:
        """The design's degrees of freedom."""
        return self.weights.df

    def without_rows(self) -> Self:
        """Return the estimator without each row's weights."""
        return replace(self, weights=replace(self.weights, factors=None))


class Replicates(_FromWeights, Resampling):
    """The spread of the estimates over refits, one with each set of weights."""

    remedy = 'Merge rare categories, or set "refit" in cov_kwds to False.'

    @property
    def description(self) -> str:
        """A phrase for a summary."""
        return self.weights.label

    @property
    def n_replicates(self) -> int:
        """The number of refits."""
        return len(self.weights.scales)

    def factors(self, block: Block) -> Iterator[np.ndarray]:
        """Yield each replicate's factors."""
        assert self.weights.factors is not None
        return iter(self.weights.factors)

    def deviations(self, replicates: np.ndarray, params: np.ndarray) -> np.ndarray:
        """Return the scaled deviations."""
        return self.weights.deviations(replicates, params)

    def linearized(self) -> Sandwich:
        """Return the sandwich with the same weights."""
        return LinearizedReplicates(self.weights)


class LinearizedReplicates(_FromWeights, Sandwich):
    """A sandwich whose M is the replicate covariance of the summed scores (Rao and Tausi, 2004)."""

    @property
    def description(self) -> str:
        """A phrase for a summary."""
        return f"{self.weights.label}, linearised"

    @property
    def n_clusters(self) -> int:
        """As many as would give the same degrees of freedom."""
        return self.df + 1

    @property
    def clusters_of_rows(self) -> Groups | None:
        """The sampling units, as far as the weights show them."""
        return self.weights.units

    def meat(self, equations: EstimatingEquations) -> Any:
        """Return M."""
        factors = self.weights.factors
        assert factors is not None
        rows = Groups.of([np.arange(factors.shape[1])]).attach(equations.blocks)
        totals = rows.total(
            partial(_totals, equations.scores, factors), equations.width + len(factors)
        )
        deviations = self.weights.deviations(*totals)
        return outer_sum(deviations.T, None, equations.is_eliminated)


def _totals(scores: Callable, factors: np.ndarray, block: Block) -> tuple:
    """Return the summed scores of each replicate, and of the whole sample."""
    assert block.groups is not None
    weighted = block.weigh(scores(block))
    return inner(weighted, factors.take(block.groups[0], 1)).T, weighted @ np.ones(block.n_rows)
