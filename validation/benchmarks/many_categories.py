"""Fits with a term of many categories, against the same fit without the term.

Run ``python -m validation.benchmarks.many_categories`` on an idle machine. It takes about a minute,
and rewrites its table on the performance page.
"""

import tracemalloc
import warnings
from functools import partial

import numpy as np

from ordstat.formula.api import ordinal
from validation.benchmarks.timing import (
    as_frame,
    best_time,
    duration,
    publish,
    simulate,
    times,
    two_digits,
)

# The rows, the categories of each term, and whether the errors are clustered on the first.
PROBLEMS = [
    (200_000, [500], False),
    (200_000, [4_000], False),
    (200_000, [4_000], True),
    (200_000, [4_000, 300, 200], False),
    (1_000_000, [100_000], False),
    (1_000_000, [100_000, 300, 200], False),
]


def problem(n_rows, sizes):
    """Return the formula of five numeric columns, and a frame that also has the factors."""
    latent, x = simulate(n_rows, 5, None, seed=0)
    random = np.random.default_rng(1)
    codes = {f"g{j}": random.integers(size, size=n_rows) for j, size in enumerate(sizes)}
    for size, each in zip(sizes, codes.values(), strict=True):
        latent += random.normal(scale=0.5, size=size)[each]
    formula, frame = as_frame(np.searchsorted(np.quantile(latent, [0.2, 0.4, 0.6, 0.8]), latent), x)
    return formula, frame.assign(**codes)


def compare(n_rows, sizes, is_clustered):
    """Return a row of the table."""
    formula, frame = problem(n_rows, sizes)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "g0"}} if is_clustered else {}

    def fit(formula):
        return ordinal(formula, frame).fit(**options).bse

    with_terms = partial(fit, formula + "".join(f" + C(g{j})" for j in range(len(sizes))))
    without, seconds = best_time(partial(fit, formula), 1.5)[0], best_time(with_terms, 1.5)[0]
    tracemalloc.start()
    with_terms()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    terms = " + ".join(f"{size:,}" for size in sizes) + ", clustered" * is_clustered
    figures = duration(without), duration(seconds), times(seconds / without)
    return [f"{n_rows:,}", terms, *figures, f"{two_digits(peak / 1e6)} MB"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # Some small categories lie at an end level.
    header = ["rows", "categories", "without the terms", "with them", "ratio", "peak memory"]
    publish("many_categories", header, [compare(*each) for each in PROBLEMS])
