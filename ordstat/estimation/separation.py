"""Separation: a direction in which no row's loss rises and some row's falls for ever.

A cheap sign picks out the fits that might be separated. A linear programme then decides,
writing down only the rows that its trial directions violate. A large fit would take dozens of
costly steps to show that sign, so there the steps themselves are tried as directions. With
sparse columns the programme would be too large, and the direction of least curvature decides.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, optimize, sparse

from ordstat.estimation.column_moments import ColumnMoments, robust_moments
from ordstat.estimation.ordering import build_constraints
from ordstat.estimation.problem import Problem
from ordstat.estimation.starts import without_far_rows
from ordstat.estimation.subproblems import with_columns
from ordstat.exceptions import SeparationError
from ordstat.families import Likelihood
from ordstat.limits import MAX_DENSE_PARAMETERS
from ordstat.linalg.dense import upper_root
from ordstat.linalg.hessian import Factor
from ordstat.objective.blocks import Block, Blocks, MemoryBlocks
from ordstat.objective.coordinates import Coordinates, Whitening
from ordstat.objective.predictor import Predictor
from ordstat.options import listing

# In a healthy fit, a standardised column's slope has a variance of about 5 / rows.
_SUSPICIOUS = 500.0
# Past this many times that, a direction has no information at all.
_UNINFORMED = 1e9
_VIOLATION, _GAIN = 1e-9, 1e-6
_MAX_NAMED = 5
_MAX_EXPANDED_COLUMNS, _MAX_EXPANDED_CELLS = 500, 20_000_000
_WATCH_FROM_ROWS, _N_SUSPECTS = 12_000, 8


def check_separation(
    problem: Problem, factor: Factor | None, converged: bool, directions: tuple[int, ...]
) -> None:
    """Raise `SeparationError` if the fit, whose Hessian has this `factor`, ran off to infinity."""
    spec, layout = problem.spec, problem.spec.layout
    if not layout.scale and (spec.penalty or not layout.columns):
        return
    if not spec.penalty and layout.columns:
        if problem.moments.exog.is_sparse.any():
            _check_sparse(problem, factor, directions)
        else:
            _check_dense(problem, factor, converged, directions)
    if not layout.scale or factor is None:
        return
    probes = problem.coordinates.free.contract(
        np.eye(layout.size, len(layout.scale), -len(layout.shared))
    )
    scale = problem.moments.exog.total * (factor.approximation().whiten(probes) ** 2).sum(axis=0)
    # A scale runs off along a curve, which the solver follows too slowly to reach its end.
    limit = _UNINFORMED if converged else 10 * _SUSPICIOUS
    if (scale > limit).any():
        scale = scale * _robust_share(problem)
    if (is_running := scale > limit).any():
        names = [problem.names.scale[j] for j in np.array(layout.scale)[is_running]]
        raise SeparationError(
            f"The scale term(s) {listing(names)} have no finite estimate: they separate rows whose "
            "spread goes to zero or infinity, or cannot be told apart from the slopes. Leave them "
            "out of the scale, don't also free them, or merge levels.",
            names,
        )


def _check_dense(
    problem: Problem, factor: Factor | None, converged: bool, directions: tuple[int, ...]
) -> None:
    largest = np.inf if factor is None else _variances(problem, factor).max()
    if not converged or largest > _SUSPICIOUS or problem.spec.family.has_flat_regions:
        is_small = problem.spec.layout.size <= MAX_DENSE_PARAMETERS
        if isinstance(problem.blocks, MemoryBlocks) and is_small:
            _Programme(problem, directions).raise_if_separated()
        elif factor is not None and largest > _UNINFORMED:
            # The programme would be huge, or bring rows to the client, so the variances decide.
            raise _error(problem, _uninformed_columns(problem, factor), [])


def _check_sparse(problem: Problem, factor: Factor | None, directions: tuple[int, ...]) -> None:
    """Look, by inverse iteration, for a direction that moves some rows but has no curvature."""
    columns, coordinates = problem.spec.layout.columns, problem.coordinates
    if factor is None or problem.spec.family.has_flat_regions:
        # There a lack of curvature proves nothing, and a margin that reaches zero has an optimum.
        n_cells = len(columns) * problem.blocks.n_rows
        if len(columns) <= _MAX_EXPANDED_COLUMNS and n_cells <= _MAX_EXPANDED_CELLS:
            _Programme(with_columns(problem, columns, dense=True), directions).raise_if_separated()
        return

    def pull(blocks: Blocks, direction: np.ndarray) -> np.ndarray:
        return blocks.total(partial(_gram_times, problem, direction))

    # Each draw has the covariance of the estimates, so a healthy one moves the rows very little.
    for draw in np.random.default_rng(0).normal(size=(2, coordinates.size)):
        direction = factor.unwhiten(draw)
        if direction @ pull(problem.blocks, direction) > _SUSPICIOUS * min(len(draw), 10_000):
            blocks = without_far_rows(problem)
            direction = factor.solve(first := pull(blocks, direction))
            if direction @ pull(blocks, direction) > _UNINFORMED * (direction @ first):
                sizes = _sizes(problem, direction)
                raise _error(problem, np.array(columns)[sizes > 1e-2 * sizes.max()].tolist(), [])


def _gram_times(problem: Problem, direction: np.ndarray, block: Block) -> np.ndarray:
    """Multiply by the Hessian that a unit of curvature in every cut predictor would give."""
    coordinates, adjacent = problem.coordinates, problem.spec.family.adjacent
    origin = np.zeros(coordinates.layout.size)
    predictor = Predictor(block._replace(offset=None), coordinates, origin, adjacent)
    moves = predictor.linear(coordinates.free.expand_directions(direction))
    return coordinates.free.contract(
        predictor.gradient(block.weigh(moves * np.isfinite(predictor.t)))
    )


def _sizes(problem: Problem, direction: np.ndarray) -> np.ndarray:
    """Return how far a direction moves each column's slopes, per standard deviation."""
    layout = problem.spec.layout
    moves = np.abs(problem.coordinates.moves_at_mean_scale(direction))[layout.positions_by_cut]
    return moves.max(axis=0) * problem.moments.exog.spread[layout.columns]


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

    sizes_of = partial(_sizes, problem)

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
                    raise _error(problem, sorted(leading), [])
            elif direction is step and not tried.issuperset(leading):
                tried.update(ranked[:_N_SUSPECTS])
                suspects = with_columns(problem, ranked[:_N_SUSPECTS], dense=True)
                _Programme(suspects, ()).raise_if_separated()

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
    return bool(least.min() > -_VIOLATION * most.max())


