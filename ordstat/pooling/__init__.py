"""Combining the fits to several imputed data sets."""

from ordstat.pooling.model import PooledModel
from ordstat.pooling.results import PooledResults, pool

__all__ = ["PooledModel", "PooledResults", "pool"]
