"""Finding separation while a large fit is still running.

Such a fit would take dozens of costly steps before its variances showed it, so the steps themselves
are tried as separating directions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ordstat.estimation.problem import Problem
from ordstat.estimation.separation import slope_moves
from ordstat.estimation.separation_programme import VIOLATION, Programme, separation_error
from ordstat.estimation.subproblems import with_columns
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.predictor import Predictor

_WATCH_FROM_ROWS, _N_SUSPECTS = 12_000, 8


def separation_watch(problem: Problem) -> Callable[[np.ndarray, np.ndarray], None] | None:
    """Return a function of Newton's points and steps that raises as soon as they show separation.

    A healthy large fit needs only a step or two. A separated one heads along the separating
    direction, so the few columns that move most are enough for the linear programme.
    """
    spec, blocks = problem.spec, problem.blocks
    if spec.penalty or spec.monotone or spec.has_equalities or not spec.layout.columns:
        return None
    if blocks.n_rows < _WATCH_FROM_ROWS or not isinstance(blocks, MemoryBlocks):
        return None
    layout, steps, tried = spec.layout, list[np.ndarray](), set[int]()
    sizes_of = partial(slope_moves, problem)

    def watch(point: np.ndarray, step: np.ndarray) -> None:
        steps.append(step)
        if len(steps) < 3:
            return
        # Near an optimum the steps shrink fast. Along a separating direction they do not.
        now, before = sizes_of(step), sizes_of(steps[-2])
        if now.max() < 0.3 * before[now.argmax()]:
            return
        for direction, sizes in ((step, now), (point, sizes_of(point))):
            ranked = np.array(layout.columns)[np.argsort(-sizes)].tolist()
            leading = ranked[: np.count_nonzero(sizes > 0.1 * sizes.max())]
            if len(leading) > _N_SUSPECTS:
                if _separates(problem, direction):
                    raise separation_error(problem, sorted(leading), [])
            elif direction is step and not tried.issuperset(leading):
                tried.update(ranked[:_N_SUSPECTS])
                suspects = with_columns(problem, ranked[:_N_SUSPECTS], dense=True)
                Programme(suspects, ()).raise_if_separated()

    return watch


def _separates(problem: Problem, direction: np.ndarray) -> bool:
    """Tell whether some term's loss falls along a direction, and none rises but for rounding."""
    family, coordinates = problem.spec.family, problem.coordinates
    if problem.spec.can_cross and not problem.spec.allow_crossing:
        return False
    coefficients = coordinates.free.expand_directions(direction)

    def extremes(block: Block) -> tuple[float, float]:
        assert block.levels is not None
        predictor = Predictor(block, coordinates, coefficients, family.adjacent)
        gains = family.gains(predictor.linear(coefficients), block.levels)
        return gains.min(), gains.max()

    least, most = np.array(list(problem.blocks.map(extremes))).T
    return bool(least.min() > -VIOLATION * most.max())
