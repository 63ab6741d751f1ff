"""Print how often 95% intervals cover and 5% tests reject, as Markdown.

python -m validation.simulation.simulate [--replicates N] [--seed N]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat.formula.api import ordinal
from validation.markdown import print_table
from validation.simulation.populations import QUANTILES, UNEQUAL_SLOPES, Population

LEVEL = 0.05
# What happened in one sample: whether each interval covered, or each test rejected.
Trial = Callable[[Population, pd.DataFrame], dict[Any, bool]]


def _model(population: Population, sample: pd.DataFrame, formula: str = "y ~ x + z", **options):
    if population.log_scale:
        options["scale"] = "~ s"
    if population.is_weighted:
        options["sampling_weights"] = "weight"
    return ordinal(formula, sample, link=population.link, **options)


def _covariance(population: Population) -> dict[str, Any]:
    if not population.clustered_by:
        return {}
    return {"cov_type": "cluster", "cov_kwds": {"groups": list(population.clustered_by)}}


def cover(population: Population, sample: pd.DataFrame) -> dict[Any, bool]:
    """Return whether each parameter's interval covers, with and without the clusters."""
    model, covered = _model(population, sample, free_features="z"), {}
    for name, options in {"clustered": _covariance(population), "naive": {}}.items():
        limits = model.fit(**options).conf_int(LEVEL)
        inside = population.truth[limits.index].between(limits[0], limits[1])
        covered |= {(name, parameter): each for parameter, each in inside.items()}
    return covered


def reject_equal_slopes(population: Population, sample: pd.DataFrame) -> dict[Any, bool]:
    """Return whether each omnibus test rejects slopes that are equal."""
    model = _model(population, sample)
    result = model.fit(**_covariance(population))
    tests = {"Brant": result.brant_test(), "score": result.parallel_test("score")}
    if population.clustered_by:
        tests["Brant, ignoring clusters"] = model.fit().brant_test()
    return {name: _rejects(test.pvalue) for name, test in tests.items()}


def reject_no_effect(population: Population, sample: pd.DataFrame) -> dict[Any, bool]:
    """Return whether the mo() test rejects, and whether a z-test of the total effect does."""
    model = _model(population, sample, "y ~ x + z + mo(grade)")
    effect = model.fit(**_covariance(population)).monotone_effects.iloc[0]
    naive = 2 * special.ndtr(-abs(effect["estimate"] / effect["std_error"]))
    return {"reported": _rejects(effect["pvalue"]), "naive z-test": _rejects(naive)}


def _rejects(pvalue: float) -> bool:
    if np.isnan(pvalue):  # It would count as accepting, and flatter the test.
        raise ValueError("A test gave no p-value.")
    return pvalue < LEVEL


def rates(trial: Trial, population: Population, replicates: int, seed: Any) -> pd.Series:
    """Return the share of samples in which each of the trial's events happens."""
    random = np.random.default_rng(seed)
    events = [trial(population, population.draw(random)) for _ in range(replicates)]
    return pd.Series(pd.DataFrame(events).mean().to_dict())


CLUSTERED = Population(clustered_by=("school",))
PARTIAL = replace(CLUSTERED, z_slopes=UNEQUAL_SLOPES)
COVERAGE = {
    "clusters": PARTIAL,
    "clusters, weights": replace(PARTIAL, is_weighted=True),
    "clusters, scale, probit": replace(PARTIAL, log_scale=0.4, link="probit"),
    "clusters, weights, scale": replace(PARTIAL, is_weighted=True, log_scale=0.4),
    "two-way clusters": replace(PARTIAL, clustered_by=("school", "district")),
    "30 clusters": replace(PARTIAL, n_groups=30),
}
EQUAL_SLOPES = {link: Population(link) for link in QUANTILES} | {
    "clusters": CLUSTERED,
    "clusters, weights, probit": replace(CLUSTERED, is_weighted=True, link="probit"),
    "clusters, scale": replace(CLUSTERED, log_scale=0.4),
    "30 clusters": replace(CLUSTERED, n_groups=30),
}
MONOTONE = {
    "3 grades, 500 rows": Population(n_rows=500, n_grades=3),
    "8 grades, 500 rows": Population(n_rows=500, n_grades=8),
    "5 grades, clusters": CLUSTERED,
}
STUDIES = {
    "Coverage of 95% intervals": (cover, COVERAGE),
    "Size of 5% tests of equal slopes": (reject_equal_slopes, EQUAL_SLOPES),
    "Size of the 5% test of a mo() term": (reject_no_effect, MONOTONE),
}


def _cells(shares: pd.Series, replicates: int) -> dict[str, str]:
    """Give a rate with its Monte Carlo error, or the range of several parameters' rates."""
    if shares.index.nlevels == 1:
        errors = np.sqrt(shares * (1 - shares) / replicates)
        return {name: f"{shares[name]:.1%} ± {errors[name]:.1%}" for name in shares.index}
    by_method = shares.groupby(level=0, sort=False)
    return {name: f"{each.min():.1%} to {each.max():.1%}" for name, each in by_method}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    replicates = options.replicates
    for study, (title, (trial, populations)) in enumerate(STUDIES.items()):
        rows = {
            name: _cells(rates(trial, population, replicates, [options.seed, study, k]), replicates)
            for k, (name, population) in enumerate(populations.items())
        }
        table = pd.DataFrame.from_dict(rows, orient="index").fillna("")
        print_table(title, ["design", *table], table.itertuples())
    error = np.sqrt(LEVEL * (1 - LEVEL) / replicates)
    print(
        f"{replicates:,} samples a design. A nominal rate has a Monte Carlo error of {error:.1%}."
    )


if __name__ == "__main__":
    main()
