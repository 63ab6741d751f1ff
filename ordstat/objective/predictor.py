"""The cut predictor of a block of rows, and the chain rule back to its coefficients.

``t[k] = (cut[k] - x @ slopes - z @ freed_slopes[k] - offset) / exp(s @ scale_terms)``
"""

import numpy as np

from ordstat.linalg.arrow import ArrowMatrix
from ordstat.linalg.products import inner, weighted_gram
from ordstat.objective.blocks import Block
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.cuts import AdjacentCuts, AllCuts


class Predictor:
    """The predictor `t` at some coefficients: at all cuts, or those `adjacent` to each level.

    Its methods take derivatives with respect to `t`, in the shape of `t`.
    """

    def __init__(
        self, block: Block, coordinates: Coordinates, coefficients: np.ndarray, adjacent: bool
    ) -> None:
        self.layout = layout = coordinates.layout
        self.shared, self.freed, self.scale = coordinates.columns(block)
        self.cuts = AllCuts(layout.n_cuts)
        if adjacent:
            assert block.levels is not None
            self.cuts = AdjacentCuts(layout.n_cuts, block.levels)
        self.t = self.linear(coefficients, beyond=np.inf)
        if block.offset is not None:
            self.t -= block.offset
        self.precision: np.ndarray | None = None
        if layout.scale:
            self.precision = np.exp(-layout.split(coefficients)[1] @ self.scale)
            # Past the ends t stays infinite, even where the precision underflows to zero.
            exists = ~np.isinf(self.t)
            self._finite_t = np.where(exists, self.t * self.precision, 0)
            self.t = np.where(exists, self._finite_t, self.t)

    def linear(self, coefficients: np.ndarray, beyond: float = 0.0) -> np.ndarray:
        """Return the part of the predictor that is linear: without offset and scale."""
        shared, _, by_cut = self.layout.split(coefficients)
        return self.cuts.gather(by_cut, self.freed, beyond) + shared @ self.shared

    def _split_slope(self, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return derivatives with respect to the linear part, and to the log of the scale."""
        if self.precision is None:
            return slope, None
        return slope * self.precision, -_sum_cuts(slope * self._finite_t)

    def _by_cut(self, values: np.ndarray) -> np.ndarray:
        """Sum values times one and times each freed column, for each cut."""
        sums = np.empty((self.layout.n_cuts, 1 + len(self.freed)))
        sums[:, 0] = self.cuts.add_up(values)
        if len(self.freed):
            sums[:, 1:] = self.cuts.cross(values, self.freed)
        return sums

    def gradient(self, slope: np.ndarray) -> np.ndarray:
        """Return the gradient, summed over the rows."""
        slope, by_scale = self._split_slope(slope)
        scale = np.empty(0) if by_scale is None else self.scale @ by_scale
        return np.concatenate(
            [inner(self.shared, _sum_cuts(slope)), scale, self._by_cut(slope).ravel()]
        )

    def row_gradients(self, slope: np.ndarray) -> np.ndarray:
        """Return each row's gradient, as a column."""
        slope, by_scale = self._split_slope(slope)
        gradients = np.empty((self.layout.size, slope.shape[1]))
        shared, scale, by_cut = self.layout.split(gradients)
        np.multiply(self.shared, _sum_cuts(slope), out=shared)
        if by_scale is not None:
            np.multiply(self.scale, by_scale, out=scale)
        by_cut[:, 0] = self.cuts.spread(slope)
        np.multiply(by_cut[:, :1], self.freed, out=by_cut[:, 1:])
        return gradients

    def gradient_by_cut(self, slope: np.ndarray) -> np.ndarray:
        """Return, as a column for each cut, the gradient that comes through that cut alone."""
        gradients = np.zeros((self.layout.size, len(slope)))
        shared, scale, by_cut = self.layout.split(gradients)
        if self.precision is not None:
            scale[:] = -self.scale @ (slope * self.t).T
            slope = slope * self.precision
        shared[:] = inner(self.shared, slope)
        cuts = np.arange(len(slope))
        by_cut[cuts, :, cuts] = self._by_cut(slope)
        return gradients

    def hessian(
        self, slope: np.ndarray, curvature: np.ndarray, coupling: np.ndarray | None = None
    ) -> ArrowMatrix:
        """Return the Hessian, summed over the rows; the arguments are as in `losses.Terms`."""
        layout, p = self.layout, len(self.shared)
        hessian = ArrowMatrix.zeros(layout.n_common, layout.n_cuts, 1 + len(self.freed))
        if self.precision is not None:
            self._fill_scale(hessian, slope, curvature, coupling)
            squared = self.precision**2
            curvature = curvature * squared
            coupling = None if coupling is None else coupling * squared
        hessian.corner[:p, :p] = weighted_gram(self.shared, _sum_cuts(curvature))
        if len(self.freed):
            own = np.vstack([np.ones(curvature.shape[1]), self.freed])
            products = self.cuts.cross_pairs(curvature, own, np.vstack([own, self.shared]))
            hessian.diagonal[:], hessian.cross[:, :, :p] = np.split(products, [len(own)], axis=2)
        else:
            own = None
            hessian.diagonal[:, 0, 0] = self.cuts.add_up(curvature)
            hessian.cross[:, 0, :p] = self.cuts.cross(curvature, self.shared)
        if coupling is not None:
            assert isinstance(self.cuts, AdjacentCuts)
            between = self.cuts.between(coupling, own)
            hessian.neighbours[:] = -between
            hessian.diagonal[1:] += between
            hessian.diagonal[:-1] += between
        return hessian

    def _fill_scale(
        self,
        hessian: ArrowMatrix,
        slope: np.ndarray,
        curvature: np.ndarray,
        coupling: np.ndarray | None,
    ) -> None:
        t, p = self._finite_t, len(self.shared)
        pull = curvature * t + slope
        if coupling is not None:
            pull += coupling * (t - t[::-1])
        hessian.corner[p:, p:] = (self.scale * _sum_cuts(pull * t)) @ self.scale.T
        pull *= -self.precision  # type: ignore[operator]
        hessian.corner[p:, :p] = inner(self.scale * _sum_cuts(pull), self.shared)
        hessian.corner[:p, p:] = hessian.corner[p:, :p].T
        for j, column in enumerate(self.scale):
            hessian.cross[:, :, p + j] = self._by_cut(pull * column)


def _sum_cuts(values: np.ndarray) -> np.ndarray:
    return values[0] + values[1] if len(values) == 2 else values.sum(axis=0)
