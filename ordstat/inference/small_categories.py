"""The errors of categories that are too small for a sandwich, or for resampling.

A category's own parameter makes its rows' scores add up to zero. If they all lie in one cluster,
the sandwich therefore sees no variation in it at all, and with a few rows it sees too little.
Its errors then collapse, and tests of its term nearly always reject. Along those parameters the
covariance is taken from the model instead, which leaves every other slope's error as it was.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from ordstat.covariance.base import CovarianceEstimator, MEstimate, ModelBased
from ordstat.covariance.elimination import Elimination
from ordstat.covariance.matrix import Covariance
from ordstat.covariance.own import OwnCovariance
from ordstat.estimation.cells import Cells
from ordstat.estimation.problem import Problem
from ordstat.inference.restrictions import selecting
from ordstat.objective.blocks import Block
from ordstat.options import listing

# A few thin categories do little harm. A joint test adds up the noise of many.
_FEW_ROWS, _MANY_CATEGORIES = 30, 5

# A term with its small cells, and each of those cells' design effect of weighting.
Small = tuple[Cells, np.ndarray, np.ndarray]


def covariance_with_small_categories(
    estimate: MEstimate, problem: Problem, estimator: CovarianceEstimator, disp: bool = False
) -> Covariance:
    """Return the estimator's covariance, with any small categories' part replaced.

    The estimate's parameters start with those of `problem`.
    """
    covariance = estimator.estimate(estimate, disp)
    if isinstance(estimator, ModelBased) or problem.spec.family.has_flat_regions:
        return covariance
    if not (small := _find_small(problem, estimator)):
        return covariance
    terms = listing(list(dict.fromkeys(cells.term for cells, *_ in small)), 5, str)
    count = sum(len(which) for _, which, _ in small)
    note = (
        f"Categories of {terms} that lie in one cluster or have few rows ({count:,} in all) "
        "have model-based errors."
    )
    if elimination := estimate.elimination():
        covariance = _with_many_categories(covariance, elimination, problem, small)
        return replace(covariance, notes=(*covariance.notes, note))
    moves = np.hstack([_shifts(problem, cells, which) for cells, which, _ in small])
    moves = np.pad(moves, ((0, len(covariance.root) - len(moves)), (0, 0)))
    effects = np.concatenate([effects for *_, effects in small])
    return with_model_based(covariance, estimate, moves, effects, note)


def _find_small(problem: Problem, estimator: CovarianceEstimator) -> list[Small]:
    if not problem.cells:
        return []
    blocks, groups = problem.blocks, estimator.linearized().clusters_of_rows
    if groups is not None:
        blocks = groups.attach(blocks)
    positions = [(each.columns, each.taking(np.arange(each.size))) for each in problem.cells]
    sums = blocks.total(partial(_sums_by_cell, positions, groups is not None))
    found = []
    for cells, (n_obs, weights, squares, n_rows, *clusters) in zip(
        problem.cells, sums, strict=True
    ):
        is_small = (n_obs > 0) & (n_obs < _FEW_ROWS)
        if is_small.sum() < _MANY_CATEGORIES:
            is_small = (n_rows == 1) & (n_obs <= 1)
        # A penalty keeps a thin category from fitting its own rows.
        is_small &= bool(problem.spec.penalty.spared(cells.columns.tolist()))
        for total, total_of_squares in zip(clusters[::2], clusters[1::2], strict=True):
            is_small |= (n_rows > 0) & np.isclose(total**2, n_rows * total_of_squares, 1e-13, 0)
        if is_small.any():
            found.append((cells, np.flatnonzero(is_small), squares[is_small] / weights[is_small]))
    return found


def _sums_by_cell(positions: list[tuple], has_clusters: bool, block: Block) -> tuple:
    """Add up weights, and each grouping's codes with their squares, for each term's cells."""
    ones, weights = np.ones(block.n_rows), block.weigh(np.ones(block.n_rows))
    squares = weights if block.sampling is None else weights * block.sampling
    values = [block.frequencies, weights, squares, ones]
    if has_clusters and block.groups is not None:
        values += [codes**power for codes in block.groups[:2].astype(float) for power in (1, 2)]
    sums = []
    for columns, loadings in positions:
        codes = np.rint(loadings[0] + loadings[1:] @ block.exog[columns]).astype(np.intp)
        codes = codes.clip(0, len(columns))
        sums.append(np.array([np.bincount(codes, each, len(loadings)) for each in values]))
    return tuple(sums)


def with_model_based(
    covariance: Covariance, estimate: MEstimate, moves: np.ndarray, effects: np.ndarray, note: str
) -> Covariance:
    """Replace a covariance along each column of `moves` by `effects` times the model-based one."""
    model_root = estimate.report(estimate.bread())
    _, change = _replacement(model_root, covariance.root, moves, effects)
    root = model_root @ change
    root[:, : covariance.root.shape[1]] += covariance.root
    return Covariance(root, notes=(*covariance.notes, note))


def _replacement(
    model_root: np.ndarray, root: np.ndarray, moves: np.ndarray, effects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a root and its change, in coordinates where the model's covariance is the identity.

    The change adds columns, in which the root is padded with zeros.
    """
    errors = np.linalg.norm(model_root, axis=1, keepdims=True).clip(1e-300)
    is_free = errors[:, 0] > 1e-300
    whitening = np.linalg.pinv((model_root / errors)[is_free], 1e-13) / errors[is_free].T
    directions, root = whitening @ moves[is_free], whitening @ root[is_free]
    if not len(effects):
        return root, 0 * root
    directions /= np.linalg.norm(directions, axis=0).clip(1e-300)
    inverse = linalg.pinv(directions, rtol=1e-9)
    added = inverse.T * np.sqrt(effects) @ directions.T @ linalg.orth(directions, 1e-9)
    return np.hstack([root, 0 * added]), np.hstack([-directions @ (inverse @ root), added])


