"""What a model is, apart from its data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ordstat.families import Family, make_family
from ordstat.objective.layout import THRESHOLD_STRUCTURES, Layout
from ordstat.objective.penalty import Penalty
from ordstat.objective.subspace import Equalities, Subspace


@dataclass(frozen=True)
class Specification:
    """The model's options, with its columns settled.

    Attributes
    ----------
    monotone : tuple
        The columns of each ``mo()`` term.
    patterns : dict of int to ndarray
        The pattern c of a column whose slopes, while it is freed, are ``b + g * c[k]``.
    """

    layout: Layout
    link: str = "logit"
    loss: str = "cumulative_link"
    margin: str = "logistic"
    penalty: Penalty = Penalty()
    allow_crossing: bool = True
    threshold_structure: str = "flexible"
    monotone: tuple[tuple[int, ...], ...] = ()
    patterns: Mapping[int, np.ndarray] = field(default_factory=dict)
    constraints: Equalities | None = None
    bias_reduction: bool = False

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
    def has_equalities(self) -> bool:
        """Whether patterns or constraints tie the parameters, beyond any threshold structure."""
        return self.constraints is not None or any(j in self.layout.freed for j in self.patterns)

    def span(self) -> Subspace:
        """Return the parameters that have their patterns, or else the threshold structure."""
        layout, build = self.layout, THRESHOLD_STRUCTURES[self.threshold_structure]
        cuts = np.eye(layout.n_cuts) if build is None or layout.n_cuts < 3 else build(layout.n_cuts)
        freed = [_line(self.patterns[j]) if j in self.patterns else cuts for j in layout.freed]
        shared, scale = np.eye(len(layout.shared)), np.eye(len(layout.scale))
        return Subspace.spanned_by([shared, *freed, scale, cuts])

    def allowed(self, units: np.ndarray | None = None) -> Subspace:
        """Return the part of :meth:`span` that meets the constraints, as `Subspace.where` does."""
        if self.constraints is None:
            return self.span()
        rows = self.constraints.rows_for(self.layout)
        return self.span().where(rows, self.constraints.values, units)

    @cached_property
    def subspace(self) -> Subspace:
        """The allowed parameters."""
        return self.allowed()

    @property
    def fixed(self) -> np.ndarray:
        """Where the parameters stand that the constraints leave only one value."""
        if self.constraints is None:
            return np.empty(0, int)
        return np.flatnonzero(self.subspace.is_fixed)

    @property
    def n_free_cuts(self) -> int:
        """The number of parameters that the threshold structure leaves the cut points."""
        return self.layout.n_cuts if self.structure is None else self.structure.shape[1]

    @property
    def n_free(self) -> int:
        """The number of parameters estimated."""
        if self.has_equalities:
            return self.subspace.size
        return self.layout.n_common + self.n_free_cuts * (1 + len(self.layout.freed))

    @property
    def df_model(self) -> int:
        """The number of parameters estimated, apart from the cut points."""
        if self.constraints is None:
            return self.n_free - self.n_free_cuts
        effects = np.eye(self.layout.size)[self.layout.blocks.effects]
        return self.n_free - self.subspace.where(effects, effects @ self.subspace.origin).size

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


def _line(pattern: np.ndarray) -> np.ndarray:
    """Return columns that span ``b + g * pattern``, whatever the pattern's origin and unit."""
    return np.column_stack([np.ones(len(pattern)), (pattern - pattern[0]) / np.ptp(pattern)])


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
