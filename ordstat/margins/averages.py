"""Averages over rows of the cumulative probabilities and of their derivatives."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordstat.exceptions import NotAvailableError
from ordstat.inference.estimand import Estimand
from ordstat.margins.curves import Curves
from ordstat.margins.estimability import Changes
from ordstat.margins.scenarios import Scenario, apply_changes
from ordstat.objective.blocks import Block
from ordstat.threads import row_slices, thread_map


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages over a scenario's rows or, with `at_means`, evaluates at its mean columns.

    Its methods raise `NotAvailableError` if some row is not estimable.
    """

    curves: Curves
    scenario: Scenario
    at_means: bool = False

    def cumulative(self, changes: Changes) -> Estimand:
        """Return the cumulative probabilities with some columns changed."""

        def total(block: Block, changes: list[Changes]) -> tuple[Estimand, float]:
            block, at_bottom = self._ordinary(apply_changes(block, changes[0]))
            return self.curves.total_cumulative(block).shifted(at_bottom), _weight(block)

        return self._average(total, [changes])

    def derivatives(self, variables: list[Changes]) -> Estimand:
        """Return their derivative in each variable, given the derivatives of its columns."""

        def total(block: Block, variables: list[Changes]) -> tuple[Estimand, float]:
            block, _ = self._ordinary(block)
            return self.curves.total_derivatives(block, variables), _weight(block)

        return self._average(total, variables)

    def _ordinary(self, block: Block) -> tuple[Block, float]:
        """Take away the weight of rows at an end level, and return that of those at the bottom."""
        estimability = self.curves.estimability
        if (sides := estimability.sides(block)) is None:
            return block, 0.0
        if len(unknown := np.flatnonzero(np.isnan(sides))):
            raise NotAvailableError(estimability.describe(block.rows(unknown)))
        return block.reweighted(1.0 * (sides == 0)), block.weigh(sides < 0).sum()

    def _average(self, total: Callable, changes: list[Changes]) -> Estimand:
        block = self.scenario.block
        if self.at_means:
            block, changes = self._mean_row, [_each(self.scenario.mean, c) for c in changes]

        def on_rows(rows: slice) -> tuple[Estimand, float]:
            def cut(values: np.ndarray) -> np.ndarray:
                return values if len(values) == 1 else values[rows]

            with np.errstate(all="ignore"):
                return total(block.rows(rows), [_each(cut, each) for each in changes])

        slices = row_slices(block.n_rows, len(block.exog) + 2 * self.curves.width)
        parts = thread_map(on_rows, slices)
        sums, weight = functools.reduce(lambda a, b: tuple(map(operator.add, a, b)), parts)
        if not weight:  # An infinite slope decides every row, and has no standard error.
            sums = Estimand(sums.value, np.nan * sums.jacobian)
        return sums * (1 / _weight(block))

    @functools.cached_property
    def _mean_row(self) -> Block:
        block, mean = self.scenario.block, self.scenario.mean
        parts = {name: getattr(block, name) for name in ("exog", "scale", "offset", "random")}
        return Block(**{name: mean(part) for name, part in parts.items() if part is not None})


def _weight(block: Block) -> float:
    return block.n_rows if block.weights is None else block.weights.sum()


def _each(function: Callable[[np.ndarray], np.ndarray], changes: Changes) -> Changes:
    return {role: {j: function(v) for j, v in each.items()} for role, each in changes.items()}


def by_level(cumulative: Estimand, total: float) -> Estimand:
    """Difference figures across cuts. `total` is the figure for all the levels together."""
    differences = cumulative.mapped(lambda values: np.diff(values, prepend=0, append=0))
    return differences.shifted(total * (np.arange(differences.value.shape[-1])[::-1] == 0))
