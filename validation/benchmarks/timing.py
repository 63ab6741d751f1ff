"""What the speed benchmarks share: fresh data, a timer and the documentation's tables."""

import re
import time
from pathlib import Path

import numpy as np
import pandas as pd

from validation import markdown

DOCS = Path(__file__).parents[2] / "docs"
REPEATS = 200


def simulate(n_rows, n_columns, n_levels=5, seed=None):
    """Return levels and columns that are correlated (0.5 between neighbours) and off-centre."""
    random = np.random.default_rng(seed)
    lags = np.abs(np.subtract.outer(np.arange(n_columns), np.arange(n_columns)))
    x = random.standard_normal((n_rows, n_columns)) @ np.linalg.cholesky(0.5**lags).T
    x += random.normal(size=n_columns)
    latent = x @ random.normal(size=n_columns) * 1.5 / n_columns**0.5 + random.logistic(size=n_rows)
    if n_levels is None:
        return latent, x
    return np.searchsorted(np.quantile(latent, np.arange(1, n_levels) / n_levels), latent), x


def as_frame(y, x):
    """Return the formula of all the columns, and a DataFrame for it."""
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(x.shape[1])])
    return "y ~ " + " + ".join(frame.columns), frame.assign(y=y)


def best_time(function, budget=6.0):
    """Return the least time of up to `REPEATS` calls within a budget in seconds, and a result."""
    best, began = np.inf, time.perf_counter()
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
        if time.perf_counter() - began > budget:
            break
    return best, result


def duration(seconds):
    """Write a time with three significant digits."""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def publish(name, header, rows):
    """Print a Markdown table, and put it between its markers in the performance page."""
    table = markdown.table(header, rows)
    print(table, flush=True)
    page = DOCS / "performance.md"
    marked = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    text = re.sub(marked, lambda m: f"{m[1]}\n{table}\n\n{m[2]}", page.read_text(), flags=re.DOTALL)
    page.write_text(text)
