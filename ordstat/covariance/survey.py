"""Covariances under a stratified sample of units: by linearisation, and by the bootstrap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ordstat.covariance.base import EstimatingEquations
from ordstat.covariance.groups import Groups
from ordstat.covariance.resampling import Resampling
from ordstat.covariance.sandwich import Sandwich, row_products
from ordstat.linalg.columns import to_dense
from ordstat.linalg.outer_sum import outer_sum
from ordstat.objective.blocks import Block

# What each choice does with a stratum that has one unit, in the words of a summary's note.
SINGLE_UNIT = {
    "error": "",
    "center": "are centred at the mean of all units",
    "certainty": "add no variance",
    "average": "add the average variance of the other strata",
}


@dataclass(frozen=True, eq=False)
class Survey(Sandwich):
    """Linearisation (Binder, 1983).

    M is the sum over strata of ``(1 - f) n / (n - 1)`` times the sums of squares and products of
    their n units' T about its mean, where f is the sampling fraction.

    Attributes
    ----------
    groups : Groups
        The strata, and then the sampling units unless each observation is one.
    units_per_stratum : ndarray
        Units whose rows were all dropped still count.
    stratum_of_unit : ndarray or None
    degrees_of_freedom : int
        The units that have training rows, less the strata.
    sampling_fractions : ndarray or None
        By stratum. None means sampling with replacement.
    single_unit : str
        A key of `SINGLE_UNIT`.
    """

    groups: Groups
    units_per_stratum: np.ndarray
    stratum_of_unit: np.ndarray | None
    degrees_of_freedom: int
    sampling_fractions: np.ndarray | None = None
    single_unit: str = "error"

    name = "survey"

    @property
    def label(self) -> str:
        """Such as "30 sampling units in 15 strata"."""
        units = self.units_per_stratum
        strata = "1 stratum" if len(units) == 1 else f"{len(units):,} strata"
        fpc = "" if self.sampling_fractions is None else ", without replacement"
        return f"{units.sum():,.0f} sampling units in {strata}{fpc}"

    @property
    def description(self) -> str:
        """A phrase for a summary."""
        return f"survey, {self.label}"

    @property
    def df(self) -> int:
        """The units that have training rows, less the strata."""
        return self.degrees_of_freedom

    @property
    def n_clusters(self) -> int:
        """The sampling units."""
        return round(self.units_per_stratum.sum())

    @property
    def clusters_of_rows(self) -> Groups | None:
        """The sampling units, unless each observation is one."""
        return self.groups.last() if len(self.groups.counts) > 1 else None

    @property
    def caveats(self) -> list[str]:
        """A note on any strata with one unit."""
        if not (count := np.count_nonzero(self.is_single)):
            return []
        return [
            f"Strata with one sampling unit ({count:,} in all) {SINGLE_UNIT[self.single_unit]}."
        ]

    @property
    def is_single(self) -> np.ndarray:
        """Marks the strata with one unit, unless that is all of their population."""
        return (self.units_per_stratum <= 1) & (self._unsampled > 0)

    @property
    def _unsampled(self) -> np.ndarray:
        fractions = self.sampling_fractions
        return np.ones(len(self.units_per_stratum)) if fractions is None else 1 - fractions

    @property
    def variance_shares(self) -> np.ndarray:
        """Each stratum's ``1 - f``, or 0 if its one unit adds no variance of its own."""
        return self._unsampled * (~self.is_single | (self.single_unit == "center"))

    @property
    def inflation(self) -> float:
        """The factor by which the other strata stand in for those with one unit."""
        return 1 / (1 - self.is_single.mean()) if self.single_unit == "average" else 1.0

    def meat(self, equations: EstimatingEquations) -> Any:
        """Return M."""
        units, shares = self.units_per_stratum, self.variance_shares
        has_several = units > 1
        factors = np.divide(shares * units, units - 1, out=np.zeros(len(units)), where=has_several)
        by_stratum, *by_unit = self.groups.totals(equations)
        marks = equations.is_eliminated
        if by_unit:
            products = outer_sum(by_unit[0], factors[self.stratum_of_unit], marks)
        else:
            rows = self.groups.attach(equations.blocks)
            products = rows.total(
                partial(row_products, equations.scores, marks, factors), equations.width
            )
        meat = products - outer_sum(by_stratum, factors / units, marks)
        if (is_single := ~has_several & (shares > 0)).any():
            mean = by_stratum @ np.full((len(units), 1), 1 / units.sum())
            centred = to_dense(by_stratum[:, is_single], "Centring single units") - mean
            meat += outer_sum(centred, shares[is_single], marks)
        return meat * self.inflation

    def without_rows(self) -> Self:
        """Return the estimator without each row's stratum and unit."""
        return replace(self, groups=Groups(self.groups.counts), stratum_of_unit=None)


