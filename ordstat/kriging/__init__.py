"""Gaussian-process regression that learns the positions of ordered levels."""

from ordstat.kriging.model import WarpedKriging
from ordstat.kriging.prediction import KrigingPrediction
from ordstat.kriging.results import WarpedKrigingResults

__all__ = ["KrigingPrediction", "WarpedKriging", "WarpedKrigingResults"]
