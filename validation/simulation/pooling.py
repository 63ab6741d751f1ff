"""How often tests that are pooled over imputations reject a true hypothesis, at 5%.

Run ``python -m validation.simulation.pooling [samples]``. Two predictors are missing in about 30%
of the rows, more often at high levels. They are imputed by Bayesian linear regression.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

from ordstat import FixedEffectsOrdinalModel, GeneralizedOrdinalModel, MixedOrdinalModel, pool
from ordstat.exceptions import NotAvailableError, SeparationError
from validation import markdown
from validation.simulation.surveys import SLOPES, pairs, sample

N_IMPUTATIONS, SD = 5, 1.2
COLUMNS = list(SLOPES)


def panel(random):
    """Draw 50 groups of 5 rows, with a random intercept."""
    data = sample(random, [250], 1).assign(unit=np.arange(250) // 5)
    effects = random.normal(0, SD, 50)[data.unit]
    latent = data[COLUMNS] @ list(SLOPES.values()) + effects + random.logistic(size=250)
    return data.assign(y=np.digitize(latent, [-1.2, 0.2, 1.6]))


def imputations(random, data):
    """Lose some values, and yield the data with proper imputations in their place."""
    is_lost = random.random(len(data)) < 0.15 + 0.1 * data.y.to_numpy()
    known = [pd.get_dummies(data.y), data.d]
    if not data.unit.is_unique:
        known.append(data.groupby("unit").y.transform("mean"))
    for _ in range(N_IMPUTATIONS):
        predictors, filled = np.column_stack(known).astype(float), {}
        for name in ("x", "null"):
            values, observed = data[name].to_numpy().copy(), predictors[~is_lost]
            root = np.linalg.pinv(observed)
            residuals = values[~is_lost] - observed @ (root @ values[~is_lost])
            sd = np.sqrt(residuals @ residuals / random.chisquare(np.subtract(*observed.shape)))
            slopes = root @ (values[~is_lost] + random.normal(0, sd, len(observed)))
            values[is_lost] = random.normal(predictors[is_lost] @ slopes, sd)
            predictors, filled[name] = np.column_stack([predictors, values]), values
        yield data.assign(**filled)


def plain(data):
    return GeneralizedOrdinalModel(data.y, data[COLUMNS]).fit()


def surveyed(data):
    model = GeneralizedOrdinalModel(data.y, data[COLUMNS], sampling_weights=data.w)
    return model.fit(cov_kwds={"strata": data.stratum, "psu": data.unit})


def mixed(data):
    return MixedOrdinalModel(data.y, data[COLUMNS], data.unit).fit()


def fixed_effects(data):
    return FixedEffectsOrdinalModel(data.y, data[COLUMNS], data.unit).fit()


STUDIES = {
    "200 rows": (partial(sample, units_by_stratum=[200], size=1), plain),
    "60 rows; a level of 12%": (
        partial(sample, units_by_stratum=[60], size=1, cuts=[-1.0, 0.5, 2.4]),
        plain,
    ),
    "15 strata, 2 units of 10 rows": (pairs, surveyed),
    "50 groups of 5, mixed": (panel, mixed),
    "50 groups of 5, fixed effects": (panel, fixed_effects),
}


def rejections(pooled, fit):
    """Return the share of the slopes that t rejects, and whether each other test rejects."""
    truth = np.eye(3, len(pooled.params)), list(SLOPES.values())
    found = {"t": np.mean(pooled.t_test(truth).pvalue < 0.05)}
    found["D1"] = pooled.wald_test(truth).pvalue < 0.05
    if fit is mixed:
        low, high = pooled.conf_int().iloc[-1]
        found["sd"] = np.nan if np.isnan(low) else not low < SD < high
    elif fit is not fixed_effects:
        found["Brant"] = pooled.brant_test().pvalue < 0.05
        found["margin"] = pooled.get_margeff(variables="null").pvalues.iat[0, -1] < 0.05
    return found


def main(n_samples: int = 400) -> None:
    """Print the table."""
    rows, tests = [], ["t", "D1", "Brant", "margin", "sd"]
    for title, (draw, fit) in STUDIES.items():
        found = []
        for seed in range(n_samples):
            random = np.random.default_rng(seed)
            with warnings.catch_warnings(action="ignore"):
                try:
                    found.append(rejections(pool(map(fit, imputations(random, draw(random)))), fit))
                except (NotAvailableError, SeparationError):
                    continue
        rates = pd.DataFrame(found, columns=tests, dtype=float).mean()
        rows.append([title, *("" if np.isnan(x) else f"{x:.1%}" for x in rates), len(found)])
    markdown.print_table("Rejections of the truth at 5%", ["design", *tests, "fits"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
