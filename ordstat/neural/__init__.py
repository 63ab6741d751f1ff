"""A multilayer network for ordered outcomes."""

from ordstat.neural.model import NeuralOrdinalModel
from ordstat.neural.results import NeuralOrdinalResults

__all__ = ["NeuralOrdinalModel", "NeuralOrdinalResults"]
