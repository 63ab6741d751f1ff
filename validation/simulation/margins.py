"""How often the intervals and tests of margins miss the truth, at 5%.

Run ``python -m validation.simulation.margins [multiple of the samples]``.
"""

import sys
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import optimize, special

from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.formula.api import ordinal
from validation import markdown
from validation.simulation.designs import DESIGNS
from validation.simulation.hypotheses import ALPHA, Trial

DISCRETE = [
    "60-rows",
    "100-rows-11-levels",
    "150-rows-rare-levels",
    "30-clusters",
    "15-strata-of-2",
]
# Rows, clusters, and the unit that the outcome is rounded to.
CONTINUOUS = {
    "150 rows": (150, 0, 0),
    "30 clusters": (600, 30, 0),
    "600 rows, rounded": (600, 0, 0.2),
}


def misses(table, truth) -> float:
    """Return the share of a table's intervals that miss; a missing interval counts as a miss."""
    frame = table.summary_frame(ALPHA)
    truth = np.broadcast_to(truth, len(frame))
    return 1 - np.mean((frame["ci_lower"] <= truth) & (truth <= frame["ci_upper"]))


def shares(trial: Trial, **columns) -> np.ndarray:
    """Return the true probability of each level, averaged over the sample with these columns."""
    rows = trial.sample.assign(**columns)
    return np.average(trial.population.probabilities(rows), 0, rows.get("weight"))


def discrete(trial: Trial) -> dict[str, float]:
    """Try the figures of an outcome with few levels."""
    fit, low, high = trial.main, shares(trial, z=0), shares(trial, z=1)
    levels, pairs = np.arange(len(low)), np.outer(high, low)
    wins = fit.win_probability("z").select(measure="win probability")
    crossed = trial.model("arm", "z:arm").fit(**trial.covariance)
    cells = crossed.average_prediction(["z", "arm"], "mean")
    grades = trial.null.average_prediction("grade", "mean")
    return {
        "mean": misses(fit.average_prediction({"z": 1}, "mean"), high @ levels),
        "effect on the mean": misses(
            fit.average_prediction("z", "mean").contrast(), (high - low) @ levels
        ),
        "win probability": misses(wins, np.tril(pairs, -1).sum() + pairs.trace() / 2),
        "second difference": misses(cells.contrast("z").contrast("arm"), 0),
        "joint test, means": grades.test("grade").pvalue < ALPHA,
        "joint test, levels": fit.average_prediction("arm").test("arm").pvalue < ALPHA,
        "any of six pairs, single-step": misses(grades.contrast(adjust="single_step"), 0) > 0,
    }


def each_level(trial: Trial) -> dict[str, float]:
    """Try the derivatives of every level's probability, with and without draws."""
    x = trial.sample["x"]
    truth = (shares(trial, x=x + 1e-5) - shares(trial, x=x - 1e-5)) / 2e-5
    return {
        f"`n_draws={count}`": misses(trial.main.get_margeff(variables="x", n_draws=count), truth)
        for count in (None, 200)
    }


def continuous(
    random: np.random.Generator, n_rows: int, n_clusters: int, unit: float
) -> dict[str, float]:
    """Try the figures of ``y = x + arm + error``, whose logistic errors may be clustered."""
    cluster, noise = np.arange(n_rows) % (n_clusters or n_rows), random.standard_normal(n_rows)
    noise = np.sqrt(0.7) * noise + np.sqrt(0.3) * random.standard_normal(n_rows)[cluster]
    x, arm = random.standard_normal(n_rows), cluster % 2
    y = x + arm + special.logit(special.ndtr(noise))

    def rounded(values):
        return np.round(np.divide(values, unit)) * unit if unit else values

    options = {"cov_type": "cluster", "cov_kwds": {"groups": cluster}} if n_clusters else {}
    fit = ordinal("y ~ x + arm", pd.DataFrame({"y": rounded(y), "x": x, "arm": arm})).fit(**options)
    row, medians = {"x": [0.5], "arm": [1]}, fit.average_prediction("arm", "median")
    median = optimize.brentq(lambda value: special.expit(value - x).mean() - 0.5, -9, 9)
    exceedance = fit.get_prediction(row, "exceedance", threshold=2.1)
    return {
        "row's mean": misses(fit.get_prediction(row, "mean"), 1.5),
        "row's exceedance": misses(exceedance, special.expit(-0.6)),
        "row's 0.75 quantile": misses(
            fit.get_prediction(row, "quantile", q=0.75), rounded(1.5 + np.log(3))
        ),
        "median": misses(medians, rounded([median, median + 1])),
        "difference of medians": misses(medians.contrast(), 1),
        "derivative of the median": misses(fit.get_margeff(variables="x", which="median"), 1),
    }


def on_design(figures: Callable, name: str) -> Callable:
    """Return a function that tries `figures` on one sample, unless it lacks a level or a fit."""
    population, covariance, _ = DESIGNS[name]

    def attempt(random: np.random.Generator) -> dict[str, float] | None:
        trial = Trial(population, population.draw(random), covariance)
        try:
            return figures(trial) if trial.sample["y"].nunique() > len(population.cuts) else None
        except (NotAvailableError, SeparationError):
            return None

    return attempt


def report(title: str, designs: dict[str, Callable], n_replicates: int) -> None:
    """Print the percentage of misses, with a column for each design."""
    columns = {}
    for name, attempt in designs.items():
        found = (attempt(np.random.default_rng(seed)) for seed in range(n_replicates))
        frame = pd.DataFrame([each for each in found if each is not None])
        columns[name] = {**(100 * frame.mean()).round(1), "samples": str(len(frame))}
    markdown.print_table(title, ["figure", *columns], pd.DataFrame(columns).itertuples())


def main(multiple: int = 1) -> None:
    """Print the three tables, from this multiple of the usual number of samples."""
    warnings.simplefilter("ignore")
    report("Few levels", {name: on_design(discrete, name) for name in DISCRETE}, 300 * multiple)
    designs = {name: lambda random, x=x: continuous(random, *x) for name, x in CONTINUOUS.items()}
    report("A continuous outcome", designs, 200 * multiple)
    report("Each level", {DISCRETE[1]: on_design(each_level, DISCRETE[1])}, 150 * multiple)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