@dataclass(frozen=True, eq=False)
class SurveyBootstrap(Resampling):
    """The rescaled bootstrap of Rao and Wu (1988), as weights (Rao, Wu and Yue, 1992).

    Each replicate draws ``n - 1`` of a stratum's n units with replacement. A unit drawn m times
    gets the factor ``1 + sqrt(1 - f) (m n / (n - 1) - 1)``. For a total, the expected covariance
    is then that of `design`, however few units a stratum has.
    """

    n_boot: int
    seed: int
    design: Survey

    name = "bootstrap"

    @property
    def description(self) -> str:
        """A phrase for a summary."""
        return f"Rao-Wu bootstrap, {self.n_boot:,} replicates, {self.design.label}"

    @property
    def df(self) -> int:
        """The design's, unless the replicates are fewer."""
        return min(self.design.df, self.n_boot - 1)

    @property
    def caveats(self) -> list[str]:
        """The design's."""
        return self.design.caveats

    @property
    def n_replicates(self) -> int:
        """The number of refits."""
        return self.n_boot

    def factors(self, block: Block) -> Iterator[np.ndarray]:
        """Yield each replicate's factors."""
        design, random = self.design, np.random.default_rng(self.seed)
        assert design.groups.codes is not None
        if design.stratum_of_unit is None:  # A row is as many units as its frequency weight.
            strata, unit_of_row, copies = design.groups.codes[0], slice(None), block.frequencies
        else:
            strata, unit_of_row = design.stratum_of_unit, design.groups.codes[1]
            copies = np.ones(len(strata))
        sizes, spreads = design.units_per_stratum, np.sqrt(design.variance_shares)[strata]
        members = np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1])
        # The last chance, which NumPy fills in, is that of the units outside the fitted rows.
        chances = [
            np.append(copies[m] / n, 0).clip(0, 1) for m, n in zip(members, sizes, strict=False)
        ]
        for _ in range(self.n_boot):
            draws = np.empty(len(strata))
            for units, chance, n in zip(members, chances, sizes, strict=False):
                if (n_draws := round(n) - 1) > 0:
                    drawn = random.multinomial(n_draws, chance)[:-1]
                    draws[units] = drawn / (n_draws * chance[:-1])
                else:  # Dropping or doubling a single unit gives its square about zero.
                    draws[units] = 2 * random.integers(2)
            yield (1 + spreads * (draws - 1))[unit_of_row]

    def deviations(self, replicates: np.ndarray, params: np.ndarray) -> np.ndarray:
        """Return the deviations from the replicates' mean, scaled."""
        scale = self.design.inflation / (len(replicates) - 1)
        return (replicates - replicates.mean(axis=0)) * np.sqrt(scale)

    def linearized(self) -> Survey:
        """Return the design's sandwich."""
        return self.design

    def without_rows(self) -> Self:
        """Return the estimator without each row's stratum and unit."""
        return replace(self, design=self.design.without_rows())
