"""The coverage of a mixed model's 95% intervals, and the size of its boundary tests at 5%.

Run ``python -m validation.simulation.mixed [replicates]``.
"""

import sys

import numpy as np
import pandas as pd

from ordstat.formula.api import ordinal
from validation import markdown

SLOPE, ARM, CORRELATION = 0.8, 0.5, 0.3
# The groups, their rows, the standard deviations, the random terms and the nodes.
DESIGNS = [
    (100, 5, {"Intercept|id": 1}, "(1 | id)", None),
    (20, 20, {"Intercept|id": 1}, "(1 | id)", None),
    (300, 2, {"Intercept|id": 3}, "(1 | id)", None),
    (300, 2, {"Intercept|id": 3}, "(1 | id)", 1),
    (80, 10, {"Intercept|id": 1, "x|id": 0.8}, "(1 + x | id)", None),
    (60, 20, {"Intercept|id": 1, "Intercept|item": 0.7}, "(1 | id) + (1 | item)", None),
]


def simulate(n_groups, size, sds, seed):
    """Return a panel in which ``x`` varies within groups, and ``arm`` between them."""
    random = np.random.default_rng(seed)
    ids, items = np.divmod(np.arange(n_groups * size), size)
    x, arm = random.normal(size=len(ids)), ids % 2
    correlations = [[1, CORRELATION], [CORRELATION, 1]]
    intercepts, slopes = random.multivariate_normal([0, 0], correlations, n_groups)[ids].T
    latent = (SLOPE + sds.get("x|id", 0) * slopes) * x + ARM * arm + random.logistic(size=len(x))
    latent += sds.get("Intercept|id", 0) * intercepts
    latent += sds.get("Intercept|item", 0) * random.normal(size=size)[items]
    y = np.digitize(latent, [-1.5, 0, 1.5])
    return pd.DataFrame({"y": y, "x": x, "arm": arm, "id": ids, "item": items})


def coverage(n_groups, size, sds, terms, quadrature, n_replicates):
    """Return a row of the table. An estimate on the boundary has no interval, and so misses."""
    random = {f"sd[{name}]": value for name, value in sds.items()}
    random |= {"corr[Intercept,x|id]": CORRELATION} if "x|id" in sds else {}
    truth, covers, estimates = pd.Series({"x": SLOPE, "arm": ARM, **random}), [], []
    for seed in range(n_replicates):
        data = simulate(n_groups, size, sds, seed)
        result = ordinal(f"y ~ x + arm + {terms}", data, quadrature=quadrature).fit()
        limits = result.conf_int().loc[truth.index]
        covers.append((limits[0] < truth) & (truth < limits[1]))
        estimates.append(result.params["sd[Intercept|id]"])
    slope, arm, *others = (f"{rate:.1%}" for rate in np.mean(covers, axis=0))
    method = "Laplace" if result.n_nodes == 1 else "quadrature"
    design = f"{n_groups} of {size}", "`" + terms.replace("|", r"\|") + "`", method
    mean = f"{np.mean(estimates):.2f} ({sds['Intercept|id']})"
    return [*design, slope, arm, ", ".join(others), mean]


def size_of_test(n_groups, size, sds, full, restricted, n_replicates):
    """Return a row with the share of ratio tests that reject a true restriction."""
    pvalues = []
    for seed in range(n_replicates):
        data = simulate(n_groups, size, sds, seed)
        wide, narrow = (ordinal(f"y ~ x + arm + {t}", data).fit() for t in (full, restricted or 1))
        pvalues.append(wide.compare_lr_test(narrow).pvalue)
    models = (
        "`" + terms.replace("|", r"\|") + "`" if terms else "pooled" for terms in (full, restricted)
    )
    return [f"{n_groups} of {size}", *models, f"{np.mean(np.array(pvalues) < 0.05):.1%}"]


if __name__ == "__main__":
    n_replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    header = ["groups", "terms", "method", "slope within", "slope between", "random terms"]
    rows = [coverage(*design, n_replicates) for design in DESIGNS]
    markdown.print_table("Coverage", [*header, "mean first sd (truth)"], rows)
    tests = [(100, 5, {}, "(1 | id)", ""), (60, 6, {"Intercept|id": 1}, "(1 + x | id)", "(1 | id)")]
    rows = [size_of_test(*test, 2 * n_replicates) for test in tests]
    markdown.print_table("Size", ["groups", "model", "against", "rejections"], rows)
