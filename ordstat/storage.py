"""Saving and loading: one versioned state of plain values and NumPy arrays.

A file is a NumPy ``.npz`` archive. Its ``state`` entry is JSON, in which an array is a
reference to another entry. Nothing in it is pickled.
"""

import copy
import datetime
import importlib
import json
import os
import pkgutil
import sys
import uuid
import zipfile
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO, Any, ClassVar, Self

import numpy as np
import pandas as pd

from ordstat.exceptions import StorageError

FORMAT_VERSION = 1

State = dict[str, Any]
Destination = str | os.PathLike | IO[bytes]


@dataclass(frozen=True)
class Named:
    """Something that a formula takes from its caller's namespace, such as a function."""

    name: str
    value: Any

    def __deepcopy__(self, memo: dict) -> Self:
        return self


class Storable:
    """Gives a results class ``save``, ``pickle`` and ``deepcopy`` from its state.

    A subclass sets ``_kind``, its permanent name in files, and writes ``_state``,
    ``_from_state`` and ``remove_data``.
    """

    _kind: ClassVar[str]
    _classes: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls) -> None:
        if "_kind" in vars(cls):
            Storable._classes[cls._kind] = cls

    def _state(self) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Self:
        raise NotImplementedError

    def remove_data(self) -> None:
        """Drop every training row, keeping what ``summary`` and ``predict`` need."""
        raise NotImplementedError

    def save(self, path: Destination, remove_data: bool = False) -> None:
        """Write the results to a file that :func:`ordstat.load` reads.

        Parameters
        ----------
        path : path or binary file
            An existing file is replaced only once the new one is complete.
        remove_data : bool, default False
            Call :meth:`remove_data` first, so that the file holds no training row.
        """
        if remove_data:
            self.remove_data()
        entries = self._entries()
        if not isinstance(path, str | os.PathLike):
            np.savez(path, **entries)
            return
        target = Path(path).expanduser().resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                np.savez(file, **entries)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: Destination) -> Any:
        """Read saved results; the same as :func:`ordstat.load`."""
        return load(path)

    def _entries(self) -> dict[str, Any]:
        arrays: dict[str, np.ndarray] = {}
        state = _encode(self._state(), arrays)
        header = {"version": FORMAT_VERSION, "kind": self._kind, "state": state}
        return {"state": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}

    def __reduce__(self) -> tuple:
        return load, (self._entries(),)

    def __deepcopy__(self, memo: dict) -> Self:
        return self._from_state(copy.deepcopy(self._state(), memo))


def load(path: Destination | dict[str, np.ndarray]) -> Any:
    """Read results that ``save`` wrote.

    A model file holds formula code, which runs at prediction. Like a pickle, it must come
    from a source that you trust.

    Parameters
    ----------
    path : path or binary file

    Returns
    -------
    results
        Of the class that was saved.
    """
    entries = path if isinstance(path, dict) else _read_archive(path)
    header = json.loads(entries["state"].tobytes())
    if header["version"] > FORMAT_VERSION or header["kind"] not in Storable._classes:
        raise StorageError(
            f"This model was saved by a newer ordstat (format version {header['version']}, kind "
            f"{header['kind']!r}); this one reads up to version {FORMAT_VERSION}. Upgrade ordstat."
        )
    return Storable._classes[header["kind"]]._from_state(_decode(header["state"], entries))


# Pickles name their loader, so they must name the public one.
load.__module__ = "ordstat"


def _read_archive(path: Destination) -> dict[str, np.ndarray]:
    source = Path(path).expanduser() if isinstance(path, str | os.PathLike) else path
    try:
        with np.lib.npyio.NpzFile(source) as archive:  # type: ignore[arg-type]
            return {name: archive[name] for name in {"state", *archive.files}}
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise StorageError(
            f"{path} is truncated, damaged or not an ordstat model file. Save the model again, "
            "or use pickle.load if pickle wrote it."
        ) from error


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Turn a state into JSON values, in which every object is a ``{tag: content}`` pair."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        key = f"array{len(arrays)}"
        arrays[key] = value.astype(float) if value.dtype == np.longdouble else value
        return {"array": key}
    if isinstance(value, Named):
        return {"named": [value.name, _encode_named(value, arrays)]}
    if isinstance(value, pd.Index):
        return {"index": _encode(_index_state(value), arrays)}
    if isinstance(value, pd.Interval):
        return {"interval": _encode([value.left, value.right, value.closed], arrays)}
    if isinstance(value, pd.Period):
        return {"period": [str(value), value.freqstr]}
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, datetime.datetime):
        return {"timestamp": value.isoformat()}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    raise StorageError(f"Cannot store {value!r}, of type {type(value).__name__}. Use text for it.")


def _index_state(index: pd.Index) -> list:
    if isinstance(index, pd.RangeIndex):
        return ["range", index.name, index.start, index.stop, index.step]
    if isinstance(index, pd.MultiIndex):
        return ["levels", *(index.get_level_values(level) for level in range(index.nlevels))]
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        # dateutil's zones have no portable name; the instants are kept, in UTC.
        zone = "UTC" if type(index.tz).__module__.startswith("dateutil") else str(index.tz)
        return ["zoned", index.tz_convert(None), zone]
    return ["values", index.name, index.to_numpy()]


def _index_from_state(state: list) -> pd.Index:
    form, *parts = state
    if form == "range":
        return pd.RangeIndex(*parts[1:], name=parts[0])
    if form == "levels":
        return pd.MultiIndex.from_arrays(parts)
    if form == "zoned":
        return parts[0].tz_localize("UTC").tz_convert(parts[1])
    return pd.Index(parts[1], name=parts[0])


def _encode_named(named: Named, arrays: dict[str, np.ndarray]) -> Any:
    value = named.value
    if isinstance(value, ModuleType):
        return {"import": value.__name__}
    try:
        return {"import": _import_path(value)} if callable(value) else _encode(value, arrays)
    except StorageError:
        raise StorageError(
            f"The formula uses {named.name!r}, which cannot be stored: another process could not "
            "import it. Define it at the top level of an importable module (not the running "
            "script), or compute its values as a column of the data."
        ) from None


def _import_path(function: Any) -> str:
    name = getattr(function, "__name__", "")
    # Universal functions do not know their module.
    homes = ["numpy", "scipy.special"] if isinstance(function, np.ufunc) else []
    for home in [*homes, getattr(function, "__module__", "")]:
        if home != "__main__" and getattr(sys.modules.get(home), name, None) is function:
            return f"{home}:{name}"
    raise StorageError


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        return arrays[content]
    return _DECODERS[tag](_decode(content, arrays))


def _import(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path) if ":" in path else importlib.import_module(path)
    except (ImportError, AttributeError) as error:
        raise StorageError(
            f"The model's formula uses {path!r}, which cannot be imported here."
        ) from error


_DECODERS: dict[str, Any] = {
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "named": lambda pair: Named(*pair),
    "index": _index_from_state,
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(*parts),
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "import": _import,
}
