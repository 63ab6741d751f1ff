"""Models for ordered outcomes, in the statsmodels style."""

from ordstat.distribution import OrdinalDistribution
from ordstat.kriging import WarpedKriging
from ordstat.storage import load

__all__ = ["OrdinalDistribution", "WarpedKriging", "load"]
