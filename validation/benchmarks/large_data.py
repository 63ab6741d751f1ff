"""Fit 30,000,000 x 20 from Parquet, on two workers capped at 1.5 GB each.

Run ``python -m validation.benchmarks.large_data``. It needs 5 GB of temporary disk space, and
rewrites its table in the performance page.
"""

import resource
import tempfile
import time

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

from ordstat.formula.api import ordinal
from validation.benchmarks.timing import as_frame, duration, one_factor, publish

N_FILES, ROWS_EACH, SLOPES = 100, 300_000, np.linspace(-0.5, 0.5, 20)


def write(folder):
    random = np.random.default_rng()
    for number in range(N_FILES):
        x = one_factor(random, ROWS_EACH, 20)
        y = np.digitize(x @ SLOPES + random.logistic(size=ROWS_EACH), [-2, -0.6, 0.6, 2])
        formula, frame = as_frame(y, x)
        frame.to_parquet(f"{folder}/{number:03}.parquet", use_dictionary=False)
    return formula


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=1.5e9,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
        formula = write(folder)
        start = time.perf_counter()
        result = ordinal(formula, dd.read_parquet(folder)).fit(disp=True)
        errors = np.abs(result.params[:20] - SLOPES) / result.bse[:20]
        seconds = time.perf_counter() - start
        tasks = cluster.scheduler.task_prefixes.values()
        reads = sum(each.state_counts["processing"] for each in tasks if "parquet" in each.name)
        row = [
            f"{result.nobs:,.0f}",
            duration(seconds),
            f"{reads / N_FILES:.0f}",
            f"{max(client.run(peak_gigabytes).values()):.2f} GB",
            f"{peak_gigabytes():.2f} GB",
            f"{errors.max():.1f}",
        ]
    header = [
        "rows",
        "time",
        "passes",
        "peak of a worker",
        "peak of the client",
        "largest error, in standard errors",
    ]
    publish("dask", header, [row])


if __name__ == "__main__":
    main()
