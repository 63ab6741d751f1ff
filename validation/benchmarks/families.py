"""The continuation-ratio and adjacent-category models against edi-kernels and VGAM.

Run ``python -m validation.benchmarks.families`` on an idle machine, with the ``benchmark`` extra
and ``Rscript`` on the path. It takes about 90 s, and rewrites its table on the performance page.
"""

from functools import partial

import edi_kernels
import numpy as np

from ordstat import GeneralizedOrdinalModel
from ordstat.formula.api import ordinal
from validation.benchmarks.fits import time_in_r
from validation.benchmarks.timing import as_frame, best_time, duration, publish, simulate, times

SHAPES = [(500, 5), (100_000, 20)]
# Each loss's VGAM family, edi's function, and the direction in which edi must take the levels.
PEERS = {
    "continuation_ratio": ("cratio", edi_kernels.fast_continuation_ratio_regression, 1),
    "backward_continuation_ratio": ("sratio", edi_kernels.fast_continuation_ratio_regression, -1),
    "adjacent_category": ("acat", edi_kernels.fast_adjacent_category_logit, 1),
}


def time_edi(function, direction, y, x):
    """Return the time of the faster of edi's solvers, and its slopes."""
    # edi takes only column-major floats, and is given them outside its time.
    fit = partial(function, np.asfortranarray(x), 1.0 + (y if direction > 0 else y.max() - y))
    runs = [best_time(partial(fit, optimization_alg=a), 1.5) for a in ("lbfgs", "newton_raphson")]
    seconds, found = min(runs, key=lambda run: run[0])
    return seconds, direction * found["b"][-x.shape[1] :]


def compare(loss, shape):
    """Return a row of the table."""
    y, x = simulate(*shape, seed=0)
    formula, frame = as_frame(y, x)

    def fit(build, *data):
        result = build(*data, loss=loss).fit()
        return result.params, result.bse

    ours, (params, _) = best_time(partial(fit, GeneralizedOrdinalModel, y, x), 1.5)
    by_formula = best_time(partial(fit, ordinal, formula, frame), 1.5)[0]
    row = [f"`{loss}`", f"{shape[0]:,} x {shape[1]}", duration(ours), duration(by_formula)]
    family, *edi = PEERS[loss]
    for theirs, slopes in time_edi(*edi, y, x), time_in_r(family, y, x, 0):
        np.testing.assert_allclose(slopes, params[: shape[1]], atol=2e-3)
        row.append(f"{duration(theirs)} ({times(theirs / ours)})")
    return row


if __name__ == "__main__":
    header = ["loss", "problem", "ordstat, arrays", "ordstat, formula", "edi", "VGAM"]
    publish("families", header, [compare(loss, shape) for shape in SHAPES for loss in PEERS])
