"""Compare WarpedKriging with libKriging and SMT, and print the tables in Markdown.

Needs the ``benchmark`` extra. Run it alone, for the sake of the timings:

    OMP_NUM_THREADS=1 python -m validation.benchmarks.kriging
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pylibkriging
from smt.applications.mixed_integer import MixedIntegerKrigingModel
from smt.design_space import DesignSpace, FloatVariable, OrdinalVariable
from smt.surrogate_models import KRG

from ordstat import WarpedKriging
from validation.benchmarks.timing import two_digits

TEST_ROWS = 1_000


@dataclass(frozen=True)
class Problem:
    """A function of continuous inputs in [0, 1] and, last, the hidden position of a level."""

    name: str
    function: Callable[..., np.ndarray]
    positions: tuple[float, ...]
    noise: float
    n_rows: int
    n_continuous: int = 1

    @property
    def warping(self):
        return ["kumaraswamy"] * self.n_continuous + [f"ordinal({len(self.positions)})"]

    def draw(self, rng, n_rows):
        """Return uniform inputs and the noise-free response."""
        x = rng.random((n_rows, self.n_continuous))
        level = rng.integers(len(self.positions), size=n_rows)
        return np.column_stack([x, level]), self.function(*x.T, np.take(self.positions, level))

    def split(self, seed):
        """Return training inputs, their noisy response, test inputs and their truth."""
        rng = np.random.default_rng(seed)
        exog, truth = self.draw(rng, self.n_rows)
        return exog, truth + rng.normal(0, self.noise, self.n_rows), *self.draw(rng, TEST_ROWS)


def branin(x, s):
    u, v = 15 * x - 5, 15 * s
    valley = v - 5.1 * u**2 / (4 * np.pi**2) + 5 * u / np.pi - 6
    return (valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(u) + 10) / 50


REFERENCE = Problem(
    "reference", lambda x, s: np.sin(2 * np.pi * x) + s, (0, 0.4, 0.9, 1.5), 0.05, 40
)
OTHERS = [
    Problem(
        "additive",
        lambda x, s: np.cos(5 * x) + x + 2 * s,
        (0, 0.03, 0.1, 0.5, 0.55, 0.6, 0.95, 1),
        0.05,
        60,
    ),
    Problem(
        "shifted wave",
        lambda x, s: np.sin(2 * np.pi * x + 3 * s),
        (0, 0.05, 0.15, 0.6, 0.7, 1),
        0.05,
        60,
    ),
    Problem(
        "damped wave",
        lambda x, s: 2 * np.exp(-3 * s * x) * np.cos(8 * x),
        (0, 0.3, 0.35, 0.4, 0.9, 1),
        0.05,
        60,
    ),
    Problem("Branin", branin, (0, 0.1, 0.15, 0.55, 0.65, 0.95, 1), 0.05, 60),
    Problem(
        "two inputs",
        lambda x, z, s: (1 + s) * np.sin(np.pi * x * z) + 2 * (z - s) ** 2,
        (0, 0.4, 0.45, 0.5, 0.9, 1),
        0.05,
        80,
        n_continuous=2,
    ),
    Problem(
        "shifted wave, even levels",
        lambda x, s: np.sin(2 * np.pi * x + 3 * s),
        (0, 0.2, 0.4, 0.6, 0.8, 1),
        0.05,
        60,
    ),
]


# Each fitter returns a function from new inputs to the mean and its standard error.
def fit_ordstat(problem, exog, endog):
    result = WarpedKriging(endog, exog, problem.warping).fit()

    def predict(new):
        prediction = result.get_prediction(new)
        return prediction.predicted, prediction.se

    return predict


def fit_libkriging(problem, exog, endog, told=False):
    noise = np.full(len(endog), problem.noise**2) if told else None
    model = pylibkriging.WarpKriging(endog, exog, problem.warping, "matern5_2", noise=noise)
    return lambda new: [np.ravel(part) for part in model.predict(new)[:2]]


def fit_smt(problem, exog, endog):
    levels = OrdinalVariable([str(level) for level in range(len(problem.positions))])
    space = DesignSpace([*(FloatVariable(0, 1) for _ in range(problem.n_continuous)), levels])
    with warnings.catch_warnings(action="ignore"):
        surrogate = KRG(design_space=space, eval_noise=True, print_global=False)
        model = MixedIntegerKrigingModel(surrogate=surrogate)
        model.set_training_values(exog, endog)
        model.train()
    return lambda new: (
        model.predict_values(new).ravel(),
        np.sqrt(model.predict_variances(new).ravel()),
    )


FITTERS = {
    "ordstat": fit_ordstat,
    "libKriging, default": fit_libkriging,
    "libKriging, told the noise": partial(fit_libkriging, told=True),
    "SMT, estimating the noise": fit_smt,
}


def score(fitter, problem, seeds):
    """Return the RMSE and the coverage of 95% intervals, for each seed."""
    scores = []
    for seed in seeds:
        exog, endog, new, truth = problem.split(seed)
        mean, se = fitter(problem, exog, endog)(new)
        scores.append(
            [np.sqrt(np.mean((mean - truth) ** 2)), np.mean(abs(mean - truth) < 1.96 * se)]
        )
    return np.transpose(scores)


def seconds(fitter, n_rows, repeats):
    """Return the median time of a fit to the reference function, over `repeats` data sets."""
    problem, times = replace(REFERENCE, n_rows=n_rows), []
    for seed in range(repeats):
        exog, endog, *_ = problem.split(seed)
        start = time.perf_counter()
        fitter(problem, exog, endog)
        times.append(time.perf_counter() - start)
    return np.median(times)


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)


def reference_table(seeds):
    rows = []
    for name, fitter in FITTERS.items():
        rmse, coverage = score(fitter, REFERENCE, seeds)
        rows.append([name, f"{np.median(rmse):.4f}", f"{rmse.max():.4f}", f"{coverage.mean():.3f}"])
    print_table("Reference example", ["", "median RMSE", "worst", "95% coverage"], rows)


def positions_table(seeds):
    splits = [REFERENCE.split(seed) for seed in seeds]
    fits = [WarpedKriging(endog, exog, REFERENCE.warping).fit() for exog, endog, *_ in splits]
    learned = np.array([fit.level_positions["x2"] for fit in fits])
    true = np.divide(REFERENCE.positions, REFERENCE.positions[-1])
    rows = {
        "true": true,
        "median": np.median(learned, 0),
        "largest error": abs(learned - true).max(0),
    }
    cells = [[name, *(f"{value:.3f}" for value in row)] for name, row in rows.items()]
    print_table("Positions in the reference example", ["level", "0", "1", "2", "3"], cells)


def others_table(seeds):
    rows = []
    for problem in OTHERS:
        ours, coverage = score(fit_ordstat, problem, seeds)
        told, _ = score(FITTERS["libKriging, told the noise"], problem, seeds)
        smt, _ = score(fit_smt, problem, seeds)
        sizes = [str(len(problem.positions)), str(problem.n_rows)]
        medians = [f"{np.median(rmse):.4f}" for rmse in (ours, told, smt)]
        change = np.median(ours) / np.median(smt) - 1
        rows.append([problem.name, *sizes, *medians, f"{change:+.0%}", f"{coverage.mean():.3f}"])
    header = ["function", "levels", "rows", "ordstat", "libKriging, told the noise", "SMT"]
    print_table("Median RMSE on other functions", [*header, "against SMT", "our coverage"], rows)


def speed_table():
    rows = [[name, "200", two_digits(seconds(fitter, 200, 7))] for name, fitter in FITTERS.items()]
    rows.append(["ordstat", "2,000", two_digits(seconds(fit_ordstat, 2000, 1))])
    print_table("Time to fit", ["", "rows", "seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20, help="data sets for each function")
    seeds = range(parser.parse_args().seeds)
    reference_table(seeds)
    positions_table(seeds)
    others_table(seeds)
    speed_table()
