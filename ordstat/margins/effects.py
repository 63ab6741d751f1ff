"""Which effect each of the caller's variables has: a derivative, a finite change, or none."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ordstat.data.columns import Column, Labels, label_key, label_text
from ordstat.data.factor import Factor
from ordstat.margins.averages import Averager, Sums
from ordstat.margins.estimability import Changes, Estimability
from ordstat.margins.scenarios import Scenario, each_change, is_dummy
from ordstat.margins.smoothness import has_infinite_derivative, has_jump
from ordstat.options import listing, suggestion

_REMEDY = "Compare chosen values of it with change= or average_prediction"


class Effect(NamedTuple):
    """A row of the table: one of a plan's sums, less its `base` unless it is a derivative."""

    name: str
    variables: tuple[str, ...]
    item: int
    base: int | None = None


class Derivative(NamedTuple):
    """The numeric factors through which a variable acts, and the values that it takes."""

    name: str
    factors: list[Factor]
    observed: np.ndarray
    refusal: str | None


@dataclass
class EffectPlan:
    """The sums that some effects take. It can go to wherever the rows are.

    The sums are the `derivatives`, times the variable if `is_relative`, and then those that each
    of the `settings` gives. `listed` has, for each categorical variable, the number of its setting,
    the position of its first sum, and its values.
    """

    is_relative: bool = False
    derivatives: list[Derivative] = field(default_factory=list)
    settings: list[Callable[[Averager], Sums]] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    size: int = 0
    categories: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    listed: dict[str, tuple[int, int, dict[str, Column]]] = field(default_factory=dict)
    _as_observed: int | None = None

    def add(self, count: int, setting: Callable[[Averager], Sums]) -> int:
        """Ask for some more sums, and return the position of the first."""
        self.settings.append(setting)
        self.size += count
        return self.size - count

    def as_observed(self) -> int:
        """Return the position of the sum in which nothing is changed."""
        if self._as_observed is None:
            self._as_observed = self.add(1, lambda averager: averager.changed({}))
        return self._as_observed

    def split(self, name: str) -> tuple["EffectPlan", "EffectPlan"]:
        """Return a plan for a categorical variable's effects alone, and one for all the others."""
        number, start, values = self.listed[name]
        count = len(values[name])

        def moved(item: int | None) -> Any:
            return item if item is None or item < start else item - count

        is_own = [start <= each.item < start + count for each in self.effects]
        own = [e._replace(item=e.item - start, base=0) for e in compress(self.effects, is_own)]
        others = [
            each._replace(item=moved(each.item), base=moved(each.base))
            for each in compress(self.effects, np.logical_not(is_own))
        ]
        settings = self.settings[:number] + self.settings[number + 1 :]
        return (
            EffectPlan(settings=[self.settings[number]], effects=own, size=count),
            replace(
                self,
                settings=settings,
                effects=others,
                size=self.size - count,
                _as_observed=moved(self._as_observed),
            ),
        )

    def sums(self, averager: Averager) -> Sums:
        """Compute all the sums; the derivatives in one pass."""
        parts = [averager.refused([])] if not self.size else []
        if self.derivatives:
            found = [self._moves(each, averager) for each in self.derivatives]
            exists = np.array([not isinstance(each, str) for each in found])
            sums = [averager.refused(each for each in found if isinstance(each, str))]
            if exists.any():
                pairs = (each for each in found if not isinstance(each, str))
                sums.append(averager.derivatives(*map(list, zip(*pairs, strict=True))))
            parts.append(Sums.join(sums).take(np.argsort(np.argsort(exists, kind="stable"))))
        return Sums.join(parts + [setting(averager) for setting in self.settings])

    def _moves(self, variable: Derivative, averager: Averager) -> tuple[Changes, float] | str:
        """Return the columns' derivatives and a small step, or why there is no such effect."""
        (name, factors, observed, refusal), scenario = variable, averager.scenario
        if refusal:
            return refusal
        for factor in factors:
            if not factor.expression.is_column and has_infinite_derivative(
                factor, name, scenario.variables, observed
            ):
                return f"{factor.name} has an infinite derivative in some rows. {_REMEDY}"
        moves = scenario.derivatives(name, observed, factors)
        if not _are_finite(moves):
            return f"its terms have no derivative in some rows. {_REMEDY}"
        if not averager.measure.curves.estimability.has_derivative(scenario.block, moves):
            return (
                "it is collinear with other columns, so it cannot change while they stay the same"
            )
        few = observed[:: 1 + len(observed) // 200]
        low, high = np.fmin.reduce(few), np.fmax.reduce(few)
        step = 2e-5 * (high - low if high > low else 1.0)
        if not self.is_relative:
            return moves, step
        values = np.nan_to_num(np.asarray(scenario.variables[name]))
        return each_change(values.__mul__, moves), step / (max(high, -low) or 1.0)


def plan_effects(
    observed: Scenario,
    estimability: Estimability,
    standard_deviation: Callable[[str], float],
    wanted: Any = None,
    change: Any = None,
    dummy: bool = False,
    is_relative: bool = False,
) -> EffectPlan:
    """Plan each variable's effects, and then those of the categories that the formula derives.

    `observed` has training rows, which say what values each variable takes.
    """
    factors = {
        name: design.factors[name]
        for role, design in observed.designs.items()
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
        for name, _ in observed.designs["exog"].recipes[column]
        for variable in factors[name].expression.variables
    }
    using: dict[str, list[Factor]] = {}
    for factor in factors.values():
        for name in factor.expression.variables:
            using.setdefault(name, []).append(factor)
    if wanted is None and isinstance(change, Mapping):
        wanted = list(change)
    chosen = list(using) if wanted is None else _read_variables(wanted, using, factors)
    discrete = {v for v in using if _is_discrete(observed.variables[v], dummy or v in at_an_end)}
    changes = _read_changes(change, chosen, discrete)
    smooth = {name for name in chosen if name not in discrete and name not in changes}
    derived = [f for f in factors.values() if not smooth.isdisjoint(f.expression.variables)]
    numeric = [factor for factor in derived if factor.categories is None]
    jumps = {factor.name: _jumping_variables(factor, observed, discrete) for factor in numeric}
    # A factor that only steps from one value to another is a category in all but its type.
    steps = {f.name: np.unique(observed.values_of(f)) for f in numeric if jumps[f.name]}
    steps = {name: v for name, v in steps.items() if len(v) == 2 and factors[name].width == 1}

    plan, items = EffectPlan(is_relative), {}
    for name in filter(smooth.__contains__, chosen):
        if through := [f for f in using[name] if f.name in jumps and f.name not in steps]:
            jumping = next((f.name for f in through if name in jumps[f.name]), None)
            refusal = jumping and f"{jumping} moves in steps, so it has no derivative. {_REMEDY}"
            values = np.asarray(observed.variables[name])
            plan.derivatives.append(Derivative(name, through, values, refusal))
            items[name], plan.size = plan.size, plan.size + 1
    new_bases = {each.term: each.new_base for each in estimability.end_categories if each.new_base}
    for name in chosen:
        if name in changes:
            _plan_change(plan, observed, name, changes[name], standard_deviation)
        elif name in discrete:
            _plan_categories(plan, observed, name, new_bases)
        elif name in items:
            plan.effects.append(Effect(name, (name,), items[name]))
    for factor in derived:
        if factor.categories is not None or factor.name in steps:
            _plan_factor(plan, factor, steps.get(factor.name))
    if wanted is not None:
        plan.effects = _keep_wanted(plan.effects, _as_list(wanted))
    if is_relative and plan.changes:
        raise ValueError('A finite change goes with method="dydx" or "eydx".')
    return plan


def _as_list(wanted: Any) -> list[str]:
    return [str(each).strip() for each in (wanted if np.ndim(wanted) else [wanted])]


def _read_variables(wanted: Any, known: Mapping, factors: Mapping[str, Factor]) -> list[str]:
    """Return the variables behind some names, each of a variable, a factor or one category."""
    chosen: list[str] = []
    for name in _as_list(wanted):
        owner = name if name in known or name in factors else name.rpartition("[")[0]
        if owner not in known and owner not in factors:
            raise ValueError(
                f"variables has {name!r}, but the model's are {listing(list(known))}."
                + suggestion(name, known)
            )
        chosen += [owner] if owner in known else factors[owner].expression.variables
    if not chosen:
        raise ValueError(f"variables is empty. Choose among {listing(list(known))}.")
    return list(dict.fromkeys(chosen))


def _keep_wanted(effects: list[Effect], wanted: list[str]) -> list[Effect]:
    kept: dict[str, Effect] = {}
    for name in wanted:
        found = [
            e for e in effects if name in (e.name, *e.variables) or e.name.startswith(f"{name}[")
        ]
        if not found:
            names = [each.name for each in effects]
            raise ValueError(f"variables has {name!r}, but the effects are {listing(names)}.")
        kept |= {each.name: each for each in found}
    return list(kept.values())


def _read_changes(change: Any, chosen: list[str], discrete: set[str]) -> dict[str, Any]:
    """Return the finite change of each variable that has one."""
    if change is None:
        return {}
    if isinstance(change, Mapping):
        if unknown := [name for name in change if name not in chosen]:
            raise ValueError(f"change has {listing(unknown)}; the variables are {listing(chosen)}.")
        return dict(change)
    if len(chosen) == 1 and np.ndim(change):
        return {chosen[0]: change}
    return {name: change for name in chosen if name not in discrete}


def _is_discrete(column: Column, dummy: bool) -> bool:
    if isinstance(column, Labels):
        return True
    return dummy and is_dummy(column)


def _jumping_variables(factor: Factor, observed: Scenario, discrete: set[str]) -> set[str]:
    names = set() if factor.expression.is_column else set(factor.expression.variables) - discrete
    return {name for name in names if has_jump(factor, name, observed.variables)}


def _plan_categories(plan: EffectPlan, observed: Scenario, name: str, new_bases: Mapping) -> None:
    if isinstance(observed.variables[name], Labels):
        labels = observed.base_first(name, new_bases)
        names = [f"{name}[{label_text(label)}]" for label in labels[1:]]
    else:
        labels, names = [0.0, 1.0], [name]
    values = {name: observed.read(name, labels)}
    base = plan.add(len(labels), lambda averager: averager.at_each(values))
    plan.listed[name] = len(plan.settings) - 1, base, values
    plan.effects += [Effect(x, (name,), j, base) for j, x in enumerate(names, base + 1)]
    plan.categories += names


def _plan_factor(plan: EffectPlan, factor: Factor, values: np.ndarray | None) -> None:
    """Plan categories that the formula derives, as ``I(age > 65)``; if numeric, its `values`."""
    labels = (factor.categories or []) if values is None else values.tolist()
    codes = np.arange(len(labels)) if values is None else values

    def at_each(averager: Averager) -> Sums:
        changes = (averager.scenario.columns({factor.name: code}) for code in codes[:, None])
        return Sums.join([averager.changed(each) for each in changes])

    base, variables = plan.add(len(labels), at_each), tuple(factor.expression.variables)
    names = [f"{factor.name}[{label_text(label)}]" for label in labels[1:]]
    plan.effects += [Effect(x, variables, j, base) for j, x in enumerate(names, base + 1)]
    plan.categories += names


def _plan_change(
    plan: EffectPlan, observed: Scenario, name: str, change: Any, deviation: Callable[[str], float]
) -> None:
    if np.ndim(change) == 1 and len(change) == 2:
        values = {name: observed.read(name, list(change))}
        base = plan.add(2, lambda averager: averager.at_each(values))
        plan.effects.append(Effect(name, (name,), base + 1, base))
        plan.changes.append(f"{name} from {' to '.join(map(label_text, change))}")
        return
    if isinstance(observed.variables[name], Labels):
        raise ValueError(f"{name!r} is categorical, so its change must be a pair of categories.")
    key = label_key(change)
    step: Any = deviation(name) if isinstance(key, str) and key == "sd" else key
    if not isinstance(step, numbers.Real) or isinstance(step, bool) or not np.isfinite(float(step)):
        raise ValueError(f'change must be a number, "sd" or a pair (low, high), not {change!r}.')

    def moved(averager: Averager) -> Sums:
        scenario = averager.scenario
        try:
            with np.errstate(all="ignore"):
                changes = scenario.changes({name: np.asarray(scenario.variables[name]) + step})
        except ValueError as error:  # as a spline raises, past its outermost knots
            return averager.refused([str(error).removesuffix(".")])
        if _are_finite(changes):
            return averager.changed(changes)
        return averager.refused(["the change takes some rows to where its terms have no value"])

    base = plan.as_observed()
    plan.effects.append(Effect(name, (name,), plan.add(1, moved), base))
    plan.changes.append(f"{name} by {step:+.4g}" + " (one standard deviation)" * (key == "sd"))


def _are_finite(changes: Changes) -> bool:
    return all(np.isfinite(column).all() for each in changes.values() for column in each.values())
