"""Finding the best optimum: descents from several starts, of which the best is refined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm.auto import tqdm

from ordstat.kriging.descent import METHODS, Descent
from ordstat.kriging.objective import Objective
from ordstat.kriging.warps import Embedding

_ROWS_PER_PARAMETER, _MOST_SUBSET_ROWS = 10, 400
_KEPT_OPTIMA = 2
# Tolerances on the gradient, in log-likelihood for each unit of a log parameter.
_LOOSE_TOLERANCE, _TOLERANCE = 0.1, 1e-2
_NEGLIGIBLE_GAIN = 1e-3
# A descent is bound for a known optimum once it is this near in value and in every log scale.
_NEAR_VALUE, _NEAR_SCALE = 1.0, 0.5


@dataclass(frozen=True)
class Search:
    """How to search: the method, its limit on iterations, and the number of starts."""

    method: str
    maxiter: int
    n_starts: int
    disp: bool

    def run(self, objective: Objective) -> tuple[Descent, bool]:
        """Return the best descent, and whether it ended at an optimum."""
        starts = [objective.start(attempt) for attempt in range(self.n_starts)]
        subset = _subset(objective)
        if subset is not None:
            optima = self._multistart(subset, starts, _LOOSE_TOLERANCE)
            kept = [each.free for each in optima[:_KEPT_OPTIMA]]
            # A subset takes fine detail for noise, so one more start looks for it in every row.
            starts = [*kept, objective.detailed(kept[0])]
        tolerance = _LOOSE_TOLERANCE if subset is None else _TOLERANCE
        return self._finish(objective, self._multistart(objective, starts, tolerance)[0])

    def _multistart(
        self, objective: Objective, starts: Sequence[np.ndarray], tolerance: float
    ) -> list[Descent]:
        """Return the distinct optima that the starts lead to, best first."""
        optima: list[Descent] = []
        scales = slice(objective.n_scales)

        def is_known(free: np.ndarray, value: float) -> bool:
            return any(
                -_NEGLIGIBLE_GAIN < value - known.value < _NEAR_VALUE
                and np.abs(free - known.free)[scales].max() < _NEAR_SCALE
                for known in optima
            )

        title = f"Kriging {len(objective.data):,} rows"
        for start in tqdm(starts, title, unit="start", disable=not self.disp):
            found = METHODS[self.method](objective, start, self.maxiter, tolerance, is_known)
            if not is_known(found.free, found.value):
                optima.append(found)
        return sorted(optima, key=lambda descent: descent.value)

    def _finish(self, objective: Objective, found: Descent) -> tuple[Descent, bool]:
        """Descend until the gradient vanishes, or a fresh descent gains nothing.

        The second test is for the kinks of the exp kernel, and for the rounding in a nearly
        singular correlation matrix. Both can stop a line search where the gradient is not zero.
        """
        while found.gradient_norm(objective.bounds) > _TOLERANCE:
            if found.iterations >= self.maxiter:
                return found, False
            further = METHODS[self.method](
                objective, found.free, self.maxiter - found.iterations, _TOLERANCE
            )
            gain = found.value - further.value
            found = replace(further, iterations=found.iterations + max(further.iterations, 1))
            if gain < _NEGLIGIBLE_GAIN and not further.hit_maxiter:
                break
        return found, True


def usual_starts(objective: Objective) -> int:
    """Return how many starts a fit gets: more where the likelihood tends to have several optima."""
    n_rows = len(objective.data)
    if n_rows <= 100 or any(isinstance(warp, Embedding) for warp in objective.structure.warps):
        return 12
    return 6 if n_rows < 2 * _ROWS_PER_PARAMETER * len(objective.bounds) else 3


def _subset(objective: Objective) -> Objective | None:
    """Return the objective on few enough rows to compare the starts cheaply, if it pays."""
    n_rows = len(objective.data)
    size = min(max(_ROWS_PER_PARAMETER * len(objective.bounds), n_rows // 5), _MOST_SUBSET_ROWS)
    if 2 * size > n_rows:
        return None
    subset = replace(objective, data=objective.data.thinned(size))
    # The subset can miss a rare level that the trend needs, or the few rows where y moves.
    has_trend = subset.data.independent(objective.structure.sloped) == objective.structure.sloped
    return subset if has_trend and not subset.plain_surface().is_trend_exact else None
