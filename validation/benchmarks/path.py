"""The lasso's path against glmnet's, which has only two levels.

Run ``python -m validation.benchmarks.path`` on an idle machine, with ``Rscript`` on the path. It
takes under a minute, and rewrites its table on the performance page.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ordstat import GeneralizedOrdinalModel
from validation.benchmarks.timing import (
    best_time,
    duration,
    neighbours,
    one_factor,
    publish,
    simulate,
    times,
)


def independent(random, n_rows, n_columns):
    """Draw uncorrelated columns, on which coordinate descent is at its best."""
    return random.standard_normal((n_rows, n_columns))


# Rows, columns, and how the columns are drawn.
PROBLEMS = [
    (1_000, 500, independent),
    (1_000, 500, one_factor),
    (1_000, 500, neighbours),
    (200, 5_000, independent),
    (20_000, 100, independent),
]


def time_glmnet(y, x):
    """Return R's least time, and its values of lambda."""
    script = Path(__file__).parents[1] / "r" / "benchmark_path.R"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.bin"
        np.column_stack([y, x]).T.tofile(path)
        output = subprocess.check_output(["Rscript", "--vanilla", script, path, str(len(y))])
    seconds, *lambdas = map(float, output.split())
    return seconds, np.array(lambdas)


def time_path(y, x):
    """Return the least time from arrays to a verified path, and its values of alpha."""
    seconds, path = best_time(
        lambda: GeneralizedOrdinalModel(y, x, l1_ratio=1).regularization_path(
            n_alphas=20, alpha_min_ratio=0.01
        ),
        budget=1.5,
    )
    assert path.converged.all()
    return seconds, path.alphas


def compare(n_rows, n_columns, design):
    """Return a row of the table."""
    y, x = simulate(n_rows, n_columns, seed=0, design=design)
    theirs, lambdas = time_glmnet(y >= 2, x)
    (two, alphas), (five, _) = time_path((y >= 2).astype(int), x), time_path(y, x)
    np.testing.assert_allclose(alphas, n_rows * lambdas, rtol=1e-6)
    name = f"{n_rows:,} x {n_columns:,}, {design.__name__.replace('_', ' ')}"
    return [name, duration(theirs), *(f"{duration(t)} ({times(t / theirs)})" for t in (two, five))]


if __name__ == "__main__":
    header = ["rows x columns", "glmnet, two levels", "ordstat, two levels", "ordstat, five levels"]
    publish("path", header, [compare(*problem) for problem in PROBLEMS])
