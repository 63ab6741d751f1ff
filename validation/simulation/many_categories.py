"""How often tests reject a true hypothesis at 5%, beside a term with many categories.

The term has no effect, and the slope of x is 0.5.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from ordstat.formula.api import ordinal
from validation.markdown import print_table

# The number of categories, and of rows in each.
DESIGNS = [(100, 5), (100, 20), (100, 100), (500, 20)]
CUTS = [-1.4, -0.4, 0.4, 1.4]


def pvalues(n_categories: int, size: int, random: np.random.Generator) -> list[float]:
    """Return those of one sample, in the order of the table."""
    x = random.standard_normal(n_categories * size)
    y = np.searchsorted(CUTS, x / 2 + random.logistic(size=len(x)))
    frame = pd.DataFrame({"y": y, "x": x, "g": np.arange(len(x)) % n_categories})
    model = ordinal("y ~ x + C(g)", frame)
    plain, clustered = model.fit(), model.fit(cov_type="cluster", cov_kwds={"groups": "g"})
    return [
        plain.wald_test_terms(skip_single=True).table.at["C(g)", "pvalue"],
        plain.compare_lr_test(ordinal("y ~ x", frame).fit()).pvalue,
        *(float(each.t_test("x = 0.5").pvalue) for each in (plain, clustered)),
        plain.brant_test().pvalue,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=300)
    replicates, rows = parser.parse_args().replicates, []
    warnings.simplefilter("ignore", UserWarning)  # Small categories are warned of.
    for design in DESIGNS:
        random = np.random.default_rng(design)
        found = np.array([pvalues(*design, random) for _ in range(replicates)])
        rows.append(
            ["{} of {} rows".format(*design), *map("{:.1%}".format, np.mean(found < 0.05, 0))]
        )
    header = ["categories", "term, Wald", "term, ratio", "x", "x, clustered", "Brant's test of x"]
    print_table("Rejections at 5%", header, rows)


if __name__ == "__main__":
    main()
