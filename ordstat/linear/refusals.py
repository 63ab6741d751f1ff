"""The options of a linear model that do not go together, and the limits on its size."""

from dataclasses import replace

import numpy as np

from ordstat.data.training import TrainingData
from ordstat.estimation.matrix_free import gram_needed_by, implicit_columns
from ordstat.estimation.specification import Specification
from ordstat.exceptions import NotAvailableError, SizeError
from ordstat.families import Likelihood
from ordstat.limits import (
    MAX_BORDER_CELLS,
    MAX_COLUMNS,
    MAX_DENSE_PARAMETERS,
    MAX_IMPLICIT_BORDER_CELLS,
    MAX_TERMS,
    MAX_TIED_PARAMETERS,
    refuse_too_many,
)
from ordstat.linalg.columns import exclusive_marks
from ordstat.linear.definition import lack_of_penalty
from ordstat.objective.penalty import Penalty

MAX_MONOTONE_TERMS = 8
# Enough for the default of scikit-learn's HashingVectorizer, 2**20, and some further columns.
MAX_WIDE_COLUMNS = 1_100_000
MAX_HINGE_TERMS = 8_000_000
MAX_BIAS_REDUCED_LEVELS = 100


def refuse_impossible(data: TrainingData, spec: Specification, has_equalities: bool) -> None:
    """Raise for a model that could not be fitted, even if it were given a penalty.

    `has_equalities` says whether it has patterns, or constraints that are yet to be read.
    """
    if spec.bias_reduction:
        _refuse_for_bias_reduction(data, spec)
    if has_equalities:
        _refuse_for_equalities(spec)
    if spec.penalty.selects:
        _refuse_for_selection(spec)
    if lack_of_penalty(data, spec):
        spec = replace(spec, penalty=Penalty(1.0))
    _refuse_too_many_parameters(data, spec)
    _refuse_too_much_work(data, spec)
    _refuse_for_scale(data, spec)
    if data.partitions is not None:
        _refuse_for_dask(spec)


# Options that do not go together


def _refuse_for_bias_reduction(data: TrainingData, spec: Specification) -> None:
    layout = spec.layout
    obstacles = {
        f"loss={spec.loss!r}, which is not a likelihood": not isinstance(spec.family, Likelihood),
        "a penalty. Pass alpha=0": bool(spec.penalty),
        "scale terms. Free their columns instead": bool(layout.scale),
        "mo() terms. Use C() for them": bool(spec.monotone),
        "freed columns of a cumulative model on Dask. Call .compute()": spec.can_cross
        and data.partitions is not None,
    }
    if found := [obstacle for obstacle, is_present in obstacles.items() if is_present]:
        raise NotAvailableError(f"bias_reduction=True cannot be combined with {found[0]}.")
    refuse_too_many(layout.size, "bias_reduction=True", layout.n_cuts, MAX_TIED_PARAMETERS)
    if layout.n_cuts >= MAX_BIAS_REDUCED_LEVELS:
        raise SizeError(
            f"bias_reduction=True takes at most {MAX_BIAS_REDUCED_LEVELS} levels, not "
            f"{layout.n_cuts + 1:,}. Merge levels."
        )


def _refuse_for_equalities(spec: Specification) -> None:
    layout, purpose = spec.layout, "A model with patterns or constraints"
    refuse_too_many(layout.size, purpose, layout.n_cuts, MAX_TIED_PARAMETERS)
    if spec.penalty.selects:
        raise NotAvailableError(
            "An L1 penalty cannot be combined with constraints, or with patterns in "
            "free_features. Use l1_ratio=0."
        )


def _refuse_for_selection(spec: Specification) -> None:
    if not spec.family.is_smooth:
        raise NotAvailableError(
            'l1_ratio > 0 needs a smooth loss: use margin="squared_hinge" or "logistic".'
        )
    if spec.layout.freed and spec.structure is not None:
        raise NotAvailableError(
            f"l1_ratio > 0 cannot have both free_features and {spec.threshold_structure} cut "
            "points, which tie the freed slopes. Leave one out, or use l1_ratio=0."
        )


def _refuse_for_scale(data: TrainingData, spec: Specification) -> None:
    if not spec.layout.scale:
        return
    if any(factor.monotone for factor in data.designs["scale"].factors.values()):
        raise ValueError("mo() cannot be a scale term. Use C() there.")
    if not spec.family.is_smooth:
        raise ValueError(
            'Scale terms need a smooth loss: use margin="squared_hinge" or "logistic".'
        )


