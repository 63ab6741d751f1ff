"""Probability distributions over ordered levels."""

from ordstat.distribution.ordinal import OrdinalDistribution

__all__ = ["OrdinalDistribution"]
