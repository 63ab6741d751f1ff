"""The table of marginal effects, under the name that release 0.1 gave it."""

from ordstat.margins.results import MarginalEffects

__all__ = ["MarginalEffects"]
