"""Starting points. Each has parallel cuts in order, so it meets the ordering constraints."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from ordstat.core.blocks import Block
from ordstat.core.links import LINKS
from ordstat.core.objective import Evaluation
from ordstat.estimation.moments import robust_moments
from ordstat.estimation.problem import Problem
from ordstat.solvers.constraints import Constraints
from ordstat.solvers.newton import newton

# Rows this many robust deviations from the centre are set aside, for one start each.
_TRIMMING = (2.5, 6.0, 30.0)


def _start(problem: Problem, strength: float, scale_terms: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the point with `strength` times the slopes that least squares suggests."""
    spec, layout, found = problem.spec, problem.spec.layout, problem.survey
    link = LINKS[spec.link]
    slopes, widening = np.zeros(len(found.exog.mean)), 1.0
    # The steps of an mo() term start at zero, which suits either direction.
    if strength and (columns := spec.freeable):
        root = found.exog.root
        if len(columns) < len(slopes) or not found.exog.is_well_conditioned:
            whitening = found.exog.whitening(tuple(columns), spec.alpha).matrix
        else:
            whitening = lapack.dtrtri(root)[0]
        correlations = found.score_covariance[columns] @ whitening
        # Few levels hide part of the latent variable's correlation with the columns.
        correlations /= np.sqrt(1 - 1.3 / (layout.n_cuts + 1) ** 1.8)
        explained = correlations @ correlations
        correlations *= np.sqrt(0.95 / max(explained, 0.95))
        widening = strength / np.sqrt(1 - min(explained, 0.95))
        slopes[columns] = link.spread * widening * whitening @ correlations
    shares = (np.cumsum(problem.counts)[:-1] / problem.counts.sum()).clip(1e-15, 1 - 1e-15)
    params = np.empty(layout.size)
    for column, positions in layout.slope_positions.items():
        params[positions] = slopes[column]
    cuts = link.mean + widening * (link.quantile(shares) - link.mean)
    params[layout.cut_positions] = cuts + found.exog.mean @ slopes + (found.offset_mean or 0.0)
    params[layout.scale_positions] = 0
    point = problem.coordinates.locate(params)
    point[len(layout.shared) : layout.n_common] = scale_terms
    return point


def first_start(problem: Problem, order: int) -> Evaluation:
    """Return the least-squares start, unless the start with no slopes is better."""
    start = problem.objective(_start(problem, 1.0), order)
    if problem.spec.is_likelihood and problem.survey.offset_mean is None:
        shares = problem.counts / problem.counts.sum()
        if start.value < -problem.counts @ np.log(shares):
            return start
    flat = problem.objective(_start(problem, 0.0), 0)
    return start if start.value < flat.value else flat


def further_starts(problem: Problem) -> list[Evaluation]:
    """Return starts for the other optima that a heavy-tailed link or a scale can have."""
    layout = problem.spec.layout
    points = [_start(problem, 0.0)]
    for direction in np.eye(len(layout.scale))[:3]:
        points += [_start(problem, 1.0, direction), _start(problem, 1.0, -direction)]
    if not LINKS[problem.spec.link].is_log_concave and layout.columns:
        points += [_start(problem, 4.0), *_trimmed_fits(problem)]
    starts = [problem.objective(point, 0) for point in points]
    return [start for start in starts if np.isfinite(start.value)]


def _trimmed_fits(problem: Problem) -> list[np.ndarray]:
    """Fit without far rows. A heavy tail can write them off, at an optimum of its own."""
    layout = problem.spec.layout
    parallel = problem.changed(layout=layout.freeing(()))
    centre, spread = robust_moments(problem.blocks)
    points, sizes = [], {problem.blocks.n_rows, 0}
    for limit in _TRIMMING:
        is_near = partial(_is_near, centre, limit * spread)
        size = problem.blocks.total(lambda block, is_near=is_near: is_near(block).sum())  # type: ignore[misc]
        if size not in sizes:
            sizes.add(size)
            blocks = problem.blocks.transformed(partial(_trim, is_near))
            objective = replace(parallel.objective, blocks=blocks)
            start = objective(_start(parallel, 0.0), 2)
            unconstrained = Constraints(np.empty((0, len(start.point))))
            point = newton(objective, start, unconstrained, problem.mean_weight / 100, 15).point
            params = layout.embed(parallel.coordinates.report(point), parallel.spec.layout)
            for column in set(layout.columns) - set(problem.spec.freeable):
                params[layout.slope_positions[column]] = 0
            points.append(problem.coordinates.locate(params))
    return points


def _is_near(centre: np.ndarray, limits: np.ndarray, block: Block) -> np.ndarray:
    return (np.abs(block.exog - centre[:, None]) <= limits[:, None]).all(axis=0)


def _trim(is_near: partial, block: Block) -> Block:
    # Not quite zero, so that every level keeps its cuts apart.
    return block.reweighted(np.where(is_near(block), 1.0, 1e-6))
