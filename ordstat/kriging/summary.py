"""The summary of a kriging fit."""

import math

import numpy as np
import pandas as pd

from ordstat.data.columns import label_text
from ordstat.data.training import TrainingData
from ordstat.kriging.estimates import Estimates
from ordstat.kriging.inputs import Input
from ordstat.kriging.surface import Parameters, Structure
from ordstat.kriging.warps import Embedding, Kumaraswamy, LevelWarp, Ordinal
from ordstat.options import listing
from ordstat.report import Summary, Table, number


def summarise(
    sample: TrainingData,
    structure: Structure,
    parameters: Parameters,
    estimates: Estimates,
    positions: dict[str, pd.Series],
    embeddings: dict[str, pd.DataFrame],
) -> Summary:
    """Lay out the facts of the fit, its inputs, its trend and each input's levels."""
    noise = estimates.noise_variance
    facts = {
        "Response": sample.response_name,
        "Observations": sample.describe_rows(),
        "Kernel": structure.kernel,
        "Process std dev": number(math.sqrt(estimates.variance)),
        "Noise std dev": "given for each row"
        if noise is None
        else f"{number(math.sqrt(noise))} ({structure.noise.replace('zero', 'interpolating')})",
        "Log-likelihood": number(estimates.llf),
        "Leave-one-out RMSE": number(estimates.loo_rmse),
        "Search": _describe_search(estimates, structure.alpha),
    }
    inputs = [
        [
            each.name,
            _describe_warp(each, shape),
            "" if each.warp.kind == "omitted" else number(size),
        ]
        for each, shape, size in zip(
            structure.inputs, parameters.shapes, parameters.ranges, strict=True
        )
    ]
    tables = [
        Table.facts(facts),
        Table("Inputs", ["", "warp", "range"], inputs),
        Table.from_frame("Trend", estimates.trend_table(structure)),
    ]
    frames = {f"Positions of {name}": each.to_frame("position") for name, each in positions.items()}
    frames |= {f"Embedding of {name}": each for name, each in embeddings.items()}
    tables += [Table.from_frame(title, each.rename(label_text)) for title, each in frames.items()]
    return Summary("Warped Kriging Results", tables, _notes(sample, structure, estimates))


def _describe_search(estimates: Estimates, alpha: float) -> str:
    if not estimates.n_starts:
        return f"none ({estimates.method})"
    verdict = "converged" if estimates.converged else "NOT converged"
    return (
        f"{estimates.method}, {verdict} after {estimates.iterations:,} iterations; best of "
        f"{estimates.n_starts} start(s); alpha = {alpha:g}"
    )


def _describe_warp(each: Input, shape: np.ndarray) -> str:
    warp = each.warp
    if isinstance(warp, Kumaraswamy):
        return f"kumaraswamy, a = {shape[0]:.3f}, b = {shape[1]:.3f}"
    if isinstance(warp, Ordinal):
        return f"ordinal({warp.n_levels})"
    if isinstance(warp, Embedding):
        return f"categorical({warp.n_levels}, {warp.dimension})"
    return "omitted as constant" if warp.kind == "omitted" else warp.kind


def _notes(sample: TrainingData, structure: Structure, estimates: Estimates) -> list[str]:
    notes = ["A range is in units of its input's span: the longer, the smoother the effect."]
    if estimates.nobs < sample.n_rows:
        notes.append(f"{sample.n_rows - estimates.nobs:,} exact copies of rows were left out.")
    for j, each in enumerate(structure.inputs):
        if isinstance(each.warp, LevelWarp) and len(each.warp.seen) < each.warp.n_levels:
            absent = np.delete(each.label_texts, each.warp.seen).tolist()
            notes.append(
                f"{each.name} has no rows at {listing(absent)}: nothing was learned there."
            )
        if structure.trend == "linear" and each.warp.in_trend and j not in structure.sloped:
            notes.append(f"The trend omits {each.name}, which is collinear with earlier inputs.")
    return notes
