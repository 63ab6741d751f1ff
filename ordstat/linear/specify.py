"""From a training set and the user's options to the problem that is solved."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.design import MAX_CELLS, MAX_COLUMNS, Design
from ordstat.data.training import TrainingData
from ordstat.estimation.column_moments import DataMoments
from ordstat.estimation.problem import (
    LOSSES,
    Names,
    Problem,
    Specification,
    measure_moments,
    refuse_too_many,
)
from ordstat.exceptions import (
    CollinearityWarning,
    NotAvailableError,
    SizeError,
    SpecificationWarning,
    warn,
)
from ordstat.families.links import LINKS
from ordstat.families.margins import MARGINS
from ordstat.objective.blocks import Block, Blocks, MemoryBlocks
from ordstat.objective.layout import THRESHOLD_STRUCTURES, Layout
from ordstat.options import choose, flag, listing, non_negative, suggestion

MAX_MONOTONE_TERMS = 8
MAX_HINGE_TERMS = 50_000_000


def check_options(
    link: str, loss: str, margin: str, alpha: Any, allow_crossing: Any, threshold_structure: str
) -> dict[str, Any]:
    """Return the options as `Specification` takes them, warning of any that has no effect."""
    link, loss = choose("link", link, LINKS), choose("loss", loss, LOSSES)
    margin = choose("margin", margin, MARGINS)
    is_likelihood = loss == "cumulative_link"
    if is_likelihood and margin != "logistic":
        warn(f"margin={margin!r} has no effect with loss={loss!r}.", SpecificationWarning)
    if not is_likelihood and link != "logit":
        warn(f"link={link!r} has no effect with loss={loss!r}.", SpecificationWarning)
    return {
        "link": link if is_likelihood else "logit",
        "loss": loss,
        "margin": "logistic" if is_likelihood else margin,
        "alpha": float(not is_likelihood) if alpha is None else non_negative("alpha", alpha),
        "allow_crossing": flag("allow_crossing", allow_crossing),
        "threshold_structure": choose(
            "threshold_structure", threshold_structure, THRESHOLD_STRUCTURES
        ),
    }


def training_blocks(sample: TrainingData, purpose: str) -> Blocks:
    """Return the training rows, wherever they are."""
    if sample.partitions is not None:
        return sample.partitions
    return MemoryBlocks(training_block(sample, purpose))


def training_block(sample: TrainingData, purpose: str) -> Block:
    """Return the training rows, which `purpose` needs in memory."""
    return sample.require_rows(purpose).block()


def names_of(sample: TrainingData) -> Names:
    """Return what the columns and the fitted levels are called."""
    assert sample.levels is not None
    scale = sample.designs["scale"].names if "scale" in sample.designs else []
    labels, fitted = sample.levels.labels, sample.levels.fitted
    levels = labels if len(fitted) == len(labels) else [labels[j] for j in fitted]
    return Names(sample.design.names, sample.design.terms, scale, levels)


def build_problem(sample: TrainingData, spec: Specification) -> Problem:
    """Return the problem of a specification whose columns are settled."""
    assert sample.levels is not None
    blocks, counts = training_blocks(sample, "This"), sample.levels.counts[sample.levels.fitted]
    return Problem(spec, blocks, counts, measure_moments(blocks, counts), names_of(sample))


def specify(sample: TrainingData, options: Mapping[str, Any], free_features: Any) -> Problem:
    """Settle which columns are shared, freed and omitted, refusing what cannot be done."""
    assert sample.levels is not None
    design, n_cuts = sample.design, len(sample.levels.fitted) - 1
    monotone = [
        tuple(columns)
        for term, columns in design.columns_of_terms().items()
        if term in design.factors and design.factors[term].monotone
    ]
    freed = _resolve_free_features(design, free_features, {c for term in monotone for c in term})
    n_scale = len(sample.designs["scale"].names) if "scale" in sample.designs else 0
    layout = Layout(tuple(range(len(design.names))), (), tuple(range(n_scale)), n_cuts)
    spec = Specification(layout.freeing(freed), monotone=tuple(monotone), **options)
    _refuse_impossible(sample, spec)
    problem = build_problem(sample, spec)
    _warn_of_far_scale(problem)
    return problem.changed(**_without_redundant(problem.moments, spec, problem.names))


def _refuse_impossible(sample: TrainingData, spec: Specification) -> None:
    layout, n_rows = spec.layout, sample.n_rows
    if len(layout.columns) >= n_rows and not spec.alpha:
        raise ValueError(
            f"There are {len(layout.columns):,} columns but only {n_rows:,} rows, so the slopes "
            "are not determined. Penalise them, as with alpha=1, or use fewer columns."
        )
    if len(layout.columns) > MAX_COLUMNS:
        raise SizeError(f"exog has {len(layout.columns):,} columns; the limit is {MAX_COLUMNS:,}.")
    if layout.freed:
        refuse_too_many(layout.size, f"Freeing {len(layout.freed):,} column(s)", layout.n_cuts)
    elif spec.monotone or not spec.is_likelihood or spec.threshold_structure != "flexible":
        refuse_too_many(layout.size, "A threshold loss, structure or mo()", layout.n_cuts)
    n_terms = n_rows * (2 if spec.loss_function.adjacent else layout.n_cuts)
    limit = MAX_HINGE_TERMS if spec.is_hinge else MAX_CELLS
    if not spec.is_likelihood and n_terms > limit and sample.partitions is None:
        raise SizeError(
            f"{spec.loss} with the {spec.margin} margin has {n_terms:,} terms over these rows and "
            f"levels; the limit is {limit:,}. Merge levels, or use the cumulative_link loss."
        )
    if len(spec.monotone) > MAX_MONOTONE_TERMS:
        raise SizeError(
            f"There are {len(spec.monotone)} mo() terms, and each doubles the work. The limit is "
            f"{MAX_MONOTONE_TERMS}."
        )
    if layout.scale and any(f.monotone for f in sample.designs["scale"].factors.values()):
        raise ValueError("mo() cannot be a scale term. Use C() there.")
    if layout.scale and spec.is_hinge:
        raise ValueError(
            'Scale terms need a smooth loss: use margin="squared_hinge" or "logistic".'
        )
    if sample.partitions is not None and (
        spec.is_hinge or spec.monotone or not spec.allow_crossing
    ):
        raise NotAvailableError(
            "The hinge margin, mo() and allow_crossing=False need data in memory: call .compute()."
        )


def _warn_of_far_scale(problem: Problem) -> None:
    if (found := problem.moments.scale) is None:
        return
    far = [j for j in found.independent_columns() if abs(found.mean[j]) > 20 * found.spread[j]]
    if far:
        warn(
            f"The scale term(s) {listing([problem.names.scale[j] for j in far])} are far from "
            "zero. Slopes and cut points, and their tests, describe a row where they are zero. "
            "Wrap them in center(), or subtract a typical value.",
            SpecificationWarning,
        )


def _without_redundant(found: DataMoments, spec: Specification, names: Names) -> dict[str, Any]:
    """Omit constant and collinear columns. A penalty determines their slopes, so it keeps them."""
    layout = spec.layout
    kept = set(layout.columns if spec.alpha else found.exog.independent_columns())
    scale = tuple(found.scale.independent_columns()) if found.scale else ()
    layout = replace(
        layout,
        shared=tuple(column for column in layout.shared if column in kept),
        freed=tuple(column for column in layout.freed if column in kept),
        scale=scale,
    )
    if omitted := omitted_names(layout, names):
        warn(
            f"Omitted {listing(omitted)}: constant, or collinear with earlier columns. (The cut "
            "points play the part of an intercept.)",
            CollinearityWarning,
        )
    monotone = [tuple(column for column in term if column in kept) for term in spec.monotone]
    return {"layout": layout, "monotone": tuple(term for term in monotone if term)}


def omitted_names(layout: Layout, names: Names) -> list[str]:
    """Return the names of the columns that the layout leaves out."""
    kept = set(layout.columns)
    return [name for j, name in enumerate(names.columns) if j not in kept] + [
        f"scale[{name}]" for j, name in enumerate(names.scale) if j not in layout.scale
    ]


def _resolve_free_features(design: Design, wanted: Any, monotone: set[int]) -> set[int]:
    if wanted is None:
        return set()
    known = {_squeeze(term): columns for term, columns in design.columns_of_terms().items()}
    for name, factor in design.factors.items():
        # "educ" also names the term C(educ), and Q("a b") is named by "a b".
        if factor.is_direct and _squeeze(name) in known:
            known.setdefault(_squeeze(factor.expression.variables[0]), known[_squeeze(name)])
    known |= {_squeeze(name): [column] for column, name in enumerate(design.names)}
    if isinstance(wanted, str):
        if wanted.strip().casefold() == "all" and wanted not in design.names:
            return set(range(len(design.names))) - monotone
        wanted = [wanted] if _squeeze(wanted) in known else _split_commas(wanted)
    elif not np.iterable(wanted):
        wanted = [wanted]
    freed = {column for item in wanted for column in _columns_of(item, known, design)}
    if freed & monotone:
        raise ValueError(f"free_features cannot free {design.terms[min(freed & monotone)]}.")
    return freed


def _columns_of(item: Any, known: dict[str, list[int]], design: Design) -> list[int]:
    if isinstance(item, str):
        if item in design.names:
            return [design.names.index(item)]
        if _squeeze(item) in known:
            return known[_squeeze(item)]
        item = int(item) if item.strip().removeprefix("-").isdecimal() else item
    if isinstance(item, numbers.Integral) and not pd.api.types.is_bool(item):
        if 0 <= int(item) < len(design.names):
            return [int(item)]
        raise ValueError(
            f"free_features has the index {item}, but the {len(design.names)} columns are numbered "
            f"from 0: {listing(design.names)}."
        )
    choices = list(dict.fromkeys(design.terms + design.names))
    raise ValueError(
        f"free_features has {item!r}, which is not a column, a term or an index. The model has "
        f"{listing(choices, 20) or 'no columns'}.{suggestion(item, choices)}"
    )


def _squeeze(name: str) -> str:
    """Spell a term so that spaces, quotes and the order of an interaction don't matter."""
    return ":".join(sorted("".join(name.split()).replace('"', "'").split(":")))


def _split_commas(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    depths = np.cumsum([(character in "([") - (character in ")]") for character in text])
    marked = "".join("\0" if c == "," and not d else c for c, d in zip(text, depths, strict=True))
    return [part.strip() for part in marked.split("\0") if part.strip()]
