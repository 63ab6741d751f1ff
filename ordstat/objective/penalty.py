"""The penalty on the slopes."""

from dataclasses import dataclass

import numpy as np

from ordstat.linalg.arrow import ArrowMatrix
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.layout import Layout


@dataclass(frozen=True)
class Penalty:
    """``alpha / 2`` times the squared slopes, in the user's units. It is false if `alpha` is 0.

    `weight_unit` is the mean sampling weight. The penalty grows with it as the summed loss does,
    so that the unit of those weights does not change the fit.
    """

    alpha: float = 0.0
    weight_unit: float = 1.0

    def __bool__(self) -> bool:
        return self.alpha > 0

    @property
    def strength(self) -> float:
        """The second derivative in any one slope."""
        return self.alpha * self.weight_unit

    def value(self, layout: Layout, params: np.ndarray) -> float:
        """Return the penalty at the reported parameters."""
        slopes = params[layout.blocks.slopes]
        return float(self.strength * slopes @ slopes / 2) if self else 0.0

    def hessian(self, coordinates: Coordinates) -> ArrowMatrix:
        """Return the Hessian with respect to the coefficients of the working columns."""
        layout, transform = coordinates.layout, coordinates.transform
        p, m = len(layout.shared), 1 + len(layout.freed)
        own, mixed, shared = transform[1:m, :m], transform[1:m, m:], transform[m:, m:]
        matrix = ArrowMatrix.zeros(layout.n_common, layout.n_cuts, m)
        matrix.corner[:p, :p] = shared.T @ shared + layout.n_cuts * mixed.T @ mixed
        matrix.cross[:, :, :p] = own.T @ mixed
        matrix.diagonal[:] = own.T @ own
        return matrix * self.strength
