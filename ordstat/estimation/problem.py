"""A problem: what is minimised, over which rows, and under which constraints."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ordstat.data.design import Design
from ordstat.estimation.cells import Cells, all_cells, cells_with_dummies
from ordstat.estimation.column_moments import DataMoments, robust_moments
from ordstat.estimation.matrix_free import implicit_columns
from ordstat.estimation.specification import Names, Specification
from ordstat.estimation.split_moments import SplitMoments
from ordstat.limits import refuse_too_many
from ordstat.objective.blocks import Blocks, MemoryBlocks
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.function import Objective, RowLoss
from ordstat.objective.layout import Layout
from ordstat.objective.parameter_map import ParameterMap
from ordstat.objective.subspace import Subspace


@dataclass(frozen=True, eq=False)
class Problem:
    """A specification with its rows.

    `counts` has the total weight of each level, and `weight_unit` is the mean sampling weight.
    """

    spec: Specification
    blocks: Blocks
    counts: np.ndarray
    moments: DataMoments
    names: Names
    weight_unit: float = 1.0
    design: Design | None = None

    @cached_property
    def cells(self) -> list[Cells]:
        """The categories that have parameters.

        Under a penalty there can be a million dummies, so only terms and spared dummies count.
        """
        if self.design is None:
            return []
        if not (penalty := self.spec.penalty):
            return all_cells(self.design, self.moments.exog)
        spared = penalty.spared(self.spec.layout.columns)
        return cells_with_dummies(self.design, self.moments.exog, spared)

    @cached_property
    def _implicit(self) -> np.ndarray | None:
        if not isinstance(self.blocks, MemoryBlocks):
            return None
        return implicit_columns(self.spec, self.blocks.whole.exog)

    @property
    def is_matrix_free(self) -> bool:
        """Whether Newton's steps are found by conjugate gradients, with no Gram matrix."""
        return self._implicit is not None

    @cached_property
    def coordinates(self) -> Coordinates:
        """Coordinates in which the problem is well conditioned."""
        spec, layout, moments = self.spec, self.spec.layout, self.moments
        location = scale = is_sparse = None
        columns = layout.freed + layout.shared
        if isinstance(moments.exog, SplitMoments):
            is_sparse = moments.exog.is_sparse[layout.selectors[0]]
            columns = layout.freed + tuple(compress(layout.shared, ~is_sparse))
        implicit = self._implicit
        if implicit is not None and (is_sparse is None or not np.array_equal(implicit, is_sparse)):
            is_sparse, columns = implicit, ()
        # Equalities mix the coefficients, which then need a common unit.
        if columns and (spec.has_equalities or not moments.exog.is_well_conditioned):
            location = moments.exog.whitening(columns, spec.penalty.ridge(columns))
        if moments.scale is not None and layout.scale:
            scale = moments.scale.whitening(layout.scale)
            if self.has_fixed_unit:  # The scale's origin is then part of the model.
                scale = scale._replace(centre=0 * scale.centre)
        if spec.has_equalities:
            return Coordinates(layout, location, scale, is_sparse=is_sparse).within(self.subspace)
        free = ParameterMap.of_structure(layout, spec.structure)
        return Coordinates(layout, location, scale, free, is_sparse, None, self.is_matrix_free)

    @property
    def has_fixed_unit(self) -> bool:
        """Whether a penalty, an offset or a constraint sets the unit of the cut predictor."""
        spec = self.spec
        is_constrained = spec.constraints is not None and spec.constraints.fixes_unit
        return bool(spec.penalty) or self.moments.offset_mean is not None or is_constrained

    @property
    def units(self) -> np.ndarray:
        """About how far a unit of each reported parameter spreads the cut predictors."""
        return self._by_parameter(self.moments.exog.spread)

    def _by_parameter(self, sizes: np.ndarray) -> np.ndarray:
        layout, moments = self.spec.layout, self.moments
        units = np.ones(layout.size)
        for column, positions in layout.slope_positions.items():
            units[positions] = sizes[column] or 1
        if moments.scale is not None:
            units[layout.blocks.scale] = moments.scale.spread[list(layout.scale)]
        return units

    @cached_property
    def subspace(self) -> Subspace:
        """The allowed parameters, in a basis that suits the columns' units and origins."""
        exog = self.moments.exog
        return self.spec.allowed(self._by_parameter(np.hypot(exog.mean, exog.spread)))

    @cached_property
    def objective(self) -> Objective:
        """The function to minimise."""
        row_loss = RowLoss(self.spec.family, self.coordinates)
        return Objective(row_loss, self.blocks.distinct, self.spec.penalty)

    @cached_property
    def robust_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """A centre and a spread for each dense column that far rows do not move."""
        return robust_moments(self.blocks)

    @property
    def mean_weight(self) -> float:
        """The average row's weight, which sets the unit of the objective."""
        return self.moments.exog.total / self.blocks.n_rows

    def changed(self, **changes: Any) -> "Problem":
        """Return the problem with another specification."""
        return replace(self, spec=replace(self.spec, **changes))

    def freeing(self, columns: Iterable[int]) -> "Problem":
        """Return the problem in which exactly these columns are freed, and none may cross."""
        layout = self.spec.layout.freeing(columns)
        purpose = f"Freeing {len(layout.freed):,} column(s)"
        refuse_too_many(self.dense_size(layout), purpose, layout.n_cuts)
        return self.changed(layout=layout, allow_crossing=False)

    def dense_size(self, layout: Layout) -> int:
        """Count a layout's parameters, apart from those that the Hessian has on a diagonal."""
        return layout.size - int(self.moments.exog.is_exclusive[layout.selectors[0]].sum())

    @cached_property
    def shared_long_terms(self) -> list[str]:
        """The terms with many categories that stay shared in tests of equal slopes."""
        if self.design is None or not self.design.long_terms:
            return []
        freed = {self.names.terms[column] for column in self.spec.layout.freed}
        return sorted(self.design.long_terms - freed)

    @cached_property
    def tested_columns(self) -> list[int]:
        """The columns of all the other terms."""
        left_out, terms = set(self.shared_long_terms), self.names.terms
        return [column for column in self.spec.layout.columns if terms[column] not in left_out]
