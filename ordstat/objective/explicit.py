"""The predictor at the two cuts beside each of a few rows, with its Jacobian written out.

On a small problem the time goes into calling NumPy, and not into arithmetic. Without scale terms
the predictor is linear, so its Jacobian can be kept. Each derivative is then one or two products.
"""

import numpy as np

from ordstat.families.coupling import Coupling
from ordstat.linalg.dense import DenseHessian
from ordstat.objective.blocks import Block
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.predictor import Predictor

# Past so many coefficients, or coefficients times rows, `Predictor` is faster.
_MAX_SIZE, _MAX_CELLS = 40, 20_000


def is_small(block: Block, coordinates: Coordinates) -> bool:
    """Tell whether the predictor is linear, with a small and dense Jacobian."""
    layout = coordinates.layout
    if layout.scale or coordinates.is_sparse is not None or not isinstance(block.exog, np.ndarray):
        return False
    return layout.size <= _MAX_SIZE and layout.size * block.n_rows <= _MAX_CELLS


class ExplicitPredictor:
    """Does as `Predictor` does for adjacent cuts, at any coefficients."""

    def __init__(self, block: Block, coordinates: Coordinates) -> None:
        assert block.levels is not None
        self.block, self.levels = block, block.levels
        predictor = Predictor(block, coordinates, np.zeros(coordinates.layout.size), adjacent=True)
        sides = np.eye(2)[..., None].repeat(block.n_rows, axis=2)
        below, above = (np.asarray(predictor.row_gradients(side)) for side in sides)
        self._constant = predictor.t
        self._jacobian, self._gaps = np.concatenate([below, above], axis=1), above - below

    def at(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the predictor `t`."""
        return (coefficients @ self._jacobian).reshape(2, -1) + self._constant

    def gradient(self, by_t: np.ndarray) -> np.ndarray:
        """Return the gradient, summed over the rows."""
        return self._jacobian @ by_t.ravel()

    def hessian(self, _: object, curvature: np.ndarray, coupling: Coupling) -> DenseHessian:
        """Return the Hessian, summed over the rows."""
        matrix = (self._jacobian * curvature.ravel()) @ self._jacobian.T
        if coupling is not None:
            matrix += (self._gaps * coupling) @ self._gaps.T
        return DenseHessian(matrix)
