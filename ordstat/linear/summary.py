"""The report of a fit."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import label_text
from ordstat.exceptions import NotAvailableError
from ordstat.inference.hypotheses import ChiSquareTest, z_table
from ordstat.linear import ordered_terms
from ordstat.linear.definition import Definition
from ordstat.linear.findings import Findings
from ordstat.linear.restrictions import joint_test, selecting
from ordstat.linear.specify import omitted_names
from ordstat.options import listing
from ordstat.report import (
    FrameSummary,
    Summary,
    Table,
    coefficient_table,
    limit_headings,
    number,
    probability,
)

_TITLE = "Generalized Ordinal Model Results"
# With more cuts than this, only the first and last ten are shown.
_MAX_CUTS = 120
_SOLVERS = {"newton": "Newton", "interior_point": "interior point", "adam": "Adam"}


def roles(definition: Definition) -> pd.DataFrame:
    """Return each parameter's ``kind``, ``term`` and ``cut``."""
    layout, terms, cuts = definition.layout, definition.names.terms, definition.levels.cut_names
    rows: list[tuple] = [("shared", terms[column], None) for column in layout.shared]
    rows += [("freed", terms[column], cut) for column in layout.freed for cut in cuts]
    rows += [("scale", definition.sample.designs["scale"].terms[j], None) for j in layout.scale]
    rows += [("cut", None, cut) for cut in cuts]
    return pd.DataFrame(rows, definition.param_names, ["kind", "term", "cut"])


def summarize(findings: Findings, alpha: float, title: str | None) -> Summary:
    """Return the facts, the coefficients by kind, and the evidence on freed slopes."""
    definition, layout = findings.definition, findings.definition.layout
    table = findings.coefficients(alpha)
    steps = {j for where in ordered_terms.step_positions(definition).values() for j in where}
    shown = np.arange(layout.n_cuts)
    notes = _notes(findings)
    if layout.n_cuts > _MAX_CUTS:
        shown = np.r_[shown[:10], shown[-10:]]
        notes.append(f"20 of {layout.n_cuts:,} cuts are shown; summary_frame() has them all.")
    sections = {
        "Shared slopes": [j for j in range(len(layout.shared)) if j not in steps],
        "Freed slopes, by cut": [j for c in layout.freed for j in layout.slope_positions[c][shown]],
        "Scale terms": list(range(layout.size)[layout.scale_positions]),
        "Cut points": list(layout.cut_positions.start + shown),
    }
    frames = {name: table.iloc[where] for name, where in sections.items() if where}
    if definition.spec.structure is not None:
        frames[f"Cut points are {definition.spec.threshold_structure}"] = _spacing(findings, alpha)
    tables = [Table.facts(_facts(findings))]
    tables += [coefficient_table(name, frame, alpha) for name, frame in frames.items()]
    tables += _monotone_tables(findings)
    if layout.freed and layout.n_cuts > 1:
        tables.append(Table.facts({"Crossing rate": _crossing_rows(findings)}))
        try:
            test = findings.free_feature_test()
            frame = test.table[["statistic", "df", "pvalue"]]
            tables.append(Table.from_frame("Wald test of equal slopes across cuts", frame))
            notes += test.reasons
        except NotAvailableError as error:
            notes.append(f"No test of equal slopes. {error}")
    return Summary(title or _TITLE, tables, list(dict.fromkeys(notes)))


def summarize_in_frames(findings: Findings, alpha: float, title: str | None) -> FrameSummary:
    """Return the facts and one coefficient table, with the headings of statsmodels' summary2."""
    headings = ["Coef.", "Std.Err.", "z", "P>|z|", *limit_headings(alpha)]
    facts = pd.Series(_facts(findings), name="").to_frame()
    table = findings.coefficients(alpha).set_axis(headings, axis=1)
    return FrameSummary(title or _TITLE, [facts, table], _notes(findings))


def table_statistics(findings: Findings) -> dict[str, Any]:
    """Return what goes under a column of coefficients, by maketables' names."""
    nobs = findings.definition.sample.nobs
    statistics = {"N": int(nobs) if nobs.is_integer() else nobs, "se_type": findings.sampling.kind}
    if findings.definition.spec.is_likelihood:
        statistics |= {"ll": findings.llf, "pseudo_r2": findings.prsquared}
        statistics["llnull"] = findings.llnull
        if not findings.definition.likelihood_ratio_obstacle():
            statistics |= {"aic": findings.aic, "bic": findings.bic}
    return statistics


def _equation(definition: Definition) -> str:
    spec, layout, name = definition.spec, definition.layout, definition.sample.response_name
    has_offset = "offset" in definition.sample.extra_names
    parts = {"cut[k]": True, "x*b": layout.shared, "z*g[k]": layout.freed, "offset": has_offset}
    predictor = " - ".join(part for part, is_present in parts.items() if is_present)
    predictor = f"({predictor}) / exp(s*d)" if layout.scale else predictor
    if spec.is_likelihood:
        return f"{spec.link} P({name} <= k) = {predictor}"
    return f"{name} > k where {predictor} < 0"


