"""The order of the cuts: measuring where it fails, and the constraints that keep it."""

from functools import partial

import numpy as np

from ordstat.estimation.problem import Problem
from ordstat.families.base import TIE
from ordstat.objective.blocks import Block, Blocks
from ordstat.objective.coordinates import Coordinates
from ordstat.solvers.constraints import SLACK, Constraints


def build_constraints(
    problem: Problem, directions: tuple[int, ...] = (), coordinates: Coordinates | None = None
) -> Constraints:
    """Return the constraints, with each ``mo()`` term rising (1) or falling (-1).

    A step's constraint is labelled by the step's position among the reported parameters. Those
    that keep the cuts in order are found as they are violated.
    """
    spec, coordinates = problem.spec, coordinates or problem.coordinates
    rows, labels = [np.empty((0, coordinates.size))], []
    for number, direction in enumerate(directions):
        rows.append(direction * coordinates.shared_slope_rows(spec.monotone[number]))
        labels += spec.step_positions[number]
    find = None
    if spec.can_cross and not spec.allow_crossing:
        find = partial(_crossing_rows, problem.blocks, coordinates)
    elif spec.layout.n_cuts > 1 and spec.family.needs_order_constraints:
        find = partial(_rows_at_means, coordinates, _means(problem, coordinates))
    return Constraints(np.vstack(rows), find, labels)


def _gaps(coordinates: Coordinates, point: np.ndarray) -> np.ndarray:
    """Return the coefficients of each cut's lead over the one below it."""
    by_cut = coordinates.layout.split(coordinates.free.expand(point))[2]
    return by_cut[1:] - by_cut[:-1]


def _gap_rows(coordinates: Coordinates, gaps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the rows that measure each of `gaps` at its row of `places`."""
    rows = np.zeros((coordinates.layout.size, len(gaps)))
    by_cut, each = coordinates.layout.split(rows)[2], np.arange(len(gaps))
    by_cut[gaps + 1, :, each], by_cut[gaps, :, each] = places, -places
    return coordinates.free.contract(rows).T


def _means(problem: Problem, coordinates: Coordinates) -> np.ndarray:
    return coordinates.freed_columns(problem.moments.exog.mean[:, None])[:, 0]


def gaps_at_means(problem: Problem, point: np.ndarray) -> np.ndarray:
    """Return each cut's lead over the one below it, at the column means."""
    return _gaps(problem.coordinates, point) @ _means(problem, problem.coordinates)


def tied_cuts(problem: Problem, point: np.ndarray, within: float) -> list[int]:
    """Return the cuts that coincide with the next one in every row."""
    gaps = np.abs(_gaps(problem.coordinates, point))
    if problem.coordinates.location is None:
        gaps[:, 1:] *= problem.moments.exog.spread[list(problem.spec.layout.freed)]
    return np.flatnonzero(gaps.max(axis=1) < within).tolist()


def _rows_at_means(coordinates: Coordinates, means: np.ndarray, point: np.ndarray) -> np.ndarray:
    gaps = np.flatnonzero(_gaps(coordinates, point) @ means < -SLACK)
    return _gap_rows(coordinates, gaps, np.tile(means, (len(gaps), 1)))


def _crossing_rows(blocks: Blocks, coordinates: Coordinates, point: np.ndarray) -> np.ndarray:
    """Return, for each pair of cuts that cross, the constraint of the worst row."""
    gaps = _gaps(coordinates, point)
    found = blocks.map(partial(_narrowest, coordinates, gaps), len(gaps))
    places = np.array(list(found))
    widths = (places * gaps).sum(axis=2)
    crossed = np.flatnonzero(widths.min(axis=0) < -SLACK)
    return _gap_rows(coordinates, crossed, places[widths.argmin(axis=0)[crossed], crossed])


def _narrowest(coordinates: Coordinates, gaps: np.ndarray, block: Block) -> np.ndarray:
    columns = coordinates.freed_columns(block.exog)
    return columns[:, (gaps @ columns).argmin(axis=1)].T


def crossing_rate(problem: Problem, point: np.ndarray) -> float:
    """Return the weighted share of rows in which some cut predictors are out of order."""
    layout = problem.spec.layout
    if not problem.spec.can_cross:
        return 0.0
    crossed = partial(_crossed_weight, problem.coordinates, _gaps(problem.coordinates, point))
    return float(problem.blocks.total(crossed, layout.n_cuts) / problem.moments.exog.total)


def _crossed_weight(coordinates: Coordinates, gaps: np.ndarray, block: Block) -> float:
    return block.weigh((gaps @ coordinates.freed_columns(block.exog)).min(axis=0) < -TIE).sum()
