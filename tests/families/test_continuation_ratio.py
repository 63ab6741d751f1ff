"""The continuation-ratio model gets everything from its family alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from ordstat.exceptions import SeparationError
from ordstat.formula.api import ordinal

RATIO = {"loss": "continuation_ratio"}


@pytest.mark.parametrize("method", ["newton", "adam"])
def test_it_is_a_logit_on_the_rows_at_risk_with_cuts_in_any_order(data, method):
    data["y"] = data.y.map({0: 1, 1: 0, 2: 0, 3: 2}) + (data.y == 3) * (data.firm > 3)
    result = ordinal("y ~ x + z", data, free_features="z", **RATIO).fit(method=method)
    at_risk = pd.concat([data[data.y >= k].assign(k=k) for k in range(3)])
    cuts = np.eye(3)[at_risk.k]
    exog = np.column_stack([-at_risk.x, -cuts * at_risk[["z"]].to_numpy(), cuts])
    expected = sm.Logit(at_risk.y == at_risk.k, exog).fit(disp=0)
    assert not result.thresholds.is_monotonic_increasing
    assert result.converged and result.crossing_rate == 0
    assert_allclose(result.params, expected.params, atol=1e-8 if method == "newton" else 1e-2)
    assert_allclose(result.bse, expected.bse, rtol=1e-3)
    assert "P(y = k | y >= k)" in result.summary().as_text()


def test_with_the_cloglog_link_it_is_the_cumulative_model(data):
    ratio, cumulative = (
        ordinal("y ~ x + region", data, link="cloglog", **o).fit() for o in (RATIO, {})
    )
    for figure in (
        lambda fit: fit.llf,
        lambda fit: fit.get_prediction().se,
        lambda fit: fit.get_prediction(which="cumprob").se,
        lambda fit: fit.get_margeff().margeff,
        lambda fit: fit.get_margeff().margeff_se,
        lambda fit: fit.average_prediction("region").se,
        lambda fit: fit.conf_int(cols="x", method="profile"),
        lambda fit: fit.residuals(),
    ):
        assert_allclose(figure(ratio), figure(cumulative), rtol=1e-6, atol=1e-9)


def test_a_column_that_gives_the_level_away_is_separated(data):
    with pytest.raises(SeparationError, match="leak"):
        ordinal("y ~ x + leak", data.assign(leak=data.y + data.z / 2), **RATIO).fit()
