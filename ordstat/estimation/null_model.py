"""The model that a test of all the effects, and a pseudo-R2, compare a fit with."""

from dataclasses import replace

import numpy as np

from ordstat.estimation.fitting import Fit, solve
from ordstat.estimation.problem import Problem
from ordstat.estimation.specification import Specification
from ordstat.objective.layout import Layout
from ordstat.objective.subspace import Equalities, InfeasibleError


def estimated_effects(spec: Specification) -> np.ndarray:
    """Return where the slopes and scale terms stand, apart from any that constraints fix."""
    return np.setdiff1d(np.arange(spec.layout.size)[spec.layout.blocks.effects], spec.fixed)


def _without_effects(spec: Specification) -> Specification:
    """Add the constraints that every estimated effect is zero."""
    rows = np.eye(spec.layout.size)[estimated_effects(spec)]
    values = np.zeros(len(rows))
    if spec.constraints is not None:
        rows = np.vstack([spec.constraints.rows_for(spec.layout), rows])
        values = np.append(spec.constraints.values, values)
    constraints = Equalities(spec.layout, rows, values, [""] * len(rows))
    return replace(
        spec, constraints=constraints, monotone=(), bias_reduction=False, allow_crossing=False
    )


def has_nested_null(spec: Specification) -> bool:
    """Tell whether the constraints let every estimated effect be zero, as x1 + x2 = 1 does not."""
    if spec.constraints is None:
        return True
    try:
        _without_effects(spec).allowed()
    except InfeasibleError:
        return False
    return True


def fit_nested_null(problem: Problem) -> Fit:
    """Maximise the likelihood with every estimated effect at zero. Fixed ones act as offsets."""
    return solve(replace(problem, spec=_without_effects(problem.spec)))


def null_loglike(problem: Problem) -> float:
    """Return the log-likelihood of the nested null model, or else of the one without columns."""
    spec = problem.spec
    if spec.constraints is None or not has_nested_null(spec):
        empty = Layout((), (), (), spec.layout.n_cuts)
        plain = problem.changed(layout=empty, monotone=(), constraints=None, bias_reduction=False)
        return -float(solve(plain).solution.value)
    try:
        return -float(fit_nested_null(problem).solution.value)
    except InfeasibleError:  # Only the effects can keep fixed cut points in order.
        return -np.inf
