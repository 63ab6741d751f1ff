"""The text of a fixed-effects fit's report and warnings."""

from typing import TYPE_CHECKING

from ordstat.covariance.base import ModelBased
from ordstat.options import listing

if TYPE_CHECKING:
    from ordstat.fixed_effects.results import FixedEffectsOrdinalResults as Results

# A column that changes in fewer groups than this, and in under half of them, is rare.
_FEW_GROUPS = 10


def describe_omitted(omitted: dict[str, str]) -> str:
    """List the omitted columns by reason.

    Parameters
    ----------
    omitted : dict of str to str
        The reason for each column.

    Returns
    -------
    str
        A phrase.
    """
    return "; ".join(
        f"{listing([name for name in omitted if omitted[name] == reason], 20, str)} ({reason})"
        for reason in dict.fromkeys(omitted.values())
    )


def describe_rare_columns(results: "Results") -> str:
    """Name the columns whose clustered errors rest on far fewer groups than the tests assume.

    Parameters
    ----------
    results : FixedEffectsOrdinalResults
        The fit.

    Returns
    -------
    str
        Two sentences, or none.
    """
    structure, names = results.model.structure, results.parameter_table.names
    enough = min(_FEW_GROUPS, structure.n_informative_groups / 2)
    counts = [structure.n_varying[j] for j in structure.kept]
    rare = [f"{name} in {n}" for name, n in zip(names, counts, strict=True) if n < enough]
    if not rare or isinstance(results.cov_estimator, ModelBased):
        return ""
    return (
        f"Some columns change in few informative groups: {listing(rare, show=str)}. Their "
        "standard errors rest on those groups alone, and are unreliable."
    )


def facts(results: "Results") -> dict[str, str]:
    """Write the lines that head a summary, up to the test of the whole model.

    Parameters
    ----------
    results : FixedEffectsOrdinalResults
        The fit.

    Returns
    -------
    dict of str to str
        By heading.
    """
    model, data, structure = results.model, results.training_data, results.model.structure
    offset = " - offset" if "offset" in data.extra_names else ""
    (group,) = data.groupings
    sizes = " to ".join(f"{size:,}" for size in sorted({structure.shortest, structure.longest}))
    lines = {
        "Model": f"logit P({model.endog_names} <= k) = cut[k, {group}] - x*b{offset}",
        "Estimator": "blow-up and cluster",
        "Sign": "a positive slope means higher levels",
        "Levels": model.levels.describe(),
        "Observations": data.describe_rows(),
        "Groups": f"{structure.n_groups:,}",
        "Informative": (
            f"{structure.n_informative_groups:,} groups of {sizes} rows, "
            f"{structure.n_informative_rows:,} rows in all"
        ),
    }
    if model.omitted:
        lines["Omitted"] = describe_omitted(model.omitted)
    if model.constraints:
        lines["Constraints"] = listing(model.constraints, 20, str)
    outcome = "converged" if results.converged else "DID NOT CONVERGE"
    steps = len(results.estimates.history)
    lines["Solver"] = f"Newton, {outcome} in {steps:,} step{'' if steps == 1 else 's'}"
    lines["Covariance"] = results.cov_estimator.description
    lines["Tests"] = results.reference.description
    lines["Conditional log-lik."] = f"{results.llf:.3f}, summed over cuts"
    lines["Pseudo R2"] = f"{results.prsquared:z.4f} (McFadden; null model {results.llnull:.3f})"
    return lines
