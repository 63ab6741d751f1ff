"""The columns' variation within groups, which is all that the likelihood sees of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordstat.fixed_effects.panel import Panel
from ordstat.linalg.dense import upper_root
from ordstat.linalg.rank import independent_columns, is_constant


@dataclass(frozen=True, eq=False)
class WithinColumns:
    """The columns that have a slope, as differences within the informative groups.

    Attributes
    ----------
    kept : list of int
        Their positions among all the columns.
    n_varying : ndarray
        For each of all the columns, the number of informative groups in which it changes.
    units : ndarray
        The typical change in each kept column.
    values : ndarray of shape (n_kept, n_observations)
        The differences, in those units.
    root : ndarray
        The triangle that takes slopes to coordinates in which the columns are orthonormal.
    """

    kept: list[int]
    n_varying: np.ndarray
    units: np.ndarray
    values: np.ndarray
    root: np.ndarray

    @classmethod
    def of(cls, panel: Panel) -> Self:
        """Find the columns that are neither constant nor collinear within the groups.

        Parameters
        ----------
        panel : Panel
            The informative groups.

        Returns
        -------
        WithinColumns
            Of collinear columns, the earlier ones are kept.
        """
        columns = panel.rows.matrices["exog"].T
        values, magnitudes = panel.differences(columns), np.abs(columns.take(panel.order, 1))
        changes = ~is_constant(np.abs(values), magnitudes)
        n_varying = np.logical_or.reduceat(changes, panel.starts, axis=1).sum(axis=1)
        if not len(varying := np.flatnonzero(n_varying)):
            raise ValueError(
                "No column changes within a group whose outcome changes, so there is no slope to "
                "estimate. The fixed effects absorb whatever is constant within groups."
            )
        units = np.array([np.median(np.abs(values[j, changes[j]])) for j in varying])
        values = (values * changes)[varying] / units[:, None]
        # Shrinking long rows leaves the rank as it is, and keeps a far row from setting the scale.
        shrinkage = 1 / np.abs(values).max(axis=0).clip(1)
        root = upper_root((values * shrinkage).T)
        typical = magnitudes[varying] @ shrinkage / len(shrinkage) / units
        kept = independent_columns(root / np.sqrt(len(shrinkage)), typical)
        root = upper_root(root[:, kept]) * units[kept]
        return cls(varying[kept].tolist(), n_varying, units[kept], values[kept], root)

    def orthonormal(self) -> np.ndarray:
        """Return the columns in the coordinates that the solver works in.

        Returns
        -------
        ndarray
            With the shape of `values`.
        """
        return np.linalg.inv(self.root / self.units).T @ self.values
