"""How often the fixed-effects model's tests reject the true slopes, at 5%.

Run ``python -m validation.simulation.fixed_effects [replicates]``.
"""

import sys
import warnings

import numpy as np

from ordstat import FixedEffectsOrdinalModel
from ordstat.exceptions import CovarianceWarning, SeparationError
from validation import markdown
from validation.agreement.fixed_effects import SLOPES, simulate_panel

TRUTH = np.array(list(SLOPES.values()))
DESIGNS = [(200, (2, 2)), (50, (2, 2)), (100, (1, 8)), (30, (1, 8)), (15, (5, 5)), (10, (20, 20))]


def rejections(n_groups, sizes, n_replicates, cov_type="cluster"):
    """Return the rates for one slope and for all three, the slope of x, and the fits made."""
    figures = []
    for seed in range(n_replicates):
        panel = simulate_panel(n_groups, sizes, seed=seed)
        model = FixedEffectsOrdinalModel(panel["y"], panel[list(SLOPES)].to_numpy(), panel["id"])
        try:
            with warnings.catch_warnings(action="ignore", category=CovarianceWarning):
                result = model.fit(cov_type=cov_type)
        except SeparationError:
            continue
        truth = np.eye(len(TRUTH)), TRUTH
        single, joint = result.t_test(truth).pvalue, result.wald_test(truth).pvalue
        figures.append([np.mean(single < 0.05), joint < 0.05, np.asarray(result.params)[0]])
    return (*np.mean(figures, axis=0), len(figures))


def main(n_replicates: int = 2000) -> None:
    """Print the table. The jackknife, which is for few groups, is tried on 30 or fewer."""
    rows = []
    for n_groups, sizes in DESIGNS:
        for cov_type in ("cluster", "jackknife") if n_groups <= 30 else ("cluster",):
            single, joint, slope, n_fits = rejections(n_groups, sizes, n_replicates, cov_type)
            design = f"{n_groups} groups of {' to '.join(map(str, sorted(set(sizes))))}"
            rows.append([design, cov_type, f"{single:.1%}", f"{joint:.1%}", f"{slope:.2f}", n_fits])
    header = ["panel", "`cov_type`", "t, one slope", "F, three slopes", "mean slope", "fits"]
    markdown.print_table(f"Rejections of the truth at 5%; the slope is {TRUTH[0]}", header, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
