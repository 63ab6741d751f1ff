"""Models for ordered outcomes, in the statsmodels style."""

from ordstat import exceptions, metrics, plots
from ordstat.distribution import ConformalSets, OrdinalDistribution
from ordstat.fixed_effects import FixedEffectsOrdinalModel, FixedEffectsOrdinalResults
from ordstat.io import schema as _schema  # noqa: F401  (registers each kind of model)
from ordstat.io.migration import release_pickles as _release_pickles
from ordstat.io.storable import load
from ordstat.kriging import WarpedKriging
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.linear.path import RegularizationPath
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.mixed.model import MixedOrdinalModel
from ordstat.mixed.results import MixedOrdinalResults
from ordstat.neural import NeuralOrdinalModel
from ordstat.pooling import PooledResults, pool
from ordstat.tables import summary_col

__all__ = [
    "ConformalSets",
    "FixedEffectsOrdinalModel",
    "FixedEffectsOrdinalResults",
    "GeneralizedOrdinalModel",
    "GeneralizedOrdinalResults",
    "MixedOrdinalModel",
    "MixedOrdinalResults",
    "NeuralOrdinalModel",
    "OrdinalDistribution",
    "PooledResults",
    "RegularizationPath",
    "WarpedKriging",
    "exceptions",
    "load",
    "metrics",
    "plots",
    "pool",
    "summary_col",
]

_release_pickles.register_retired_classes()