def _uninformed_columns(problem: Problem, factor: Factor) -> list[int]:
    layout, coordinates, moments = problem.spec.layout, problem.coordinates, problem.moments.exog
    # Without freed columns, the slopes' variances need only the first directions.
    is_mixed = layout.freed or problem.spec.has_equalities
    directions = np.eye(coordinates.size, coordinates.size if is_mixed else layout.n_common)
    errors = np.linalg.norm(coordinates.moves_at_mean_scale(factor.unwhiten(directions)), axis=1)
    sizes = layout.effective(errors).max(axis=0) * moments.spread[layout.columns]
    return np.array(layout.columns)[sizes > 1e-2 * sizes.max()].tolist()


def _robust_share(problem: Problem) -> np.ndarray:
    """Return the share of each scale column's variance that is not due to far rows."""
    assert problem.moments.scale is not None
    spread = robust_moments(problem.blocks.transformed(_scale_as_exog))[1]
    columns = list(problem.spec.layout.scale)
    return np.minimum(spread[columns] / problem.moments.scale.spread[columns], 1) ** 2


def _scale_as_exog(block: Block) -> Block:
    assert block.scale is not None
    return Block(block.scale)


def _variances(problem: Problem, factor: Factor) -> np.ndarray:
    """Return rows times the variance of each orthonormalised column's slopes."""
    layout, coordinates, moments = problem.spec.layout, problem.coordinates, problem.moments.exog
    p, q = len(layout.shared), len(layout.freed)
    root = np.eye(p + q)
    if coordinates.location is None:
        assert isinstance(moments, ColumnMoments)
        root = moments.root[:, layout.freed + layout.shared]
        root = root if len(root) == p and not q else upper_root(root)
    # Only the first q orthonormalised columns involve the freed ones, and so differ by cut.
    probes = np.zeros((layout.size, layout.n_cuts * q + p))
    shared, _, by_cut = layout.split(probes)
    first = layout.n_cuts * q
    shared[:, :first] = np.tile(root[:q, q:].T, layout.n_cuts)
    for cut in range(layout.n_cuts if q else 0):
        by_cut[cut, 1:, cut * q : (cut + 1) * q] = root[:q, :q].T
    shared[:, first:] = root[q:, q:].T
    return moments.total * (factor.whiten(coordinates.free.contract(probes)) ** 2).sum(axis=0)


class _Programme:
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
            raise _error(self._problem, sorted(named), sorted(cuts))

    def _fewest_columns(self, direction: np.ndarray) -> tuple[set[int], np.ndarray]:
        sizes = {c: np.abs(direction[self._owner == c]).max() for c in self._layout.columns}
        ranked = sorted((c for c in sizes if sizes[c] > _VIOLATION), key=sizes.__getitem__)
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
        violated = np.flatnonzero(least < -_VIOLATION)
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


def _error(problem: Problem, columns: list[int], cuts: list[int]) -> SeparationError:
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
