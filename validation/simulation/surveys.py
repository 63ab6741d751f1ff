"""How often tests under each survey design reject a true hypothesis, at 5%.

Run ``python -m validation.simulation.surveys [samples]``. An interval covers when its test does
not reject.
"""

import contextlib
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, special

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import NotAvailableError, SeparationError
from validation import markdown

SLOPES = {"x": 0.7, "d": 0.5, "null": 0.0}
CUTS = [-1.0, 0.2, 1.4]
UNITS = {"strata": "stratum", "psu": "unit"}


def sample(random, units_by_stratum, size, cuts=CUTS, share=0.5):
    """Draw rows whose errors are logistic, and correlated at 0.15 within each unit."""
    stratum = np.repeat(np.arange(len(units_by_stratum)), units_by_stratum).repeat(size)
    unit = np.arange(sum(units_by_stratum)).repeat(size)

    def correlated(rho):
        common = random.normal(size=unit.max() + 1)[unit]
        return np.sqrt(rho) * common + np.sqrt(1 - rho) * random.normal(size=len(unit))

    x = np.column_stack([correlated(0.3), random.random(len(unit)) < share, correlated(0.3)])
    latent = x @ list(SLOPES.values()) + special.logit(special.ndtr(correlated(0.15)))
    design = {"stratum": stratum, "unit": unit, "w": random.uniform(1, 3, len(unit))}
    return pd.DataFrame({"y": np.digitize(latent, cuts), **design}).join(
        pd.DataFrame(x, columns=list(SLOPES))
    )


def pairs(random, size=10, **options):
    return sample(random, [2] * 15, size, **options)


def subpopulation(random):
    data = pairs(random, 20)
    return data.assign(w=data.w * (random.random(30) < 0.7)[data.unit])


def without_replacement(random):
    """Sample half of each stratum's units. The truth is the fit to the whole population."""
    population = sample(random, [8] * 8, 10)
    chosen = np.concatenate([8 * h + random.choice(8, 4, replace=False) for h in range(8)])
    data = population[population.unit.isin(chosen)]
    data.attrs["truth"] = model_of(population).fit().params.to_numpy()[:3]
    return data


def linearised(**more):
    return lambda data: ("survey", UNITS | more)


def rao_wu(**more):
    return lambda data: ("bootstrap", UNITS | more | {"n_boot": 50})


def replicated(factors_of, **options):
    return lambda data: ("replicate", {"weights": factors_of(data), "combined": False, **options})


def halves(data, rho=0.0):
    signs = linalg.hadamard(16)[data.stratum + 1] * (1 - 2 * (data.unit.to_numpy()[:, None] % 2))
    return 1 + (1 - rho) * signs


def leave_out(data):
    return 1.0 * (data.unit.to_numpy()[:, None] != data.unit.unique())


def successive(data):
    row, signs = np.arange(len(data)) % 31, linalg.hadamard(32)[1:]
    return 1 + (signs[row] - signs[(row + 1) % 31]) / 2**1.5


BRR, FAY = replicated(halves, method="brr"), {"method": "fay", "rho": 0.5}
SINGLES = partial(sample, units_by_stratum=[1] * 5 + [2] * 12, size=10)
STUDIES = {
    "15 strata, 2 units of 10 rows": (
        pairs,
        {
            "survey": linearised(),
            "brr": BRR,
            "fay": replicated(partial(halves, rho=0.5), **FAY),
            "Rao-Wu": rao_wu(),
        },
    ),
    "units of 4 rows; a dummy and a level of 12%": (
        partial(pairs, size=4, cuts=[-1.0, 0.5, 2.3], share=0.12),
        {
            "survey": linearised(),
            "brr": BRR,
            "brr, no refit": replicated(halves, method="brr", refit=False),
            "fay": replicated(partial(halves, rho=0.5), **FAY),
        },
    ),
    "a subpopulation in 70% of the units": (subpopulation, {"survey": linearised()}),
    "12 units of 20 rows": (
        partial(sample, units_by_stratum=[12], size=20),
        {"survey": linearised(), "jk1": replicated(leave_out, method="jk1")},
    ),
    "200 rows, 32 replicates": (
        partial(sample, units_by_stratum=[200], size=1),
        {"sdr": replicated(successive, method="sdr")},
    ),
    "8 strata, 4 of 8 units": (without_replacement, {"survey, fpc": linearised(fpc=8)}),
    "17 strata, 5 with one unit": (
        SINGLES,
        {name: linearised(single_unit=name) for name in ("center", "average", "certainty")},
    ),
}


def model_of(data, columns=tuple(SLOPES)):
    return GeneralizedOrdinalModel(data.y, data[list(columns)], sampling_weights=data.w)


def rejections(data, model, smaller, covariance):
    """Return the share of the slopes that t rejects, and whether each other test rejects."""
    cov_type, cov_kwds = covariance(data)
    cov_kwds = {k: data[v] if k in UNITS else v for k, v in cov_kwds.items()}
    result = model.fit(cov_type=cov_type, cov_kwds=cov_kwds)
    truth = np.eye(3, len(result.params)), data.attrs.get("truth", list(SLOPES.values()))
    found = [np.mean(result.t_test(truth).pvalue < 0.05), result.wald_test(truth).pvalue < 0.05]
    if "truth" in data.attrs:  # No slope of a finite population is exactly zero.
        return [*found, np.nan, np.nan]
    ratio = result.compare_lr_test(smaller)
    return [*found, ratio.pvalue < 0.05, result.brant_test().pvalue < 0.05]


def study(draw, covariances, n_samples):
    """Return each covariance's rejections, in the samples that can be fitted and tested."""
    found = {name: [] for name in covariances}
    for seed in range(n_samples):
        data = draw(np.random.default_rng(seed))
        with contextlib.suppress(SeparationError):
            model, smaller = model_of(data), model_of(data, ["x", "d"]).fit()
            for name, covariance in covariances.items():
                with contextlib.suppress(NotAvailableError):
                    found[name].append(rejections(data, model, smaller, covariance))
    return found


def main(n_samples: int = 500) -> None:
    """Print the table."""
    rows = []
    for title, (draw, covariances) in STUDIES.items():
        with warnings.catch_warnings(action="ignore"):
            studied = study(draw, covariances, n_samples)
        for name, found in studied.items():
            rates = ["" if np.isnan(x) else f"{x:.1%}" for x in np.mean(found, axis=0)]
            rows.append([title, name, *rates, len(found)])
    header = ["design", "covariance", "t", "Wald", "ratio", "Brant", "fits"]
    markdown.print_table("Rejections of the truth at 5%", header, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
