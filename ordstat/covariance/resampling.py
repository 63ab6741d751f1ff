"""Estimators that refit the model on reweighted rows."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from tqdm.auto import tqdm

from ordstat.covariance.base import CovarianceEstimator, MEstimate
from ordstat.covariance.matrix import Covariance
from ordstat.covariance.sandwich import Cluster, Robust, Sandwich
from ordstat.exceptions import CovarianceWarning, NotAvailableError, SizeError, warn
from ordstat.limits import MAX_REPLICATE_CELLS
from ordstat.linalg.dense import upper_root
from ordstat.objective.blocks import Block, MemoryBlocks

# The share of its weight that a row keeps where a replicate cannot do without it.
_TRACE_WEIGHT = 1e-3
# A lost end level keeps this many rows' weight, or its cut point would go far out.
_END_LEVEL_ROWS = 0.25


class Resampling(CovarianceEstimator):
    """An estimator whose replicates multiply each row's weight by a factor.

    Leaving out the replicates that lose a level or a category would understate the errors, and
    with a continuous outcome leave none. In those, the rows concerned keep a trace of weight.
    """

    remedy = "Use another cov_type."

    @property
    @abstractmethod
    def n_replicates(self) -> int:
        """The number of refits."""

    @abstractmethod
    def factors(self, block: Block) -> Iterator[np.ndarray]:
        """Yield each replicate's factors, the same ones at every call."""

    @abstractmethod
    def deviations(self, replicates: np.ndarray, params: np.ndarray) -> np.ndarray:
        """Return the rows whose sums of squares and products are the covariance."""

    def estimate(self, fit: MEstimate, disp: bool = False) -> Covariance:
        """Return the covariance of a fit's reported parameters."""
        blocks = fit.equations.blocks
        assert isinstance(blocks, MemoryBlocks)
        if self.n_replicates * len(fit.params) > MAX_REPLICATE_CELLS:
            raise SizeError(
                f"cov_type={self.name!r} would keep {self.n_replicates:,} replicates of "
                f"{len(fit.params):,} parameters. The limit is {MAX_REPLICATE_CELLS:,} for the "
                "product. Use fewer replicates or columns."
            )
        replicates, n_incomplete = list[np.ndarray](), 0
        every = self.factors(blocks.whole)
        for factors in tqdm(every, self.name, self.n_replicates, disable=not disp):
            factors = _with_every_level(blocks.whole, factors)
            params = fit.refit(_reweighted(blocks.whole, factors))
            if params is None:
                n_incomplete += 1
                params = fit.refit(
                    _reweighted(blocks.whole, np.where(factors, factors, _TRACE_WEIGHT))
                )
            if params is None:
                raise NotAvailableError(
                    f"Refit {len(replicates) + 1} of cov_type={self.name!r} did not converge. "
                    + self.remedy
                )
            replicates.append(params)
        notes = []
        if n_incomplete:
            notes.append(
                f"{n_incomplete} of {self.n_replicates} replicates lost a category or "
                "were separated. The rows that they left out kept a trace of weight, so the errors "
                "of the parameters that rest on so few rows are rough."
            )
            warn(notes[0], CovarianceWarning)
        root = upper_root(self.deviations(np.array(replicates), fit.params)).T
        return Covariance(root, notes=tuple(notes))


def _reweighted(block: Block, factors: np.ndarray) -> MemoryBlocks:
    if factors.all():
        return MemoryBlocks(block.reweighted(factors))
    drawn = np.flatnonzero(factors)
    return MemoryBlocks(block.rows(drawn).reweighted(factors[drawn]))


def _with_every_level(block: Block, factors: np.ndarray) -> np.ndarray:
    if block.levels is None:
        return factors
    # Some surveys have negative replicate weights, which must not outweigh the rest of a level.
    is_lost = np.bincount(block.levels, block.weigh(factors)) <= 0
    if not is_lost.any():
        return factors
    shares, ends = np.full(len(is_lost), _TRACE_WEIGHT), [0, -1]
    shares[ends] = _END_LEVEL_ROWS / np.bincount(block.levels, block.frequencies)[ends].clip(1)
    return np.where(is_lost[block.levels], shares[block.levels], factors)


@dataclass(frozen=True)
class Bootstrap(Resampling):
    """The covariance over samples of the observations, or `clusters`, drawn with replacement."""

    n_boot: int
    seed: int
    nobs: float
    clusters: Cluster | None = None

    name = "bootstrap"

    @property
    def description(self) -> str:
        """A phrase for a summary."""
        of_clusters = f", {self.clusters.description}" if self.clusters else ""
        return f"bootstrap, {self.n_boot:,} replicates{of_clusters}"

    @property
    def df(self) -> int | None:
        """One less than the clusters, if there are any."""
        return self.clusters.df if self.clusters else None

    @property
    def n_replicates(self) -> int:
        """The number of refits."""
        return self.n_boot

    def factors(self, block: Block) -> Iterator[np.ndarray]:
        """Yield how often each row was drawn, over how often it was observed."""
        random, frequencies = np.random.default_rng(self.seed), block.frequencies
        for _ in range(self.n_boot):
            if self.clusters is None:
                draws = random.multinomial(round(self.nobs), frequencies / frequencies.sum())
                yield draws / frequencies
            else:
                (count,), codes = self.clusters.groups.counts, self.clusters.groups.codes
                assert codes is not None
                draws = np.bincount(random.integers(count, size=count), minlength=count)
                yield draws[codes[0]].astype(float)

    def deviations(self, replicates: np.ndarray, params: np.ndarray) -> np.ndarray:
        """Return the deviations from the replicates' mean, scaled."""
        return (replicates - replicates.mean(axis=0)) / np.sqrt(len(replicates) - 1)

    def linearized(self) -> Sandwich:
        """Return the sandwich that the bootstrap agrees with in large samples."""
        return self.clusters or Robust(self.nobs)

    def without_rows(self) -> Self:
        """Return the estimator without each row's cluster."""
        return replace(self, clusters=self.clusters and self.clusters.without_rows())


@dataclass(frozen=True)
class Jackknife(Resampling):
    """``(G - 1) / G`` times the squares and products of the changes as each cluster is left out.

    This is the CV3 of MacKinnon, Nielsen and Webb (2023). Unlike the sandwich, it allows for
    the leverage of a large cluster.
    """

    clusters: Cluster

    name = "jackknife"

    @property
    def description(self) -> str:
        """A phrase for a summary."""
        return f"jackknife, {self.clusters.label}"

    @property
    def df(self) -> int | None:
        """One less than the clusters."""
        return self.clusters.df

    @property
    def n_replicates(self) -> int:
        """The number of clusters."""
        return self.clusters.groups.counts[0]

    def factors(self, block: Block) -> Iterator[np.ndarray]:
        """Yield 0 for one cluster's rows, and 1 for the others."""
        assert self.clusters.groups.codes is not None
        for cluster in range(self.n_replicates):
            yield (self.clusters.groups.codes[0] != cluster).astype(float)

    def deviations(self, replicates: np.ndarray, params: np.ndarray) -> np.ndarray:
        """Return the deviations from the whole sample's estimates, scaled."""
        return (replicates - params) * np.sqrt(1 - 1 / len(replicates))

    def linearized(self) -> Sandwich:
        """Return the clustered sandwich."""
        return self.clusters

    def without_rows(self) -> Self:
        """Return the estimator without each row's cluster."""
        return replace(self, clusters=self.clusters.without_rows())
