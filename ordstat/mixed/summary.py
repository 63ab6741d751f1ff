"""The report of a mixed model's fit."""

from typing import TYPE_CHECKING

import numpy as np

from ordstat.exceptions import NotAvailableError
from ordstat.linear import summary
from ordstat.mixed.structure import GroupingFactor
from ordstat.options import listing
from ordstat.report import Table, count, limit_headings

if TYPE_CHECKING:
    from ordstat.mixed.results import MixedOrdinalResults as Results

# With fewer rows than this for each of a group's effects, Laplace's approximation is biased.
_FEW_ROWS = 5
_FEW_BINARY_ROWS = 10


def facts(results: "Results") -> dict[str, str]:
    """Return the lines that head a summary, up to the tests."""
    definition = results.definition
    lines = summary.model_facts(definition)
    lines["Groups"] = "; ".join(_describe(*each) for each in definition.structure.factors.items())
    lines["Integration"] = "Laplace's approximation"
    if results.n_nodes > 1:
        each = " for each effect" if len(definition.structure.names) > 1 else ""
        lines["Integration"] = f"adaptive Gauss-Hermite quadrature, {results.n_nodes} nodes{each}"
    lines |= summary.solver_facts(results, "BFGS")
    lines["Log-likelihood"] = f"{results.llf:.3f}"
    if criteria := summary.information_criteria(results):
        lines["AIC, BIC"] = f"{criteria['aic']:.3f}, {criteria['bic']:.3f}"
    return lines


def _describe(name: str, factor: GroupingFactor) -> str:
    sizes = count(factor.smallest)
    if factor.smallest != factor.largest:
        sizes += f" to {count(factor.largest)}"
    return f"{factor.n_groups:,} of {name}, with {sizes} rows each"


def random_tables(results: "Results", alpha: float) -> list[Table]:
    """Return the standard deviations and correlations, and any intraclass correlation."""
    frame = results.variance_table(alpha)[["estimate", "std_error", "ci_lower", "ci_upper"]]
    frame = frame.set_axis(["estimate", "std err", *limit_headings(alpha)], axis=1)
    tables = [Table.from_frame("Random effects: standard deviations and correlations", frame)]
    try:
        shares = results.definition.structure.intraclass(
            results.random_params, results.definition.spec.family.link.variance
        )
    except NotAvailableError:
        return tables
    text = ", ".join(f"{share:.4f} ({name})" for name, share in shares.items())
    designs = results.training_data.designs
    if columns := [
        name for role in ("random", "scale") if role in designs for name in designs[role].names
    ]:
        text += f"; at zero for {listing(list(dict.fromkeys(columns)), show=str)}"
    return [*tables, Table.facts({"Intraclass correlation": text})]


def describe_unsettled(n_nodes: int) -> str:
    """Say that the quadrature may not be accurate."""
    return (
        f"The estimates were still moving at {n_nodes} quadrature nodes, the most that are tried. "
        "A variance may be infinite, or nearly so. Compare with another number, by quadrature=."
    )


def caveats(results: "Results") -> list[str]:
    """Return what a reader has to be told of the integration and of the boundary."""
    structure, params, notes = results.definition.structure, results.random_params, []
    names = np.array([each.name for each in structure.parameters()])
    if len(zeros := names[structure.is_sd & (params == 0)]):
        has_correlations = (structure.at_boundary(params) & ~structure.is_sd).any()
        notes.append(
            f"On the boundary: {listing(zeros.tolist(), show=str)} = 0, so the groups differ no "
            "more than chance would make them. A variance of zero has no standard error"
            + (", and its correlations are undefined and shown as 0" if has_correlations else "")
            + ". The other estimates and errors hold."
        )
    for name, value in zip(names, params, strict=True):
        if name.startswith("corr") and abs(value) == 1:
            notes.append(
                f"On the boundary: {name} = {value:.0f}, so one effect determines the other. That "
                "correlation has no standard error. The other estimates and errors hold."
            )
    if not notes and (terms := structure.singular_terms(params)):
        notes.append(
            f"On the boundary: the covariance of {listing(terms, show=str)} is singular, so some "
            "of its effects determine another. The standard errors take that as given."
        )
    if not results.fit.is_settled:
        notes.append(describe_unsettled(results.n_nodes))
    if results.n_nodes == 1 and (short := _short_factors(results)):
        can_integrate = results.definition.quadrature == 1 and structure.allows_quadrature
        notes.append(
            f"Laplace's approximation is doubtful here: the groups of {listing(short, show=str)} "
            "have few rows for each effect, which usually makes variances and slopes too small. "
            + (
                "Leave out quadrature=1 for the exact likelihood."
                if can_integrate
                else "To gauge the bias, fit one such term alone, with and without quadrature=1."
            )
        )
    return notes


def _short_factors(results: "Results") -> list[str]:
    structure = results.definition.structure
    enough = _FEW_BINARY_ROWS if results.definition.layout.n_cuts == 1 else _FEW_ROWS
    varies = results.random_params[structure.is_sd] > 0
    return [
        name
        for name, factor in structure.factors.items()
        if factor.median < enough * varies[structure.effects_of(name)].sum()
    ]
