"""A model's training set and specification, which the model and all its results share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.levels import Levels
from ordstat.data.training import TrainingData
from ordstat.estimation.problem import Names, Problem, Specification
from ordstat.exceptions import NotAvailableError
from ordstat.families.links import LINKS
from ordstat.inference.curves import Curves
from ordstat.linear.specify import build_problem, names_of
from ordstat.objective.layout import Layout
from ordstat.options import listing


@dataclass(eq=False)
class Definition:
    """The model without its estimates. `_problem` is rebuilt when needed after loading."""

    sample: TrainingData
    spec: Specification
    _problem: Problem | None = None

    @property
    def layout(self) -> Layout:
        """Which parameter is which."""
        return self.spec.layout

    @property
    def levels(self) -> Levels:
        """The outcome's levels."""
        assert self.sample.levels is not None
        return self.sample.levels

    @cached_property
    def names(self) -> Names:
        """What the columns are called."""
        return names_of(self.sample)

    @cached_property
    def param_names(self) -> list[str]:
        """The names of the reported parameters."""
        columns, cuts, layout = self.names.columns, self.levels.cut_names, self.layout
        return [
            *(columns[column] for column in layout.shared),
            *(f"{columns[column]}[{cut}]" for column in layout.freed for cut in cuts),
            *(f"scale[{self.names.scale[column]}]" for column in layout.scale),
            *(f"cut[{cut}]" for cut in cuts),
        ]

    def problem(self, purpose: str) -> Problem:
        """Return the problem, or say that `purpose` needs the training rows."""
        if self.sample.partitions is None:
            self.sample.require_rows(purpose)
        if self._problem is None:
            self._problem = build_problem(self.sample, self.spec)
        return self._problem

    def curves(self, params: np.ndarray) -> Curves:
        """Return the model's curves at these parameters."""
        return Curves(self.layout, LINKS[self.spec.link], params)

    def require_likelihood(self, purpose: str) -> None:
        """Raise for a threshold loss."""
        if not self.spec.is_likelihood:
            raise NotAvailableError(
                f"{purpose} needs a likelihood, and loss={self.spec.loss!r} has none: a threshold "
                'loss gives labels, not probabilities. Use loss="cumulative_link".'
            )

    def likelihood_ratio_obstacle(self) -> str | None:
        """Say why likelihood ratios are not chi-square for this model, if they aren't."""
        if "sampling_weights" in self.sample.extra_names:
            return "sampling weights, which make it a pseudo-likelihood"
        return "a penalty (alpha > 0)" if self.spec.alpha else None

    def require_likelihood_ratio(self, purpose: str) -> None:
        """Raise unless likelihood ratios are valid."""
        self.require_likelihood(purpose)
        if obstacle := self.likelihood_ratio_obstacle():
            raise NotAvailableError(f"{purpose} is not valid with {obstacle}. Use a Wald test.")

    def read_params(self, argument: str, params: Any) -> np.ndarray:
        """Return the caller's parameters as an array, matching a Series by name."""
        if isinstance(params, pd.Series) and set(params.index) == set(self.param_names):
            params = params[self.param_names]
        if hasattr(params, "columns"):
            raise TypeError(
                f"{argument} must be parameters. To predict for rows, call fit() first."
            )
        values = np.asarray(params, dtype=float)
        if values.shape != (self.layout.size,) or not np.isfinite(values).all():
            raise ValueError(
                f"{argument} must be {self.layout.size} finite numbers, in the order of "
                f"model.exog_names, but has shape {values.shape} or is not finite."
            )
        return values

    def positions(self, argument: str, wanted: Any) -> list[int]:
        """Return where some parameters stand, given by name or position; None gives all."""
        names = self.param_names
        if wanted is None:
            return list(range(len(names)))
        wanted = list(wanted) if np.ndim(wanted) else [wanted]
        if unknown := [
            each for each in wanted if each not in names and each not in range(len(names))
        ]:
            raise ValueError(
                f"{argument} has {listing(unknown)}; the parameters are {listing(names)}."
            )
        return [names.index(each) if isinstance(each, str) else int(each) for each in wanted]

    def label(self, values: np.ndarray) -> Any:
        """Index values by parameter if the input had names; either way, return a copy."""
        if not self.sample.is_labelled:
            return values.copy()
        kind = pd.Series if values.ndim == 1 else pd.DataFrame
        return kind(values, self._param_index, copy=True)

    @cached_property
    def _param_index(self) -> pd.Index:
        return pd.Index(self.param_names)

    def changed(self, **changes: Any) -> "Definition":
        """Return the definition with another specification."""
        problem = self._problem and self._problem.changed(**changes)
        return Definition(self.sample, replace(self.spec, **changes), problem)

    def without_rows(self) -> "Definition":
        """Return the definition with no training row."""
        return Definition(self.sample.without_rows(), self.spec)
