"""A mixed model without its estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ordstat.exceptions import NotAvailableError, SizeError
from ordstat.families import Likelihood
from ordstat.linear.definition import Definition
from ordstat.mixed.curves import NOTES, GroupEffects, MixedCurves
from ordstat.mixed.fitting import MAX_NODES
from ordstat.mixed.structure import MAX_QUADRATURE_EFFECTS, RandomStructure
from ordstat.options import choose, listing, whole_number
from ordstat.results.parameters import Parameter, ParameterTable

MAX_PARAMETERS = 1_000
MAX_EFFECTS = 20


@dataclass(eq=False, kw_only=True)
class MixedDefinition(Definition):
    """The pooled model's definition, with random terms. Its problem is the pooled one.

    Attributes
    ----------
    quadrature : int or None
        The nodes for each effect, if the user fixed them.
    effects, known
        How predictions treat the random effects, and any estimates of those that they use.
    """

    structure: RandomStructure
    quadrature: int | None
    effects: str = "marginal"
    known: Sequence[GroupEffects] | None = None

    @classmethod
    def of(
        cls, pooled: Definition, structure: RandomStructure, quadrature: int | None
    ) -> "MixedDefinition":
        """Add random terms to a definition."""
        parts = {field.name: getattr(pooled, field.name) for field in fields(pooled)}
        return cls(**parts, structure=structure, quadrature=quadrature)

    @property
    def n_free(self) -> int:
        """The number of parameters."""
        return self.whole_spec.n_free + self.structure.size

    @property
    def df_resid(self) -> float:
        """The observations less all the parameters."""
        return self.training_data.nobs - self.n_free

    @cached_property
    def parameter_table(self) -> ParameterTable:
        """The pooled model's parameters, and then the standard deviations and correlations."""
        pooled = super().parameter_table
        describe = partial(_parameters, pooled, self.structure)
        return replace(pooled, describe=describe, size=pooled.size + self.structure.size)

    def given(self, effects: str, known: Sequence[GroupEffects] | None) -> "MixedDefinition":
        """Return the definition whose predictions treat the random effects in this way."""
        if (effects := choose("effects", effects, NOTES)) == "conditional" and known is None:
            raise NotAvailableError(
                'effects="conditional" needs the groups\' estimated effects. Only fitted results '
                "have them, and not after remove_data()."
            )
        known = known if effects == "conditional" else None
        return replace(self, effects=effects, known=known, aliases=self.estimability.aliases)

    def without_rows(self) -> Self:
        """Return the definition with no training row, and no group's label or effects."""
        return replace(super().without_rows(), known=None)

    def predictor(self, params: np.ndarray) -> MixedCurves:
        """Return the model's probabilities at these estimated parameters."""
        fixed, random = np.split(params, [self.layout.size])
        assert isinstance(self.spec.family, Likelihood)
        plain = self.layout, self.spec.family, fixed, self.estimability
        return MixedCurves(*plain, self.structure, random, self.effects, self.known)

    def curves(self, params: np.ndarray, purpose: str) -> MixedCurves:
        """Do as :meth:`predictor`: every mixed model has a likelihood."""
        return self.predictor(params)


def _parameters(pooled: ParameterTable, structure: RandomStructure) -> list[Parameter]:
    return pooled.describe() + structure.parameters()


def read_quadrature(quadrature: Any, structure: RandomStructure) -> int | None:
    """Check a number of nodes against the random terms."""
    if quadrature is None:
        return None
    if (quadrature := whole_number("quadrature", quadrature, 1)) > MAX_NODES:
        raise SizeError(f"quadrature={quadrature:,} is past the limit of {MAX_NODES} nodes.")
    if quadrature > 1 and not structure.allows_quadrature:
        raise ValueError(
            f"quadrature={quadrature} needs one grouping factor with at most "
            f"{MAX_QUADRATURE_EFFECTS} effects, not {listing(structure.terms, show=str)}. Leave "
            "quadrature out, to use Laplace's approximation."
        )
    return quadrature


def refuse_unsupported(definition: MixedDefinition) -> None:
    """Raise for what a mixed model cannot have, or has too much of."""
    definition.require_likelihood("A mixed model")
    if definition.spec.monotone:
        raise NotAvailableError("A mixed model cannot have mo() terms. Use C() for them.")
    if (n_columns := len(definition.layout.columns)) >= (n_rows := definition.training_data.n_rows):
        raise ValueError(
            f"There are {n_columns:,} columns but only {n_rows:,} rows, so the slopes are not "
            "determined. Use fewer columns, or make a term with many categories a random one, as "
            "in (1 | g)."
        )
    if (n_effects := len(definition.structure.names)) > MAX_EFFECTS:
        raise SizeError(
            f"The random terms give each row {n_effects:,} effects; the limit is {MAX_EFFECTS}. "
            "For a slope with many categories, use a grouping such as (1 | id:category)."
        )
    if (size := definition.layout.size + definition.structure.size) > MAX_PARAMETERS:
        raise SizeError(
            f"This mixed model has {size:,} parameters, with {definition.layout.n_cuts + 1:,} "
            f"levels; the limit is {MAX_PARAMETERS:,}. Merge levels, or use fewer columns."
        )
