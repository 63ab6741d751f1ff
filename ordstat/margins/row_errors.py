"""Predictions for rows with their errors. Their joint covariance waits until it is asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse

from ordstat.covariance.matrix import Covariance
from ordstat.distribution.target import Target
from ordstat.exceptions import SizeError
from ordstat.inference.reference import Reference
from ordstat.limits import MAX_CELLS, MAX_TERMS, refuse_too_many
from ordstat.linalg.columns import Columns, stack, to_dense
from ordstat.margins import naming, predictions
from ordstat.margins.curves import Curves
from ordstat.margins.estimability import Estimability
from ordstat.margins.figures import Figures, JointFigures
from ordstat.margins.measures import Cumulative
from ordstat.margins.quantiles import TOO_COARSE, QuantileScale, Window
from ordstat.margins.scales import Scale
from ordstat.margins.table import MarginsTable
from ordstat.margins.targets import is_held_at_zero, refuse_too_large, scale_of
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.threads import row_slices, serial_blas


@dataclass(frozen=True, eq=False)
class RowGradients:
    """The gradients of rows' figures. A quantile's is `factors` times that of P(y <= `cuts`)."""

    measure: Cumulative
    target: Target
    covariance: Covariance
    cuts: np.ndarray | None = None
    factors: np.ndarray | None = None

    def errors(self, block: Block) -> np.ndarray:
        """Return the standard errors of figures that are linear in P(y <= k), a row for each."""
        curves, covariance = self.measure.curves, self.covariance
        if self.target.is_by_level and covariance.own is None:
            return self._by_level(block)
        errors = []
        for weights in self.measure.weights.toarray():
            if curves.has_many_cuts and weights.any():
                errors.append(self._through_nodes(block, weights))
            else:
                errors_of = partial(self.errors_at, weights[:, None])
                errors.append(MemoryBlocks(block).collect(errors_of, 4 * curves.width))
        return np.array(errors)

    def errors_at(self, weights: np.ndarray, block: Block) -> np.ndarray:
        """Return the standard errors of a sum over cuts, as `Curves.row_gradients` takes it."""
        gradients, extra = self._gradients(block, weights)
        return np.sqrt(self.covariance.variances_of(gradients) + _squares(extra))

    def _by_level(self, block: Block) -> np.ndarray:
        """Find them for all levels at once, which shares most of the work."""
        curves, target, root = self.measure.curves, self.target, self.covariance.full_root()
        errors_of = partial(curves.errors, root, target.which != "prob")
        errors = MemoryBlocks(block).collect(errors_of, 4 * len(root) + curves.width)
        if target.which == "prob":
            return target.levels.widen(errors.T).T
        return np.vstack([0 * errors[:1], errors])[target.n_below]

    def _through_nodes(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """Find them from the thinned curve, whose nodes stand for sums of many cut points."""
        curves, used = self.measure.curves, np.flatnonzero(weights)
        thinned, spreading = curves.thinned(block, used)
        refuse_too_many(thinned.n_params, "This prediction's error")
        nodes, shares = thinned.cuts, sparse.diags_array(weights[used]) @ spreading
        directions = np.zeros((thinned.n_params, curves.n_params))
        others = (np.delete(np.arange(each.n_params), each.cuts) for each in (thinned, curves))
        directions[tuple(others)] = 1
        directions[nodes, curves.cuts.start + used] = shares.T.toarray()
        directions[:, curves.fixed_params()] = 0
        root = np.asarray(np.linalg.qr(self.covariance.project(directions).T, "r"))

        def errors_of(rows: Block) -> np.ndarray:
            common = thinned.row_gradients(rows, shares.sum(axis=0)[:, None])
            own = thinned.row_gradients(rows, np.ones((thinned.n_levels - 1, 1)))
            moves = root @ stack([common[: nodes.start], own[nodes], common[nodes.stop :]])
            return np.sqrt((moves**2).sum(axis=0) + _squares(_extra_root(thinned, rows, common)))

        return MemoryBlocks(block).collect(errors_of, thinned.width)

    def _gradients(
        self, block: Block, weights: np.ndarray
    ) -> tuple[Columns, sparse.csr_array | None]:
        curves = self.measure.curves
        gradients = curves.row_gradients(block, weights)
        extra = _extra_root(curves, block, gradients)
        if len(fixed := curves.fixed_params()):
            zeros = np.zeros((len(fixed), block.n_rows))
            gradients = stack([gradients[: fixed[0]], zeros, gradients[fixed[-1] + 1 :]])
        return gradients, extra

    def root(self, block: Block, positions: np.ndarray) -> np.ndarray:
        """Return a root of the covariance of some figures, by their positions row by row."""
        curves, (rows, columns) = self.measure.curves, np.divmod(positions, self.target.size)
        refuse_too_large(curves, self.target, len(rows) // self.target.size, "A joint covariance")
        if self.cuts is None or self.factors is None:
            weights = self.measure.weights[columns].toarray().T
        else:
            weights = _marking(self.cuts[rows, columns], curves) * self.factors[rows, columns]
        with np.errstate(all="ignore"):
            gradients, extra = self._gradients(block.rows(rows), weights)
        root = self.covariance.project(to_dense(gradients, "A joint covariance").T)
        if extra is None:
            return root
        return np.hstack([root, extra[:, np.unique(extra.indices)].toarray()])


def _extra_root(curves: Curves, block: Block, gradients: Columns) -> sparse.csr_array | None:
    """Return the part of some figures' root that comes from the errors of the rows' locations."""
    if (root := curves.location_errors(block)) is None:
        return None
    return sparse.diags_array(-to_dense(gradients[curves.cuts]).sum(axis=0)) @ root


def _squares(root: sparse.csr_array | None) -> np.ndarray | float:
    return 0.0 if root is None else root.power(2).sum(axis=1)


def _marking(cuts: np.ndarray, curves: Curves) -> np.ndarray:
    """Return the weights that pick out one cut for each row."""
    return 1.0 * (np.arange(curves.n_levels - 1)[:, None] == cuts)


@dataclass(frozen=True, eq=False)
class RowFigures(Figures):
    """Figures for the rows of a block, which is kept to give their joint covariance."""

    estimates: np.ndarray
    errors: np.ndarray
    reference: Reference
    gradients: RowGradients
    block: Block

    def root(self) -> np.ndarray:
        """Return a square root of the joint covariance."""
        return self._whole.root()

    @cached_property
    def _whole(self) -> JointFigures:
        return self._some(np.arange(len(self.estimates)))

    def _some(self, positions: np.ndarray) -> JointFigures:
        root = self.gradients.root(self.block, positions)
        root[np.isnan(self.errors[positions])] = np.nan
        return JointFigures(self.estimates[positions], root, self.reference)

    def combined(self, weights: sparse.csr_array) -> Figures:
        """Return combinations of the figures, looking only at the rows that enter them."""
        used = np.unique(weights.indices)
        return self._some(used).combined(weights[:, used])


@serial_blas()
def get_prediction(
    curves: Curves,
    covariance: Covariance,
    reference: Reference,
    target: Target,
    nobs: float,
    block: Block,
    index: pd.Index | None,
) -> MarginsTable:
    """Return each row's figures with their standard errors."""
    refuse_too_large(curves, target, 0, "get_prediction")
    if (n_figures := block.n_rows * target.size) > MAX_CELLS // 4:
        raise SizeError(
            f"get_prediction would give {n_figures:,} figures with their errors; the limit is "
            f'{MAX_CELLS // 4:,}. Pass fewer rows, or which="mean".'
        )
    sides, notes = predictions.check_rows(curves.estimability, block)
    # The table keeps these, and so gets no outcomes, weights or formula that it has no use for.
    block = block._replace(levels=None, weights=None, sampling=None)
    curves = replace(curves, estimability=Estimability({}))  # type: ignore[type-var]
    measure = Cumulative.of(curves, target)
    gradients, scale = RowGradients(measure, target, covariance), scale_of(target)
    if target.q is not None:
        estimates, errors, gradients, scale = _quantiles(gradients, nobs, block, sides, notes)
    elif target.which == "linpred":
        estimates, errors = measure.by_row(block).T, gradients.errors(block).T
        if sides is not None:
            estimates[sides != 0] += np.inf * sides[sides != 0, None]
    else:
        estimates = predictions.row_figures(curves, target, block, sides)
        errors = gradients.errors(block).T
    if target.which == "prob":
        errors[is_held_at_zero(estimates, target.levels)] = np.nan
    if sides is not None:
        errors[sides != 0] = np.nan
    return MarginsTable(
        RowFigures(estimates.ravel(), errors.ravel(), reference, gradients, block),
        pd.RangeIndex(block.n_rows) if index is None else index,
        target.columns,
        f"Predicted {naming.subject(target)}",
        naming.heading(target),
        [*curves.notes, *notes],
        scale,
        is_prediction=True,
        is_labelled=index is not None,
    )


