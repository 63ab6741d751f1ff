"""The fixed-effects model against ``survival::clogit``, from data in memory to standard errors.

Run ``python -m validation.benchmarks.fixed_effects`` on an idle machine, with ``Rscript`` on the
path. It takes about a minute, and rewrites its table on the performance page.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ordstat import FixedEffectsOrdinalModel
from ordstat.formula.api import feologit
from validation.benchmarks.timing import as_frame, best_time, duration, publish, simulate, times

# Groups, rows in each, and columns.
PROBLEMS = [(20_000, 5, 10), (20_000, 5, 3), (500, 50, 10)]


def panel(n_groups, n_waves, n_columns):
    """Return five levels, the columns and the groups, whose effects are correlated with both."""
    latent, x = simulate(n_groups * n_waves, n_columns, n_levels=None, seed=0)
    groups = np.repeat(np.arange(n_groups), n_waves)
    effects = np.random.default_rng(1).normal(size=n_groups)[groups]
    latent += effects
    levels = np.searchsorted(np.quantile(latent, [0.2, 0.4, 0.6, 0.8]), latent)
    return levels, x + effects[:, None] / 2, groups


def time_clogit(y, x, groups):
    """Return R's least time, and its slopes."""
    script = Path(__file__).parents[1] / "r" / "benchmark_fixed_effects.R"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "panel.bin"
        np.column_stack([y, groups, x]).T.tofile(path)
        output = subprocess.check_output(["Rscript", "--vanilla", script, path, str(len(y))])
    seconds, *slopes = map(float, output.split())
    return seconds, slopes


def compare(n_groups, n_waves, n_columns):
    """Return a row of the table."""
    y, x, groups = panel(n_groups, n_waves, n_columns)
    formula, frame = as_frame(y, x)
    frame["id"] = groups
    theirs, slopes = time_clogit(y, x, groups)
    row = [f"{n_groups:,} groups of {n_waves}, {n_columns} columns", duration(theirs)]
    for build in (
        lambda: feologit(formula, frame, groups="id"),
        lambda: FixedEffectsOrdinalModel(y, x, groups),
    ):
        ours, table = best_time(lambda build=build: build().fit().summary_frame(), budget=2.0)
        np.testing.assert_allclose(table["estimate"], slopes, atol=1e-6)
        row.append(f"{duration(ours)} ({times(theirs / ours)})")
    return row


if __name__ == "__main__":
    header = ["problem", "`clogit`", "ordstat, formula", "ordstat, arrays"]
    publish("fixed_effects", header, [compare(*problem) for problem in PROBLEMS])
