"""Frames and columns from libraries other than pandas, such as polars and PyArrow."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

_NATIVE = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray, list)


def is_dask(data: Any) -> bool:
    """Tell a Dask collection without importing Dask.

    Parameters
    ----------
    data : object
        Anything.

    Returns
    -------
    bool
        Whether it follows Dask's protocol.
    """
    return not isinstance(data, _NATIVE) and hasattr(data, "__dask_graph__")


def wrap_foreign(data: Any) -> Any:
    """Wrap another library's frame or column, so that it can be read in one way.

    Parameters
    ----------
    data : object
        Anything.

    Returns
    -------
    object
        A narwhals DataFrame or Series, or `data` itself if it is neither. A lazy frame is computed.
    """
    if isinstance(data, _NATIVE) or is_dask(data):
        return data
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    return wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped


def is_foreign_frame(data: Any) -> bool:
    """Tell a frame that :func:`wrap_foreign` has wrapped.

    Parameters
    ----------
    data : object
        Anything.

    Returns
    -------
    bool
        Whether it is one.
    """
    return isinstance(data, nw.DataFrame)


def is_foreign_column(values: Any) -> bool:
    """Tell a Series of a library other than pandas.

    Parameters
    ----------
    values : object
        Anything.

    Returns
    -------
    bool
        Whether it is one.
    """
    if isinstance(values, _NATIVE) or not hasattr(values, "__len__"):
        return False
    return nw.dependencies.is_into_series(values)


def from_foreign(values: Any) -> Any:
    """Convert another library's column, or frame of one column, keeping its order or time zone.

    Parameters
    ----------
    values : object
        Anything.

    Returns
    -------
    object
        A NumPy or pandas array, or `values` itself if it is no such column.
    """
    if isinstance(values, _NATIVE):
        return values
    column = wrap_foreign(values)
    if isinstance(column, nw.DataFrame) and len(column.columns) == 1:
        column = column[:, 0]
    if not isinstance(column, nw.Series):
        return values
    dtype = column.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(column.to_numpy(), list(dtype.categories), ordered=True)
    if dtype == nw.Categorical and column.implementation.is_pyarrow():
        return column.to_native().to_pandas().array
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone).array
    return column.to_numpy()
