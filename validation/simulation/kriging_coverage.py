"""Measure how often kriging's 95% intervals cover, and how wide they are, in Markdown tables.

    OMP_NUM_THREADS=1 python -m validation.simulation.kriging_coverage

The prior behind the intervals was chosen on the `DEVELOPMENT` problems. The `HELD_OUT` ones
played no part in that choice.
"""

import argparse
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy import cos, exp, pi, sin, sqrt
from tqdm.auto import tqdm

from ordstat import WarpedKriging
from ordstat.exceptions import EmptyLevelWarning
from validation.markdown import print_table

SIZES = (8, 10, 12, 15, 20, 40, 100)
TEST_ROWS = 200
# The noise's standard deviation, as a share of the function's. The data sets take them in turn.
NOISE_SHARES = (0.0, 0.05, 0.0, 0.25)


@dataclass(frozen=True)
class Problem:
    """A function of numbers in [0, 1], then of the hidden value of an ordered or unordered level.

    Without a function, each data set is a new draw from a Matérn process of this `smoothness`.
    """

    name: str
    n_continuous: int
    function: Callable[..., np.ndarray] | None = None
    ordered: tuple[float, ...] = ()
    unordered: tuple[float, ...] = ()
    smoothness: float = 2.5

    @property
    def warping(self):
        levels = {"ordinal": self.ordered, "categorical": self.unordered}
        declared = [f"{kind}({len(values)})" for kind, values in levels.items() if values]
        return ["kumaraswamy"] * self.n_continuous + declared

    def draw(self, rng, n_rows):
        """Return independent uniform inputs, and the response without noise."""
        numbers = list(rng.random((self.n_continuous, n_rows)))
        tables = [values for values in (self.ordered, self.unordered) if values]
        codes = [rng.integers(len(values), size=n_rows) for values in tables]
        hidden = [*numbers, *map(np.take, tables, codes)]
        truth = self.function(*hidden) if self.function else self._process(rng, hidden)
        return np.column_stack([*numbers, *codes]), truth

    def _process(self, rng, columns):
        covariance = 1.0
        for column in columns:
            length = rng.uniform(0.2, 0.8) * sqrt(len(columns))
            d = sqrt(2 * self.smoothness) * abs(column[:, None] - column) / length
            covariance *= exp(-d) * {0.5: 1, 1.5: 1 + d, 2.5: 1 + d + d**2 / 3}[self.smoothness]
        factor = np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance)))
        return factor @ rng.normal(size=len(factor))


def branin(x, z):
    u, v = 15 * x - 5, 15 * z
    valley = v - 5.1 * u**2 / (4 * pi**2) + 5 * u / pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(u) + 10


def two_bumps(x, z):
    first = exp(-8 * ((x - 0.25) ** 2 + (z - 0.3) ** 2))
    return first - 0.6 * exp(-12 * ((x - 0.7) ** 2 + (z - 0.75) ** 2))


DEVELOPMENT = [
    Problem("sine", 1, lambda x: sin(2 * pi * x)),
    Problem("Forrester", 1, lambda x: (6 * x - 2) ** 2 * sin(12 * x - 4)),
    Problem("kink", 1, lambda x: abs(x - 0.4)),
    Problem("Branin", 2, branin),
    Problem("sine and grade", 1, lambda x, s: sin(2 * pi * x) + s, (0, 0.4, 0.9, 1.5)),
    Problem("shifted wave", 1, lambda x, s: sin(2 * pi * x + 3 * s), (0, 0.1, 0.6, 0.7, 1)),
    Problem("curve by kind", 1, lambda x, c: c * x + cos(4 * x + c), unordered=(1, -0.5, 2)),
    Problem("Friedman", 4, lambda a, b, c, d: 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d),
    Problem("process, 1 input", 1),
    Problem("process, 3 inputs", 2, ordered=(0, 0.2, 0.7, 1)),
    Problem("rough process, 2 inputs", 2, smoothness=1.5),
]
HELD_OUT = [
    Problem("damped cosine", 1, lambda x: exp(-1.4 * x) * cos(3.5 * pi * x)),
    Problem("square root", 1, sqrt),
    Problem("step", 1, lambda x: x + (x > 0.55)),
    Problem("two bumps", 2, two_bumps),
    Problem("ridge", 2, lambda x, z: abs(x - z) + 0.5 * z),
    Problem("dose and grade", 1, lambda x, s: (1 + s) * x / (x + 0.5 - 0.4 * s), (0, 0.7, 0.8, 1)),
    Problem("one input of three", 3, lambda x, z, w: exp(2 * x)),
    Problem(
        "grade and kind",
        2,
        lambda x, z, s, c: (1 + s) * sin(3 * x) + c * z**2 + s,
        (0, 0.15, 1),
        (0.5, -1, 1.5),
    ),
    Problem("process, 4 inputs", 3, unordered=(0, 1, 0.4)),
    Problem("very rough process", 1, smoothness=0.5),
]


