"""Checks on what ``fit`` is given, and warnings about what it found."""

from typing import Any

import numpy as np

from ordstat.estimation.fitting import METHODS, Fit, Solver
from ordstat.estimation.ordering import build_constraints, tied_cuts
from ordstat.estimation.problem import Specification, refuse_too_many
from ordstat.exceptions import (
    ConvergenceWarning,
    CrossingWarning,
    NotAvailableError,
    TiedCutsWarning,
    warn,
)
from ordstat.linear.definition import Definition
from ordstat.options import choose, listing, non_negative, whole_number
from ordstat.solvers.statsmodels_optimizers import OPTIMIZERS


def read_solver(
    spec: Specification, method: Any, maxiter: Any, tol: Any, learning_rate: Any
) -> Solver:
    """Check the method and its settings."""
    if method is None:
        method = spec.exact_method if learning_rate is None else "adam"
    method = choose("method", method, METHODS)
    if learning_rate is not None and method != "adam":
        raise ValueError(f"learning_rate is for Adam, and has no meaning for method={method!r}.")
    if spec.is_hinge and method not in ("adam", "interior_point"):
        raise ValueError(
            f'method={method!r} needs derivatives that the hinge lacks. Use "interior_point" (the '
            'default) or "adam", or margin="squared_hinge".'
        )
    if method == "interior_point" and not spec.is_hinge:
        raise ValueError(
            'method="interior_point" is for the hinge margin. For this loss the exact solver, with '
            'or without constraints, is "newton".'
        )
    if method in OPTIMIZERS:
        refuse_too_many(spec.layout.size, f"method={method!r}")
    return Solver(
        method,
        None if maxiter is None else whole_number("maxiter", maxiter, 0),
        None if tol is None else non_negative("tol", tol),
        None if learning_rate is None else non_negative("learning_rate", learning_rate, zero=False),
    )


def read_start(definition: Definition, start_params: Any) -> np.ndarray | None:
    """Return the caller's start, which must be a point that the model allows."""
    if start_params is None:
        return None
    params, problem = definition.read_params("start_params", start_params), definition.problem("")
    point = problem.coordinates.locate(params)
    if np.isinf(problem.objective(point, 0).value) or not build_constraints(problem).allow(point):
        raise ValueError(
            "start_params has cut points out of order, or gives some row no probability. Cut "
            "points come last, as they are (not as log increments), and must increase."
        )
    return params


def require_reportable(fit: Fit) -> None:
    """Raise if the parameters at a scale of zero, or their variances, are beyond floating point."""
    problem = fit.problem
    with np.errstate(all="ignore"):
        stretch = problem.coordinates.stretch(fit.params)[-1]
    if not 1e-130 < stretch < 1e130:
        raise ValueError(
            f"Slopes and cuts overflow where the scale terms {listing(problem.names.scale)} "
            "are zero, far from the data. Wrap them in center(), or subtract a typical value."
        )


def require_slopes_to_compare(spec: Specification, purpose: str) -> None:
    """Raise unless there are columns, and more than one cut for their slopes to differ across."""
    if spec.layout.n_cuts < 2 or not spec.layout.columns:
        raise NotAvailableError(f"{purpose} needs at least three levels and one predictor.")


def warn_about(fit: Fit) -> None:
    """Warn of no convergence, of crossing, and of levels that ties make unpredictable."""
    if not fit.solution.converged:
        remedy = "Raise maxiter" + (", or use the default method" if not fit.is_exact else "")
        warn(
            f"method={fit.method!r} did not converge: after {len(fit.solution.history)} steps it "
            f"has not reached a verified optimum. {remedy}.",
            ConvergenceWarning,
        )
    if fit.crossing_rate:
        warn(
            f"The cumulative curves cross in {100 * fit.crossing_rate:.3g}% of the training rows. "
            "Pass allow_crossing=False, or free fewer columns.",
            CrossingWarning,
        )
    if not fit.problem.spec.is_likelihood:
        gaps = tied_cuts(fit.problem, fit.solution.point, fit.tie)
        if levels := [fit.problem.names.levels[gap + 1] for gap in gaps]:
            warn(
                f"The cut points on both sides of level(s) {listing(levels)} are tied, so the "
                "model never predicts them. Merge them with a neighbour, or use another loss.",
                TiedCutsWarning,
            )
