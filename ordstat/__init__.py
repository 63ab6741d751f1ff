"""Models for ordered outcomes, in the statsmodels style."""

from ordstat import exceptions, metrics
from ordstat.distribution import OrdinalDistribution
from ordstat.kriging import WarpedKriging
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.neural import NeuralOrdinalModel
from ordstat.storage import load

__all__ = [
    "GeneralizedOrdinalModel",
    "GeneralizedOrdinalResults",
    "NeuralOrdinalModel",
    "OrdinalDistribution",
    "WarpedKriging",
    "exceptions",
    "load",
    "metrics",
]