def _quantiles(
    gradients: RowGradients, nobs: float, block: Block, sides: np.ndarray | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, RowGradients, Scale]:
    """Return the rows' quantiles, their errors, their gradients and their intervals' scale."""
    curves, target = gradients.measure.curves, gradients.target
    if block.n_rows * curves.n_levels > MAX_TERMS // 2:
        raise SizeError(
            f"Intervals for a quantile of {block.n_rows:,} rows over {curves.n_levels:,} levels "
            f"are past the limit of {MAX_TERMS // 2:,} rows times levels. Pass fewer rows."
        )
    positions = predictions.row_figures(curves, target, block, sides)

    def parts(q: float) -> Iterator[tuple]:
        for rows in row_slices(block.n_rows, 2 * curves.width):
            some = block.rows(rows)
            cumulative = curves.probabilities(some)[0].cumsum(axis=0)[:-1].T
            window = Window.around(cumulative, q, target.values, nobs)
            cuts = window.cuts(curves.n_levels - 1)
            errors = np.array([gradients.errors_at(_marking(each, curves), some) for each in cuts])
            if sides is not None:
                errors[:, sides[rows] != 0] = np.nan
            scale = QuantileScale.of(cumulative, q, target.values, cuts, errors)
            yield scale, cuts[1], errors[1], window.leverage(errors[1])

    assert target.q is not None
    with np.errstate(all="ignore"):
        scales, *found = zip(*(part for q in target.q for part in parts(q)), strict=True)
    cuts, errors, leverage = (np.concatenate(each).reshape(target.size, -1).T for each in found)
    if (np.isnan(leverage) & ~np.isnan(errors)).any():
        notes.append(TOO_COARSE)
    order = np.arange(cuts.size).reshape(target.size, -1).T.ravel()
    return (
        np.append(target.values, np.nan)[positions],
        errors * leverage,
        replace(gradients, cuts=cuts, factors=-leverage),
        QuantileScale.join(list(scales)).take(order),
    )
