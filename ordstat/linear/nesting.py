"""Whether one model is a special case of another on the same rows, and by which restrictions."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ordstat.data.design import Design
from ordstat.estimation.column_moments import ColumnMoments, measure_moments
from ordstat.exceptions import SizeError
from ordstat.linalg import rank
from ordstat.linalg.columns import Columns, SplitColumns, stack, to_dense, to_sparse
from ordstat.linear.definition import Definition
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.layout import Layout
from ordstat.objective.parameter_map import ParameterMap
from ordstat.options import listing
from ordstat.threads import serial_blas

MAX_DESIGN_EFFECTS = 1_000
_PURPOSE = "Checking that the models are nested"


@serial_blas()
def require_nested(full: Definition, restricted: Definition) -> None:
    """Raise unless `restricted` is a special case of `full`, with the same rows."""
    wide, narrow = same_rows(full, restricted)
    n_outer, n_inner = full.whole_spec.n_free, restricted.whole_spec.n_free
    if n_outer <= n_inner:
        raise ValueError(
            f"The restricted model has {n_inner} parameters and this one has {n_outer}, so it is "
            "not nested. Call compare_lr_test on the larger model."
        )
    require_special_case(full, restricted, wide, narrow)


def require_special_case(
    full: Definition, restricted: Definition, wide: Block, narrow: Block
) -> None:
    """Raise unless `full` can match whatever `restricted` fits, given their :func:`same_rows`."""
    if reason := _obstacle(full, restricted, wide, narrow):
        raise ValueError(f"The models are not nested: {reason}.")


def same_rows(full: Definition, restricted: Definition) -> tuple[Block, Block]:
    """Return both models' rows, in the full one's order."""
    first, second = (each.training_data.require_rows(_PURPOSE) for each in (full, restricted))
    wide, narrow = first.block(), second.block()
    is_same = wide.n_rows == narrow.n_rows
    if is_same and first.index is not None and second.index is not None and second.index.is_unique:
        positions = second.index.get_indexer(first.index)
        narrow = narrow.rows(positions) if positions.min() >= 0 else narrow
    weights = [block.weigh(np.ones(block.n_rows)) for block in (wide, narrow)]
    is_same = is_same and np.array_equal(wide.levels, narrow.levels)  # type: ignore[arg-type]
    if not (is_same and np.allclose(weights[0], weights[1], atol=0)):
        raise ValueError(
            f"The models were not fitted to the same rows, outcome and weights ({wide.n_rows:,} "
            f"and {narrow.n_rows:,} rows). Drop rows with missing values before fitting either."
        )
    return wide, narrow


def _combine(basis: Columns, targets: Columns) -> rank.Combination:
    """Write some columns in a constant and others. Each column is a row here, as in a block."""
    if isinstance(targets, SplitColumns):
        targets = replace(targets, is_exclusive=np.zeros(len(targets), bool))
    both, size = stack([basis, targets]), len(basis)
    rows = MemoryBlocks(Block(both, levels=np.zeros(both.shape[1], np.intp)))
    moments = measure_moments(rows, np.ones(2)).exog
    if isinstance(moments, ColumnMoments):
        root, mean = moments.root, moments.mean
        return rank.combine(root[:, :size], mean[:size], root[:, size:], mean[size:])
    loadings = to_dense(SplitColumns.of_sparse(moments.loadings(range(size))[:, :size].T))
    is_outside = np.isin(np.arange(size, len(both)), moments.independent_columns())
    return rank.Combination(
        moments.mean[size:] - moments.mean[:size] @ loadings, loadings, is_outside
    )


def _in_common(
    full: Definition, restricted: Definition, outer: Layout, wide: Block, narrow: Block
) -> tuple[np.ndarray, Layout]:
    """Set aside the sparse columns that both models share freely, and those without rows.

    Return their positions among the `outer` parameters, and the restricted layout without them.
    """
    inner, specs = restricted.whole_layout, (full.spec, restricted.spec)
    is_tied = any(spec.has_equalities for spec in specs)
    if is_tied or not (
        isinstance(wide.exog, SplitColumns) and isinstance(narrow.exog, SplitColumns)
    ):
        return np.empty(0, int), inner
    place = {full.names.columns[column]: j for j, column in enumerate(outer.shared)}
    own = np.array(inner.shared)[narrow.exog.is_sparse[inner.selectors[0]]]
    places = np.array([place.get(restricted.names.columns[column], -1) for column in own], int)
    twins = to_sparse(wide.exog)[np.array(outer.shared)[places]] * (places >= 0)[:, None]
    is_same = abs(to_sparse(narrow.exog)[own] - twins).sum(axis=1) == 0
    shared = np.setdiff1d(inner.shared, own[is_same]).tolist()
    return places[is_same & (places >= 0)], replace(inner, shared=tuple(shared))


def _columns(block: Block, layout: Layout, kind: str) -> Columns:
    matrix = block.scale if kind == "scale" and block.scale is not None else block.exog
    positions = list(getattr(layout, kind))
    return matrix if len(positions) == len(matrix) else matrix[positions]


def _offset(block: Block) -> np.ndarray:
    return np.zeros(block.n_rows) if block.offset is None else block.offset


def _obstacle(full: Definition, restricted: Definition, wide: Block, narrow: Block) -> str | None:
    outer, inner, names = full.whole_spec, restricted.whole_spec, restricted.names
    if outer.loss != inner.loss:
        return f"their losses are {outer.loss} and {inner.loss}"
    if outer.link != inner.link:
        return f"their links are {outer.link} and {inner.link}"
    if outer.bias_reduction != inner.bias_reduction:
        return "only one of them has bias_reduction=True"
    has_equalities = outer.has_equalities or inner.has_equalities
    if (
        outer.structure is not None
        and not has_equalities
        and (inner.structure is None or inner.n_free_cuts > outer.n_free_cuts)
    ):
        return f"{inner.threshold_structure} cut points need not be {outer.threshold_structure}"
    if wide.offset is not None or narrow.offset is not None:
        first, second = _offset(wide), _offset(narrow)
        # The difference has the rounding error of the offsets themselves.
        difference = second - first
        is_rounding = rank.is_constant(difference.std(), 10 * np.abs([first, second]).max())
        basis = _columns(wide, outer.layout, "columns")
        if not is_rounding and _combine(basis, difference[None]).is_outside.any():
            return "their offsets differ"
    verbs = {"columns": "lacks", "freed": "does not free", "scale": "has no scale term"}
    layout = _in_common(full, restricted, outer.layout, wide, narrow)[1]
    for kind, verb in verbs.items():
        if columns := getattr(layout, kind):
            found = _combine(_columns(wide, outer.layout, kind), _columns(narrow, layout, kind))
            labels = names.scale if kind == "scale" else names.columns
            if lacking := [labels[j] for j in np.array(columns)[found.is_outside]]:
                return f"the larger model {verb} {listing(lacking)}"
    if has_equalities and (broken := _broken_equalities(full, restricted, wide, narrow)):
        return f"the smaller one need not meet the larger one's constraints on {listing(broken)}"
    return (
        _order_obstacle(full, restricted, layout.columns, wide, narrow) if outer.monotone else None
    )


def _broken_equalities(
    full: Definition, restricted: Definition, wide: Block, narrow: Block
) -> list[str]:
    """Name the parameters of `full` that `restricted` can take out of their subspace."""
    outer, inner = (each.whole_problem(_PURPOSE) for each in (full, restricted))
    shift, moves = _embedding(outer.spec.layout, inner.spec.layout, wide, narrow)
    origin, moves = shift + moves @ inner.subspace.origin, moves @ inner.subspace.basis
    snapped = np.column_stack([outer.subspace.snap(origin), outer.subspace.snap_moves(moves)])
    given, units = np.column_stack([origin, moves]), outer.units[:, None]
    sizes = np.abs(given * units).max(axis=0)
    sizes[0] += 1
    is_broken = (np.abs(given - snapped) * units > 1e-8 * sizes).any(axis=1)
    if outer.spec.constraints and outer.spec.constraints.fixes_unit and inner.spec.layout.scale:
        # Moving the scale columns' origin multiplies every slope and cut point.
        scale = _combine(
            *(_columns(b, p.spec.layout, "scale") for b, p in ((wide, outer), (narrow, inner)))
        )
        if (np.abs(scale.intercepts) > 1e-8 * inner.units[inner.spec.layout.blocks.scale]).any():
            is_broken |= outer.subspace.origin != 0
    table = Definition(full.training_data, outer.spec, outer.spec.layout).parameter_table
    return [table.names[j] for j in np.flatnonzero(is_broken)]


def _order_obstacle(
    full: Definition, restricted: Definition, inner: list[int], wide: Block, narrow: Block
) -> str | None:
    """An ``mo()`` term can match only one effect, which must itself be monotone."""
    outer = full.whole_layout.columns
    loadings = _combine(wide.exog[outer], narrow.exog[inner]).loadings
    spreads = [each.whole_problem(_PURPOSE).moments.exog.spread for each in (full, restricted)]
    loadings = (loadings * spreads[0][outer, None] / spreads[1][inner]).round(6)
    for term in full.spec.monotone:
        steps = loadings[np.searchsorted(outer, term)]
        users = {inner[j] for j in np.flatnonzero(steps.any(axis=0))}
        is_one_effect = len(users) <= 1 or any(users <= set(t) for t in restricted.spec.monotone)
        if not is_one_effect or steps.min(initial=0) < 0 < steps.max(initial=0):
            return f"{full.names.terms[term[0]]} is monotone, and its restricted twin need not be"
    return None


def _embedding(
    outer: Layout, inner: Layout, wide: Block, narrow: Block
) -> tuple[np.ndarray, np.ndarray]:
    """Return `shift` and `moves`, where ``shift + moves @ params`` are the outer parameters."""
    moves, cuts = np.zeros((outer.size, inner.size + 1)), np.arange(outer.size)[outer.blocks.cuts]
    moves[outer.blocks.cuts, inner.blocks.cuts] = np.eye(outer.n_cuts)
    # The difference of the offsets is one more column, with a slope of 1.
    columns = stack([narrow.exog[inner.columns], (_offset(narrow) - _offset(wide))[None]])
    location = _combine(wide.exog[outer.columns], columns)
    for j, targets in enumerate([*inner.slope_positions.values(), np.array([inner.size])]):
        moves[cuts, targets] = -location.intercepts[j]
        for used in np.flatnonzero(location.loadings[:, j]).tolist():
            if len(sources := outer.slope_positions[outer.columns[used]]) >= len(targets):
                moves[sources, targets] = location.loadings[used, j]
    if inner.scale:
        scale = _combine(_columns(wide, outer, "scale"), _columns(narrow, inner, "scale"))
        moves[outer.blocks.scale, inner.blocks.scale] = scale.loadings
    return moves[:, -1], moves[:, :-1]


@serial_blas()
def embed(
    full: Definition, restricted: Definition, params: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Write the restricted model's parameters, and their free moves, as the full model's."""
    shift, moves = _embedding(full.layout, restricted.layout, *same_rows(full, restricted))
    return shift + moves @ params, moves @ restricted.problem(_PURPOSE).subspace.basis


