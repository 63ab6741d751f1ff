"""Marginal effects and average predictions, by the caller's own variables."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import is_missing, label_text
from ordstat.data.table import Table
from ordstat.distribution.grid import level_index
from ordstat.estimation.problem import refuse_too_many
from ordstat.inference.effects import Averager, by_level, marginal_effects
from ordstat.inference.hypotheses import z_table
from ordstat.inference.scenarios import Scenario
from ordstat.linear.definition import Definition
from ordstat.linear.estimates import Estimates
from ordstat.linear.predictions import Prediction, read_rows, with_errors
from ordstat.linear.specify import training_block
from ordstat.options import choose, listing
from ordstat.report import Summary, coefficient_table
from ordstat.threads import serial_blas

_CROSSING = "The fit's curves cross. These figures follow them as they are, without repair."


@dataclass(frozen=True, repr=False)
class MarginalEffects:
    """Effects on the probability of each level.

    Attributes
    ----------
    margeff, margeff_se : DataFrame
        A row for each variable, or each category but the base, and a column for each level.
    """

    margeff: pd.DataFrame
    margeff_se: pd.DataFrame
    _title: str
    _notes: list[str]

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided normal p-values, in the shape of `margeff`."""
        return self._shaped(self.summary_frame()["pvalue"])

    def conf_int(self, alpha: float = 0.05) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the lower and the upper limits, each in the shape of `margeff`."""
        table = self.summary_frame(alpha)
        return self._shaped(table["ci_lower"]), self._shaped(table["ci_upper"])

    def _shaped(self, values: pd.Series) -> pd.DataFrame:
        return pd.DataFrame(values.to_numpy().reshape(self.margeff.shape), *self.margeff.axes)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row for each variable and level, with its test and interval."""
        keys = [self.margeff.index, self.margeff.columns]
        index = pd.MultiIndex.from_product(keys, names=["variable", "level"])
        return z_table(np.ravel(self.margeff), np.ravel(self.margeff_se), index, alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return a table for each level, as text, HTML, LaTeX or CSV."""
        tables = []
        for (level, effects), (_, errors) in zip(
            self.margeff.items(), self.margeff_se.items(), strict=True
        ):
            frame = z_table(effects.to_numpy(), errors.to_numpy(), effects.index, alpha)
            tables.append(coefficient_table(f"Level {label_text(level)}", frame, alpha, "dy/dx"))
        return Summary(self._title, tables, self._notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def observed(definition: Definition, purpose: str) -> Scenario:
    """Return the training rows as a scenario."""
    definition.require_likelihood(purpose)
    refuse_too_many(definition.layout.size, purpose, definition.layout.n_cuts)
    sample = definition.sample
    return Scenario(sample.designs, sample.variables(purpose), training_block(sample, purpose))


def _given_rows(definition: Definition, rows: Any) -> Scenario:
    designs, table = definition.sample.designs, Table(rows, "at")
    variables = {
        name: design.read_variable(name, table[name])
        for design in designs.values()
        for name in design.variables
    }
    if incomplete := [name for name, column in variables.items() if is_missing(column).any()]:
        raise ValueError(f"at has missing values in {listing(incomplete)}.")
    return Scenario(designs, variables, read_rows(definition, rows)[0])


@serial_blas()
def get_margeff(
    definition: Definition, estimates: Estimates, at: Any, atexog: Mapping | None, dummy: bool
) -> MarginalEffects:
    """Return the effects over the rows that `at` describes, with `atexog` held fixed."""
    training = scenario = observed(definition, "get_margeff")
    fixed = {**(at if isinstance(at, Mapping) else {}), **(atexog or {})}
    if several := [name for name, value in fixed.items() if np.size(value) != 1]:
        raise ValueError(f"Give one value for {listing(several)}, or pass the rows as a DataFrame.")
    title, at_means = "Average marginal effects", False
    if hasattr(at, "columns"):
        scenario, title = _given_rows(definition, at), f"{title} over the given rows"
    elif not isinstance(at, Mapping) and choose("at", at, ("overall", "mean")) == "mean":
        scenario, title, at_means = scenario.at_means(fixed), "Marginal effects at the means", True
    scenario = scenario.setting({n: scenario.read(n, np.ravel(v)) for n, v in fixed.items()})
    averager = Averager(definition.curves(estimates.params), scenario, at_means)
    names, changes, effects, errors = [], [], [], []
    for name, is_discrete, quantity in marginal_effects(averager, training, dummy):
        quantity = by_level(quantity, 0.0)
        names.append(name)
        changes += [name] if is_discrete else []
        effects.append(quantity[0])
        errors.append(estimates.covariance.errors(quantity[1:].T))
    levels = definition.levels
    frames = [
        pd.DataFrame(
            levels.widen(np.reshape(values, (-1, len(levels.fitted)))),
            names,
            level_index(levels.labels),
        )
        for values in (effects, errors)
    ]
    held = ", ".join(f"{name} = {label_text(value)}" for name, value in fixed.items())
    notes = [f"Held fixed: {held}."] if fixed else []
    notes += [f"Changes from the base category: {listing(changes, show=str)}."] if changes else []
    notes += [_CROSSING] if estimates.crossing_rate else []
    return MarginalEffects(frames[0], frames[1], title, notes)


@serial_blas()
def average_prediction(
    definition: Definition, estimates: Estimates, at: Any, which: str
) -> Prediction:
    """Return the probabilities averaged over the training rows, at each combination of `at`."""
    scenario = observed(definition, "average_prediction")
    if not isinstance(at, Mapping):
        at = {name: scenario.categories(name) for name in ([at] if isinstance(at, str) else at)}
    values = {name: list(each) if np.ndim(each) else [each] for name, each in at.items()}
    averager = Averager(definition.curves(estimates.params), scenario)
    table, errors = [], []
    for chosen in itertools.product(*values.values()):
        setting = {n: scenario.read(n, [value]) for n, value in zip(values, chosen, strict=True)}
        cumulative = averager.cumulative(scenario.changes(setting))
        levels = by_level(cumulative, 1.0)
        table.append(np.maximum(levels[0], 0) / np.maximum(levels[0], 0).sum())
        gradient = levels[1:] if which == "prob" else np.pad(cumulative[1:], ((0, 0), (0, 1)))
        errors.append(estimates.covariance.errors(gradient.T))
    index = pd.Index(["average"])
    if values:
        index = pd.MultiIndex.from_product(list(values.values()), names=list(values))
        index = index.get_level_values(0) if len(values) == 1 else index
    return with_errors(definition, np.array(table), np.array(errors), which, index)
