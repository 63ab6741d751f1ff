"""Measures of fit on the training rows, in the caller's labels."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.distribution.grid import level_index
from ordstat.exceptions import SizeError
from ordstat.inference import diagnostics
from ordstat.linear.definition import Definition
from ordstat.linear.findings import Findings
from ordstat.linear.predictions import label_codes
from ordstat.linear.specify import training_block
from ordstat.options import choose
from ordstat.threads import serial_blas

_MAX_TABLE_LEVELS = 5_000


def classification_table(definition: Definition, params: np.ndarray) -> pd.DataFrame:
    """Add up the training rows' weights by observed and predicted level."""
    block, levels = training_block(definition.sample, "A classification table"), definition.levels
    size = len(levels)
    if size > _MAX_TABLE_LEVELS:
        raise SizeError(
            f"A classification table of {size:,} levels is past the limit of {_MAX_TABLE_LEVELS:,}."
        )
    predicted = label_codes(definition, params, block, "label")
    cells = levels.fitted[block.levels] * size + levels.fitted[predicted]
    table = np.bincount(cells, block.weights, size**2).reshape(size, size)
    labels = level_index(levels.labels)
    return pd.DataFrame(table, labels.rename("observed"), labels.rename("predicted"))


@serial_blas()
def fit_statistics(findings: Findings) -> pd.Series:
    """Gather the statistics that are valid for the fit."""
    definition, params = findings.definition, findings.estimates.params
    sample, llf, llnull = definition.sample, findings.llf, findings.llnull
    block = training_block(sample, "fit_statistics")
    statistics = {"nobs": sample.nobs, "llf": llf, "llnull": llnull}
    if not definition.likelihood_ratio_obstacle():
        llr, pvalue, df = findings.model_test
        statistics |= {"llr": llr, "llr_df": df, "llr_pvalue": pvalue}
        statistics |= {"aic": findings.aic, "bic": findings.bic}
    # Sampling weights are rescaled to the sample's size, so that their unit does not matter.
    unit = sample.nobs / definition.levels.counts.sum()
    n_free = definition.spec.n_free
    statistics |= diagnostics.likelihood_statistics(unit * llf, unit * llnull, sample.nobs, n_free)
    explained = diagnostics.mckelvey_zavoina(definition.curves(params), block, sample.nobs)
    statistics["mckelvey_zavoina_r2"] = explained
    if len(definition.levels) <= _MAX_TABLE_LEVELS:
        table = classification_table(definition, params)
        statistics |= diagnostics.count_statistics(table.to_numpy())
    return pd.Series(statistics, dtype=float)


@serial_blas()
def residuals(definition: Definition, params: np.ndarray, kind: str, random_state: Any) -> Any:
    """Return the residuals of one kind."""
    definition.require_likelihood("A residual")
    kind = choose("kind", kind, ("probability_scale", "surrogate"))
    rows, curves = definition.sample.require_rows("A residual"), definition.curves(params)
    with np.errstate(all="ignore"):
        if kind == "surrogate":
            random = np.random.default_rng(random_state)
            values = diagnostics.surrogate_residuals(curves, rows.block(), random)
        else:
            values = diagnostics.probability_scale_residuals(curves, rows.block())
    return values if rows.index is None else pd.Series(values, rows.index)
