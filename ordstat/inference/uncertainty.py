"""A fit as the covariance estimators see it."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from ordstat.covariance.base import CovarianceEstimator, EstimatingEquations, MEstimate, ModelBased
from ordstat.covariance.elimination import Elimination
from ordstat.covariance.many_levels import ManyLevels
from ordstat.covariance.matrix import Covariance
from ordstat.covariance.resampling import Resampling
from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.problem import Problem
from ordstat.estimation.reweighting import Refitter
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.inference.hypotheses import design_effects
from ordstat.inference.restrictions import selecting
from ordstat.inference.small_categories import covariance_with_small_categories
from ordstat.limits import MAX_DENSE_PARAMETERS, refuse_too_many
from ordstat.linalg.arrow import ArrowCholesky
from ordstat.linalg.bordered import BorderedCholesky
from ordstat.linalg.columns import Columns
from ordstat.linalg.hessian import Factor
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.function import RowLoss
from ordstat.solvers.constraints import FOUND


@dataclass(frozen=True, eq=False)
class ConstrainedEstimate(MEstimate):
    """A fit, which varies only along the constraints that bind at it.

    `held` has the rows of those that count, if not all do; then no step of ``mo()`` is tied.
    """

    fit: Fit
    held: np.ndarray | None = None

    @property
    def params(self) -> np.ndarray:  # type: ignore[override]
        """The reported parameters."""
        return self.fit.params

    @property
    def equations(self) -> EstimatingEquations:  # type: ignore[override]
        """The gradient of the loss."""
        problem, point = self.fit.problem, self.fit.solution.point
        scores = partial(problem.objective.row_loss.row_gradients, point)
        factor = self.fit.factor
        marks = factor.is_diagonal if isinstance(factor, BorderedCholesky) else None
        return EstimatingEquations(problem.blocks, scores, len(point), len(point), marks)

    def _factor(self) -> Factor:
        fit, family = self.fit, self.fit.problem.spec.family
        factor = fit.factor if family.is_smooth else None
        if factor is None or (factor.damping and family.has_flat_regions and not len(fit.binding)):
            raise NotAvailableError(
                "This fit has no curvature to give standard errors"
                + ("" if family.is_smooth else " (the hinge has none)")
                + '. Fit with cov_type="bootstrap".'
            )
        return factor

    def bread(self) -> np.ndarray:
        """Return a root of the inverse Hessian on the face that the binding constraints define."""
        factor, size = self._factor(), len(self.fit.solution.point)
        refuse_too_many(size, "This covariance")
        return root_on_face(factor, self._binding)

    @property
    def _binding(self) -> np.ndarray:
        return self.fit.binding if self.held is None else self.held

    def elimination(self) -> Elimination | None:
        """Return what takes the place of the bread, if a term has many categories."""
        fit, factor = self.fit, self.fit.factor
        if not isinstance(factor, BorderedCholesky):
            return None
        self._factor()  # It raises if the curvature is of no use.
        marks = factor.is_diagonal
        growth = fit.problem.coordinates.scale_factors(fit.params)[np.flatnonzero(marks)]
        # No inequality involves a shared dummy.
        face = _face(factor.rest, self._binding[:, ~marks])
        return Elimination(factor, face, self.report, growth / factor.roots, len(fit.params))

    def report(self, directions: np.ndarray) -> np.ndarray:
        """Return how the reported parameters move along some directions."""
        moves = self.fit.problem.coordinates.report_directions(self.fit.solution.point, directions)
        if self.held is None:
            moves[self.fit.tied_steps] = 0
        return moves

    def _chained(self) -> tuple[ArrowCholesky, np.ndarray, float] | None:
        """Return the factor if each cut point meets only its neighbours, and nothing binds.

        With it come the reported moves of the other parameters, and the cut points' unit.
        """
        fit, factor = self.fit, self._factor()
        layout = fit.problem.spec.layout
        if layout.freed or not isinstance(factor, ArrowCholesky) or len(fit.binding):
            return None
        if len(factor.band) > 2:
            return None
        common = self.report(factor.unwhiten(np.eye(layout.size, layout.n_common)))
        return factor, common, fit.problem.coordinates.scale_factors(fit.params)[-1]

    def model_based(self) -> Covariance:
        """Return the inverse Hessian; without freed columns, in space linear in the levels."""
        if (chained := self._chained()) is None:
            return super().model_based()
        factor, common, growth = chained
        return Covariance(common, factor.band / growth)

    def many_levels(self) -> ManyLevels | None:
        """Return what a sandwich takes in place of the bread, if the levels are too many for it."""
        problem, point = self.fit.problem, self.fit.solution.point
        layout = problem.spec.layout
        is_many = layout.n_common < MAX_DENSE_PARAMETERS < len(point)
        if not (is_many and problem.spec.family.adjacent and (chained := self._chained())):
            return None
        scores = partial(_sparse_scores, problem.objective.row_loss, point)
        is_cut = np.arange(len(point)) >= layout.n_common
        return ManyLevels(self.equations._replace(scores=scores, is_eliminated=is_cut), *chained)

    def refit(self, rows: MemoryBlocks) -> np.ndarray | None:
        """Return the parameters on reweighted rows, or None if those don't determine them all."""
        return self._refitter(rows)

    @cached_property
    def _refitter(self) -> Refitter:
        return Refitter(self.fit)


