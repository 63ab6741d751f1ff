"""How well a fit describes its training rows: pseudo-R2 measures, a table, and residuals."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.distribution.grid import level_index
from ordstat.exceptions import NotAvailableError, SizeError
from ordstat.families import CumulativeLink
from ordstat.linear.curves import LinearCurves
from ordstat.linear.definition import Definition, weight_unit
from ordstat.linear.predictions import level_codes
from ordstat.margins.predictions import check_rows
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.options import choose
from ordstat.threads import serial_blas

_MAX_TABLE_LEVELS = 5_000


def classification_table(definition: Definition, params: np.ndarray) -> pd.DataFrame:
    """Add up the training rows' weights by observed and predicted level."""
    table = _weights_by_cell(definition, params)
    labels = level_index(definition.levels.labels)
    return pd.DataFrame(table, labels.rename("observed"), labels.rename("predicted"))


def _weights_by_cell(definition: Definition, params: np.ndarray) -> np.ndarray:
    block = definition.training_data.require_rows("A classification table").block()
    levels, size = definition.levels, len(definition.levels)
    if size > _MAX_TABLE_LEVELS:
        raise SizeError(
            f"A classification table of {size:,} levels is past the limit of {_MAX_TABLE_LEVELS:,}."
        )
    sides, _ = check_rows(definition.estimability, block)
    predicted = level_codes(definition, params, block, sides, "label")
    cells = levels.fitted[block.levels] * size + levels.fitted[predicted]
    return np.bincount(cells, block.weights, size**2).reshape(size, size)


@serial_blas()
def pseudo_r2(
    definition: Definition, params: np.ndarray, llf: float, llnull: float
) -> dict[str, float]:
    """Return the usual measures. The unit of sampling weights does not change them."""
    data, curves = definition.training_data, definition.curves(params, "fit_statistics")
    block = data.require_rows("fit_statistics").block()
    llf, llnull = llf / weight_unit(data), llnull / weight_unit(data)
    cox_snell = -np.expm1(2 * (llnull - llf) / data.nobs)
    if definition.end_categories:
        block = block.rows(np.flatnonzero(definition.informs(block)))
    statistics = {
        "mcfadden_r2": 1 - llf / llnull,
        "mcfadden_adjusted_r2": 1 - (llf - definition.whole_spec.n_free) / llnull,
        "cox_snell_r2": cox_snell,
        "nagelkerke_r2": cox_snell / -np.expm1(2 * llnull / data.nobs),
        "mckelvey_zavoina_r2": _mckelvey_zavoina(curves, block, data.nobs),
    }
    if len(definition.levels) <= _MAX_TABLE_LEVELS:
        table = _weights_by_cell(definition, params)
        right, total, commonest = table.trace(), table.sum(), table.sum(axis=1).max()
        statistics["count_r2"] = right / total
        statistics["adjusted_count_r2"] = (right - commonest) / (total - commonest)
    return statistics


def _mckelvey_zavoina(curves: LinearCurves, block: Block, nobs: float) -> float:
    """Return the explained share of the latent variance, averaged over cuts if slopes differ."""
    variance = curves.family.link.variance
    if not (isinstance(curves.family, CumulativeLink) and np.isfinite(variance)):
        return np.nan
    location = curves.location(block)
    centred = location - np.average(location, axis=1, weights=block.weights, keepdims=True)
    explained = np.average(centred**2, axis=1, weights=block.weights) * nobs / (nobs - 1)
    if (precision := curves.beside_level(block).precision) is not None:
        variance *= np.average(precision**-2.0, weights=block.weights)
    return float(np.mean(explained / (explained + variance)))


@serial_blas()
def residuals(definition: Definition, params: np.ndarray, kind: str, random_state: Any) -> Any:
    """Return the residuals of one kind."""
    curves = definition.curves(params, "A residual")
    kind = choose("kind", kind, ("probability_scale", "surrogate"))
    rows = definition.training_data.require_rows("A residual")
    block, link = rows.block(), curves.family.link
    with np.errstate(all="ignore"):
        if isinstance(curves.family, CumulativeLink):
            t = np.where(
                definition.informs(block), curves.beside_level(block).t, [[-np.inf], [np.inf]]
            )
            cdf, survival, _ = link.exact_tails(t)
            values = cdf[0] - survival[1]
            if kind == "surrogate":
                draws = np.random.default_rng(random_state).random(block.n_rows)
                # Far in a tail the quantile saturates, and the draw falls at the nearer cut.
                shares = (cdf[0] + draws * (cdf[1] - cdf[0])).clip(1e-300, 1 - 1e-16)
                values = link.quantile(shares).clip(t[0], t[1]) - link.mean
        elif kind == "surrogate":
            raise NotAvailableError(
                f"Surrogate residuals need one latent variable, and loss={definition.spec.loss!r} "
                'has none. Use kind="probability_scale".'
            )
        else:
            values = MemoryBlocks(block).collect(
                lambda b: _lower_minus_higher(curves, b), curves.width
            )
            values *= definition.informs(block)
    return values if rows.index is None else pd.Series(values, rows.index)


def _lower_minus_higher(curves: LinearCurves, block: Block) -> np.ndarray:
    assert block.levels is not None
    signs = np.sign(block.levels - np.arange(curves.n_levels)[:, None])
    return (signs * curves.probabilities(block)[0]).sum(axis=0)
