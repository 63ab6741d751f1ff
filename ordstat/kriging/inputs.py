"""The inputs of a model: which warp each gets, and how its values become codes."""

import numbers
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import label_text
from ordstat.data.design import Design
from ordstat.data.factor import Factor
from ordstat.exceptions import CollinearityWarning, EmptyLevelWarning, SizeError, warn
from ordstat.kriging.warps import Embedding, Kumaraswamy, Ordinal, Unwarped, Warp
from ordstat.linalg.rank import is_constant
from ordstat.options import choose, listing, suggestion

MAX_INPUTS = 100
MAX_LEVELS = 200

Warping = str | Sequence[str | None] | Mapping[str, str] | None

_MOST_ARGUMENTS = {"ordinal": 1, "categorical": 2, "kumaraswamy": 0, "none": 0}
_CALL = re.compile(r"([^()]*)(?:\(\s*(\d+(?:\s*,\s*\d+)*)?\s*\))?\s*")


@dataclass(frozen=True)
class Input:
    """One input of a model.

    Attributes
    ----------
    name : str
    warp : Warp
    labels : list or None
        The levels, unless the input is continuous.
    is_ordered : bool
    is_coded : bool
        Whether the design gives positions in `labels`, rather than the labels themselves.
    """

    name: str
    warp: Warp
    labels: list | None = None
    is_ordered: bool = False
    is_coded: bool = False

    @property
    def label_texts(self) -> list[str]:
        """The levels, written for names and tables."""
        return [label_text(label) for label in self.labels or ()]

    def encode(self, column: np.ndarray) -> np.ndarray:
        """Turn a column of the design into what the warp takes: numbers, or level codes."""
        if self.labels is None or self.is_coded:
            return column
        return _codes(self.name, column, self.labels)


def encode(inputs: Sequence[Input], matrix: np.ndarray) -> np.ndarray:
    """Encode every column of complete rows of the design."""
    return np.array([each.encode(column) for each, column in zip(inputs, matrix.T, strict=True)]).T


def decode(inputs: Sequence[Input], values: np.ndarray, index: Any = None) -> pd.DataFrame:
    """Turn encoded rows into a table, with levels by label."""
    columns = {
        each.name: column
        if each.labels is None
        else pd.Categorical.from_codes(column.astype(np.intp), each.labels, each.is_ordered)
        for each, column in zip(inputs, values.T, strict=True)
    }
    return pd.DataFrame(columns, index)


def read_inputs(design: Design, matrix: np.ndarray, warping: Warping) -> list[Input]:
    """Give each column of the training matrix the warp asked for, or the one that suits it."""
    if not design.names:
        raise ValueError("Kriging needs at least one input, but none was given.")
    if len(design.names) > MAX_INPUTS:
        raise SizeError(
            f"There are {len(design.names):,} inputs, and the limit is {MAX_INPUTS}: each has a "
            "range to learn. Select inputs, and give a category as one column, not as dummies."
        )
    requests = _requests(design.names, warping)
    return [
        _read_input(name, design.factors[term], column, request)
        for name, term, column, request in zip(
            design.names, design.terms, matrix.T, requests, strict=True
        )
    ]


def _requests(names: list[str], warping: Warping) -> list[str | None]:
    if warping is None or isinstance(warping, str):
        return [warping] * len(names)
    if isinstance(warping, Mapping):
        for name in warping:
            if name not in names:
                raise ValueError(
                    f"warping names {name!r}, which is not among the inputs: {listing(names)}."
                    + suggestion(name, names)
                )
        return [warping.get(name) for name in names]
    if not isinstance(warping, Collection) or len(warping) != len(names):
        raise ValueError(
            f"warping needs one warp for each of the {len(names)} input(s), {listing(names)}, but "
            f"is {warping!r}. To set only some, pass a dict by name."
        )
    return list(warping)


def _parse(request: Any) -> tuple[str, list[int]]:
    """Split "categorical(5, 2)" into its kind and its numbers."""
    call = _CALL.fullmatch(request) if isinstance(request, str) else None
    kind = choose("A warp", call[1] if call else request, _MOST_ARGUMENTS)
    arguments = [int(each) for each in call[2].split(",")] if call and call[2] else []
    if len(arguments) > _MOST_ARGUMENTS[kind] or 0 in arguments:
        raise ValueError(
            f'The warp {request!r} cannot be read. The forms are "ordinal(L)", "categorical(L, q)",'
            ' "kumaraswamy" and "none", for L levels in q dimensions, both positive.'
        )
    return kind, arguments


