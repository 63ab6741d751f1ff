"""Marginal effects and average predictions, by the caller's own variables."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.covariance.matrix import Covariance
from ordstat.data.columns import is_missing, label_text
from ordstat.data.levels import Levels
from ordstat.data.table import Table
from ordstat.data.training import TrainingData
from ordstat.distribution.grid import level_index
from ordstat.exceptions import DataWarning, NotAvailableError, NotEstimableWarning, warn
from ordstat.inference.estimand import Estimand
from ordstat.inference.reference import Reference
from ordstat.limits import refuse_too_many
from ordstat.margins.averages import Averager, by_level
from ordstat.margins.curves import Curves
from ordstat.margins.effects import marginal_effects
from ordstat.margins.figures import JointFigures
from ordstat.margins.predictions import with_errors
from ordstat.margins.rows import read_rows, read_weights
from ordstat.margins.scenarios import Scenario
from ordstat.margins.table import MarginsTable
from ordstat.options import choose, listing
from ordstat.threads import serial_blas

MarginalEffects = MarginsTable  # as older pickles name it


@dataclass(frozen=True, eq=False)
class Margins:
    """All that the margins of any model take. `notes` go under each table."""

    training_data: TrainingData
    curves: Curves
    covariance: Covariance
    reference: Reference
    notes: list[str]

    @property
    def levels(self) -> Levels:
        """The outcome's levels."""
        assert self.training_data.levels is not None
        return self.training_data.levels

    def _observed(self, purpose: str) -> Scenario:
        refuse_too_many(len(self.covariance.root), purpose, self.curves.n_levels - 1)
        return Scenario.observed(self.training_data, purpose)

    def _given_rows(self, rows: Any, weights: Any) -> Scenario:
        data, table = self.training_data, Table(rows, "at")
        variables = {
            name: design.read_variable(name, table[name])
            for design in data.designs.values()
            for name in design.variables
        }
        block = read_rows(data, rows)[0]
        parts = block.exog, block.scale, block.offset, block.random
        if any(np.isnan(part).any() for part in parts if part is not None):
            names = [name for name, column in variables.items() if is_missing(column).any()]
            raise ValueError(f"at has missing values in {listing(names) or 'some term'}.")
        weights = read_weights(data, table, weights)
        is_weighted = any(name.endswith("_weights") for name in data.extra_names)
        if weights is None and is_weighted and table.n_rows > 1:
            warn(
                "The fit is weighted, but the given rows have no weights, so they count equally. "
                "Give them the model's weight column, or pass weights=.",
                DataWarning,
            )
        scenario = Scenario(data.designs, variables, block._replace(weights=weights))
        return scenario if weights is None else scenario.where(weights > 0)

    @serial_blas()
    def effects(
        self, at: Any, atexog: Mapping | None, dummy: bool, weights: Any
    ) -> MarginalEffects:
        """Return the effects over the rows that `at` describes, with `atexog` held fixed."""
        observed = scenario = self._observed("get_margeff")
        fixed = {**(at if isinstance(at, Mapping) else {}), **(atexog or {})}
        if several := [name for name, value in fixed.items() if np.size(value) != 1]:
            raise ValueError(
                f"Give one value for {listing(several)}, or pass the rows as a DataFrame."
            )
        title, at_means = "Average marginal effects", False
        if hasattr(at, "columns"):
            scenario, title = self._given_rows(at, weights), f"{title} over the given rows"
        elif weights is not None:
            raise ValueError("weights are those of given rows, so pass the rows as at.")
        elif not isinstance(at, Mapping) and choose("at", at, ("overall", "mean")) == "mean":
            scenario = scenario.at_means(self.curves.estimability, but=fixed)
            title, at_means = "Marginal effects at the means", True
        scenario = scenario.setting({n: scenario.read(n, np.ravel(v)) for n, v in fixed.items()})
        effects = list(marginal_effects(Averager(self.curves, scenario, at_means), observed, dummy))

        reasons: dict[str, list[str]] = {}
        found = {}
        for row, effect in enumerate(effects):
            if isinstance(effect.figures, str):
                reasons.setdefault(effect.figures, []).append(effect.name)
            else:
                found[row] = effect.figures
        values = np.full((len(effects), self.curves.n_levels), np.nan)
        jacobian = np.full((len(self.covariance.root), *values.shape), np.nan)
        if found:
            figures = by_level(Estimand.stack(list(found.values())), 0.0)
            values[list(found)], jacobian[:, list(found)] = figures.value, figures.jacobian
        figures = Estimand(values, jacobian).mapped(
            lambda v: v @ np.eye(len(self.levels))[self.levels.fitted]
        )
        names, labels = (
            pd.Index([e.name for e in effects], name="variable"),
            level_index(self.levels.labels),
        )
        held = ", ".join(f"{name} = {label_text(value)}" for name, value in fixed.items())
        notes = [f"Held fixed: {held}."] if fixed else []
        if changes := [effect.name for effect in effects if effect.is_change]:
            notes.append(f"Changes from the base category: {listing(changes, show=str)}.")
        notes += _not_estimable("The effect of", reasons) + self.notes
        return MarginsTable(
            JointFigures(figures.value.ravel(), figures.root(self.covariance), self.reference),
            names,
            labels.rename("level"),
            title,
            "dy/dx",
            notes,
        )

    @serial_blas()
    def average_prediction(self, at: Any, which: str) -> MarginsTable:
        """Return probabilities averaged over the training rows, at each combination of `at`."""
        scenario = self._observed("average_prediction")
        if not isinstance(at, Mapping):
            at = {name: scenario.categories(name) for name in ([at] if isinstance(at, str) else at)}
        values = {name: list(each) if np.ndim(each) else [each] for name, each in at.items()}
        averager, grid = Averager(self.curves, scenario), list(itertools.product(*values.values()))
        table, errors = np.full((2, len(grid), self.curves.n_levels), np.nan)
        reasons: dict[str, list[str]] = {}
        for row, point in enumerate(grid):
            chosen = dict(zip(values, point, strict=True))
            setting = {name: scenario.read(name, [value]) for name, value in chosen.items()}
            try:
                cumulative = averager.cumulative(scenario.changes(setting))
            except NotAvailableError as error:
                label = " and ".join(f"{n} = {label_text(v)}" for n, v in chosen.items())
                reasons.setdefault(str(error), []).append(label)
                continue
            shares = by_level(cumulative, 1.0)
            table[row] = shares.value.clip(0) / shares.value.clip(0).sum()
            if which == "prob":
                errors[row] = shares.errors(self.covariance)
            else:
                errors[row] = np.append(cumulative.errors(self.covariance), 0)
        index = pd.Index(["average"])
        if values:
            index = pd.MultiIndex.from_product(list(values.values()), names=list(values))
            index = index.get_level_values(0) if len(values) == 1 else index
        notes = _not_estimable("The average at", reasons) + self.notes
        return with_errors(self.levels, table, errors, which, index, self.reference, notes)


def _not_estimable(subject: str, reasons: Mapping[str, list[str]]) -> list[str]:
    """Warn once of the figures that are NaN, and return a note for each reason."""
    notes = [
        f"{subject} {listing(names, 5, str)} is not estimable: {reason}."
        for reason, names in reasons.items()
    ]
    if len(notes) > 5:
        rest = sum(map(len, list(reasons.values())[4:]))
        notes[4:] = [f"{rest:,} more are not estimable."]
    if notes:
        warn(" ".join(notes), NotEstimableWarning)
    return notes
