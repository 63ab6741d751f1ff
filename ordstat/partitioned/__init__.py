"""Fitting a Dask DataFrame: the same block functions, run where each partition lives."""

from ordstat.partitioned.blocks import map_rows
from ordstat.partitioned.learning import read_partitioned

__all__ = ["map_rows", "read_partitioned"]
