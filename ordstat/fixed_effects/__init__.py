"""The ordered logit with a fixed effect for each group, by blow-up and cluster."""

from ordstat.fixed_effects.model import FixedEffectsOrdinalModel
from ordstat.fixed_effects.results import FixedEffectsOrdinalResults

__all__ = ["FixedEffectsOrdinalModel", "FixedEffectsOrdinalResults"]
