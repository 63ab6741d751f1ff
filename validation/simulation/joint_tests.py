"""How often joint tests of nearly tied margins reject, at 5%.

Run ``python -m validation.simulation.joint_tests [samples]``. In each table the figures outnumber
the slopes behind them. Only `x` has an effect, except in the last column, which measures power.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from ordstat import pool
from ordstat.formula.api import ordinal
from validation import markdown

FORMULA = "y ~ x + dose + C(arm) + C(site) + C(real)"
DOSES = {"dose": [-2, -1, 0, 1, 2]}
TESTS = {
    "3 arms, every level": lambda fit: fit.average_prediction("arm").test("arm"),
    "3 arms, 2 thresholds": lambda fit: fit.average_prediction(
        "arm", which="exceedance", threshold=[1, 3]
    ).test("arm"),
    "6 sites, every level": lambda fit: fit.get_margeff(variables="site").test(),
    "5 doses, the mean": lambda fit: fit.average_prediction(DOSES, which="mean").test("dose"),
    "a slope, every level": lambda fit: fit.get_margeff(variables="dose").test(),
    "power, 3 arms": lambda fit: fit.average_prediction("real").test("real"),
}


def fitted(random, n_rows, n_imputations):
    """Fit one sample. With imputations, a fifth of `dose` is missing completely at random."""
    data = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["x", "dose"])
    data[["arm", "site", "real"]] = random.integers([3, 6, 3], size=(n_rows, 3))
    latent = data.x + 6 * data.real / np.sqrt(n_rows) + random.logistic(size=n_rows)
    data["y"] = np.digitize(latent, [-1, 0, 1, 2.5])
    if not n_imputations:
        return ordinal(FORMULA, data).fit()
    draws = random.normal(size=(n_imputations, n_rows))
    doses = (data.dose.mask(data.index % 5 == 0, each) for each in draws)
    return pool(ordinal(FORMULA, data.assign(dose=dose)).fit() for dose in doses)


def main(n_samples: int = 200) -> None:
    """Print the table."""
    rows = []
    for n_rows, m in [(100, 0), (400, 0), (4000, 0), (400, 3)]:
        with warnings.catch_warnings(action="ignore"):
            fits = (fitted(np.random.default_rng(seed), n_rows, m) for seed in range(n_samples))
            found = [[test(fit).pvalue < 0.05 for test in TESTS.values()] for fit in fits]
        title = f"{n_rows:,} rows" + f", {m} imputations" * bool(m)
        rows.append([title, *(f"{rate:.1%}" for rate in np.mean(found, axis=0))])
    markdown.print_table("Rejections at 5%", ["design", *TESTS], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
