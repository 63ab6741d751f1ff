"""A figure for each category of a long term, without a Jacobian of categories by categories.

With every row put in one category, a figure depends on that category's slope and on no other's.
So two rows of a Jacobian can stand for all the term's slopes: one for the first category in a list,
against which effects are taken, and one for each figure's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ordstat.data.columns import Column
from ordstat.inference.estimand import Estimand
from ordstat.limits import MANY_CATEGORIES
from ordstat.linalg.columns import SplitColumns
from ordstat.margins.curves import Curves
from ordstat.margins.scenarios import Scenario


@dataclass(frozen=True, eq=False)
class Compression:
    """`is_own` marks the term's parameters, and `places` has each listed category's among them.

    A category without a slope has the place -1.
    """

    is_own: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, curves: Curves, scenario: Scenario, values: Mapping[str, Column]) -> Self | None:
        """Return it, if a long list of values sets the largest term and only shifts the rows."""
        design = scenario.designs["exog"]
        if max(map(len, values.values()), default=0) < MANY_CATEGORIES or not design.dummy_sets:
            return None
        name, others, columns = design.dummy_sets[0]
        factor = design.factors[name]
        if others or not values.keys() >= set(factor.expression.variables):
            return None
        if (
            curves.has_many_cuts
            or len(curves.fixed_params())
            or scenario.own_columns(values) is None
        ):
            return None
        shared = curves.shared_slopes()[0]
        is_own = np.isin(shared, columns)
        places = np.full(len(design.names) + 1, -1)
        places[shared[is_own]] = np.arange(is_own.sum())
        if len(np.setdiff1d(np.intersect1d(columns, curves.estimability.fitted_columns), shared)):
            return None  # Some are freed.
        is_own = np.pad(is_own, (0, curves.n_params - len(shared)))
        return cls(is_own, places[columns[factor.evaluate(values)]])

    @property
    def size(self) -> int:
        """The rows of a compressed Jacobian."""
        return 2 + int(np.sum(~self.is_own))

    def compress(self, sums: Estimand) -> Estimand:
        """Put the term's one gradient that is not zero in the second row."""
        own = sums.jacobian[self.is_own].sum(axis=0, keepdims=True)
        return Estimand(sums.value, np.concatenate([0 * own, own, sums.jacobian[~self.is_own]]))

    def expand(self, figures: Estimand, listed: np.ndarray) -> SplitColumns:
        """Return the whole Jacobian, flattened, given where each row's category is in the list."""
        jacobian = figures.jacobian.reshape(self.size, -1)
        own = self.places[listed].repeat(jacobian.shape[1] // len(listed))
        places = np.array([np.full(len(own), self.places[0]), own])
        exists = (places >= 0) & (jacobian[:2] != 0)
        entries = jacobian[:2][exists], (places[exists], exists.nonzero()[1])
        part = sparse.csc_array(entries, (np.count_nonzero(self.is_own), len(own)))
        return SplitColumns(jacobian[2:], part, self.is_own, np.zeros(len(self.is_own), bool))
