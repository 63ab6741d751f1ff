"""Models for ordered outcomes, in the statsmodels style."""

from ordstat import metrics
from ordstat.distribution import OrdinalDistribution
from ordstat.kriging import WarpedKriging
from ordstat.neural import NeuralOrdinalModel
from ordstat.storage import load

__all__ = ["NeuralOrdinalModel", "OrdinalDistribution", "WarpedKriging", "load", "metrics"]
