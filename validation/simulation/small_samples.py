"""Bias and coverage in small samples: of bias reduction, and of patterns and constraints.

Run ``python -m validation.simulation.small_samples [replicates]``.
"""

import sys
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import SeparationError
from validation import markdown

CDF = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


@dataclass(frozen=True)
class Design:
    """Four levels, a 0/1 `arm` in some `share` of the rows, and normal x and z with slopes 0.5.

    With `cluster_size`, rows share their arm and, through a normal copula, part of their error.
    """

    n_rows: int
    slope: float
    share: float = 0.5
    link: str = "logit"
    loss: str = "cumulative_link"
    cluster_size: int = 1
    options: dict = field(default_factory=dict)

    def draw(self, random):
        """Return the outcome, which has every level, and the columns."""
        rows = np.arange(self.n_rows)
        exog = pd.DataFrame({"arm": 1.0 * (rows < self.share * self.n_rows)})
        exog[["x", "z"]] = random.normal(size=(self.n_rows, 2))
        cuts = self.slope * self.share + np.array([[-1], [0], [1]]) * (
            0.6 if self.link != "logit" else 1
        )
        below = self._cumulative(cuts - exog.to_numpy() @ [self.slope, 0.5, 0.5])
        while True:
            common = random.normal(size=self.n_rows)[rows // self.cluster_size]
            chance = special.ndtr(0.5 * common + np.sqrt(0.75) * random.normal(size=self.n_rows))
            if len(np.unique(levels := (chance > below).sum(axis=0))) == 4:
                return levels, exog

    def _cumulative(self, t):
        if self.loss == "adjacent_category":
            log_odds = -np.vstack([0 * t[0], t]).cumsum(axis=0)
            return special.softmax(log_odds, axis=0).cumsum(axis=0)[:-1]
        if self.loss == "continuation_ratio":
            return 1 - np.cumprod(1 - CDF[self.link](t), axis=0)
        if self.loss == "backward_continuation_ratio":
            return np.cumprod(CDF[self.link](t)[::-1], axis=0)[::-1]
        return CDF[self.link](t)

    def fit(self, rows, **options):
        """Return the fit, or None if some slope is infinite."""
        model = GeneralizedOrdinalModel(
            *rows, link=self.link, loss=self.loss, **self.options | options
        )
        clusters = {
            "cov_type": "cluster",
            "cov_kwds": {"groups": np.arange(self.n_rows) // self.cluster_size},
        }
        try:
            result = model.fit(**clusters if self.cluster_size > 1 else {})
        except SeparationError:
            return None
        return result if np.isfinite(result.params).all() else None


BIAS_DESIGNS = {
    "logit, 30 rows": Design(30, 1.5),
    "cloglog, 30 rows": Design(30, 1.0, link="cloglog"),
    "logit, 5 of 40 rows treated": Design(40, 2.0, share=0.125),
    "continuation ratio, probit, 30 rows": Design(
        30, 1.0, link="probit", loss="continuation_ratio"
    ),
    "adjacent category, 30 rows": Design(30, 1.0, loss="adjacent_category"),
    "logit, x in a linear pattern, 40 rows": Design(
        40, 1.5, options={"free_features": {"x": "linear"}}
    ),
    "logit, 20 clusters of 3": Design(60, 1.5, cluster_size=3),
}
CONSTRAINT_DESIGNS = {
    "logit, 60 rows": Design(60, 1.0),
    "backward continuation ratio, 60 rows": Design(60, 1.0, loss="backward_continuation_ratio"),
    "logit, 30 clusters of 5": Design(150, 1.0, cluster_size=5),
}


def bias_figures(design, rows):
    """Return both estimates of the arm's slope, and whether each test rejects the truth."""
    plain, reduced = design.fit(rows), design.fit(rows, bias_reduction=True)
    truth = f"arm = {design.slope}"
    # The profile interval covers the slope exactly if this ratio does not reject it.
    ratio = reduced.compare_lr_test(design.fit(rows, bias_reduction=True, constraints=truth))
    if design.options:
        equal_slopes = reduced.free_feature_test().pvalue
    else:
        equal_slopes = reduced.parallel_test("score").pvalue
    pvalues = np.array([float(reduced.t_test(truth).pvalue), ratio.pvalue, equal_slopes], float)
    return [plain.params["arm"] if plain else np.nan, reduced.params["arm"], *(pvalues < 0.05)]


def constraint_pvalues(design, rows):
    """Return the p-values of true hypotheses, in and between constrained models."""
    pattern = {"free_features": {"arm": "linear"}, "allow_crossing": False}
    wide = design.fit(rows, constraints="x = z", **pattern)
    narrow = design.fit(rows, constraints="x = z = 0.5")
    if wide is None:
        return [np.nan] * 4
    score = wide.parallel_test("score").table.at["arm", "pvalue"]
    single = float(wide.t_test("x = 0.5").pvalue)
    return [single, wide.free_feature_test().pvalue, score, wide.compare_lr_test(narrow).pvalue]


def replicate(function, design, n_replicates):
    """Return a function's figures on each of some seeded samples."""
    with warnings.catch_warnings(action="ignore"):
        samples = (design.draw(np.random.default_rng(seed)) for seed in range(n_replicates))
        return np.array([function(design, rows) for rows in samples], float)


def _bias(estimates, truth):
    estimates = estimates[np.isfinite(estimates)]
    return f"{estimates.mean() - truth:z.2f} ± {stats.sem(estimates):.2f}"


def main(n_replicates: int = 500) -> None:
    """Print the two tables."""
    rows = []
    for name, design in BIAS_DESIGNS.items():
        plain, reduced, wald, ratio, equal = replicate(bias_figures, design, n_replicates).T
        rates = np.isnan(plain).mean(), 1 - wald.mean(), 1 - ratio.mean(), equal.mean()
        infinite, *rest = (f"{rate:.1%}" for rate in rates)
        biases = (_bias(each, design.slope) for each in (plain, reduced))
        rows.append([name, design.slope, infinite, *biases, *rest])
    header = ["design", "slope", "ML infinite", "ML bias", "reduced bias", "Wald covers"]
    header += ["profile covers", "equal slopes rejected"]
    markdown.print_table("Bias reduction", header, rows)
    rows = []
    for name, design in CONSTRAINT_DESIGNS.items():
        pvalues = replicate(constraint_pvalues, design, n_replicates)
        pvalues = pvalues[np.isfinite(pvalues).all(axis=1)]
        rows.append(
            [name, len(pvalues), *(f"{rate:.1%}" for rate in (pvalues < 0.05).mean(axis=0))]
        )
    header = ["design", "fits", "tied slope", "pattern, Wald", "pattern, score", "likelihood ratio"]
    markdown.print_table("Rejections of the truth at 5%, under constraints", header, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
