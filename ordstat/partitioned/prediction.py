"""Predictions for the rows of a Dask DataFrame, computed lazily where they live."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import is_dask
from ordstat.data.training import TrainingData
from ordstat.exceptions import NotAvailableError
from ordstat.partitioned.blocks import empty_like


def predict_lazily(
    predict: Callable[..., Any], training_data: TrainingData, exog: Any, **by_row: Any
) -> Any:
    """Apply an in-memory prediction to each partition.

    Parameters
    ----------
    predict : callable
        Takes a pandas DataFrame and `by_row`, and gives a result for each row. It goes to the
        workers, so it should hold no training rows.
    training_data : TrainingData
        That of the fit.
    exog : Dask DataFrame or None
        New rows, or None for those that a fit to a Dask DataFrame used.
    **by_row : object
        Further arguments, such as ``offset`` and ``exog_scale``. Each is None, a number, a column
        name, or a pandas or Dask object, which is matched by index.

    Returns
    -------
    Dask DataFrame or Series
        With the index of the rows.
    """
    given = {name: value for name, value in by_row.items() if value is not None}
    if exog is None:
        if given:
            raise ValueError(f"{' and '.join(by_row)} describe new rows, so pass exog too.")
        exog = training_data.partitions.used_rows()
    lazy = {name: _align(name, value, exog) for name, value in given.items() if is_dask(value)}
    fixed = {name: value for name, value in given.items() if name not in lazy}
    for name, value in given.items():
        is_indexed = isinstance(value, pd.Series | pd.DataFrame)
        if name not in lazy and not is_indexed and np.ndim(value):
            raise NotAvailableError(
                f"With a Dask DataFrame, {name} cannot be matched by position. Give it the same "
                "index, or bring the rows in memory with .compute()."
            )
    function = partial(_on_partition, partial(predict, **fixed), list(lazy))
    meta = function(None, *map(empty_like, [exog, *lazy.values()]))
    if meta.ndim == 1 and meta.dtype.kind in "iu":  # A partition with a missing row needs floats.
        meta = meta.astype(float)
    return exog.map_partitions(partial(function, meta.dtypes), *lazy.values(), meta=meta)


def _align(name: str, value: Any, exog: Any) -> Any:
    """Partition a Dask collection as `exog` is."""
    is_frame = hasattr(value, "divisions")
    if is_frame and value.divisions == exog.divisions:
        return value
    if not (is_frame and value.known_divisions and exog.known_divisions):
        raise NotAvailableError(
            f"{name} cannot be matched with the partitions of exog. Take both from one Dask "
            "DataFrame, or bring the rows in memory with .compute()."
        )
    rows = value.loc[exog.divisions[0] : exog.divisions[-1]]
    return rows.repartition(divisions=list(exog.divisions), force=True)


def _on_partition(
    predict: Callable, names: list[str], dtypes: Any, frame: Any, *others: Any
) -> Any:
    result = predict(frame, **dict(zip(names, others, strict=True)))
    return result if dtypes is None else result.astype(dtypes)
