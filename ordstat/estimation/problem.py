"""A problem: what is minimised, over which rows, and under which constraints."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ordstat.estimation.column_moments import DataMoments, robust_moments, survey
from ordstat.exceptions import SizeError
from ordstat.families.links import LINKS
from ordstat.families.losses import CumulativeLink, Loss, ThresholdLoss
from ordstat.families.margins import MARGINS
from ordstat.objective.blocks import Blocks
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.function import Objective, RowLoss
from ordstat.objective.layout import THRESHOLD_STRUCTURES, Layout

LOSSES = ("cumulative_link", "all_threshold", "immediate_threshold")
MAX_DENSE_PARAMETERS = 5_000


@dataclass(frozen=True)
class Specification:
    """The model, apart from its data. `monotone` has the columns of each ``mo()`` term."""

    layout: Layout
    link: str = "logit"
    loss: str = "cumulative_link"
    margin: str = "logistic"
    alpha: float = 0.0
    allow_crossing: bool = True
    threshold_structure: str = "flexible"
    monotone: tuple[tuple[int, ...], ...] = ()

    @property
    def is_likelihood(self) -> bool:
        """Whether the loss is a log-likelihood, and so gives probabilities."""
        return self.loss == "cumulative_link"

    @property
    def is_hinge(self) -> bool:
        """Whether the loss has kinks."""
        return not self.is_likelihood and self.margin == "hinge"

    @property
    def exact_method(self) -> str:
        """The name of the solver that goes to full accuracy."""
        return "interior_point" if self.is_hinge else "newton"

    @property
    def is_convex(self) -> bool:
        """Whether every local optimum is a global one."""
        return LINKS[self.link].is_log_concave and not self.layout.scale

    @cached_property
    def loss_function(self) -> Loss:
        """The loss."""
        if self.is_likelihood:
            return CumulativeLink(LINKS[self.link])
        return ThresholdLoss(MARGINS[self.margin], adjacent=self.loss == "immediate_threshold")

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
        return [[self.layout.shared.index(column) for column in term] for term in self.monotone]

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


@dataclass(frozen=True, eq=False)
class Problem:
    """A specification with its rows. `counts` has the total weight of each level."""

    spec: Specification
    blocks: Blocks
    counts: np.ndarray
    moments: DataMoments
    names: Names

    @cached_property
    def coordinates(self) -> Coordinates:
        """Coordinates in which the problem is well conditioned."""
        spec, layout, found = self.spec, self.spec.layout, self.moments
        location = scale = None
        if layout.columns and not found.exog.is_well_conditioned:
            location = found.exog.whitening(layout.freed + layout.shared, spec.alpha)
        if found.scale is not None and layout.scale:
            scale = found.scale.whitening(layout.scale)
            if spec.alpha or found.offset_mean is not None:
                # A penalty or an offset fixes the unit, so the scale's origin is part of the model.
                scale = scale._replace(centre=0 * scale.centre)
        return Coordinates(layout, location, scale, spec.structure)

    @cached_property
    def objective(self) -> Objective:
        """The function to minimise."""
        row_loss = RowLoss(self.spec.loss_function, self.coordinates)
        return Objective(row_loss, self.blocks, self.spec.alpha)

    @cached_property
    def robust_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """A centre and a spread for each column that far rows do not move."""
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
        refuse_too_many(layout.size, f"Freeing {len(layout.freed):,} column(s)", layout.n_cuts)
        return self.changed(layout=layout, allow_crossing=False)


def measure_moments(blocks: Blocks, counts: np.ndarray) -> DataMoments:
    """Take the moments, scoring each level by the normal quantile of its middle rank."""
    shares = counts / counts.sum()
    scores = special.ndtri((np.cumsum(shares) - shares / 2).clip(1e-15, 1 - 1e-15))
    scores -= shares @ scores
    return survey(blocks, scores / np.sqrt(shares @ scores**2))


def refuse_too_many(size: int, purpose: str, n_cuts: int | None = None) -> None:
    """Raise if a full matrix over `size` parameters would be past the limit."""
    if size > MAX_DENSE_PARAMETERS:
        levels = "" if n_cuts is None else f" with {n_cuts + 1:,} levels"
        raise SizeError(
            f"{purpose} takes {size:,} parameters{levels}, and a matrix "
            f"of {size**2 * 8 / 1e9:,.1f} GB over them. The limit is {MAX_DENSE_PARAMETERS:,} "
            "parameters. Merge levels, or free fewer columns."
        )
