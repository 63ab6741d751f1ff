"""Which effect each of the caller's variables has: a derivative, a finite change, or none."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ordstat.data.columns import Column, Labels
from ordstat.data.factor import Factor
from ordstat.exceptions import NotAvailableError
from ordstat.inference.estimand import Estimand
from ordstat.margins.averages import Averager
from ordstat.margins.estimability import Changes
from ordstat.margins.scenarios import Scenario
from ordstat.margins.smoothness import has_infinite_derivative, has_jump

_REMEDY = "Compare chosen values of it with average_prediction"


class Effect(NamedTuple):
    """An effect on the cumulative probabilities, or the reason why it is not estimable."""

    name: str
    figures: Estimand | str
    is_change: bool = False


def marginal_effects(averager: Averager, observed: Scenario, dummy: bool) -> Iterator[Effect]:
    """Yield each variable's effects, and then those of the categories that the formula derives.

    `observed` has the training rows, which say what values each variable takes.
    """
    scenario, estimability = averager.scenario, averager.curves.estimability
    factors = {
        name: design.factors[name]
        for role, design in scenario.designs.items()
        for column in estimability.used_columns(role)
        for name, _ in design.recipes[column]
    }
    for factor in factors.values():
        factor.require_rowwise()
    # A column with an infinite slope has no derivative, but does have a change from 0 to 1.
    at_an_end = {
        variable
        for category in estimability.end_categories
        for column in category.columns
        for name, _ in scenario.designs["exog"].recipes[column]
        for variable in factors[name].expression.variables
    }
    variables = dict.fromkeys(v for f in factors.values() for v in f.expression.variables)
    discrete = {
        v for v in variables if _is_discrete(observed.variables[v], dummy or v in at_an_end)
    }
    derived = [f for f in factors.values() if not discrete.issuperset(f.expression.variables)]
    numeric = [factor for factor in derived if factor.categories is None]
    jumps = {factor.name: _jumping_variables(factor, observed, discrete) for factor in numeric}
    # A factor that only steps from one value to another is a category in all but its type.
    steps = {f.name: np.unique(observed.values_of(f)) for f in numeric if jumps[f.name]}
    steps = {name: v for name, v in steps.items() if len(v) == 2 and factors[name].width == 1}
    smooth = [factor for factor in numeric if factor.name not in steps]

    derivatives: dict[str, Changes | str] = {}
    for name in variables.keys() - discrete:
        if using := [factor for factor in smooth if name in factor.expression.variables]:
            derivatives[name] = _column_derivatives(name, using, jumps, averager, observed)
    effects = _derivatives(averager, derivatives)
    new_bases = {each.term: each.new_base for each in estimability.end_categories if each.new_base}
    for name in variables:
        if name in discrete:
            contrasts = scenario.contrasts(name, observed.variables[name], new_bases)
            yield from _changes(averager, contrasts)
        elif name in effects:
            yield Effect(name, effects[name])
    for factor in derived:
        if factor.categories is not None or factor.name in steps:
            yield from _changes(averager, scenario.factor_contrasts(factor, steps.get(factor.name)))


def _is_discrete(column: Column, dummy: bool) -> bool:
    if isinstance(column, Labels):
        return True
    return dummy and bool(((column == 0) | (column == 1) | np.isnan(column)).all())


def _jumping_variables(factor: Factor, observed: Scenario, discrete: set[str]) -> set[str]:
    names = set() if factor.expression.is_column else set(factor.expression.variables) - discrete
    return {name for name in names if has_jump(factor, name, observed.variables)}


def _column_derivatives(
    name: str,
    factors: list[Factor],
    jumps: dict[str, set[str]],
    averager: Averager,
    observed: Scenario,
) -> Changes | str:
    """Return the derivatives of the columns in a variable, or why it has no effect of that kind."""
    scenario, values = averager.scenario, np.asarray(observed.variables[name])
    for factor in factors:
        if name in jumps[factor.name]:
            return f"{factor.name} moves in steps, so it has no derivative. {_REMEDY}"
        if not factor.expression.is_column and has_infinite_derivative(
            factor, name, scenario.variables, values
        ):
            return f"{factor.name} has an infinite derivative in some rows. {_REMEDY}"
    moves = scenario.derivatives(name, values, factors)
    if not all(np.isfinite(move).all() for each in moves.values() for move in each.values()):
        return f"its terms have no derivative in some rows. {_REMEDY}"
    if not averager.curves.estimability.has_derivative(scenario.block, moves):
        return "it is collinear with other columns, so it cannot change while they stay the same"
    return moves


def _derivatives(averager: Averager, variables: dict[str, Changes | str]) -> dict:
    """Compute, in one pass, the derivatives that exist."""
    moves = {name: each for name, each in variables.items() if not isinstance(each, str)}
    try:
        figures = averager.derivatives(list(moves.values()))
    except NotAvailableError as error:
        return variables | dict.fromkeys(moves, str(error))
    return variables | {name: figures[number] for number, name in enumerate(moves)}


def _changes(averager: Averager, contrasts: Iterator[tuple[str, Changes]]) -> Iterator[Effect]:
    def cumulative(changes: Changes) -> Estimand | str:
        try:
            return averager.cumulative(changes)
        except NotAvailableError as error:
            return str(error)

    base = cumulative(next(contrasts)[1])
    for name, changes in contrasts:
        if isinstance(base, str):
            yield Effect(name, base, is_change=True)
        else:
            other = cumulative(changes)
            yield Effect(name, other if isinstance(other, str) else other - base, is_change=True)
