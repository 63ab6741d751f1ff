"""Patterns and bias reduction against R, from data in memory to standard errors.

Run ``python -m validation.benchmarks.constraints`` on an idle machine, with ``Rscript`` on the
path. ``BRGLM2_RSCRIPT`` may name another one for brglm2. It takes about a minute, and rewrites its
table on the performance page.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ordstat import GeneralizedOrdinalModel
from ordstat.formula.api import ordinal
from validation.benchmarks.timing import as_frame, best_time, duration, publish, simulate, times

# The peer, rows, columns and levels.
PROBLEMS = [
    ("vglm", 200, 4, 5),
    ("vglm", 50_000, 20, 5),
    ("logistf", 100, 4, 2),
    ("logistf", 50_000, 20, 2),
    ("brglmFit", 100, 4, 2),
    ("brglmFit", 50_000, 20, 2),
    ("bracl", 100, 4, 5),
    ("bracl", 500, 10, 5),
]
TITLES = {
    "vglm": "a linear pattern",
    "logistf": "bias-reduced logit",
    "brglmFit": "bias-reduced logit",
    "bracl": "bias-reduced adjacent categories",
}


def time_peer(peer, y, x):
    """Return R's least time, and its first slope."""
    script = Path(__file__).parents[1] / "r" / "benchmark_constraints.R"
    rscript = os.environ.get("BRGLM2_RSCRIPT", "Rscript") if peer.startswith("br") else "Rscript"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.bin"
        np.column_stack([y, x]).T.tofile(path)
        output = subprocess.check_output([rscript, "--vanilla", script, peer, path, str(len(y))])
    return map(float, output.split())


def compare(peer, n_rows, n_columns, n_levels):
    """Return a row of the table."""
    y, x = simulate(n_rows, n_columns, n_levels, seed=0)
    formula, frame = as_frame(y, x)
    theirs, slope = time_peer(peer, y, x)
    options = {"bias_reduction": True}
    if peer == "vglm":
        options = {"free_features": {n_columns - 1: "linear"}}
    elif peer == "bracl":
        options["loss"] = "adjacent_category"
    row = [f"{TITLES[peer]}, {n_rows:,} x {n_columns}", f"`{peer}`", duration(theirs)]
    for build in (
        lambda: ordinal(formula, frame, **options),
        lambda: GeneralizedOrdinalModel(y, x, **options),
    ):
        ours, table = best_time(lambda build=build: build().fit().summary_frame(), budget=1.0)
        np.testing.assert_allclose(table["estimate"].iloc[0], slope, atol=1e-4)
        row.append(f"{duration(ours)} ({times(theirs / ours)})")
    return row


if __name__ == "__main__":
    header = ["problem", "peer", "its time", "ordstat, formula", "ordstat, arrays"]
    publish("constraints", header, [compare(*problem) for problem in PROBLEMS])
