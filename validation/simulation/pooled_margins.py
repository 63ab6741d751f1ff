"""How often a pooled joint test of nearly tied margins rejects, at 5%.

Run ``python -m validation.simulation.pooled_margins [samples]``. The margins are one predictor's
effects on every level in each of two groups. The designs are those of `pooling`.
"""

import sys
import warnings

import numpy as np

from ordstat import pool
from ordstat.exceptions import SeparationError
from validation import markdown
from validation.simulation.pooling import STUDIES, imputations, plain, surveyed


def main(n_samples: int = 200) -> None:
    """Print the table."""
    rows = []
    for title, (draw, fit) in STUDIES.items():
        if fit not in (plain, surveyed):
            continue
        found = []
        for seed in range(n_samples):
            random = np.random.default_rng(seed)
            with warnings.catch_warnings(action="ignore"):
                try:
                    pooled = pool(map(fit, imputations(random, draw(random))))
                except SeparationError:
                    continue
                effects = pooled.get_margeff(variables=["null", "x"], by="d")
            found.append(effects.test(by="variable")["pvalue"][["null", "x"]] < 0.05)
        rows.append([title, *(f"{rate:.1%}" for rate in np.mean(found, axis=0)), len(found)])
    markdown.print_table("Rejections at 5%", ["design", "no effect", "an effect", "fits"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