def _refuse_for_dask(spec: Specification) -> None:
    if not spec.family.is_smooth or spec.monotone or not spec.allow_crossing:
        raise NotAvailableError(
            "The hinge margin, mo() and allow_crossing=False need data in memory: call .compute()."
        )


# Limits on size


def _refuse_too_many_parameters(data: TrainingData, spec: Specification) -> None:
    layout, family = spec.layout, spec.family
    n_eliminated = _count_eliminated(data, spec)
    size, freeing = layout.size - n_eliminated, f"Freeing {len(layout.freed):,} column(s)"
    # A long term that is freed also has too many columns, but the freeing is the cause to name.
    if layout.freed and data.design.long_terms:
        refuse_too_many(size, freeing, layout.n_cuts)
    _refuse_too_wide(spec, len(layout.columns) - n_eliminated)
    if layout.n_cuts >= family.max_levels:
        raise SizeError(
            f"loss={spec.loss!r} takes at most {family.max_levels:,} levels, not "
            f"{layout.n_cuts + 1:,}. Merge levels, or use the cumulative_link loss."
        )
    if layout.freed:
        refuse_too_many(size, freeing, layout.n_cuts)
    elif spec.monotone or family.needs_order_constraints:
        refuse_too_many(size, "A threshold loss or mo()", layout.n_cuts)
    if spec.threshold_structure != "flexible":
        is_whole = not family.is_smooth or spec.penalty.selects
        refuse_too_many(layout.size if is_whole else size, "A threshold structure", layout.n_cuts)
    if n_eliminated and (size > MAX_DENSE_PARAMETERS or size * n_eliminated > MAX_BORDER_CELLS):
        raise SizeError(
            f"The model has {n_eliminated:,} dummies in its largest term, and {size:,} other "
            f"parameters with {layout.n_cuts + 1:,} levels. The limits are "
            f"{MAX_DENSE_PARAMETERS:,} others, and {MAX_BORDER_CELLS:,} for the product. Merge "
            "levels or categories."
        )


def _count_eliminated(data: TrainingData, spec: Specification) -> int:
    """Count the shared columns whose block of the Hessian is diagonal, or is never formed."""
    if data.rows is None or len(spec.layout.shared) < 2:
        return 0
    exog = data.rows.matrices["exog"].T
    if (marks := implicit_columns(spec, exog)) is not None:
        return int(marks.sum())
    return (
        int(exclusive_marks(exog)[spec.layout.selectors[0]].sum()) if data.design.dummy_sets else 0
    )


def _refuse_too_wide(spec: Specification, n_columns: int) -> None:
    """Raise if `n_columns` of a Gram matrix are too many, or all the columns are."""
    if len(spec.layout.columns) > MAX_WIDE_COLUMNS:
        raise SizeError(
            f"exog has {len(spec.layout.columns):,} columns; the limit is {MAX_WIDE_COLUMNS:,}. "
            "Drop the rarest, or hash them into fewer."
        )
    if n_columns <= MAX_COLUMNS:
        return
    if option := gram_needed_by(spec):
        remedy = f" with {option}. Do without that, or use fewer columns"
    else:
        n_others = spec.layout.size - len(spec.layout.shared)
        remedy = (
            f" with {n_others:,} cut points, freed slopes and scale terms. More columns allow "
            f"{MAX_DENSE_PARAMETERS:,} of those, and {MAX_IMPLICIT_BORDER_CELLS:,} for the "
            "product. Merge levels, or use or free fewer columns"
        )
    raise SizeError(f"exog has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}{remedy}.")


def _refuse_too_much_work(data: TrainingData, spec: Specification) -> None:
    family = spec.family
    n_terms = data.n_rows * (2 if family.adjacent else spec.layout.n_cuts)
    limit = MAX_HINGE_TERMS if not family.is_smooth else np.inf if family.adjacent else MAX_TERMS
    if n_terms > limit and data.partitions is None:
        raise SizeError(
            f"{spec.loss} with the {getattr(spec, family.option)} {family.option} has {n_terms:,} "
            f"terms over these rows and levels; the limit is {limit:,}. Merge levels, or use the "
            "cumulative_link loss."
        )
    if len(spec.monotone) > MAX_MONOTONE_TERMS:
        raise SizeError(
            f"There are {len(spec.monotone)} mo() terms, and each doubles the work. The limit is "
            f"{MAX_MONOTONE_TERMS}."
        )
