"""The container: a NumPy ``.npz`` archive of a JSON header and the arrays that it refers to."""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from ordstat.exceptions import StorageError

PathOrFile = str | os.PathLike | IO[bytes]
Arrays = dict[str, np.ndarray]


def write_archive(path: PathOrFile, header: dict[str, Any], arrays: Arrays) -> None:
    """Write an archive, replacing an existing file only once the new one is complete.

    Parameters
    ----------
    path : path or binary file
        Where to write.
    header : dict
        JSON values.
    arrays : dict of str to ndarray
        The arrays that the header refers to.
    """
    entries: dict[str, Any] = {"state": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    entries |= arrays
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


def read_archive(source: PathOrFile | Arrays) -> tuple[dict[str, Any], Arrays]:
    """Read an archive.

    Parameters
    ----------
    source : path, binary file or dict
        The archive, or its entries, which is what release 0.1 put in a pickle.

    Returns
    -------
    header : dict
        JSON values, among them the format's ``version`` and the ``kind`` of model.
    arrays : dict of str to ndarray
        The arrays that the header refers to.
    """
    try:
        arrays = dict(source) if isinstance(source, dict) else _read_entries(source)
        match json.loads(arrays.pop("state").tobytes()):
            case {"version": int(), "kind": str()} as header:
                return header, arrays
        raise ValueError("The header has no version and kind.")
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise StorageError(
            f"{source} is truncated, damaged or not an ordstat model file. Save the model again, "
            "or use pickle.load if pickle wrote it."
        ) from error


def _read_entries(path: PathOrFile) -> Arrays:
    source = Path(path).expanduser() if isinstance(path, str | os.PathLike) else path
    with np.lib.npyio.NpzFile(source) as archive:  # type: ignore[arg-type]
        return dict(archive)
