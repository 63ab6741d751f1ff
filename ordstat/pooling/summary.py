"""The report of a pooled fit."""

from typing import TYPE_CHECKING

import numpy as np

from ordstat.linear.summary import model_facts, sections
from ordstat.options import listing
from ordstat.pooling.rubin import LARGE_DF
from ordstat.report import Table, limit_headings

if TYPE_CHECKING:
    from ordstat.pooling.results import PooledResults


def facts(results: "PooledResults") -> dict[str, str]:
    """Return the lines that head the report."""
    first, df = results.fits[0], results.df_complete
    if hasattr(first, "definition"):
        lines = model_facts(first.definition)
    else:
        lines = {"Model": "fixed-effects ordered logit", "Levels": first.levels.describe()}
    counts = [fit.nobs for fit in results.fits]
    lines["Observations"] = first.training_data.describe_rows()
    if min(counts) < max(counts):
        lines["Observations"] = f"{min(counts):,.10g} to {max(counts):,.10g}"
    if groups := first.table_statistics().get("groups"):
        lines["Groups"] = groups
    complete = "infinite" if df >= LARGE_DF else f"{df:,.10g}"
    return lines | {
        "Imputations": f"{results.n_imputations:,}",
        "Covariance": f"{results.cov_estimator.description}, within each imputation",
        "Tests": f"t, on Barnard and Rubin's degrees of freedom ({complete} if complete)",
    }


def coefficient_tables(results: "PooledResults", alpha: float) -> tuple[list[Table], list[str]]:
    """Return a table for each kind of parameter, and any note on what they leave out."""
    long_terms = results.model.training_data.design.long_terms
    frame, (shown, notes) = results.summary_frame(alpha), sections(results, long_terms)
    if long_terms:
        notes.append(f"The slopes of {listing(sorted(long_terms), 5, str)} are in summary_frame().")
    if random := results.parameter_table.of_kind("sd", "corr"):
        shown["Random effects"] = random
    low, high = limit_headings(alpha)
    headings = {"estimate": "coef", "std_error": "std err", "z": "t", "pvalue": "P>|t|"}
    headings |= {"ci_lower": low, "ci_upper": high}
    tables = []
    for title, where in shown.items():
        part = frame.iloc[where]
        columns = [(heading, part[name].to_numpy()) for name, heading in headings.items()]
        for heading, name, form in (("df", "df", ".0f"), ("FMI", "fraction_missing_info", ".2f")):
            texts = ["" if np.isnan(x) else format(x, form) for x in part[name]]
            columns.append((heading, np.array(texts)))
        tables.append(Table.from_columns(title, part.index.tolist(), columns))
    return tables, [*notes, "FMI is the fraction of missing information."]


def caveats(results: "PooledResults") -> list[str]:
    """Return the fits' own notes, and those on pooling them."""
    fits, m = results.fits, results.n_imputations
    own = [fit.caveats for fit in fits]
    # A note often has figures that differ between the fits, so only one fit's are shown.
    longest = max(range(m), key=lambda j: (not fits[j].converged, len(own[j])))
    notes = [
        note if all(note in each for each in own) else f"In imputation {longest + 1}: {note}"
        for note in own[longest]
    ]
    has_error = np.isfinite([fit.bse for fit in fits])
    if len(where := np.flatnonzero(has_error.any(axis=0) & ~has_error.all(axis=0))):
        names = listing([results.parameter_table.names[j] for j in where], show=str)
        notes.append(
            f"Some imputations put {names} at a boundary or at infinity, so there is only the "
            "plain mean, with no standard error."
        )
    if all(np.array_equal(fit.params, fits[0].params) for fit in fits):
        notes.append("The fits are identical, so nothing that the model uses was imputed.")
    elif (worst := np.nanmax(results.missing_share, initial=0)) > m / 100:
        notes.append(
            f"Up to {worst:.0%} of a variance is due to missing values. With at least "
            f"{np.ceil(100 * worst):.0f} imputations, the errors would depend less on chance."
        )
    return notes
