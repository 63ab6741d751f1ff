"""The training rows as the likelihood sees them: standardised, sorted, and without copies."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordstat.linalg.rank import centred, independent_columns


@dataclass(frozen=True)
class Observations:
    """Encoded inputs, and a response of mean 0 and about unit size.

    Attributes
    ----------
    values, response : ndarray
    noise : ndarray or None
        The known variance of each row's noise, on the scale of `response`.
    center, scale : float
        The caller's response is ``center + scale * response``.
    row_of : ndarray
        For each training row, the observation that stands for it.
    """

    values: np.ndarray
    response: np.ndarray
    noise: np.ndarray | None
    center: float
    scale: float
    row_of: np.ndarray

    @classmethod
    def gather(cls, values: np.ndarray, response: np.ndarray, noise: np.ndarray | None) -> Self:
        """Prepare the rows, in an order that does not depend on the caller's."""
        keys = _without_copies(values, response, noise)
        _, kept, row_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        values, response = np.asfortranarray(values[kept]), response[kept]
        noise = None if noise is None else noise[kept]
        center = response.mean() if np.ptp(response) else response[0]
        typical_noise = 0.0 if noise is None else np.median(noise)
        scale = np.sqrt(np.mean((response - center) ** 2) + typical_noise) or 1.0
        noise = None if noise is None else noise / scale**2
        return cls(values, (response - center) / scale, noise, center, scale, row_of.ravel())

    def __len__(self) -> int:
        return len(self.response)

    def independent(self, inputs: list[int]) -> list[int]:
        """Return those of these inputs that a constant and the earlier ones do not determine."""
        return [inputs[k] for k in independent_columns(*centred(self.values[:, inputs]))]

    def thinned(self, n_rows: int) -> Self:
        """Return a fixed random choice of `n_rows` observations."""
        kept = np.random.default_rng(0).choice(len(self), n_rows, replace=False)
        noise = None if self.noise is None else self.noise[kept]
        return replace(self, values=self.values[kept], response=self.response[kept], noise=noise)


def _without_copies(
    values: np.ndarray, response: np.ndarray, noise: np.ndarray | None
) -> np.ndarray:
    """Return a key for each row, equal only for copies that must count once.

    A copy of a row without noise adds nothing. And if repeated inputs always repeat the
    response too, the likelihood grows without limit as the estimated noise goes to zero.
    """
    rows = np.column_stack([values, response])
    is_exact = np.ones(len(rows), bool) if noise is None else noise == 0
    distinct = np.unique(rows[is_exact], axis=0)
    n_conflicts = len(distinct) - len(np.unique(distinct[:, :-1], axis=0))
    if n_conflicts and noise is not None:
        raise ValueError(
            f"{n_conflicts:,} row(s) with zero noise repeat another's inputs with a different "
            "response, so no surface passes through them all. Leave noise out to estimate it, or "
            "average those rows."
        )
    merges = is_exact & (n_conflicts == 0)
    return np.column_stack([rows, np.where(merges, -1, np.arange(len(rows)))])
