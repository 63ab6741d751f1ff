"""What a model is, apart from its data."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordstat.families import Family, make_family
from ordstat.objective.layout import THRESHOLD_STRUCTURES, Layout
from ordstat.objective.penalty import Penalty


@dataclass(frozen=True)
class Specification:
    """The model's options, with its columns settled. `monotone` has those of each ``mo()`` term."""

    layout: Layout
    link: str = "logit"
    loss: str = "cumulative_link"
    margin: str = "logistic"
    penalty: Penalty = Penalty()
    allow_crossing: bool = True
    threshold_structure: str = "flexible"
    monotone: tuple[tuple[int, ...], ...] = ()

    @cached_property
    def family(self) -> Family:
        """The loss."""
        return make_family(self.loss, self.link, self.margin)

    @property
    def is_convex(self) -> bool:
        """Whether every local optimum is a global one."""
        return self.family.is_convex and not self.layout.scale

    @property
    def can_cross(self) -> bool:
        """Whether some row's cut predictors could be out of order although they ought not be."""
        return self.family.can_cross and bool(self.layout.freed) and self.layout.n_cuts > 1

    @cached_property
    def structure(self) -> np.ndarray | None:
        """Orthonormal columns that span the allowed cut points, or None if all are."""
        build = THRESHOLD_STRUCTURES[self.threshold_structure]
        # Two cuts are always symmetric and equidistant.
        if build is None or self.layout.n_cuts < 3:
            return None
        return np.linalg.qr(build(self.layout.n_cuts))[0]

    @property
    def n_free_cuts(self) -> int:
        """The number of parameters that the cut points take."""
        return self.layout.n_cuts if self.structure is None else self.structure.shape[1]

    @property
    def n_free(self) -> int:
        """The number of parameters estimated."""
        return self.layout.n_common + self.n_free_cuts * (1 + len(self.layout.freed))

    @property
    def df_model(self) -> int:
        """The number of parameters estimated, apart from the cut points."""
        return self.n_free - self.n_free_cuts

    @property
    def step_positions(self) -> list[list[int]]:
        """Where the steps of each ``mo()`` term stand among the reported parameters."""
        positions = self.layout.slope_positions
        return [[int(positions[column][0]) for column in term] for term in self.monotone]

    @property
    def freeable(self) -> list[int]:
        """The columns that can be freed: all but those of ``mo()`` terms."""
        fixed = {column for term in self.monotone for column in term}
        return [column for column in self.layout.columns if column not in fixed]


@dataclass(frozen=True)
class Names:
    """What messages call the columns, their terms, the scale columns and the fitted levels."""

    columns: list[str]
    terms: list[str]
    scale: list[str]
    levels: list

    def by_term(self, columns: Iterable[int]) -> dict[str, list[int]]:
        """Group columns by their term."""
        groups: dict[str, list[int]] = {}
        for column in columns:
            groups.setdefault(self.terms[column], []).append(column)
        return groups
