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
    names, levels, codes = index.names, [index], [np.arange(len(index))]
    if isinstance(index, pd.MultiIndex):
        levels, codes = list(index.levels), list(index.codes)
    present, labels = np.unique(codes[position]).tolist(), levels[position].tolist()
    values = [labels[code] for code in present]
    pairs = [(present[a], present[b]) for a, b in _pairs(values, kind, reference, len(index))]
    partners: dict[int, list] = {}
    for number, (earlier, later) in enumerate(pairs):
        partners.setdefault(earlier, []).append((number, later))
    places, found = {key: j for j, key in enumerate(zip(*map(list, codes), strict=True))}, []
    for key, first in places.items():
        before, after = key[:position], key[position + 1 :]
        for number, later in partners.get(key[position], ()):
            if (second := places.get((*before, later, *after))) is not None:
                found.append((*before, number, *after, first, second))
    if not found:
        raise ValueError(
            f"No two figures differ in {index.names[position] or 'row'!r} alone, so there is "
            "nothing to compare."
        )
    *codes, firsts, seconds = np.array(sorted(found)).T
    weights = picking(seconds, len(index)) - picking(firsts, len(index))
    levels[position] = pd.Index([_name(labels[later], labels[earlier]) for earlier, later in pairs])
    result = pd.MultiIndex(levels, codes, names=names)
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


def _pairs(values: list, kind: str, reference: Any, n_entries: int) -> Any:
    if kind == "sequential":
        return itertools.pairwise(range(len(values)))
    if kind == "reference":
        base = 0 if reference is None else find("reference", reference, values)
        return [(base, j) for j in range(len(values)) if j != base]
    if (count := n_entries * (len(values) - 1) // 2) > _MAX_PAIRS:
        raise SizeError(
            f"{len(values):,} values make {count:,} pairs; the limit is {_MAX_PAIRS:,}. Use "
            'kind="reference" or "sequential".'
        )
    return itertools.combinations(range(len(values)), 2)


def _name(later: Any, earlier: Any) -> str:
    texts = (label_text(each) for each in (later, earlier))
    return " - ".join(f"({text})" if " - " in text or text[:1] == "-" else text for text in texts)
