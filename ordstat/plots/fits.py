"""The figures that plots of a fit need beyond those that its results report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordstat.covariance.base import ModelBased
from ordstat.data.columns import Labels
from ordstat.estimation.fitting import solve
from ordstat.exceptions import NotAvailableError
from ordstat.fixed_effects import FixedEffectsOrdinalResults
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.margins.averages import Averager
from ordstat.margins.measures import Cumulative
from ordstat.margins.scenarios import Scenario, apply_changes
from ordstat.mixed.definition import MixedDefinition
from ordstat.mixed.estimation import estimate
from ordstat.neural import NeuralOrdinalResults
from ordstat.objective.blocks import MemoryBlocks
from ordstat.options import listing, suggestion
from ordstat.pooling.results import PooledResults
from ordstat.pooling.rubin import mean_of
from ordstat.results.probabilities import ProbabilityResults

Likelihood = ProbabilityResults | PooledResults
Forecaster = Likelihood | NeuralOrdinalResults
_PURPOSE = "A plot of probabilities"


def single_fits(result: Any) -> list:
    """Return a pooled fit's imputations, or else the one fit."""
    return result.fits if isinstance(result, PooledResults) else [result]


def require_results(result: Any, kind: Any = Likelihood) -> None:
    """Raise unless `result` is the fit of a model that the plot is for."""
    if isinstance(single_fits(result)[0], FixedEffectsOrdinalResults):
        raise NotAvailableError("A fixed-effects fit has no probabilities or cut points to plot.")
    if not isinstance(result, kind):
        models = "GeneralizedOrdinalModel" + " or NeuralOrdinalModel" * (kind is Forecaster)
        raise TypeError(
            f"This plot needs the results of {models}, as its fit() returns them, not "
            f"{type(result).__name__}."
        )


def select(argument: str, wanted: Any, known: Sequence) -> list:
    """Return the one or several of `known` that are `wanted`."""
    chosen = list(wanted) if np.ndim(wanted) else [wanted]
    for each in chosen:
        if each not in known:
            hint = suggestion(each, known)
            raise ValueError(f"{argument} must be among {listing(known)}, not {each!r}.{hint}")
    if not chosen:
        raise ValueError(f"{argument} is empty. Choose among {listing(known)}.")
    return chosen


def shared_slopes(result: Any) -> dict[str, float]:
    """Refit the model with no column freed, and return each column's slope."""
    return mean_of(pd.Series(_shared_slopes(fit)) for fit in single_fits(result)).to_dict()


def _shared_slopes(result: GeneralizedOrdinalResults) -> dict[str, float]:
    definition = result.definition
    problem = definition.problem("The shared slope, which shared=False leaves out,")
    layout = definition.layout.freeing(())
    if isinstance(definition, MixedDefinition):
        slopes = estimate(definition.freeing((), True), ModelBased()).estimates.params
    else:
        slopes = solve(problem.changed(layout=layout)).params
    return {definition.names.columns[c]: slopes[j] for j, c in enumerate(layout.shared)}


class Sweep:
    """Values of one variable, at which to evaluate a fit.

    Attributes
    ----------
    values : list
        The caller's, or the variable's own if they are few, or else `n_points` over its range.
    is_categorical : bool
    """

    def __init__(
        self,
        result: Any,
        variable: str,
        values: Any,
        at: Mapping[str, Any] | None,
        n_points: int,
    ) -> None:
        self._result = result
        self._rows = Scenario.observed(result.training_data, _PURPOSE)
        if not self._rows.variables:
            raise ValueError("The model has no variable to plot along.")
        (self._variable,) = select("variable", [variable], list(self._rows.variables))
        self.at = dict(at or {})
        if variable in self.at or any(np.ndim(value) for value in self.at.values()):
            raise ValueError(
                f"at takes one value for each of some variables other than {variable}."
            )
        self._column = column = self._rows.variables[variable]
        self.is_categorical = isinstance(column, Labels)
        if values is not None:
            if np.ndim(values) != 1 or not len(values):
                raise ValueError(f"values must be a list of values of {variable}, not {values!r}.")
            read = self._rows.read(variable, values)
            self.values = list(values) if isinstance(read, Labels) else np.sort(read).tolist()
        elif isinstance(column, Labels):
            self.values = column.without_unused().labels
        else:
            distinct = np.unique(column[~np.isnan(column)])
            if len(distinct) > n_points:
                distinct = np.linspace(distinct[0], distinct[-1], n_points)
            self.values = distinct.tolist()

    @property
    def positions(self) -> np.ndarray:
        """Where the values stand on the x axis."""
        return np.array(range(len(self.values)) if self.is_categorical else self.values, float)

    def _with_at(self, rows: Scenario) -> tuple[Scenario, Any]:
        """Return the rows with `at` set, and lazily the columns that change at each value."""
        rows = rows.setting({name: rows.read(name, [value]) for name, value in self.at.items()})
        name = self._variable
        return rows, (rows.changes({name: rows.read(name, [value])}) for value in self.values)

    def average_probabilities(self, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the averages, with a row for each value, and their limits, which may be NaN."""
        result = self._result
        if isinstance(result, Likelihood):
            averages = result.average_prediction({self._variable: self.values, **self.at})
            lower, upper = averages.conf_int(alpha)
            return np.asarray(averages.predicted), np.asarray(lower), np.asarray(upper)
        rows, settings = self._with_at(self._rows)
        tables = (result.level_probabilities(apply_changes(rows.block, each)) for each in settings)
        middle = result.levels.widen(np.array([rows.mean(table)[:, 0] for table in tables]))
        return middle, np.nan * middle, np.nan * middle

    def cumulative_at_means(self) -> np.ndarray:
        """Return each cut's curve as a row, without the repair that predictions get."""
        return mean_of(map(self._cumulative_at_means, single_fits(self._result)))

    def _cumulative_at_means(self, fit: ProbabilityResults) -> np.ndarray:
        curves, own = fit.curves, Scenario.observed(fit.training_data, _PURPOSE)
        at_means = own.at_means(curves.estimability, {**self.at, self._variable: None})
        rows, settings = self._with_at(at_means)
        averager = Averager(Cumulative.of(curves), rows, at_means=True)
        # What is not estimable is NaN, which leaves a gap in the curves.
        return np.column_stack([averager.changed(each).totals.value[0] for each in settings])

    def crossing_rows(self) -> np.ndarray:
        """Return the distinct positions of the training rows whose own curves cross."""
        curves = self._result.curves
        column = self._column[MemoryBlocks(self._rows.block).collect(curves.crosses, curves.width)]
        if isinstance(column, Labels):
            crossing = column.without_unused().labels
            return self.positions[[value in crossing for value in self.values]]
        return np.unique(column[(column >= self.values[0]) & (column <= self.values[-1])])
