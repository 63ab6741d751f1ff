"""How well a fit describes its training rows: pseudo-R2 measures, concordance and residuals."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.exceptions import NotAvailableError
from ordstat.families import CumulativeLink
from ordstat.inference import concordance
from ordstat.linear.curves import LinearCurves
from ordstat.linear.definition import Definition, weight_unit
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.options import choose
from ordstat.threads import serial_blas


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
    return {
        "mcfadden_r2": 1 - llf / llnull,
        "mcfadden_adjusted_r2": 1 - (llf - definition.whole_spec.n_free) / llnull,
        "cox_snell_r2": cox_snell,
        "nagelkerke_r2": cox_snell / -np.expm1(2 * llnull / data.nobs),
        "mckelvey_zavoina_r2": _mckelvey_zavoina(curves, block, data.nobs),
    }


def count_r2(table: np.ndarray) -> dict[str, float]:
    """Return the share of a classification table that is right, and its gain over guessing."""
    right, total, commonest = table.trace(), table.sum(), table.sum(axis=1).max()
    return {
        "count_r2": right / total,
        "adjusted_count_r2": (right - commonest) / (total - commonest),
    }


def ordinal_scores(curves: LinearCurves, block: Block) -> np.ndarray:
    """Return figures that order the rows as their expected positions among the levels do."""
    if not (curves.layout.freed or curves.layout.scale):
        return curves.location(block)[0]
    positions = np.arange(curves.n_levels, dtype=float)
    parts = (block.rows(rows) for rows in block.slices(4 * curves.n_levels))
    with np.errstate(all="ignore"):
        return np.concatenate([positions @ curves.probabilities(part)[0] for part in parts])


@serial_blas()
def somers_d(definition: Definition, params: np.ndarray) -> float:
    """Return the rank correlation of the training rows' levels with their predictions."""
    curves = definition.curves(params, "Somers' D")
    block = definition.training_data.require_rows("Somers' D").block()
    assert block.levels is not None
    scores = ordinal_scores(curves, block)
    if (sides := curves.estimability.sides(block)) is not None:
        scores = np.where(sides == 0, scores, np.copysign(np.inf, sides))
    return concordance.somers_d(scores, block.levels, block.weights)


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