def _facts(findings: Findings) -> dict[str, str]:
    definition, estimates = findings.definition, findings.estimates
    spec, sample = definition.spec, definition.sample
    facts = {"Model": _equation(definition), "Sign": "a positive slope means higher levels"}
    if not spec.is_likelihood:
        facts["Loss"] = f"{spec.loss}, {spec.margin} margin"
    facts |= {"Levels": definition.levels.describe(), "Observations": sample.describe_rows()}
    if omitted := omitted_names(spec.layout, definition.names):
        facts["Omitted"] = f"{listing(omitted, 20, str)} (constant or collinear)"
    outcome = "converged" if estimates.converged else "DID NOT CONVERGE"
    solver = _SOLVERS.get(estimates.method, estimates.method)
    steps = len(estimates.history)
    facts["Solver"] = f"{solver}, {outcome} in {steps:,} step{'' if steps == 1 else 's'}"
    if estimates.has_covariance:
        facts["Covariance"] = findings.sampling.description
    if spec.alpha or not spec.is_likelihood:
        penalty = f", with an L2 penalty of alpha = {spec.alpha:g}" if spec.alpha else ""
        facts["Objective"] = number(estimates.objective, 3) + penalty
    if spec.is_likelihood:
        facts |= _likelihood_facts(findings)
    return facts


def _likelihood_facts(findings: Findings) -> dict[str, str]:
    definition, llf, llnull = findings.definition, findings.llf, findings.llnull
    is_pseudo = "sampling_weights" in definition.sample.extra_names
    name = "Pseudo log-lik." if is_pseudo else "Log-likelihood"
    facts = {name: f"{llf:.3f}"}
    facts["Pseudo R2"] = f"{findings.prsquared:z.4f} (McFadden; null model {llnull:.3f})"
    obstacle = definition.likelihood_ratio_obstacle()
    if not obstacle:
        facts["AIC, BIC"] = f"{findings.aic:.3f}, {findings.bic:.3f}"
    slopes = range(definition.layout.cut_positions.start)
    if slopes and not definition.spec.alpha:
        try:
            if obstacle or findings.sampling.kind != "nonrobust":
                rows = selecting(slopes, definition.layout.size)
                facts["Wald test"] = _describe(joint_test(findings.valid, rows))
            else:
                facts["LR test"] = _describe(findings.model_test)
        except NotAvailableError as error:
            facts["Model test"] = str(error)
    return facts


def _describe(test: ChiSquareTest) -> str:
    p = probability(test.pvalue)
    return f"chi2({test.df}) = {test.statistic:.2f}, p " + (f"< {p[1:]}" if "<" in p else f"= {p}")


def _spacing(findings: Findings, alpha: float) -> pd.DataFrame:
    """Return the centre of structured cut points, and their spacing or distances from it."""
    definition, estimates = findings.definition, findings.estimates
    layout, names = definition.layout, definition.levels.cut_names
    cuts = selecting(range(layout.size)[layout.cut_positions], layout.size)
    rows = {"centre": (cuts[0] + cuts[-1]) / 2}
    if definition.spec.threshold_structure == "equidistant":
        rows["spacing"] = cuts[1] - cuts[0]
    else:
        upper = range((layout.n_cuts + 1) // 2, layout.n_cuts)
        rows |= {f"centre to {names[cut]}": cuts[cut] - rows["centre"] for cut in upper}
    matrix = np.array(list(rows.values()))
    return z_table(matrix @ estimates.params, estimates.errors(matrix), list(rows), alpha)


def _monotone_tables(findings: Findings) -> list[Table]:
    positions = ordered_terms.level_positions(findings.definition, findings.estimates.params)
    if not positions:
        return []
    effects = findings.monotone_effects.rename(columns={"estimate": "coef", "std_error": "std err"})
    facts = {}
    for name, values in positions.items():
        labels = [label_text(label) for label in values.index]
        facts[name] = ", ".join(
            f"{label}: {x:.3f}" for label, x in zip(labels, values, strict=True)
        )
        gaps = zip(pairwise(labels), np.diff(values), strict=True)
        if ties := [f"{lower} = {upper}" for (lower, upper), gap in gaps if gap == 0]:
            facts[name] += f"; tied: {', '.join(ties)}"
    return [
        Table.from_frame("Ordered predictors: total effect, lowest level to highest", effects),
        Table.facts(facts, "Positions"),
    ]


def _crossing_rows(findings: Findings) -> str:
    return f"{100 * findings.estimates.crossing_rate:.3g}% of the training rows"


def _notes(findings: Findings) -> list[str]:
    notes = caveats(findings)
    if findings.estimates.crossing_rate:
        notes.append(
            "The model test and the tests of equal slopes use the fit that does not cross."
        )
    if findings.definition.spec.monotone:
        notes.append("The test of an ordered predictor allows for its order and either direction.")
    return notes


def caveats(findings: Findings) -> list[str]:
    """Return what a reader of the coefficients and their errors has to be told."""
    estimates, spec, notes = findings.estimates, findings.definition.spec, []
    if not estimates.converged:
        notes.append("The solver did not reach a verified optimum; these estimates are not final.")
    if estimates.crossing_rate:
        notes.append(
            f"Cumulative curves cross in {_crossing_rows(findings)}, which flatters the fit. "
            "Consider reporting the fit with allow_crossing=False."
        )
    if not estimates.has_covariance:
        notes.append(str(estimates.covariance_or_reason))
    elif estimates.binds:
        notes.append("Order constraints bind, so the standard errors are approximate.")
    if spec.alpha and estimates.has_covariance:
        notes.append(
            "The slopes are penalised towards zero; standard errors and tests ignore that bias."
        )
    return notes
