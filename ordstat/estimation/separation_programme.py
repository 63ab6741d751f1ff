"""The linear programme that finds a separating direction, and the error that reports one.

It writes down only the rows that its trial directions violate.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, optimize, sparse

from ordstat.estimation.ordering import build_constraints
from ordstat.estimation.problem import Problem
from ordstat.exceptions import SeparationError
from ordstat.families import Likelihood
from ordstat.objective.blocks import Block
from ordstat.objective.coordinates import Coordinates, Whitening
from ordstat.objective.predictor import Predictor
from ordstat.options import listing

# A row that moves the wrong way by less than this has only rounding error.
VIOLATION = 1e-9
# A direction separates only if the rows gain at least this much along it.
_GAIN = 1e-6
_MAX_NAMED = 5


class Programme:
    """The search for a separating direction, in robustly standardised columns."""

    def __init__(self, problem: Problem, directions: tuple[int, ...]) -> None:
        layout, constraints = replace(problem.spec.layout, scale=()), problem.spec.constraints
        problem = problem.changed(
            layout=layout, constraints=constraints and constraints.homogeneous()
        )
        self._problem, self._layout = problem, problem.spec.layout
        ordered = list(self._layout.freed + self._layout.shared)
        centre, spread = problem.robust_moments
        location = Whitening(centre[ordered], np.diag(1 / spread[ordered]))
        self._coordinates, n_own = Coordinates(layout, location), layout.n_cuts
        # Equalities are left to the programme, so that each entry still belongs to one column.
        self._equalities = {}
        if problem.spec.has_equalities:
            free = self._coordinates.within(problem.subspace).free
            normals = linalg.null_space(free.contract(np.eye(layout.size))).T
            self._equalities = {"A_eq": normals, "b_eq": np.zeros(len(normals))}
        else:
            self._coordinates = replace(self._coordinates, free=problem.coordinates.free)
            n_own = problem.spec.n_free_cuts
        self._constraints = build_constraints(problem, directions, self._coordinates)
        self._width = 0 if problem.spec.family.adjacent else 4 * self._layout.n_cuts
        self._gain = problem.blocks.total(self._total_gain, self._width)
        self._rows = sparse.csr_array((0, self._coordinates.size))
        # The column that each entry of a direction belongs to, or -1 for a cut point.
        own = np.tile([-1, *self._layout.freed], n_own)
        self._owner = np.append(self._layout.shared, own).astype(int)

    def raise_if_separated(self) -> None:
        """Raise with few columns that suffice, and go on to name any others that separate."""
        allowed, cuts = set(self._layout.columns), set()
        named: set[int] = set()
        while len(named) < _MAX_NAMED and (direction := self._search(allowed)) is not None:
            columns, direction = self._fewest_columns(direction)
            named |= columns
            allowed -= columns
            gains = self._problem.blocks.total(partial(self._gain_by_cut, direction), self._width)
            cuts |= set(np.flatnonzero(gains).tolist())
        if named:
            raise separation_error(self._problem, sorted(named), sorted(cuts))

    def _fewest_columns(self, direction: np.ndarray) -> tuple[set[int], np.ndarray]:
        sizes = {c: np.abs(direction[self._owner == c]).max() for c in self._layout.columns}
        ranked = sorted((c for c in sizes if sizes[c] > VIOLATION), key=sizes.__getitem__)
        columns = set(ranked)
        for column in ranked if len(ranked) <= 30 else ():
            if len(columns) > 1 and (fewer := self._search(columns - {column})) is not None:
                columns, direction = columns - {column}, fewer
        return columns, direction

    def _search(self, columns: set[int]) -> np.ndarray | None:
        """Return a separating direction that uses only these columns, if there is one."""
        limits = np.isin(self._owner, [-1, *columns]).astype(float)
        for _ in range(200 if columns else 0):
            rows = sparse.vstack([self._rows, sparse.csr_array(self._constraints.rows)])
            result = optimize.linprog(
                -self._gain / max(np.abs(self._gain).max(), 1e-300),
                A_ub=-rows,
                b_ub=np.zeros(rows.shape[0]),
                bounds=np.column_stack([-limits, limits]),
                options={"primal_feasibility_tolerance": 1e-10},
                **self._equalities,
            )
            if not result.success or self._gain @ result.x < _GAIN:
                return None
            found = self._problem.blocks.map(partial(self._violated_rows, result.x), self._width)
            violated = sparse.vstack(list(found))
            if not (self._constraints.admit(result.x) or violated.shape[0]):
                return result.x
            self._rows = sparse.vstack([self._rows, violated])
        return None

    def _gains(
        self, direction: np.ndarray, block: Block
    ) -> tuple[Predictor, np.ndarray, np.ndarray]:
        """Return the predictor, the weight of each of the family's gains, and the gains."""
        assert block.levels is not None
        family = self._problem.spec.family
        coefficients = self._coordinates.free.expand_directions(direction)
        predictor = Predictor(
            block._replace(offset=None), self._coordinates, coefficients, family.adjacent
        )
        # Dividing by a row's size keeps one far row from drowning the others.
        sizes = 1 + np.abs(predictor.shared).sum(axis=0) + np.abs(predictor.freed).sum(axis=0)
        exists = np.isfinite(predictor.t)
        weights, moves = exists / sizes, np.where(exists, predictor.t, 0)
        return predictor, weights, weights * family.gains(moves, block.levels)

    def _by_t(self, weights: np.ndarray, block: Block) -> np.ndarray:
        assert block.levels is not None
        return self._problem.spec.family.gain_gradient(weights, block.levels)

    def _total_gain(self, block: Block) -> np.ndarray:
        predictor, weights, _ = self._gains(np.zeros(self._coordinates.size), block)
        return self._coordinates.free.contract(predictor.gradient(self._by_t(weights, block)))

    def _gain_by_cut(self, direction: np.ndarray, block: Block) -> np.ndarray:
        predictor, _, gains = self._gains(direction, block)
        return predictor.cuts.add_up((gains > _GAIN) & (np.abs(predictor.t) > _GAIN))

    def _violated_rows(self, direction: np.ndarray, block: Block) -> sparse.csr_array:
        """Return the constraints of a block's worst rows."""
        gains = self._gains(direction, block)[2]
        least = gains.min(axis=0)
        violated = np.flatnonzero(least < -VIOLATION)
        if not len(violated):
            return sparse.csr_array((0, len(direction)))
        quota = 10 + min(4 * len(direction), 500) * block.n_rows // self._problem.blocks.n_rows
        # Ranks are spread out, because the very worst rows tend to be alike.
        ranks = np.unique(np.geomspace(1, len(violated), quota).astype(int)) - 1
        chosen = violated[np.argsort(least[violated])[ranks]]
        rows = block.rows(chosen)
        predictor, weights, _ = self._gains(direction, rows)
        worst = np.arange(len(gains))[:, None] == gains[:, chosen].argmin(axis=0)
        gradients = predictor.row_gradients(self._by_t(weights * worst, rows))
        return sparse.csr_array(self._coordinates.free.contract(gradients).T)


def separation_error(problem: Problem, columns: list[int], cuts: list[int]) -> SeparationError:
    """Return the error that names the separating columns, any cuts, and the remedies."""
    levels, spec = problem.names.levels, problem.spec
    places = [f"{levels[cut]!r} and {levels[cut + 1]!r}" for cut in cuts]
    where = f" between levels {listing(places, 6, str)}" if cuts else ""
    names = [problem.names.columns[column] for column in columns]
    remedies = "Penalise the slopes (alpha=1), merge levels, or leave the column out"
    if isinstance(spec.family, Likelihood) and not (
        spec.layout.scale or spec.monotone or spec.penalty
    ):
        remedies = f"Pass bias_reduction=True for finite estimates. Or p{remedies[1:]}"
    if set(columns) & set(spec.layout.freed):
        remedies += "; or free fewer columns"
        remedies += (
            ", or pass allow_crossing=False" if spec.can_cross and spec.allow_crossing else ""
        )
    return SeparationError(
        f"The data are separated: {listing(names)} can split some rows perfectly{where}, so there "
        f"is no finite best slope. {remedies}.",
        names,
    )
