"""The values that the caller gives some variables."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ordstat.margins import naming
from ordstat.margins.scenarios import Scenario


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of some variables' values, with the last changing fastest."""

    values: Mapping[str, list]

    @classmethod
    def read(cls, at: Any, observed: Scenario) -> "Grid":
        """Read values by name. A name alone, or with None, stands for all its categories."""
        if not isinstance(at, Mapping):
            at = dict.fromkeys([at] if isinstance(at, str) else [] if at is None else at)
        values = {}
        for name, given in at.items():
            given = observed.categories(name) if given is None else given
            values[name] = list(dict.fromkeys(given)) if np.ndim(given) else [given]
            if not values[name]:
                raise ValueError(f"The list of values for {name!r} is empty.")
        return cls(values)

    @cached_property
    def codes(self) -> np.ndarray:
        """A row for each variable, with the position of its value at each point."""
        points = list(itertools.product(*map(range, map(len, self.values.values()))))
        return np.array(points, np.intp).T

    def columns(self, observed: Scenario) -> dict[str, Any]:
        """Return each variable's value at each point."""
        pairs = zip(self.values.items(), self.codes, strict=True)
        return {name: observed.read(name, values)[codes] for (name, values), codes in pairs}

    @property
    def dimensions(self) -> naming.Dimensions:
        """The labels of the points."""
        return naming.Dimensions(list(self.values), list(self.values.values()), self.codes)
