"""A fit as the covariance estimators see it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from ordstat.covariance.base import CovarianceEstimator, EstimatingEquations, MEstimate, ModelBased
from ordstat.covariance.matrix import Covariance
from ordstat.covariance.resampling import Resampling
from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.problem import Problem
from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.inference.hypotheses import design_effects
from ordstat.limits import refuse_too_many
from ordstat.linalg.arrow import ArrowCholesky
from ordstat.linalg.hessian import Factor
from ordstat.objective.blocks import MemoryBlocks


@dataclass(frozen=True, eq=False)
class ConstrainedEstimate(MEstimate):
    """A fit, which varies only along the constraints that bind at it.

    With `may_cross`, those against crossing are left out.
    """

    fit: Fit
    may_cross: bool = False

    @property
    def params(self) -> np.ndarray:  # type: ignore[override]
        """The reported parameters."""
        return self.fit.params

    @property
    def equations(self) -> EstimatingEquations:  # type: ignore[override]
        """The gradient of the loss."""
        problem, point = self.fit.problem, self.fit.solution.point
        scores = partial(problem.objective.row_loss.row_gradients, point)
        return EstimatingEquations(problem.blocks, scores, len(point), len(point))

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
        constraints, binding = self.fit.constraints, self.fit.binding
        if self.may_cross:
            steps = self.fit.tied_steps.tolist()
            binding = constraints.rows[[label in steps for label in constraints.labels]]
        return root_on_face(factor, binding)

    def report(self, directions: np.ndarray) -> np.ndarray:
        """Return how the reported parameters move along some directions."""
        moves = self.fit.problem.coordinates.report_directions(self.fit.solution.point, directions)
        moves[self.fit.tied_steps] = 0
        return moves

    def model_based(self) -> Covariance:
        """Return the inverse Hessian; without freed columns, in space linear in the levels."""
        fit, factor = self.fit, self._factor()
        layout = fit.problem.spec.layout
        if layout.freed or not isinstance(factor, ArrowCholesky) or len(fit.binding):
            return super().model_based()
        common = self.report(factor.unwhiten(np.eye(layout.size, layout.n_common)))
        growth = fit.problem.coordinates.scale_factors(fit.params)[layout.blocks.cuts]
        return Covariance(common, factor.band / growth)

    def refit(self, rows: MemoryBlocks) -> np.ndarray | None:
        """Return the parameters on reweighted rows, or None if those don't determine them all."""
        fit = refit_replicate(self.fit.problem, self.fit.params, rows)
        return None if fit is None else fit.params


def root_on_face(factor: Factor, binding: np.ndarray) -> np.ndarray:
    """Return a root of the inverse Hessian, for moves that keep the `binding` rows at zero."""
    if not len(binding):
        return factor.unwhiten(np.eye(binding.shape[1]))
    normals = factor.whiten(binding.T)
    return factor.unwhiten(linalg.null_space((normals / linalg.norm(normals, axis=0)).T, 1e-9))


def frees_numeric_column(problem: Problem) -> bool:
    """Tell whether some freed column is not a dummy."""
    return not problem.moments.exog.is_dummy[list(problem.spec.layout.freed)].all()


def comparison_covariance(fit: Fit, estimator: CovarianceEstimator) -> Covariance | None:
    """Return the covariance for comparing parameters, if it is not the fit's own.

    A freed numeric column is kept from crossing by its most extreme row alone. That row ties the
    column's difference in slopes to the gap between the cut points, so on the constraint the
    difference would look as certain as the gap, and equal slopes would nearly always be rejected.
    """
    if not (fit.binds_crossing and frees_numeric_column(fit.problem)):
        return None
    if isinstance(estimator, Resampling) or fit.factor is None or fit.factor.damping:
        return None
    return estimator.estimate(ConstrainedEstimate(fit, may_cross=True))


def refit_replicate(problem: Problem, start: np.ndarray, rows: MemoryBlocks) -> Fit | None:
    """Fit reweighted rows, or return None if they don't determine every parameter."""
    assert rows.whole.levels is not None
    counts = np.bincount(rows.whole.levels, rows.whole.weights, len(problem.counts))
    try:
        fit = solve(replace(problem, blocks=rows, counts=counts), start=start)
    except SeparationError:
        return None
    is_singular = fit.factor is not None and fit.factor.damping and not len(fit.binding)
    return fit if fit.solution.converged and (problem.spec.penalty or not is_singular) else None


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
    covariance = covariance or estimator.linearized().estimate(estimate)
    model_based = Covariance(estimate.report(estimate.bread()) * np.sqrt(fit.problem.weight_unit))
    return design_effects(restrictions, covariance, model_based, df)
