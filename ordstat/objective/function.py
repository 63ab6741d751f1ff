"""The objective: a loss summed over blocks of rows, plus the penalty."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ordstat.families.losses import Loss, Terms
from ordstat.linalg.arrow import ArrowMatrix
from ordstat.objective.blocks import Block, Blocks
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.predictor import Predictor


class Evaluation(NamedTuple):
    """An objective at a point. `value` is infinite where the point is not allowed."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: ArrowMatrix


@dataclass(frozen=True, eq=False)
class RowLoss:
    """The functions of one block. They hold no rows, so they can travel to where rows are."""

    loss: Loss
    coordinates: Coordinates

    def terms(self, point: np.ndarray, order: int, block: Block) -> tuple[Predictor, Terms]:
        """Return the predictor, and the loss's unweighted terms."""
        assert block.levels is not None
        coefficients = self.coordinates.expand(point)
        predictor = Predictor(block, self.coordinates, coefficients, self.loss.adjacent)
        return predictor, self.loss(predictor.t, block.levels, order)

    def totals(self, point: np.ndarray, order: int, block: Block) -> tuple:
        """Return the weighted sums of the cost and of its derivatives up to `order`."""
        predictor, (cost, *derivatives) = self.terms(point, order, block)
        slope, curvature, coupling = (d if d is None else block.weigh(d) for d in derivatives)
        return (
            block.weigh(cost).sum(),
            None if slope is None else predictor.gradient(slope),
            None
            if slope is None or curvature is None
            else predictor.hessian(slope, curvature, coupling),
        )

    def row_gradients(self, point: np.ndarray, block: Block) -> np.ndarray:
        """Return each row's unweighted gradient, as a column."""
        predictor, terms = self.terms(point, 1, block)
        assert terms.slope is not None
        return self.coordinates.contract(predictor.row_gradients(terms.slope))


@dataclass(frozen=True, eq=False)
class Objective:
    """Call it with a point and the order of derivatives wanted: 0, 1 or 2."""

    row_loss: RowLoss
    blocks: Blocks
    alpha: float = 0.0

    @cached_property
    def penalty(self) -> ArrowMatrix:
        """The Hessian of the penalty."""
        return self.row_loss.coordinates.penalty(self.alpha)

    def __call__(self, point: np.ndarray, order: int) -> Evaluation:
        """Evaluate in one pass over the rows. Derivatives past `order` are None."""
        coordinates, n_cuts = self.row_loss.coordinates, self.row_loss.coordinates.layout.n_cuts
        adjacent = self.row_loss.loss.adjacent
        value, gradient, hessian = self.blocks.total(
            partial(self.row_loss.totals, point, order),
            width=0 if adjacent else 8 * n_cuts,
            # Each block returns figures for every cut, so blocks must outnumber them in rows.
            at_least=n_cuts // 2 if adjacent else 0,
        )
        gradient = coordinates.contract(gradient) if order else gradient
        hessian = coordinates.contract_hessian(hessian) if order > 1 else hessian
        if self.alpha:
            pull = self.penalty @ point
            value += pull @ point / 2
            gradient = gradient + pull if order else gradient
            hessian = hessian + self.penalty if order > 1 else hessian
        return Evaluation(point, float(value) if np.isfinite(value) else np.inf, gradient, hessian)