def _sparse_scores(row_loss: RowLoss, point: np.ndarray, block: Block) -> Columns:
    predictor, terms = row_loss.terms(point, 1, block)
    assert terms.gradient is not None and block.levels is not None
    return predictor.sparse_row_gradients(terms.gradient, block.levels)


def root_on_face(factor: Factor, binding: np.ndarray) -> np.ndarray:
    """Return a root of the inverse Hessian, for moves that keep the `binding` rows at zero."""
    return factor.unwhiten(_face(factor, binding))


def _face(factor: Factor, binding: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of those moves, in whitened coordinates."""
    if not len(binding):
        return np.eye(binding.shape[1])
    normals = factor.whiten(binding.T)
    return linalg.null_space((normals / linalg.norm(normals, axis=0)).T, 1e-9)


def frees_numeric_column(problem: Problem) -> bool:
    """Tell whether some freed column is not a dummy."""
    return not problem.moments.exog.is_dummy[list(problem.spec.layout.freed)].all()


def estimate_covariance(
    fit: Fit, estimator: CovarianceEstimator, disp: bool = False, held: np.ndarray | None = None
) -> Covariance:
    """Return the covariance of the reported parameters, or raise `NotAvailableError`."""
    estimate = ConstrainedEstimate(fit, held)
    covariance = covariance_with_small_categories(estimate, fit.problem, estimator, disp)
    if isinstance(estimator, ModelBased):
        return covariance
    if fit.problem.spec.bias_reduction and _is_separated(fit):
        covariance = _at_least_model_based(covariance, estimate)
    if len(fixed := fit.problem.spec.fixed):  # Its replicates differ from their mean by rounding.
        covariance.root[fixed] = 0
    return covariance


def _is_separated(fit: Fit) -> bool:
    try:
        solve(fit.problem.changed(bias_reduction=False), start=fit.params)
    except SeparationError:
        return True
    return False


def _at_least_model_based(covariance: Covariance, estimate: ConstrainedEstimate) -> Covariance:
    """Raise a covariance to the model-based one, in each direction in which it is less.

    Rows that are split perfectly have hardly any residual, and every resample splits them alike.
    """
    model = estimate.report(estimate.bread()) * np.sqrt(estimate.fit.problem.weight_unit)
    errors = np.linalg.norm(model, axis=1, keepdims=True).clip(1e-300)
    relative = np.linalg.lstsq(model / errors, covariance.full_root() / errors, rcond=1e-13)[0]
    values, vectors = np.linalg.eigh(relative @ relative.T)
    note = "The data are separated, so no standard error is let fall below the model-based one."
    return Covariance(model @ vectors * np.sqrt(values.clip(1)), notes=(*covariance.notes, note))


def comparison_covariance(fit: Fit, estimator: CovarianceEstimator) -> Covariance | None:
    """Return the covariance for figures of several parameters, if it is not the fit's own.

    Two kinds of constraint often bind by chance, and are left out of it. A freed numeric column
    is kept from crossing by its most extreme row alone. That ties its difference in slopes to the
    gap between the cut points, and makes it look as certain. And ``mo()`` ties whichever steps
    went the wrong way, which makes the total of the others look more certain than it is.
    """
    constraints = fit.constraints
    is_numeric = fit.binds_crossing and frees_numeric_column(fit.problem)
    if not (is_numeric or len(fit.tied_steps)) or isinstance(estimator, Resampling):
        return None
    if fit.factor is None or fit.factor.damping:
        return None
    is_held = np.array([label == FOUND and not is_numeric for label in constraints.labels])
    is_held &= constraints.room(fit.solution.point) < fit.tie
    return estimate_covariance(fit, estimator, held=constraints.rows[is_held])


def at_mean_scale(fit: Fit, restrictions: np.ndarray) -> np.ndarray:
    """Move restrictions on slopes and cut points to where the scale columns are at their means.

    They hold there as they do anywhere, but their design effects would otherwise take in the
    uncertainty of the scale terms, and so depend on those columns' origin.
    """
    layout, moments = fit.problem.spec.layout, fit.problem.moments.scale
    if moments is None or not layout.scale:
        return restrictions
    location, moved = fit.params.copy(), restrictions.copy()
    location[layout.blocks.scale] = 0
    moved[:, layout.blocks.scale] -= np.outer(
        restrictions @ location, moments.mean[[*layout.scale]]
    )
    return moved


def ratio_design_effects(
    fit: Fit,
    estimator: CovarianceEstimator,
    restrictions: np.ndarray,
    df: int,
    covariance: Covariance | None = None,
) -> np.ndarray:
    """Return the design effects of a likelihood ratio whose sampling weights average 1.

    `covariance` is the fit's own, if it is at hand.
    """
    if isinstance(estimator, ModelBased):
        return np.ones(df)
    estimate = ConstrainedEstimate(fit)
    covariance = covariance or estimate_covariance(fit, estimator.linearized())
    model_based, unit = estimate.model_based(), fit.problem.weight_unit
    return design_effects(restrictions, covariance, model_based, df, unit)


def parameter_design_effects(fit: Fit, covariance: Covariance, positions: np.ndarray) -> np.ndarray:
    """Do as :func:`ratio_design_effects` for each of some parameters, with one inverse Hessian."""
    model_based, unit = ConstrainedEstimate(fit).model_based(), fit.problem.weight_unit
    rows = (selecting([j], len(fit.params)) for j in positions)
    return np.concatenate([design_effects(row, covariance, model_based, 1, unit) for row in rows])