def split(problem, n_rows, seed):
    """Return training inputs and response, then new inputs, their truth and their response."""
    rng = np.random.default_rng([zlib.crc32(problem.name.encode()), n_rows, seed])
    exog, truth = problem.draw(rng, n_rows + TEST_ROWS)
    truth = truth / truth.std()
    endog = truth + NOISE_SHARES[seed % len(NOISE_SHARES)] * rng.normal(size=len(truth))
    return exog[:n_rows], endog[:n_rows], exog[n_rows:], truth[n_rows:], endog[n_rows:]


def coverage(limits, values):
    return np.mean((limits[:, 0] <= values) & (values <= limits[:, 1]))


def score(problem, n_rows, seed):
    """Fit one data set with the defaults, and judge its intervals at new rows."""
    exog, endog, new, truth, observed = split(problem, n_rows, seed)
    with warnings.catch_warnings(action="ignore", category=EmptyLevelWarning):
        result = WarpedKriging(endog, exog, problem.warping).fit()
    prediction = result.get_prediction(new)
    frame = prediction.summary_frame()
    error = frame["mean"] - truth
    return {
        "problem": problem.name,
        "rows": n_rows,
        "noise": NOISE_SHARES[seed % len(NOISE_SHARES)],
        "mean": coverage(prediction.conf_int(), truth),
        "observation": coverage(prediction.conf_int(obs=True), observed),
        "80%": coverage(prediction.conf_int(0.2), truth),
        "99%": coverage(prediction.conf_int(0.01), truth),
        "1.96 se": np.mean(abs(error) <= 1.96 * frame.mean_se),
        "width": np.mean(frame.mean_ci_upper - frame.mean_ci_lower),
        "rmse": sqrt(np.mean(error**2)),
    }


def study(problems, sizes, seeds, progress=False):
    """Return a row of scores for each problem, size and seed."""
    cases = [(problem, size, seed) for problem in problems for size in sizes for seed in seeds]
    return pd.DataFrame([score(*case) for case in tqdm(cases, disable=not progress)])


def print_by_size(title, table):
    rows = [[name, *(f"{value:.3f}" for value in row)] for name, row in table.iterrows()]
    print_table(title, ["Rows", *table.columns], rows)


def report(scores):
    """Print the coverage by problem, by noise and overall, and the typical width."""
    is_held_out = scores.problem.isin([problem.name for problem in HELD_OUT])
    for title, part in ("Development", scores[~is_held_out]), ("Held out", scores[is_held_out]):
        by_size = part.groupby("rows")
        overall = by_size[["mean", "observation", "1.96 se", "80%", "99%"]].mean()
        overall["standard error of the first"] = by_size["mean"].sem()
        overall[["median width", "median RMSE"]] = by_size[["width", "rmse"]].median()
        print_by_size(f"{title}: coverage and width", overall.T)
        for by in "problem", "noise":
            print_by_size(f"{title}: by {by}", part.pivot_table("mean", by, "rows", sort=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20, help="data sets for each problem and size")
    seeds = range(parser.parse_args().seeds)
    report(study(DEVELOPMENT + HELD_OUT, SIZES, seeds, progress=True))
