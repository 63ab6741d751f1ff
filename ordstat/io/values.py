"""Values as JSON.

Text, numbers, lists and records are written as they are. Anything else is an object with one
key, such as ``{"$tuple": [1, 2]}``. An array is a reference to an entry of the archive.
"""

import datetime
import decimal
import enum
import fractions
import pkgutil
import sys
import uuid
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.exceptions import StorageError
from ordstat.io.archive import Arrays
from ordstat.linalg.columns import SplitColumns, SplitMatrix

Record = dict[str, Any]


def encode(value: Any, arrays: Arrays, field: str = "") -> Any:
    """Turn a value into JSON values.

    Parameters
    ----------
    value : object
        A record, or any part of one.
    arrays : dict of str to ndarray
        Gains the arrays that the result refers to.
    field : str, optional
        What an error message calls the value.

    Returns
    -------
    object
        What ``json.dumps`` takes.
    """
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = float(value) if value.dtype.kind == "f" else value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [encode(item, arrays, field) for item in value]
    if isinstance(value, dict) and all(isinstance(k, str) and k[:1] != "$" for k in value):
        return {key: encode(item, arrays, key) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype != object:
        key = f"array{len(arrays)}"
        arrays[key] = value.astype(float) if value.dtype == np.longdouble else value
        return {"$array": key}
    if value is pd.NA or value is pd.NaT:
        return None
    tag, content = _tagged(value, field)
    return {f"${tag}": encode(content, arrays, field)}


def decode(value: Any, arrays: Arrays) -> Any:
    """Reverse :func:`encode`.

    Parameters
    ----------
    value : object
        What ``json.loads`` gave.
    arrays : dict of str to ndarray
        The arrays that it refers to.

    Returns
    -------
    object
        The value that was encoded.
    """
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    tag = next(iter(value), "")
    if not tag.startswith("$"):
        return {key: decode(item, arrays) for key, item in value.items()}
    if tag == "$array":
        return arrays[value[tag]]
    return _DECODERS[tag[1:]](decode(value[tag], arrays))


def import_object(path: str) -> Any:
    """Import something that a formula uses.

    Parameters
    ----------
    path : str
        A module's name, or ``"module:name"``.

    Returns
    -------
    object
        The module, or what it has under that name.
    """
    try:
        return pkgutil.resolve_name(path if ":" in path else f"{path}:")
    except (ImportError, AttributeError) as error:
        raise StorageError(f"The model uses {path!r}, which cannot be imported here.") from error


def _tagged(value: Any, field: str) -> tuple[str, Any]:
    """Return the name of a value's decoder, and simpler values for it to take."""
    match value:
        case tuple():
            return "tuple", list(value)
        case set() | frozenset():
            return "set", list(value)
        case dict():
            return "dict", [list(pair) for pair in value.items()]
        case np.ndarray() if value.ndim == 1:
            return "objects", list(value)
        case sparse.csr_array():
            return "csr", [value.data, value.indices, value.indptr, value.shape]
        case SplitMatrix(T=columns):
            return "split", [
                columns.dense,
                columns.sparse.T,
                columns.is_sparse,
                columns.is_exclusive,
            ]
        case pd.Index():
            return "index", _index_parts(value)
        case pd.Series():
            return "series", [pd.Index(value), value.index]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.Period():
            return "period", [str(value), value.freqstr]
        case datetime.datetime() | np.datetime64():
            return "timestamp", pd.Timestamp(value).isoformat()
        case datetime.timedelta() | np.timedelta64():
            return "timedelta", str(pd.Timedelta(value))
        case datetime.date():
            return "date", value.isoformat()
        case datetime.time():
            return "time", value.isoformat()
        case decimal.Decimal():
            return "decimal", str(value)
        case fractions.Fraction():
            return "fraction", str(value)
        case uuid.UUID():
            return "uuid", str(value)
        case bytes():
            return "bytes", value.hex()
        case enum.Enum():
            return "import", f"{_import_path(type(value), field)}.{value.name}"
        case ModuleType():
            return "import", value.__name__
    if callable(value):
        return "import", _import_path(value, field)
    raise StorageError(
        f"Cannot save {field!r}: it holds a {type(value).__name__}. Use text or numbers for it, "
        "or pickle the model."
    )


def _import_path(function: Any, field: str) -> str:
    name = getattr(function, "__name__", "")
    # Universal functions do not know their module.
    homes = ["numpy", "scipy.special"] if isinstance(function, np.ufunc) else []
    for home in [*homes, getattr(function, "__module__", "")]:
        if home != "__main__" and getattr(sys.modules.get(home), name, None) is function:
            return f"{home}:{name}"
    raise StorageError(
        f"Cannot save {field!r}: another process could not import it. Define it at the top level "
        "of an importable module (not the running script), or put its values in a plain column."
    )


def _index_parts(index: pd.Index) -> list:
    if isinstance(index, pd.RangeIndex):
        return ["range", index.name, index.start, index.stop, index.step]
    if isinstance(index, pd.MultiIndex):
        return ["levels", *(index.get_level_values(level) for level in range(index.nlevels))]
    if isinstance(index, pd.CategoricalIndex):
        return ["categories", index.name, index.codes, index.categories, index.ordered]
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        # dateutil's zones have no portable name; the instants are kept, in UTC.
        zone = "UTC" if type(index.tz).__module__.startswith("dateutil") else str(index.tz)
        return ["zoned", index.tz_convert(None), zone]
    return ["values", index.name, index.to_numpy()]


def _index(parts: list) -> pd.Index:
    match parts:
        case ["range", name, start, stop, step]:
            return pd.RangeIndex(start, stop, step, name=name)
        case ["levels", *levels]:
            return pd.MultiIndex.from_arrays(levels)
        case ["categories", name, codes, categories, ordered]:
            return pd.Index(pd.Categorical.from_codes(codes, categories, ordered), name=name)
        case ["zoned", instants, zone]:
            return instants.tz_localize("UTC").tz_convert(zone)
    _, name, values = parts
    return pd.Index(values, name=name, tupleize_cols=False)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "csr": lambda parts: sparse.csr_array(tuple(parts[:3]), parts[3]),
    "split": lambda parts: SplitColumns(parts[0], parts[1].T, *parts[2:]).T,
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "index": _index,
    "series": lambda parts: parts[0].to_series(parts[1]),
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(*parts),
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": decimal.Decimal,
    "fraction": fractions.Fraction,
    "uuid": uuid.UUID,
    "bytes": bytes.fromhex,
    "import": import_object,
}
