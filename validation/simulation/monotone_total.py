"""Print how often the 95% interval that ``summary_col`` gives an ``mo()`` total misses the truth.

python -m validation.simulation.monotone_total [--replicates N]
"""

import argparse
import json
import warnings

import numpy as np
import pandas as pd

from ordstat import summary_col
from ordstat.formula.api import ordinal
from validation.markdown import print_table

N_ROWS, N_GRADES, TOTALS = 200, 5, (0, 0.3, 0.8, 2)


def misses(total: float, random: np.random.Generator) -> bool:
    """Draw a sample whose grades rise in equal steps to this total, and check its interval."""
    grade = random.integers(N_GRADES, size=N_ROWS)
    latent = total * grade / (N_GRADES - 1) + random.logistic(size=N_ROWS)
    sample = pd.DataFrame({"y": np.digitize(latent, [-1, 0.3, 1.5]), "grade": grade})
    with warnings.catch_warnings(action="ignore"):
        table = summary_col(ordinal("y ~ mo(grade)", sample).fit(), statistic="ci").tables[0]
    if not table.iloc[1, 0]:  # Every step is tied, so there is no error and no interval.
        return bool(total)
    lower, upper = json.loads(table.iloc[1, 0])
    return not lower <= total <= upper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=200)
    replicates, random = parser.parse_args().replicates, np.random.default_rng(0)
    rates = [np.mean([misses(total, random) for _ in range(replicates)]) for total in TOTALS]
    header = ["true total", *map(str, TOTALS)]
    print_table("Intervals of totals", header, [["missed", *map("{:.1%}".format, rates)]])


if __name__ == "__main__":
    main()
