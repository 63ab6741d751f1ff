"""Average probabilities and marginal effects, with their gradients for the delta method.

Each quantity is an array with a column for each cut. Its first row is the figure for the
cumulative probability, and the others are that figure's gradient in the reported parameters.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ordstat.data.columns import Column, Labels
from ordstat.inference.curves import Curves
from ordstat.inference.scenarios import Changes, Scenario, apply_changes
from ordstat.objective.blocks import Block
from ordstat.threads import row_slices, thread_map


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages over a scenario's rows or, with `at_means`, evaluates at its mean columns."""

    curves: Curves
    scenario: Scenario
    at_means: bool = False

    def cumulative(self, changes: Changes) -> np.ndarray:
        """Return the cumulative probabilities with some columns changed."""
        return self._average(functools.partial(_cumulative, self.curves), [changes])[0]

    def slopes(self, derivatives: list[Changes]) -> np.ndarray:
        """Return their slope in each variable, given its columns' derivatives."""
        return self._average(functools.partial(_slopes, self.curves), derivatives)

    def _average(self, function: Callable, changes: list[Changes]) -> np.ndarray:
        block = self.scenario.block
        if self.at_means:
            return function(self._mean_row, [_each(self.scenario.mean, each) for each in changes])

        def on_rows(rows: slice) -> np.ndarray:
            def cut(values: np.ndarray) -> np.ndarray:
                return values if len(values) == 1 else values[rows]

            with np.errstate(all="ignore"):
                return function(block.rows(rows), [_each(cut, each) for each in changes])

        width = len(block.exog) + 8 * self.curves.layout.n_cuts
        total = block.n_rows if block.weights is None else block.weights.sum()
        return (
            functools.reduce(np.add, thread_map(on_rows, row_slices(block.n_rows, width))) / total
        )

    @functools.cached_property
    def _mean_row(self) -> Block:
        block, mean = self.scenario.block, self.scenario.mean
        scale, offset = (
            part if part is None else mean(part) for part in (block.scale, block.offset)
        )
        return Block(mean(block.exog), scale, offset=offset)


def _each(function: Callable[[np.ndarray], np.ndarray], changes: Changes) -> Changes:
    return {role: {j: function(v) for j, v in each.items()} for role, each in changes.items()}


def _cumulative(curves: Curves, block: Block, changes: list[Changes]) -> np.ndarray:
    predictor = curves.predictor(apply_changes(block, changes[0]))
    cdf, _, density = curves.tails(predictor.t)
    gradient = curves.layout.to_reported(predictor.gradient_by_cut(block.weigh(density)))
    return np.vstack([block.weigh(cdf).sum(axis=1), gradient])[None]


def _slopes(curves: Curves, block: Block, derivatives: list[Changes]) -> np.ndarray:
    layout, params, link = curves.layout, curves.params, curves.link
    predictor = curves.predictor(block)
    t = link.clip(predictor.t)
    cdf, _, density = link.tails(t)
    density = block.weigh(density)
    bend = density * link.log_slope(t, cdf)
    precision = 1.0 if predictor.precision is None else predictor.precision
    pull, cuts = density * precision, np.arange(layout.n_cuts)
    scale_rows = np.arange(layout.size)[layout.scale_positions]
    # A variable that only shifts columns by constants is a multiple of these.
    unit = functools.cache(lambda: predictor.gradient_by_cut(bend * precision))
    results = np.zeros((len(derivatives), 1 + layout.size, layout.n_cuts))
    for result, moves in zip(results, derivatives, strict=True):
        gradient, shift, growth = result[1:], np.zeros((layout.n_cuts, 1)), 0.0
        for column in moves["exog"].keys() & layout.slope_positions.keys():
            positions, move = layout.slope_positions[column], moves["exog"][column]
            shift = shift - params[positions, None] * move
            gradient[positions, cuts] -= _row_sums(pull, move)
        for column in moves.get("scale", {}).keys() & layout.scale:
            position, move = scale_rows[layout.scale.index(column)], moves["scale"][column]
            growth = growth + params[position] * move
            gradient[position] -= _row_sums(density * t, move)
        if shift.shape[1] == 1 and not layout.scale:
            result[0] = shift[:, 0] * pull.sum(axis=1)
            gradient += layout.to_reported(unit()) * shift[:, 0]
            continue
        rate = precision * shift - t * growth
        result[0] = (density * rate).sum(axis=1)
        gradient += layout.to_reported(predictor.gradient_by_cut(bend * rate - density * growth))
        gradient[scale_rows] -= predictor.scale @ (pull * shift).T
    return results


def _row_sums(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return values.sum(axis=1) * factors if len(factors) == 1 else values @ factors


def marginal_effects(
    averager: Averager, observed: Scenario, dummy: bool
) -> Iterator[tuple[str, bool, np.ndarray]]:
    """Yield each effect's name, whether it is a discrete change, and its quantity.

    `observed` has the training rows, which say what values each variable takes.
    """
    scenario, layout = averager.scenario, averager.curves.layout
    used = {"exog": layout.columns, "scale": layout.scale}
    factors = {
        name: design.factors[name]
        for role, design in scenario.designs.items()
        for column in used[role]
        for name, _ in design.recipes[column]
    }
    for factor in factors.values():
        factor.require_rowwise()
    smooth = {v for f in factors.values() if f.categories is None for v in f.expression.variables}
    variables = dict.fromkeys(v for f in factors.values() for v in f.expression.variables)
    columns = {name: observed.variables[name] for name in variables}
    discrete = {name for name, column in columns.items() if _is_discrete(column, dummy)}
    continuous = [name for name in variables if name in smooth - discrete]
    derivatives = [scenario.derivatives(name, observed.variables[name]) for name in continuous]
    slopes = dict(zip(continuous, averager.slopes(derivatives), strict=True))
    for name in variables:
        if name in discrete:
            yield from _differences(averager, scenario.contrasts(name, columns[name]))
        elif name in slopes:
            yield name, False, slopes[name]
    for factor in factors.values():
        if factor.categories is not None and not discrete.issuperset(factor.expression.variables):
            yield from _differences(averager, scenario.factor_contrasts(factor))


def _is_discrete(column: Column, dummy: bool) -> bool:
    return isinstance(column, Labels) or (dummy and bool(np.isin(column, (0, 1)).all()))


def _differences(
    averager: Averager, contrasts: Iterator[tuple[str, Changes]]
) -> Iterator[tuple[str, bool, np.ndarray]]:
    base = averager.cumulative(next(contrasts)[1])
    for name, changes in contrasts:
        yield name, True, averager.cumulative(changes) - base


def by_level(quantity: np.ndarray, total: float) -> np.ndarray:
    """Difference a quantity across cuts. `total` is its figure for all the levels together."""
    top = np.zeros((len(quantity), 1))
    top[0] = total
    return np.diff(quantity, axis=1, prepend=0, append=top)
