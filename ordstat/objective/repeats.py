"""Finding the distinct rows, where there are many fewer of them than rows.

Surveys have mostly categorical columns, so a million rows may hold a few thousand distinct ones.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordstat.threads import row_slices, thread_map

_FROM_ROWS = 12_000
# Among 5 sqrt(n) rows, about 50 are repeats if a quarter of all n rows are distinct.
_SCREENED, _ENOUGH_REPEATS = 5, 50


def find_repeats(
    matrix: np.ndarray, others: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a position for each distinct row and each row's number among them, or None.

    A row is a column of `matrix`, together with its entry in each of the `others`.
    """
    n_rows = matrix.shape[1]
    if n_rows < _FROM_ROWS:
        return None
    factors = np.random.default_rng(0).random(len(matrix) + len(others)) + 1

    def fingerprints(rows: slice) -> np.ndarray:
        pairs = zip(factors[len(matrix) :], others, strict=True)
        return factors[: len(matrix)] @ matrix[:, rows] + sum(f * part[rows] for f, part in pairs)

    screened = fingerprints(slice(None, None, math.isqrt(n_rows) // _SCREENED))
    if len(screened) - len(np.unique(screened)) < _ENOUGH_REPEATS:
        return None
    slices = row_slices(n_rows, len(matrix))
    numbers, distinct = pd.factorize(np.concatenate(list(thread_map(fingerprints, slices))))
    if len(distinct) > n_rows / 2:
        return None
    examples = np.empty(len(distinct), np.intp)
    examples[numbers] = np.arange(n_rows)
    tables = [(column, column.take(examples)) for column in (*matrix, *others)]

    def is_exact(rows: slice) -> bool:
        return all((own[rows] == table.take(numbers[rows])).all() for own, table in tables)

    # Different rows can share a fingerprint, where one column dwarfs another.
    return (examples, numbers) if all(thread_map(is_exact, slices)) else None
