"""The table of marginal effects, under the name that the manual gives it."""

from ordstat.inference.margins import MarginalEffects

__all__ = ["MarginalEffects"]
