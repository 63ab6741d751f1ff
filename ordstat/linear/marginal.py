"""The table of marginal effects, under the name that the manual gives it."""

from ordstat.margins.results import MarginalEffects

__all__ = ["MarginalEffects"]
