"""scikit-learn estimators and scorers, which need the ``sklearn`` extra."""

from ordstat.options import import_extra

import_extra("sklearn", "sklearn")

from ordstat.sklearn.classifiers import NeuralOrdinalClassifier, OrdinalClassifier  # noqa: E402
from ordstat.sklearn.cross_validated import OrdinalClassifierCV  # noqa: E402
from ordstat.sklearn.kriging import WarpedKrigingRegressor  # noqa: E402
from ordstat.sklearn.prediction import predict_distribution  # noqa: E402
from ordstat.sklearn.scorers import get_scorer, get_scorer_names  # noqa: E402

__all__ = [
    "NeuralOrdinalClassifier",
    "OrdinalClassifier",
    "OrdinalClassifierCV",
    "WarpedKrigingRegressor",
    "get_scorer",
    "get_scorer_names",
    "predict_distribution",
]
