"""Replicate weights against ``survey::svyolr``, from data in memory to standard errors.

Run ``python -m validation.benchmarks.surveys`` on an idle machine, with ``Rscript`` on the path.
It takes about a minute, and rewrites its table on the performance page.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.formula.api import ordinal
from validation.benchmarks.timing import as_frame, best_time, duration, publish, simulate, times

# Rows, columns, and whether R would finish in time.
PROBLEMS = [(1_000, 5, True), (5_000, 10, True), (200_000, 20, False)]


def survey(n_rows, n_columns):
    """Return a formula, and a frame with 80 replicates that vary as successive differences do."""
    formula, frame = as_frame(*simulate(n_rows, n_columns, seed=0))
    weights = np.random.default_rng(1).uniform(0.5, 1.5, n_rows)
    row, signs = np.arange(n_rows) % 127, linalg.hadamard(128)[1:, :80]
    factors = 1 + (signs[row] - signs[(row + 1) % 127]) / 2**1.5
    replicates = pd.DataFrame(weights[:, None] * factors, columns=[f"w{j + 1}" for j in range(80)])
    return formula, pd.concat(
        [frame.pop("y"), pd.Series(weights, name="w"), frame, replicates], axis=1
    )


def time_svyolr(frame):
    """Return R's time, and its standard errors."""
    script = Path(__file__).parents[1] / "r" / "benchmark_surveys.R"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "survey.bin"
        frame.to_numpy(float).T.tofile(path)
        output = subprocess.check_output(["Rscript", "--vanilla", script, path, str(len(frame))])
    seconds, *errors = map(float, output.split())
    return seconds, errors


def errors_of(formula, frame, refit):
    """Fit with the replicate weights."""
    design = {"weights": "w", "method": "sdr", "refit": refit}
    model = ordinal(formula, frame, sampling_weights="w")
    return model.fit(cov_type="replicate", cov_kwds=design).bse


def compare(n_rows, n_columns, has_peer):
    """Return a row of the table."""
    formula, frame = survey(n_rows, n_columns)
    theirs, expected = time_svyolr(frame) if has_peer else (None, None)
    row = [f"{n_rows:,} x {n_columns}", duration(theirs) if has_peer else ""]
    for refit in (True, False):
        ours, errors = best_time(partial(errors_of, formula, frame, refit), budget=1.0)
        if has_peer:
            np.testing.assert_allclose(errors, expected, 0.05)
        row.append(duration(ours) + (f" ({times(theirs / ours)})" if has_peer else ""))
    return row


if __name__ == "__main__":
    header = ["problem", "`svyolr`", "ordstat", "ordstat, without refits"]
    publish("surveys", header, [compare(*problem) for problem in PROBLEMS])