@serial_blas()
def restrictions(full: Definition, restricted: Definition) -> np.ndarray:
    """Return rows that are constant on the full model's parameters as the restricted one's move.

    Both models' parameters are taken where their scale columns are at their means.
    """
    wide, narrow = same_rows(full, restricted)
    informative = np.flatnonzero(full.informs(wide))
    wide, narrow = wide.rows(informative), narrow.rows(informative)
    common, inner = _in_common(full, restricted, full.layout, wide, narrow)
    others = np.delete(np.arange(full.layout.size), common)
    refuse_many_design_effects(len(others) - inner.size, full.training_data.design)
    units = full.problem(_PURPOSE).units[others]
    moves = units[:, None] * _embedding(full.layout, inner, wide, narrow)[1][others]
    if restricted.spec.has_equalities:
        moves = moves @ restricted.whole_problem(_PURPOSE).subspace.basis
    else:
        free = ParameterMap.of_structure(inner, restricted.spec.structure)
        moves = free.contract(inner.from_reported(moves.T)).T
    sizes = np.linalg.norm(moves, axis=0).clip(1e-300)
    rows = np.zeros((len(found := linalg.null_space((moves / sizes).T, 1e-9).T), full.layout.size))
    rows[:, others] = found * units
    return rows


def refuse_many_design_effects(n_restrictions: int, design: Design) -> None:
    """Raise if a likelihood ratio under a sandwich covariance would test a long term."""
    if design.long_terms and n_restrictions > MAX_DESIGN_EFFECTS:
        raise SizeError(
            f"Under this covariance, a likelihood ratio needs an eigenvalue for each of its "
            f"{n_restrictions:,} restrictions; the limit is {MAX_DESIGN_EFFECTS:,}. Use "
            "wald_test_terms()."
        )
