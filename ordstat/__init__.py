"""Models for ordered outcomes, in the statsmodels style."""

from ordstat import exceptions, metrics, plots
from ordstat.distribution import OrdinalDistribution
from ordstat.kriging import WarpedKriging
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.neural import NeuralOrdinalModel
from ordstat.storage import load
from ordstat.tables import summary_col

__all__ = [
    "GeneralizedOrdinalModel",
    "GeneralizedOrdinalResults",
    "NeuralOrdinalModel",
    "OrdinalDistribution",
    "WarpedKriging",
    "exceptions",
    "load",
    "metrics",
    "plots",
    "summary_col",
]
