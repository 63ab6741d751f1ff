"""The figures that plots of a linear fit need beyond those that its results report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ordstat.data.columns import Labels
from ordstat.estimation.fitting import solve
from ordstat.inference.curves import crosses
from ordstat.inference.effects import Averager
from ordstat.linear.marginal import observed
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.linear.specify import training_block
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.options import listing, suggestion


def require_results(result: Any) -> None:
    """Raise unless `result` is a fit of the linear model."""
    if not isinstance(result, GeneralizedOrdinalResults):
        raise TypeError(
            "This plot needs the results of GeneralizedOrdinalModel, as its fit() returns them, "
            f"not {type(result).__name__}."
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


def shared_slopes(result: GeneralizedOrdinalResults) -> dict[str, float]:
    """Refit the model with no column freed, and return each column's slope."""
    definition = result._definition
    problem = definition.problem("The shared slope, which shared=False leaves out,")
    layout = definition.layout.freeing(())
    slopes = solve(problem.changed(layout=layout)).params
    return {definition.names.columns[c]: slopes[j] for j, c in enumerate(layout.shared)}


def training_weights(result: GeneralizedOrdinalResults, purpose: str) -> np.ndarray | None:
    """Return the training rows' weights, if they have any."""
    return training_block(result._definition.sample, purpose).weights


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
        result: GeneralizedOrdinalResults,
        variable: str,
        values: Any,
        at: Mapping[str, Any] | None,
        n_points: int,
    ) -> None:
        require_results(result)
        self._rows = observed(result._definition, "A plot of probabilities")
        self._curves = result._definition.curves(result._estimates.params)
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
            distinct = np.unique(column)
            if len(distinct) > n_points:
                distinct = np.linspace(distinct[0], distinct[-1], n_points)
            self.values = distinct.tolist()

    @property
    def positions(self) -> np.ndarray:
        """Where the values stand on the x axis."""
        return np.array(range(len(self.values)) if self.is_categorical else self.values, float)

    def cumulative_at_means(self) -> np.ndarray:
        """Return each cut's curve as a row, without the repair that predictions get."""
        rows = self._rows.at_means({**self.at, self._variable: None})
        rows = rows.setting({name: rows.read(name, [value]) for name, value in self.at.items()})
        averager = Averager(self._curves, rows, at_means=True)
        settings = ({self._variable: rows.read(self._variable, [value])} for value in self.values)
        return np.column_stack([averager.cumulative(rows.changes(each))[0] for each in settings])

    def crossing_rows(self) -> np.ndarray:
        """Return the distinct positions of the training rows whose own curves cross."""

        def is_crossing(block: Block) -> np.ndarray:
            return crosses(self._curves.predictor(block).t)

        column = self._column[
            MemoryBlocks(self._rows.block).collect(is_crossing, self._curves.layout.n_cuts)
        ]
        if isinstance(column, Labels):
            crossing = column.without_unused().labels
            return self.positions[[value in crossing for value in self.values]]
        return np.unique(column[(column >= self.values[0]) & (column <= self.values[-1])])
