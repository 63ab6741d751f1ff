"""The integral over the random effects, and its exact derivatives.

Adaptive Gauss-Hermite quadrature puts a group's nodes at ``m + R x``, where m is its mode and
``R R'`` is the inverse Hessian there. Laplace's approximation is the case of one node, and needs
no division into groups. Either depends on the parameters directly, through m, and through the
Hessian. The last two parts vanish only with many nodes, so they are always included.
"""

import functools
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from ordstat.families import Family
from ordstat.mixed.modes import Integrand, Mode
from ordstat.objective.blocks import Block
from ordstat.threads import thread_map

# Rows times nodes, so that temporaries stay in cache.
_CHUNK_CELLS = 2**15
_SHIFT = 1e-4


class Chunk(NamedTuple):
    """Some whole groups: their rows, and where each starts among those and how many it has."""

    groups: slice
    rows: slice
    starts: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True, eq=False)
class Rule:
    """A product rule, with a row of `nodes` for each, for rows that are sorted by group.

    `log_weights` are those for integrating ``exp(-h)``, so they undo the normal density.
    """

    nodes: np.ndarray
    log_weights: np.ndarray
    chunks: list[Chunk]

    @classmethod
    def of(cls, n_nodes: int, n_effects: int, sizes: np.ndarray) -> "Rule":
        """Make the rule with `n_nodes` for each effect, for groups of these sizes."""
        points, log_weights = _gauss_hermite(n_nodes)
        grid = np.indices((n_nodes,) * n_effects).reshape(n_effects, -1).T
        firsts = np.append(0, np.cumsum(sizes))
        wanted = np.arange(0, firsts[-1], max(_CHUNK_CELLS // len(grid), 1))
        edges = np.unique(np.append(np.searchsorted(firsts, wanted), len(sizes))).tolist()
        chunks = [
            Chunk(slice(a, b), slice(firsts[a], firsts[b]), firsts[a:b] - firsts[a], sizes[a:b])
            for a, b in pairwise(edges)
        ]
        return cls(points[grid], log_weights[grid].sum(axis=1), chunks)


@functools.cache
def _gauss_hermite(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = special.roots_hermitenorm(n_nodes)
    return points, np.log(weights / weights.sum()) + points**2 / 2


class Integral(NamedTuple):
    """Minus the log-likelihood, with its derivatives in the integrand's `t` and `loadings`.

    For quadrature, `roots` has each group's R, in the shape (effects, effects, groups), and
    `posterior` has each chunk's probabilities of the nodes.
    """

    value: float
    by_t: np.ndarray
    by_loadings: np.ndarray
    roots: np.ndarray | None = None
    posterior: list[np.ndarray] | None = None


def laplace(integrand: Integrand, mode: Mode) -> Integral:
    """Return Laplace's approximation, ``h(m) + log det(H) / 2``."""
    place, factor = mode
    # The gradient of h is nearly zero. Keeping it cancels the effect of the mode's own error.
    by_mode = place.effects - integrand.totals(place.first)
    by_t, by_loadings = _through_mode(integrand, mode, by_mode, factor.inverse_by_row / 2)
    by_t += place.terms.gradient
    by_loadings -= place.first * place.effects.take(integrand.index)
    return Integral(place.value + factor.half_log_determinant, by_t, by_loadings)


def quadrature(integrand: Integrand, mode: Mode, rule: Rule) -> Integral:
    """Return the sum over the nodes, for one grouping factor."""
    (place, factor), n_effects, group = mode, len(integrand.loadings), integrand.index[0]
    modes = place.effects.reshape(n_effects, -1)
    units = np.eye(n_effects).repeat(modes.shape[1], axis=0)
    roots = factor.unwhiten(units).reshape(n_effects, -1, n_effects).transpose(0, 2, 1)
    row_roots = roots.take(group, axis=2)
    reach = np.einsum("ai,abi->bi", integrand.loadings, row_roots)
    on_chunk = functools.partial(_sum_over_nodes, integrand, place.t, reach, modes, roots, rule)
    values, posterior, *parts = zip(*thread_map(on_chunk, rule.chunks), strict=True)
    mean_gradient, first_by_node, prior = (np.concatenate(each, axis=-1) for each in parts)

    # The posterior means of the gradient of h, times 1 and times each coordinate of the node.
    totals = np.array([integrand.totals(each) for each in first_by_node])
    moments = prior - totals.reshape(prior.shape)
    # A change dH moves R by -R tril(R' dH R)', with half of that triangle's diagonal.
    identity = np.eye(n_effects)[..., None]
    triangle = identity - np.einsum("acg,cbg->abg", moments[1:], roots)
    triangle *= np.tri(n_effects)[..., None] - identity / 2
    half = np.einsum("acg,cdg,bdg->abg", roots, triangle / 2, roots)
    by_hessian = (half + half.transpose(1, 0, 2)).take(group, axis=2)

    by_t, by_loadings = _through_mode(integrand, mode, moments[0].ravel(), by_hessian)
    by_t += mean_gradient
    by_loadings -= first_by_node[0] * modes.take(group, axis=1)
    by_loadings -= np.einsum("abi,bi->ai", row_roots, first_by_node[1:])
    value = sum(values) + factor.half_log_determinant
    return Integral(value, by_t, by_loadings, roots, list(posterior))


def effects_at_nodes(modes: np.ndarray, roots: np.ndarray, rule: Rule, chunk: Chunk) -> np.ndarray:
    """Return ``m + R x``, in the shape (effects, nodes, groups)."""
    return modes[:, None, chunk.groups] + rule.nodes @ roots[..., chunk.groups]


def terms_at_nodes(
    family: Family, block: Block, t: np.ndarray, shifts: np.ndarray, order: int
) -> list:
    """Return the family's terms at `t` less each row of `shifts`, as the last axis but one."""
    assert block.levels is not None
    shifted = (t[:, None] - shifts).reshape(len(t), -1)
    loss, *derivatives = family.terms(shifted, np.tile(block.levels, len(shifts)), order)
    found = [each for each in derivatives if isinstance(each, np.ndarray)]
    if not np.isfinite(loss.sum() + sum(each.sum() for each in found)):
        # A far node overflows a double exponential, and has no probability.
        is_lost = ~np.isfinite(loss + sum(each.sum(axis=0) for each in found))
        loss[is_lost] = np.inf
        for each in found:
            each[:, is_lost] = 0
    shaped = (each if each is None else each.reshape(-1, *shifts.shape) for each in derivatives)
    return [loss.reshape(shifts.shape), *shaped]


@np.errstate(all="ignore")
def _sum_over_nodes(
    integrand: Integrand,
    t: np.ndarray,
    reach: np.ndarray,
    modes: np.ndarray,
    roots: np.ndarray,
    rule: Rule,
    chunk: Chunk,
) -> tuple:
    """Return some groups' value and posterior, and three posterior means.

    They are of each row's gradient; and, times 1 and times each coordinate of the node, of that
    gradient's sum over the cuts and of each group's effects.
    """
    block, nodes = integrand.block.rows(chunk.rows), rule.nodes
    shifts = np.dot(nodes, reach[:, chunk.rows])
    loss, gradient, *_ = terms_at_nodes(integrand.family, block, t[:, chunk.rows], shifts, 1)

    # Summing in logarithms keeps a group of any size from underflowing.
    effects = effects_at_nodes(modes, roots, rule, chunk)
    logs = rule.log_weights[:, None] - np.add.reduceat(block.weigh(loss), chunk.starts, axis=1)
    logs -= np.einsum("ajg,ajg->jg", effects, effects) / 2
    highest = logs.max(axis=0)
    posterior = np.exp(np.maximum(logs - highest, -600))
    total = posterior.sum(axis=0)
    posterior *= (logs > highest - 600) / total

    gradient *= block.weigh(posterior.repeat(chunk.sizes, axis=1))
    powers = np.vstack([np.ones(len(nodes)), nodes.T])
    means = powers @ gradient
    prior = (powers @ (effects * posterior)).transpose(1, 0, 2)
    return -(highest + np.log(total)).sum(), posterior, means[:, 0], means.sum(axis=0), prior


def _through_mode(
    integrand: Integrand, mode: Mode, by_mode: np.ndarray, by_hessian: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn derivatives in the mode and in each row's block of H into those in `t` and A.

    H holds each row's curvature, which moves with its `t` and with the mode. The third
    derivatives are needed only as all cuts move together, so one central difference gives them
    for every family. The mode moves by ``H^-1`` times the change in ``A' first``.
    """
    place, factor = mode
    above, below = (integrand.terms(place.t + side).curvature for side in (_SHIFT, -_SHIFT))
    assert above is not None and below is not None
    paired = np.einsum("abi,bi->ai", by_hessian, integrand.loadings)
    by_t = np.subtract(above, below, out=above)
    by_t *= np.einsum("ai,ai->i", paired, integrand.loadings) / (2 * _SHIFT)
    adjoint = factor.solve(by_mode - integrand.totals(by_t.sum(axis=0)))
    by_t += integrand.shifts(adjoint) * place.terms.curvature
    by_loadings = 2 * place.second * paired + place.first * adjoint.take(integrand.index)
    by_loadings -= by_t.sum(axis=0) * place.effects.take(integrand.index)
    return by_t, by_loadings
