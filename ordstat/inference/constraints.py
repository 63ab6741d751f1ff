"""Reading ``constraints``: linear equalities among the reported parameters."""

from typing import Any

import numpy as np

from ordstat.estimation.problem import Problem
from ordstat.estimation.specification import Specification
from ordstat.exceptions import NotAvailableError, SpecificationWarning, warn
from ordstat.inference.restrictions import read_restrictions, selecting
from ordstat.linalg import rank
from ordstat.objective.layout import Layout
from ordstat.objective.subspace import Equalities, InfeasibleError, Subspace
from ordstat.options import listing


def read_constraints(
    given: Any, spec: Specification, names: list[str], omitted: list[str]
) -> Equalities | None:
    """Return the constraints that add something to the others, or None if there are none."""
    if is_empty(given):
        return None
    try:
        rows, values = read_restrictions(given, names)
    except ValueError as error:
        lost = [name for name in omitted if name in str(given)]
        why = f" A column that is omitted, as {listing(lost)} is, cannot be named." if lost else ""
        raise ValueError(f"constraints: {error}{why}") from None
    if not (np.isfinite(rows).all() and np.isfinite(values).all()):
        raise ValueError("constraints must have finite numbers only.")
    labels = [describe(row, value, names) for row, value in zip(rows, values, strict=True)]
    constraints = Equalities(spec.layout, rows, values, labels)
    if steps := [names[j] for term in spec.step_positions for j in term if rows[:, j].any()]:
        raise NotAvailableError(
            f"constraints cannot name {listing(steps)}, a step of an mo() term. Merge the levels "
            "that should be tied, or use C()."
        )
    if values.any() and not spec.family.is_smooth:
        raise NotAvailableError(
            "Under the hinge margin, constraints can have no constant but 0. Give a known slope "
            'as an offset, or use margin="squared_hinge".'
        )
    kept = _independent(constraints, spec.span())
    return constraints.select(kept) if kept else None


def is_empty(given: Any) -> bool:
    """Tell whether an argument holds no constraint at all."""
    if isinstance(given, str):
        return not given.strip()
    return given is None or (isinstance(given, list | tuple | dict) and not given)


def keeps_meaning(remaining: Problem, whole: Layout) -> bool:
    """Tell whether the rows at an end level can go without changing what the constraints say.

    Without them some columns are combinations of others, which then stand in for them.
    """
    constraints, kept = remaining.spec.constraints, remaining.spec.layout.columns
    if constraints is None:
        return True
    moments, lost = remaining.moments.exog, sorted({*whole.columns} - {*kept})
    if not constraints.columns.isdisjoint(lost):
        return False
    omitted, named = np.setdiff1d(np.arange(len(moments.mean)), kept), [*constraints.columns]
    loadings = moments.loadings(kept)[np.searchsorted(omitted, lost)]
    intercepts = moments.mean[lost] - loadings @ moments.mean
    of_named = loadings @ (selecting(named, len(moments.mean)) * moments.spread).T
    parts = np.append(of_named, intercepts * constraints.names_cuts)
    return bool(np.abs(parts).max() < rank.COLLINEAR)


def _independent(constraints: Equalities, span: Subspace) -> list[int]:
    """Return the rows that restrict the earlier ones further, naming any that do not."""
    subspace, kept = span, list[int]()
    for j, label in enumerate(constraints.labels):
        try:
            narrower = subspace.where(constraints.rows[[j]], constraints.values[[j]])
        except InfeasibleError:
            causes = _causes(constraints.select([*kept, j]), span)
            raise ValueError(f"The constraint {label!r} contradicts {causes}.") from None
        if narrower.size == subspace.size:
            causes = _causes(constraints.select([*kept, j]), span)
            warn(
                f"The constraint {label!r} is redundant: it follows from {causes}. It is left out.",
                SpecificationWarning,
            )
        else:
            subspace, kept = narrower, [*kept, j]
    if not subspace.size:
        raise ValueError(
            "constraints fix every parameter, so there is nothing to fit. Evaluate given "
            "parameters with model.loglike(params) or model.predict(params)."
        )
    return kept


def _causes(constraints: Equalities, span: Subspace) -> str:
    """Name what the last row depends on. The rows before it are independent."""
    rows, last = constraints.rows, len(constraints.rows) - 1

    def is_dependent(within: Subspace, which: list[int]) -> bool:
        return within.where(rows[which], np.zeros(len(which))).size > within.size - len(which)

    everything = list(range(last + 1))
    needed = [
        j for j in range(last) if not is_dependent(span, everything[:j] + everything[j + 1 :])
    ]
    causes = [repr(constraints.labels[j]) for j in needed]
    if not is_dependent(Subspace.spanned_by([np.eye(rows.shape[1])]), [*needed, last]):
        causes.append("the pattern in free_features or threshold_structure")
    return " and ".join(causes) or "arithmetic, as it has no parameter"


def describe(row: np.ndarray, value: float, names: list[str]) -> str:
    """Write one constraint as a user would, as in "x1 = 2*x2" or "x1 + x2 = 1"."""

    def side(weights: np.ndarray) -> str:
        terms = [
            f"{'-' if weights[j] < 0 else '+'} {abs(weights[j]):.10g}*{names[j]}"
            for j in np.flatnonzero(weights)
        ]
        text = " ".join(f"{t[:2]}{t[4:]}" if t[2:4] == "1*" else t for t in terms)
        return text.removeprefix("+ ") or "0"

    if not value and row.min() < 0 < row.max():
        return f"{side(row.clip(0))} = {side(-row.clip(None, 0))}"
    return f"{side(row)} = {value:z.10g}"
