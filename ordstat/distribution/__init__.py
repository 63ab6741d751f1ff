"""Probability distributions over ordered levels."""

from ordstat.distribution.conformal import ConformalSets
from ordstat.distribution.ordinal import OrdinalDistribution

__all__ = ["ConformalSets", "OrdinalDistribution"]
