"""Brant's test from its definition, on statsmodels' binary fits."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import linalg

from validation.agreement import datasets
from validation.agreement.cases import store
from validation.agreement.margin_programmes import MODELS, read_model

_LINKS = sm.families.links
LINKS = {"logit": _LINKS.Logit, "probit": _LINKS.Probit, "cloglog": _LINKS.CLogLog}
ORDWARM = {"data": "ordwarm2", "formula": "warm ~ yr89 + male + white + age + ed + prst"}


def _model_based(fits: list) -> np.ndarray:
    """Return the covariance of the stacked estimates, from the binary models' own moments."""
    exog, link = fits[0].model.exog, fits[0].family.link
    below = [fit.fittedvalues for fit in fits]
    influences = []
    for p in below:
        density = 1 / link.deriv(p)
        weighted = exog.T * density / (p * (1 - p))
        influences.append(np.linalg.solve(weighted * density @ exog, weighted))

    def block(m: int, n: int) -> np.ndarray:
        return influences[m] * below[min(m, n)] * (1 - below[max(m, n)]) @ influences[n].T

    return np.block([[block(m, n) for n in range(len(fits))] for m in range(len(fits))])


def _clustered(fits: list, groups: np.ndarray) -> np.ndarray:
    scores = np.hstack([fit.model.score_obs(fit.params) for fit in fits])
    totals = pd.DataFrame(scores).groupby(groups).sum().to_numpy()
    hessian = linalg.block_diag(*(fit.model.hessian(fit.params, observed=True) for fit in fits))
    influences = np.linalg.solve(hessian, totals.T)
    return influences @ influences.T * len(totals) / (len(totals) - 1)


def _case(model: dict[str, Any], groups: str | None = None) -> dict[str, Any]:
    columns, codes, _, cuts = read_model(model)
    exog = np.column_stack([columns, np.ones(len(codes))])
    family = sm.families.Binomial(LINKS[model["link"]]())
    fits = [
        sm.GLM(codes <= cut, exog, family).fit(tol=1e-12, tol_criterion="params")
        for cut in range(len(cuts))
    ]
    estimates, options = np.concatenate([fit.params for fit in fits]), {}
    if groups is None:
        covariance = _model_based(fits)
    else:
        covariance = _clustered(fits, datasets.load(model["data"])[groups].to_numpy())
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}

    def statistic(picked: np.ndarray) -> float:
        contrasts = np.kron(np.diff(np.eye(len(cuts)), axis=0), picked)
        steps = contrasts @ estimates
        return steps @ np.linalg.solve(contrasts @ covariance @ contrasts.T, steps)

    slopes = np.eye(exog.shape[1])[:-1]
    tests = {"all": statistic(slopes)} | dict(zip(columns, map(statistic, slopes), strict=True))
    return {
        "topic": "Brant's test",
        "source": "direct" if groups is None else "direct, clustered",
        "model": model,
        "fit": options,
        "figures": {"brant": tests},
    }


def regenerate() -> None:
    """Store the test for three links, with and without clusters."""
    if reason := datasets.why_missing("ordwarm2"):
        print(f"Kept as it is: {reason}.")
        return
    cases = [
        _case({"data": "anes96", **MODELS["anes96"], "link": link}, groups)
        for link, groups in itertools.product(LINKS, (None, "popul"))
    ]
    store("brant", {"statsmodels": sm.__version__}, [_case(ORDWARM | {"link": "logit"}), *cases])
