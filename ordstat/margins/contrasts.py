"""Which figures of a table a contrast subtracts, and what it calls the differences."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.data.columns import label_key, label_text
from ordstat.exceptions import SizeError
from ordstat.options import listing

KINDS = ("pairwise", "reference", "sequential")
_MAX_PAIRS = 200_000


def differences(
    index: pd.Index, position: int, kind: str, reference: Any = None
) -> tuple[sparse.csr_array, pd.Index]:
    """Return the weights and labels of later less earlier entries, along one level of `index`.

    Entries are compared only if they agree in the other levels.
    """
    if not index.is_unique:
        raise ValueError("The table's rows repeat a label, so they cannot be told apart.")
    keys = index.tolist() if isinstance(index, pd.MultiIndex) else [(key,) for key in index]
    values = _in_order(index.get_level_values(position))
    place, found = {key: j for j, key in enumerate(keys)}, []
    pairs: dict[Any, list] = {}
    for earlier, later in _pairs(values, kind, reference, len(keys)):
        pairs.setdefault(earlier, []).append(later)
    for first, key in enumerate(keys):
        before, earlier, after = key[:position], key[position], key[position + 1 :]
        for later in pairs.get(earlier, ()):
            if (second := place.get((*before, later, *after))) is not None:
                found.append((first, second, (*before, _name(later, earlier), *after)))
    if not found:
        raise ValueError(
            f"No two figures differ in {index.names[position] or 'row'!r} alone, so there is "
            "nothing to compare."
        )
    firsts, seconds, labels = zip(*found, strict=True)
    weights = picking(seconds, len(keys)) - picking(firsts, len(keys))
    result = pd.MultiIndex.from_tuples(labels, names=index.names)
    return weights, result if index.nlevels > 1 else result.get_level_values(0)


def picking(positions: Any, size: int) -> sparse.csr_array:
    """Return the weights that pick out some figures."""
    count = len(positions)
    return sparse.csr_array((np.ones(count), positions, np.arange(count + 1)), (count, size))


def find(argument: str, wanted: Any, values: list) -> int:
    """Return where a label stands, however it is spelt."""
    keys = [label_key(value) for value in values]
    if wanted not in values and label_key(wanted) not in keys:
        raise ValueError(f"{argument} must be among {listing(values)}, not {wanted!r}.")
    return values.index(wanted) if wanted in values else keys.index(label_key(wanted))


def _in_order(values: pd.Index) -> list:
    """Return the distinct values as they first come, unless they have an order of their own."""
    distinct = values.unique()
    return (
        distinct.sort_values() if isinstance(values, pd.CategoricalIndex) else distinct
    ).tolist()


def _pairs(values: list, kind: str, reference: Any, n_entries: int) -> Any:
    if kind == "sequential":
        return itertools.pairwise(values)
    if kind == "reference":
        base = 0 if reference is None else find("reference", reference, values)
        return [(values[base], value) for j, value in enumerate(values) if j != base]
    if (count := n_entries * (len(values) - 1) // 2) > _MAX_PAIRS:
        raise SizeError(
            f"{len(values):,} values make {count:,} pairs; the limit is {_MAX_PAIRS:,}. Use "
            'kind="reference" or "sequential".'
        )
    return itertools.combinations(values, 2)


def _name(later: Any, earlier: Any) -> str:
    texts = (label_text(each) for each in (later, earlier))
    return " - ".join(f"({text})" if " - " in text or text[:1] == "-" else text for text in texts)
