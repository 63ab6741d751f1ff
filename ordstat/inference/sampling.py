"""How the rows were sampled, which decides how uncertainty is measured."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from tqdm.auto import trange

from ordstat.linalg.products import weighted_gram
from ordstat.objective.blocks import Block, Blocks, MemoryBlocks

COV_TYPES = ("nonrobust", "HC0", "HC1", "cluster", "survey", "bootstrap")

# Gives each row's unweighted estimating equations, as a column.
Scores = Callable[[Block], np.ndarray]


@dataclass(frozen=True, eq=False)
class Sampling:
    """A covariance type with what it needs.

    Attributes
    ----------
    groups : ndarray or None
        A row of codes for each grouping. Two-way clusters have their intersection as a third.
        A survey has its strata first, and then its sampling units if it has any.
    n_groups : tuple of int
        The number of codes in each grouping.
    units_per_stratum, stratum_of_unit : ndarray or None
        For a survey. Units whose rows were all dropped still count.
    grouped : Blocks or None
        Rows that carry their own groups, where these are not in memory.
    """

    kind: str
    nobs: float
    description: str
    groups: np.ndarray | None = None
    n_groups: tuple[int, ...] = ()
    units_per_stratum: np.ndarray | None = None
    stratum_of_unit: np.ndarray | None = None
    n_boot: int = 0
    seed: int = 0
    grouped: Blocks | None = field(default=None, repr=False)

    def analytic(self) -> "Sampling":
        """Return the sandwich that stands in for the bootstrap where nothing is refitted."""
        if self.kind != "bootstrap":
            return self
        return replace(self, kind="HC0" if self.groups is None else "cluster")

    @property
    def design_df(self) -> int | None:
        """The degrees of freedom of a covariance estimated from clusters, if it is."""
        if self.units_per_stratum is not None and len(self.n_groups) > 1:
            return int((self.units_per_stratum - 1).sum())
        return min(self.n_groups) - 1 if self.n_groups and self.kind != "survey" else None

    @property
    def notes(self) -> list[str]:
        """What a Wald test of equal slopes says of its covariance."""
        notes = [f"Covariance: {self.description}."]
        if self.design_df is not None:
            notes.append("The p-values allow for the number of clusters, by Hotelling's F.")
        return notes

    def meat(self, blocks: Blocks, scores: Scores, size: int, n_fitted: int) -> np.ndarray:
        """Return the covariance of the weighted sum of `size` estimating equations."""
        if self.grouped is not None:
            blocks = self.grouped
        elif self.groups is not None:
            blocks = blocks.transformed(lambda block: block._replace(groups=self.groups))
        if self.kind == "survey":
            return self._survey_meat(blocks, scores, size)
        if self.kind == "cluster":
            totals = _group_totals(blocks, scores, size, self.n_groups)
            ways = zip((1, 1, -1), self.n_groups, totals, strict=False)
            return np.sum([sign * g / (g - 1) * (each @ each.T) for sign, g, each in ways], axis=0)
        meat = blocks.total(partial(_row_products, scores, None), size)
        return meat * self.nobs / (self.nobs - n_fitted) if self.kind == "HC1" else meat

    def _survey_meat(self, blocks: Blocks, scores: Scores, size: int) -> np.ndarray:
        units = self.units_per_stratum
        assert units is not None
        correction = units / (units - 1)
        by_stratum, *by_unit = _group_totals(blocks, scores, size, self.n_groups)
        if by_unit:
            products = weighted_gram(by_unit[0], correction[self.stratum_of_unit])
        else:
            products = blocks.total(partial(_row_products, scores, correction), size)
        return products - weighted_gram(by_stratum, correction / units)

    def replicates(self, blocks: Blocks, disp: bool) -> Iterator[MemoryBlocks]:
        """Yield the bootstrap's resampled rows, the same ones at every call."""
        assert isinstance(blocks, MemoryBlocks)
        whole, random = blocks.whole, np.random.default_rng(self.seed)
        frequencies = whole.weigh(np.ones(whole.n_rows))
        if whole.sampling is not None:
            frequencies = frequencies / whole.sampling
        for _ in trange(self.n_boot, desc="bootstrap", disable=not disp):
            if self.groups is None:
                draws = random.multinomial(round(self.nobs), frequencies / frequencies.sum())
                factors = draws / frequencies
            else:
                count = self.n_groups[0]
                factors = np.bincount(random.integers(count, size=count), minlength=count)
                factors = factors[self.groups[0]].astype(float)
            drawn = np.flatnonzero(factors)
            yield MemoryBlocks(whole.rows(drawn).reweighted(factors[drawn]))


def _row_products(scores: Scores, by_stratum: np.ndarray | None, block: Block) -> np.ndarray:
    # A frequency weight repeats a row's product; a sampling weight enters it twice.
    weights = block.weights if block.sampling is None else block.weigh(block.sampling)
    if by_stratum is not None and block.groups is not None:
        weights = by_stratum[block.groups[0]] * (1.0 if weights is None else weights)
    return weighted_gram(scores(block), weights)


def _group_totals(blocks: Blocks, scores: Scores, size: int, counts: tuple[int, ...]) -> tuple:
    return blocks.total(partial(_add_by_group, scores, counts), size, at_least=max(counts))


def _add_by_group(scores: Scores, counts: tuple[int, ...], block: Block) -> tuple:
    assert block.groups is not None
    values = block.weigh(scores(block))
    return tuple(
        np.array([np.bincount(codes, row, count) for row in values])
        for codes, count in zip(block.groups, counts, strict=True)
    )