def _with_many_categories(
    covariance: Covariance, elimination: Elimination, problem: Problem, small: list[Small]
) -> Covariance:
    """Do as `with_model_based`. An eliminated category has a whitened coordinate to itself."""
    positions = elimination.positions
    is_other = ~np.isin(np.arange(len(covariance.root)), positions)
    # Each column's place among the eliminated ones; the last entry stands for no column.
    places = np.full(len(problem.moments.exog.mean) + 1, -1)
    places[np.array(problem.spec.layout.shared)[positions]] = np.arange(len(positions))
    own_effects, all_moves, all_effects = np.full(len(positions), np.nan), [], []
    for cells, which, effects in small:
        found = (
            places[np.append(-1, cells.columns)[which]] if cells.coding is None else 0 * which - 1
        )
        own_effects[found[found >= 0]] = effects[found >= 0]
        all_moves.append(_shifts(problem, cells, which[found < 0])[is_other])
        all_effects.append(effects[found < 0])
    moves, effects = np.hstack(all_moves), np.concatenate(all_effects)
    is_move = np.abs(moves).max(axis=0) > 1e-9
    whitened, change = _replacement(
        elimination.root()[is_other], covariance.root[is_other], moves[:, is_move], effects[is_move]
    )
    root = elimination.root(change)
    root[:, : covariance.root.shape[1]] += covariance.root
    which = np.flatnonzero(~np.isnan(own_effects))
    is_replaced = np.isin(np.arange(len(root)), positions[which])
    np.copyto(root, elimination.root(whitened + change), where=is_replaced[:, None])
    own = covariance.own or OwnCovariance.independent(positions, np.zeros(len(positions)))
    own = own.with_independent(which, (own_effects * elimination.units**2)[which])
    return Covariance(root, notes=covariance.notes, own=own)


def _shifts(problem: Problem, cells: Cells, which: np.ndarray) -> np.ndarray:
    """Return the moves of the reported parameters that shift one cell's rows each."""
    layout, moments = problem.spec.layout, problem.moments.exog
    loadings = np.zeros((len(moments.mean), len(which)))
    loadings[cells.columns] = cells.taking(selecting(which, cells.size).T)[1:]
    # Some of the term's columns may be omitted, so the indicators are written in those kept.
    if (of_omitted := np.delete(loadings, layout.columns, axis=0)).any():
        loadings += moments.loadings(layout.columns).T @ of_omitted
    moves, loadings = np.zeros((layout.size, len(which))), loadings[layout.columns]
    moves[layout.positions_by_cut] = loadings
    moves[layout.blocks.cuts] = (
        moments.mean[layout.columns] @ loadings - cells.shares(moments)[which]
    )
    return moves
