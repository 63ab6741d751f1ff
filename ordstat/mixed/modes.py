"""The integrand of a mixed model's likelihood, and its mode.

The random effects are ``u = L v`` with standard normal v, so that a variance of zero is an
ordinary point. Row i then has the cut predictors ``t[:, i] - A[i] @ v``, and the likelihood is
the integral of ``exp(-h(v))``, where h is the rows' summed loss plus ``v @ v / 2``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ordstat.families import Family, Terms
from ordstat.mixed.elimination import EffectsFactor, Elimination
from ordstat.objective.blocks import Block

_TOLERANCE = 1e-9
_MAX_STEPS = 200
# A costly factor is used again while each step is at most this share of the last.
_CONTRACTION = 0.25


@dataclass(frozen=True, eq=False)
class Integrand:
    """The function h at some parameters.

    Attributes
    ----------
    t : ndarray
        The cut predictors without random effects.
    loadings, index : ndarray
        The entries of A and their columns, with a row for each effect.
    """

    family: Family
    block: Block
    t: np.ndarray
    loadings: np.ndarray
    index: np.ndarray
    elimination: Elimination

    def shifts(self, effects: np.ndarray) -> np.ndarray:
        """Return ``A @ effects``."""
        return np.einsum("qi,qi->i", self.loadings, effects.take(self.index))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Return ``A.T @ values``."""
        products = self.loadings * values
        return np.bincount(self.index.ravel(), products.ravel(), self.elimination.size)

    def terms(self, t: np.ndarray) -> Terms:
        """Return the family's weighted terms."""
        assert self.block.levels is not None
        terms = self.family.terms(t, self.block.levels, 2)
        return Terms._make(each if each is None else self.block.weigh(each) for each in terms)

    def at(self, effects: np.ndarray) -> "Place":
        """Evaluate at some standardised effects."""
        t = self.t - self.shifts(effects)
        terms = self.terms(t)
        assert terms.gradient is not None and terms.curvature is not None
        value = terms.loss.sum() + effects @ effects / 2
        # The coupling of the cuts cancels when they all move together.
        first, second = terms.gradient.sum(axis=0), terms.curvature.sum(axis=0)
        return Place(effects, t, terms, value, first, second)


class Place(NamedTuple):
    """The integrand at some effects.

    `first` and `second` are the derivatives of each row's loss as all its `t` rise together.
    """

    effects: np.ndarray
    t: np.ndarray
    terms: Terms
    value: float
    first: np.ndarray
    second: np.ndarray


class Mode(NamedTuple):
    """The minimum of h, with the factor of its Hessian."""

    place: Place
    factor: EffectsFactor


def find_mode(integrand: Integrand, near: Mode | None) -> Mode | None:
    """Minimise h by Newton's method, from the mode at other parameters; None if that fails."""
    elimination, loadings = integrand.elimination, integrand.loadings
    here = integrand.at(np.zeros(elimination.size) if near is None else near.place.effects)
    if not np.isfinite(here.value):
        return None
    factor, previous = near.factor if near and elimination.is_costly else None, np.inf
    for _ in range(_MAX_STEPS):
        gradient, is_newton = here.effects - integrand.totals(here.first), False
        if factor is None:
            factor = elimination.factor(loadings, here.second)
            is_newton = factor is not None
            # The Cauchy distribution's loss is not convex.
            factor = factor or elimination.factor(loadings, np.maximum(here.second, 0))
        if factor is None:
            return None
        step = factor.solve(gradient)
        size, length = np.abs(step).max(), 1.0
        # Towards the end, the gains are too small to be told from rounding.
        allowed = here.value + 1e-12 * abs(here.value)
        gain = 0.1 * (gradient @ step)
        while not (trial := integrand.at(here.effects - length * step)).value <= (
            allowed - length * gain
        ):
            if (length := length / 2) < 1e-12:
                return None
        contraction = size / previous if previous < np.inf else 1.0
        if size * min(size if is_newton else contraction, 1) < _TOLERANCE:
            factor = elimination.factor(loadings, trial.second)
            return None if factor is None else Mode(trial, factor)
        if not elimination.is_costly or length < 1 or size > _CONTRACTION * previous:
            factor = None
        here, previous = trial, np.inf if factor is None else size
    return None
