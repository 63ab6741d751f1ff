"""The linear model's predictions for rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.frames import is_dask
from ordstat.distribution import statistics
from ordstat.distribution.target import Target
from ordstat.linear.curves import LinearPredictor
from ordstat.linear.definition import Definition
from ordstat.margins.predictions import Prediction, check_rows, fill, row_figures
from ordstat.margins.rows import read_rows
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.options import choose, import_extra
from ordstat.prediction import OPTIONS, OUTPUTS, labelled
from ordstat.threads import serial_blas

# Release 0.1's pickles look for Prediction here.
__all__ = ["Prediction", "level_codes", "predict"]

KEYWORDS = ("offset", "exog_scale", *OPTIONS)


@serial_blas()
def predict(
    definition: Definition,
    params: np.ndarray,
    exog: Any,
    which: str | None,
    offset: Any = None,
    exog_scale: Any = None,
    **options: Any,
) -> Any:
    """Return the prediction that `which` names, with the `options` of its `Target`."""
    default = "prob" if definition.has_likelihood else "label"
    which = default if which is None else choose("which", which, (*OUTPUTS, "linpred"))
    if which not in ("label", "linpred"):
        definition.require_likelihood(f"which={which!r}")
    target = Target.read(definition.levels, which, [which], **options)
    if is_dask(exog) or (exog is None and definition.training_data.partitions is not None):
        function = partial(predict, definition.without_rows(), params, which=which, **options)
        return import_extra("ordstat.partitioned", "dask").predict_lazily(
            function, definition.training_data, exog, offset=offset, exog_scale=exog_scale
        )
    block, index = read_rows(definition.training_data, exog, offset, exog_scale)
    (sides, _), levels = check_rows(definition.estimability, block), definition.levels
    if which == "linpred":
        location = definition.predictor(params).location(block)
        if sides is not None:
            location[:, sides != 0] += np.inf * sides[sides != 0]
        if not definition.layout.freed:
            return location[0] if index is None else pd.Series(location[0], index)
        return location.T if index is None else pd.DataFrame(location.T, index, levels.cut_names)
    if which in ("label", "mode"):
        return levels.decode(level_codes(definition, params, block, sides), index)
    curves = definition.curves(params, "A probability")
    return labelled(row_figures(curves, target, block, sides), target, index)


def level_codes(
    definition: Definition, params: np.ndarray, block: Block, sides: np.ndarray | None
) -> np.ndarray:
    """Return each row's predicted label as a position among the fitted levels, or -1."""
    if definition.has_likelihood:
        codes = np.empty(block.n_rows, np.intp)
        return fill(
            definition.curves(params, "A probability"), block, sides, codes, statistics.mode
        )
    n_cuts = definition.layout.n_cuts
    codes = MemoryBlocks(block).collect(partial(_cuts_passed, definition.predictor(params)), n_cuts)
    if sides is None:
        return codes
    return np.select([(codes < 0) | np.isnan(sides), sides > 0, sides < 0], [-1, n_cuts, 0], codes)


def _cuts_passed(linear: LinearPredictor, block: Block) -> np.ndarray:
    t = linear.predictor(block).t
    return np.where(np.isnan(t[0]), -1, (t < 0).sum(axis=0))
