"""The mixed model against its peers, from data in memory to standard errors.

Run ``python -m validation.benchmarks.mixed`` on an idle machine, with ``edi-kernels`` installed and
``Rscript`` on the path. R needs ordinal, lme4 and glmmTMB, and supplies its own data sets. It takes
under two minutes, and rewrites its table on the performance page.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from ordstat import MixedOrdinalModel
from ordstat.formula.api import ordinal
from validation.benchmarks.timing import best_time, duration, publish, simulate, times

# clmm takes minutes on InstEval, so its log-likelihood there is not computed again.
CLMM_ON_INSTEVAL = -110478.2966
# With threads in R's libraries, glmmTMB can take ten times as long on a busy machine.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
FROM_R = [
    ("clmm", "soup", "SURENESS ~ PROD", "(1 + PROD | RESP)", {"quadrature": 1}),
    (
        "clmm",
        "VerbAgg",
        "resp ~ Anger + Gender + btype + situ",
        "(1 | id) + (1 | item)",
        {"class_order": ["no", "perhaps", "yes"]},
    ),
    ("glmmTMB", "InstEval", "y ~ service", "(1 | s) + (1 | d)", {}),
]


def fit(model):
    """Return the results, once their standard errors are known."""
    result = model.fit()
    assert result.converged and np.isfinite(result.bse).all()
    return result


def row(problem, peer, theirs, ours, their_llf, our_llf):
    """Return a row of the table."""
    timed = duration(theirs), duration(ours), times(theirs / ours)
    return [problem, peer, *timed, f"{our_llf - their_llf:z.4f}"]


def against_edi(n_groups=20_000, size=5, n_columns=10):
    """Time a random intercept on a short panel, where ordstat chooses its own nodes."""
    from edi_kernels import fast_ordinal_clmm

    latent, x = simulate(n_groups * size, n_columns, n_levels=None, seed=0)
    groups = np.repeat(np.arange(n_groups, dtype=np.int32), size)
    latent += np.random.default_rng(1).normal(size=n_groups)[groups]
    y = np.searchsorted(np.quantile(latent, [0.2, 0.4, 0.6, 0.8]), latent).astype(np.int32) + 1
    x = np.asfortranarray(x - x.mean(axis=0))
    theirs, found = best_time(lambda: fast_ordinal_clmm(x, y, groups, 5, 0), budget=8.0)
    ours, result = best_time(lambda: fit(MixedOrdinalModel(y, x, groups)), budget=4.0)
    problem = f"{n_groups:,} groups of {size}, {n_columns} columns"
    return row(problem, "edi's `fast_ordinal_clmm`", theirs, ours, -found["neg_loglik"], result.llf)


def against_r(peer, name, fixed, random, options):
    """Time a model on one of R's data sets."""
    script, formula = Path(__file__).parents[1] / "r" / "benchmark_mixed.R", f"{fixed} + {random}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        command = ["Rscript", "--vanilla", script, peer, name, formula, path]
        theirs, llf = map(
            float, subprocess.check_output(command, env=os.environ | ONE_THREAD).split()
        )
        data = pd.read_csv(path)
    ours, result = best_time(lambda: fit(ordinal(formula, data, **options)), budget=4.0)
    peer, llf = (f"`{peer}`", llf) if peer == "clmm" else (f"{peer}, two levels", CLMM_ON_INSTEVAL)
    return row(f"{name}, `{random}`".replace("|", r"\|"), peer, theirs, ours, llf, result.llf)


def nested_times(n_rows):
    """Time classes of five in schools of a hundred, which no peer here can fit at this size."""
    latent, x = simulate(n_rows, 3, n_levels=None, seed=0)
    groups = {"class": np.arange(n_rows) // 5, "school": np.arange(n_rows) // 100}
    for seed, codes in enumerate(groups.values(), 1):
        latent += np.random.default_rng(seed).normal(size=codes[-1] + 1)[codes]
    y = np.searchsorted(np.quantile(latent, [0.2, 0.4, 0.6, 0.8]), latent)
    ours, _ = best_time(lambda: fit(MixedOrdinalModel(y, x, groups)), budget=2.0)
    return [f"{n_rows:,} rows in {n_rows // 5:,} nested groups", "", "", duration(ours), "", ""]


if __name__ == "__main__":
    rows = [against_edi(), *(against_r(*problem) for problem in FROM_R)]
    rows += [nested_times(100_000), nested_times(1_000_000)]
    header = ["problem", "peer", "its time", "ordstat", "ratio", "log-likelihood, less peer's"]
    publish("mixed", header, rows)
