"""Whether one model is a special case of another, on the same rows."""

import numpy as np

from ordstat.linear.definition import Definition
from ordstat.linear.specify import training_block
from ordstat.objective.blocks import Block
from ordstat.options import listing
from ordstat.threads import serial_blas

_PURPOSE = "Checking that the models are nested"


@serial_blas()
def require_nested(full: Definition, restricted: Definition) -> None:
    """Raise unless `restricted` is a special case of `full`, with the same rows."""
    wide, narrow = (training_block(each.sample, _PURPOSE) for each in (full, restricted))
    narrow = _same_rows(full, restricted, wide, narrow)
    if full.spec.n_free <= restricted.spec.n_free:
        raise ValueError(
            f"The restricted model has {restricted.spec.n_free} parameters and this one has "
            f"{full.spec.n_free}, so it is not nested. Call compare_lr_test on the larger model."
        )
    if reason := _obstacle(full, restricted, wide, narrow):
        raise ValueError(f"The models are not nested: {reason}.")


def _same_rows(full: Definition, restricted: Definition, wide: Block, narrow: Block) -> Block:
    """Return the restricted model's rows in the full one's order."""
    first, second = (each.sample.require_rows(_PURPOSE).index for each in (full, restricted))
    is_same = wide.n_rows == narrow.n_rows
    if is_same and first is not None and second is not None and second.is_unique:
        positions = second.get_indexer(first)
        narrow = narrow.rows(positions) if positions.min() >= 0 else narrow
    weights = [block.weigh(np.ones(block.n_rows)) for block in (wide, narrow)]
    if not (is_same and np.array_equal(wide.levels, narrow.levels) and np.allclose(*weights)):  # type: ignore[arg-type]
        raise ValueError(
            f"The models were not fitted to the same rows, outcome and weights ({wide.n_rows:,} "
            f"and {narrow.n_rows:,} rows). Drop rows with missing values before fitting either."
        )
    return narrow


def _obstacle(full: Definition, restricted: Definition, wide: Block, narrow: Block) -> str | None:
    outer, inner, names = full.spec, restricted.spec, restricted.names
    if outer.link != inner.link:
        return f"their links are {outer.link} and {inner.link}"
    if outer.structure is not None and (
        inner.structure is None or inner.n_free_cuts > outer.n_free_cuts
    ):
        return f"{inner.threshold_structure} cut points need not be {outer.threshold_structure}"
    offsets = [np.zeros(b.n_rows) if b.offset is None else b.offset for b in (wide, narrow)]
    if _outside(wide.exog[outer.layout.columns], (offsets[1] - offsets[0])[None]).any():
        return "their offsets differ"
    checks = [
        (
            "lacks",
            wide.exog,
            outer.layout.columns,
            narrow.exog,
            inner.layout.columns,
            names.columns,
        ),
        (
            "does not free",
            wide.exog,
            outer.layout.freed,
            narrow.exog,
            inner.layout.freed,
            names.columns,
        ),
        (
            "has no scale term",
            wide.scale,
            outer.layout.scale,
            narrow.scale,
            inner.layout.scale,
            names.scale,
        ),
    ]
    for verb, matrix, spanning, other, columns, labels in checks:
        if columns:
            assert other is not None
            basis = other[:0] if matrix is None else matrix[list(spanning)]
            lacking = np.array(columns)[_outside(basis, other[list(columns)])]
            if len(lacking):
                return f"the larger model {verb} {listing([labels[j] for j in lacking])}"
    return _order_obstacle(full, restricted, wide, narrow) if outer.monotone else None


def _order_obstacle(
    full: Definition, restricted: Definition, wide: Block, narrow: Block
) -> str | None:
    """An ``mo()`` term can match only one effect, which must itself be monotone."""
    outer, inner = full.layout.columns, restricted.layout.columns
    if not inner:
        return None
    basis, targets = (_standardised(each) for each in (wide.exog[outer], narrow.exog[inner]))
    loadings = np.linalg.lstsq(basis.T, targets.T, rcond=None)[0].round(6)
    for term in full.spec.monotone:
        steps = loadings[np.searchsorted(outer, term)]
        users = {inner[j] for j in np.flatnonzero(steps.any(axis=0))}
        is_one_effect = len(users) <= 1 or any(users <= set(t) for t in restricted.spec.monotone)
        if not is_one_effect or steps.min() < 0 < steps.max():
            return f"{full.names.terms[term[0]]} is monotone, and its restricted twin need not be"
    return None


def _standardised(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)


def _outside(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Mark the columns that are not combinations of a constant and those of `basis`."""
    basis, columns = _standardised(basis), _standardised(columns)
    orthonormal = np.linalg.qr(basis.T)[0]
    residuals = columns - (columns @ orthonormal) @ orthonormal.T
    return np.linalg.norm(residuals, axis=1) > 1e-6
