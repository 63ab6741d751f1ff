"""Fitting a Dask DataFrame: the same block functions, run where each partition lives."""

from ordstat.partitioned.learning import read_partitioned
from ordstat.partitioned.prediction import predict_lazily

__all__ = ["predict_lazily", "read_partitioned"]
