"""Measures of fit and residuals, from their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ordstat.formula.api import ordinal

ERRORS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
}


@pytest.mark.parametrize("scale", [None, "~ z"])
@pytest.mark.parametrize("link", ERRORS)
def test_mckelvey_and_zavoinas_share_of_the_latent_variance(data, link, scale):
    result = ordinal("y ~ x + age", data, link=link, scale=scale, freq_weights="w").fit()
    rows = data.loc[data.index.repeat(data.w)]
    explained = (rows[["x", "age"]] @ result.params[["x", "age"]]).var()
    error = ERRORS[link].var(scale=np.exp(result.params.get("scale[z]", 0) * rows.z)).mean()
    found = result.fit_statistics()["mckelvey_zavoina_r2"]
    assert found == pytest.approx(explained / (explained + error))


def test_the_other_measures_of_fit(data):
    result = ordinal("y ~ x + z", data, freq_weights="w").fit()
    rows = data.loc[data.index.repeat(data.w)]
    n, counts, p = len(rows), rows.y.value_counts(), result.predict(rows).to_numpy()
    llf, llnull = np.log(p[np.arange(n), rows.y]).sum(), counts @ np.log(counts / n)
    right, cox_snell = (p.argmax(axis=1) == rows.y).sum(), 1 - np.exp(2 * (llnull - llf) / n)
    expected = {
        "aic": -2 * llf + 2 * 5,
        "bic": -2 * llf + np.log(n) * 5,
        "mcfadden_r2": 1 - llf / llnull,
        "mcfadden_adjusted_r2": 1 - (llf - 5) / llnull,
        "cox_snell_r2": cox_snell,
        "nagelkerke_r2": cox_snell / (1 - np.exp(2 * llnull / n)),
        "count_r2": right / n,
        "adjusted_count_r2": (right - counts.max()) / (n - counts.max()),
    }
    assert result.fit_statistics()[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("link", ["cloglog", "loglog"])
def test_surrogate_residuals_of_a_skewed_link_are_centred(data, link):
    result = ordinal("y ~ x + z", data, link=link).fit()
    latent = result.residuals("surrogate") + ERRORS[link].mean() + result.predict(which="linpred")
    assert np.searchsorted(result.thresholds, latent).tolist() == data.y.tolist()


def test_probability_scale_residuals_of_a_continuation_ratio(data):
    result = ordinal("y ~ x + z", data, loss="continuation_ratio").fit()
    p, levels = result.predict(), pd.DataFrame(np.tile(range(4), (500, 1)))
    lower, higher = (p[side(data.y, axis=0)].sum(axis=1) for side in (levels.lt, levels.gt))
    assert_allclose(result.residuals(), lower - higher, atol=1e-12)
