"""Likelihood ratios and profiles of a bias-reduced fit, which rest on its penalised likelihood.

A hypothesis is fitted by the whole model's adjusted score, held to the parameters that it allows.
For two levels and the logit these are the tests and intervals of Heinze and Schemper (2002).
"""

import functools

import numpy as np
from scipy import linalg, optimize

from ordstat.estimation.bias_reduction import AdjustedScore
from ordstat.estimation.fitting import Fit
from ordstat.exceptions import NotAvailableError
from ordstat.objective.parameter_map import ParameterMap


@np.errstate(all="ignore")
def penalized_gain(fit: Fit, params: np.ndarray, moves: np.ndarray) -> float:
    """Return what a fit gains over the hypothesis of `params` plus any combination of `moves`."""
    coordinates = fit.problem.coordinates
    errors = _errors(fit)
    directions = errors * np.linalg.qr(coordinates.directions_of(moves) / errors)[0]
    return _gain(fit, _solve_along(fit, coordinates.locate(params), directions))


def penalized_gain_over(fit: Fit, narrow: Fit) -> float:
    """Return what a fit gains over a special case with the same columns."""
    embed = functools.partial(fit.problem.spec.layout.embed, source=narrow.problem.spec.layout)
    return penalized_gain(fit, embed(narrow.params), embed(narrow.problem.subspace.basis))


def _errors(fit: Fit) -> np.ndarray:
    """Return the standard errors of the point, which are the units to mix its entries in."""
    assert fit.factor is not None
    return np.linalg.norm(fit.factor.unwhiten(np.eye(len(fit.solution.point))), axis=1)[:, None]


def _solve_along(fit: Fit, start: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Solve the adjusted score equations on the points that `directions` reach from `start`."""
    if not directions.size:
        return start
    whole = fit.problem.coordinates.free
    free = ParameterMap(whole.expand_directions(directions), whole.expand(start))
    score = AdjustedScore(fit.problem, free)
    solution = score.solve([np.zeros(directions.shape[1])], score.constraints())
    if not solution.converged:
        raise NotAvailableError("The bias-reduced fit under the hypothesis did not converge.")
    return start + directions @ solution.point


def _gain(fit: Fit, point: np.ndarray) -> float:
    score = AdjustedScore(fit.problem, fit.problem.coordinates.free)
    return score.gain(point, fit.solution.point)


def penalized_profiles(fit: Fit, positions: list[int], deviances: np.ndarray) -> np.ndarray:
    """Return the values at which each parameter's penalised deviance reaches its own limit."""
    limits = np.full((len(positions), 2), np.nan)
    gradients = fit.problem.coordinates.moves_at_mean_scale(np.eye(len(fit.solution.point)))
    for row in np.flatnonzero(deviances > 0):
        gradient = gradients[positions[row]]
        for end, side in enumerate((-1, 1)):
            try:
                point = _end(fit, side * gradient, np.sqrt(deviances[row]))
            except NotAvailableError:
                continue
            limits[row, end] = fit.problem.coordinates.report(point)[positions[row]]
    return limits


def _end(fit: Fit, gradient: np.ndarray, critical: float) -> np.ndarray:
    """Follow the profile up a parameter's `gradient` until the deviance's root is `critical`."""
    factor, errors = fit.factor, _errors(fit)
    others = errors * linalg.null_space(gradient * errors.T)
    assert factor is not None
    direction = factor.whiten(gradient) / np.linalg.norm(factor.whiten(gradient))

    def profile(start: np.ndarray) -> tuple[np.ndarray, float]:
        point = _solve_along(fit, start, others)
        if np.isnan(gain := _gain(fit, point)):
            raise NotAvailableError("The information matrix is singular there.")
        return point, np.sqrt(2 * max(gain, 0)) - critical

    inside, shortfall, length = fit.solution.point, -critical, 1.05 * critical
    for _ in range(50):
        step = fit.constraints.project(inside, length * direction, factor)
        if step @ direction < 1e-9 * length:  # A constraint stops it.
            return inside
        try:
            outside, excess = profile(inside + factor.unwhiten(step))
        except NotAvailableError:
            length /= 2
            continue
        if excess > 0:
            break
        length *= min(1.3 * -excess / max(excess - shortfall, 1e-9), 3) + 0.05
        inside, shortfall = outside, excess
    else:
        raise NotAvailableError("The profile does not reach its limit.")
    # Every point between two allowed ones is allowed.
    known = {0: shortfall, 1: excess}
    share = optimize.brentq(
        lambda s: known[s] if s in known else profile(inside + s * (outside - inside))[1],
        0,
        1,
        xtol=1e-6,
    )
    return inside + share * (outside - inside)
