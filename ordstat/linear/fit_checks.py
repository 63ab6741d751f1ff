"""Checks on what ``fit`` is given, and warnings about what it found."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ordstat.covariance.base import CovarianceEstimator, ModelBased
from ordstat.covariance.options import read_estimator
from ordstat.covariance.replicates import Replicates
from ordstat.covariance.resampling import Resampling
from ordstat.covariance.rows import FittedRows
from ordstat.estimation.fitting import Fit
from ordstat.estimation.methods import METHODS, SolverOptions, exact_method
from ordstat.estimation.ordering import build_constraints, tied_cuts
from ordstat.estimation.specification import Specification
from ordstat.exceptions import (
    ConvergenceWarning,
    CrossingWarning,
    NotAvailableError,
    SeparationWarning,
    TiedCutsWarning,
    warn,
)
from ordstat.limits import refuse_too_many
from ordstat.linear.definition import Definition
from ordstat.objective.blocks import Block
from ordstat.options import choose, listing, non_negative, whole_number


def read_solver(
    spec: Specification, method: Any, maxiter: Any, tol: Any, learning_rate: Any
) -> SolverOptions:
    """Check the method and its settings."""
    if method is None:
        method = exact_method(spec.family) if learning_rate is None else "adam"
    method = choose("method", method, METHODS)
    if learning_rate is not None and method != "adam":
        raise ValueError(f"learning_rate is for Adam, and has no meaning for method={method!r}.")
    if spec.bias_reduction and method != "newton":
        raise NotAvailableError(
            f"method={method!r} minimises a function, and bias_reduction=True solves equations "
            "that need not have one. Use the default method."
        )
    if not METHODS[method].suits(spec.family):
        raise ValueError(
            f"method={method!r} is for the hinge margin. For this loss the exact solver, with or "
            'without constraints, is "newton".'
            if spec.family.is_smooth
            else f'method={method!r} needs derivatives that the hinge lacks. Use "interior_point" '
            '(the default) or "adam", or margin="squared_hinge".'
        )
    if METHODS[method].needs_dense_hessian:
        refuse_too_many(spec.layout.size, f"method={method!r}")
    return SolverOptions(
        method,
        None if maxiter is None else whole_number("maxiter", maxiter, 0),
        None if tol is None else non_negative("tol", tol),
        None if learning_rate is None else non_negative("learning_rate", learning_rate, zero=False),
    )


def read_cov_options(
    definition: Definition, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
) -> CovarianceEstimator:
    """Return the estimator asked for, or the simplest one that is valid."""
    data, default = definition.training_data, "nonrobust" if definition.has_likelihood else "HC0"
    if definition.has_sampling_weights:
        default = "survey"
    rows = FittedRows(data, data.nobs, definition.spec.n_free)
    if definition.end_categories:
        nobs = definition.problem("Fitting").blocks.total(_count_observations)
        rows = FittedRows(data, nobs, rows.n_parameters, definition.informs)
    estimator = read_estimator(rows, default if cov_type is None else cov_type, cov_kwds)
    if isinstance(estimator, ModelBased) and default != "nonrobust":
        cause = (
            "sampling weights" if definition.has_likelihood else "a loss that is not a likelihood"
        )
        raise ValueError(f'cov_type="nonrobust" is not valid with {cause}. Use {default!r}.')
    if not (
        definition.spec.family.is_smooth or cov_type is None or isinstance(estimator, Resampling)
    ):
        raise ValueError(
            'The hinge margin has standard errors only by refitting: cov_type="bootstrap", '
            '"jackknife" or "replicate".'
        )
    if isinstance(estimator, Replicates) and not definition.spec.family.is_smooth:
        factors = estimator.weights.factors
        if factors is not None and factors.min() < 0:
            raise ValueError('The hinge cannot take negative weights. Use margin="squared_hinge".')
    return estimator


def _count_observations(block: Block) -> float:
    return float(block.frequencies.sum())


def object_to_start(definition: Definition, params: np.ndarray) -> str | None:
    """Say why the model does not allow these parameters, if it does not."""
    problem = definition.problem("Fitting")
    point = problem.coordinates.locate(params)
    if np.isinf(problem.objective(point, 0).value) or not build_constraints(problem).allow(point):
        return (
            "start_params has cut points out of order, or gives some row no probability. Cut "
            "points come last, as they are (not as log increments), and must increase."
        )
    return None


def require_reportable(fit: Fit) -> None:
    """Raise if the parameters at a scale of zero, or their variances, are beyond floating point."""
    problem = fit.problem
    if not problem.spec.layout.scale:
        return
    with np.errstate(all="ignore"):
        factors = problem.coordinates.scale_factors(fit.params)
    if not 1e-130 < factors.min() <= factors.max() < 1e130:
        raise ValueError(
            f"Slopes and cuts overflow where the scale terms {listing(problem.names.scale)} "
            "are zero, far from the data. Wrap them in center(), or subtract a typical value."
        )


def require_slopes_to_compare(spec: Specification, purpose: str) -> None:
    """Raise unless there are columns, and more than one cut for their slopes to differ across."""
    if spec.layout.n_cuts < 2 or not spec.layout.columns:
        raise NotAvailableError(f"{purpose} needs at least three levels and one predictor.")


def describe_infinite_slopes(definition: Definition) -> str:
    """Name the categories at an end level, with their rows."""
    categories = sorted(definition.end_categories, key=lambda each: not each.intercept)
    shown = [each.description for each in categories[:20]]
    shown += [f"and {len(categories) - 20:,} more"] if len(categories) > 20 else []
    return (
        f"{len(categories):,} slope(s) are infinite, and the other estimates are those of the "
        f"remaining rows. {'; '.join(shown)}."
    )


def warn_of_crossing(rate: float) -> None:
    """Warn if the curves cross in some share of the training rows."""
    if rate:
        warn(
            f"The cumulative curves cross in {100 * rate:.3g}% of the training rows. "
            'Pass allow_crossing=False, or free fewer columns. Or use loss="adjacent_category", '
            '"continuation_ratio" or "backward_continuation_ratio", whose probabilities are '
            "always valid.",
            CrossingWarning,
        )


def warn_about(definition: Definition, fit: Fit) -> None:
    """Warn of infinite slopes, no convergence, crossing, and levels that are never predicted."""
    if definition.end_categories:
        warn(describe_infinite_slopes(definition), SeparationWarning)
    if not fit.solution.converged:
        remedy = "Raise maxiter" + (", or use the default method" if not fit.is_exact else "")
        warn(
            f"method={fit.method!r} did not converge: after {len(fit.solution.history)} steps it "
            f"has not reached a verified optimum. {remedy}.",
            ConvergenceWarning,
        )
    warn_of_crossing(fit.crossing_rate)
    if fit.problem.spec.family.needs_order_constraints:
        gaps = tied_cuts(fit.problem, fit.solution.point, fit.tie)
        if levels := [fit.problem.names.levels[gap + 1] for gap in gaps]:
            warn(
                f"The cut points on both sides of level(s) {listing(levels)} are tied, so the "
                "model never predicts them. Merge them with a neighbour, or use another loss.",
                TiedCutsWarning,
            )
