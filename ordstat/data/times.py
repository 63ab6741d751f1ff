"""Dates and durations, which a model holds as days and an expression may need as they were."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import as_vector, time_kind


def describe_times(name: str, values: Any) -> str | None:
    """Say what must be known to restore a column from its days.

    Parameters
    ----------
    name : str
        What messages call the column.
    values : array_like
        The column as the caller gave it.

    Returns
    -------
    str or None
        "duration", "naive" or the name of a time zone. None if it holds no times.
    """
    values = as_vector(name, values)
    kind = time_kind(values)
    if kind != "M":
        return kind and "duration"
    zone = pd.DatetimeIndex(values[pd.notna(values)][:1]).tz
    return "naive" if zone is None else _zone_name(zone)


def _zone_name(zone: Any) -> str:
    name = str(zone)
    if name.startswith("tzfile("):  # dateutil names a zone by its file
        return "dateutil/" + name.removeprefix("tzfile('").removesuffix("')")
    offset = zone.utcoffset(None)
    if offset is None:
        return name
    hours, minutes = divmod(abs(round(offset.total_seconds() / 60)), 60)
    return f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}"


def restore_times(days: np.ndarray, description: str) -> pd.Series:
    """Turn days back into dates or durations, to the millisecond.

    Parameters
    ----------
    days : ndarray
        Days, since 1970 for dates.
    description : str
        As :func:`describe_times` gave it.

    Returns
    -------
    Series
        With NaT for NaN.
    """
    durations = np.round(days * 86_400_000).astype("timedelta64[ms]")
    if description == "duration":
        return pd.Series(durations)
    dates = pd.Series(np.datetime64(0, "ms") + durations)
    return (
        dates if description == "naive" else dates.dt.tz_localize("UTC").dt.tz_convert(description)
    )