def _read_input(name: str, factor: Factor, column: np.ndarray, request: str | None) -> Input:
    is_coded = factor.categories is not None
    has_order = factor.ordered or factor.monotone
    if request is None:
        request = "kumaraswamy" if not is_coded else "ordinal" if has_order else "categorical"
    kind, arguments = _parse(request)
    if kind in ("kumaraswamy", "none"):
        if is_coded:
            raise ValueError(
                f"{name!r} holds categories, but the warp {request!r} is for numbers. Use "
                '"ordinal" or "categorical", or convert the column.'
            )
        continuous = Kumaraswamy if kind == "kumaraswamy" else Unwarped
        varies = _check_varies(name, column)
        return Input(name, continuous(column.min(), column.max()) if varies else Warp())

    labels = _labels(name, factor, column, request, arguments[0] if arguments else None)
    if kind == "ordinal" and not (has_order or _are_increasing_numbers(labels)):
        raise ValueError(
            f"{name!r} has no order, so the ordinal warp would take {listing(labels, 5)} as they "
            "come. Make it pd.Categorical(..., categories=[lowest, ..., highest], ordered=True)."
        )
    seen = np.unique(column if is_coded else _codes(name, column, labels)).astype(np.intp)
    if not _check_varies(name, column):
        return Input(name, Warp(), labels, kind == "ordinal", is_coded)
    _warn_of_absent_levels(name, labels, seen, kind)
    if kind == "ordinal":
        return Input(name, Ordinal(len(labels), seen), labels, True, is_coded)
    dimension = arguments[1] if len(arguments) > 1 else min(2, len(seen) - 1)
    if dimension > len(labels):
        raise ValueError(
            f"The warp {request!r} of {name!r} has more dimensions than levels. Two are usually "
            "enough."
        )
    return Input(name, Embedding(len(labels), seen, dimension), labels, False, is_coded)


def _labels(
    name: str, factor: Factor, column: np.ndarray, request: str, n_levels: int | None
) -> list:
    """Return the categories, or the distinct numbers, or else the codes 0 to L - 1."""
    labels = factor.categories
    if labels is None:
        labels = [int(x) if x.is_integer() else x for x in np.unique(column).tolist()]
    size = max(len(labels), n_levels or 0)
    if size > MAX_LEVELS:
        raise SizeError(
            f"{name!r} has {size:,} levels, and the limit is {MAX_LEVELS}: each has a position to "
            "learn. Leave out an ID column, group rare levels, or treat the input as a number."
        )
    if n_levels is None or n_levels == len(labels):
        return labels
    if factor.categories is None and set(labels) <= set(range(n_levels)):
        return list(range(n_levels))
    raise ValueError(
        f"The warp {request!r} needs {n_levels} levels, or the codes 0 to {n_levels - 1}, but "
        f"{name!r} has {len(labels)}: {listing(labels)}. Correct the count, or leave it out."
    )


def _are_increasing_numbers(labels: list) -> bool:
    return all(isinstance(label, numbers.Real) for label in labels) and labels == sorted(labels)


def _codes(name: str, column: np.ndarray, labels: list) -> np.ndarray:
    unknown = np.setdiff1d(column, labels)
    if len(unknown):
        raise ValueError(
            f"{name!r} has {listing(unknown.tolist(), 5, label_text)}, not among the levels that "
            f"the model knows: {listing(labels)}."
        )
    return np.searchsorted(labels, column).astype(float)


def _check_varies(name: str, column: np.ndarray) -> bool:
    varies = not is_constant(np.ptp(column), column[0])
    if not varies:
        warn(f"{name!r} is constant, so it is omitted from the model.", CollinearityWarning)
    return varies


def _warn_of_absent_levels(name: str, labels: list, seen: np.ndarray, kind: str) -> None:
    absent = [label for code, label in enumerate(labels) if code not in seen]
    if absent:
        source = "its place in the order" if kind == "ordinal" else "the average of the others"
        warn(
            f"{name!r} has no rows at {listing(absent)}. Such a level is predicted from {source}, "
            "with a wider interval.",
            EmptyLevelWarning,
        )
