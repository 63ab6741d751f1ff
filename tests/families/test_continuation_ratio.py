"""The continuation-ratio model gets everything from its family alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.formula.api import ordinal
from tests.simulated import jacobian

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


def test_margins_with_freed_and_scale_terms(data):
    model = ordinal("y ~ x * z", data, free_features="z", scale="~ z", freq_weights="w", **RATIO)
    result = model.fit()

    def effect(params):
        above, below = (model.predict(params, data.assign(z=data.z + h)) for h in (1e-4, -1e-4))
        return np.average(above - below, axis=0, weights=data.w) / 2e-4

    gradients, effects = jacobian(effect, result.params), result.get_margeff()
    assert_allclose(effects.margeff.loc["z"], effect(result.params), atol=1e-7)
    variances = (gradients @ result.cov_params().to_numpy() * gradients).sum(axis=1)
    assert_allclose(effects.margeff_se.loc["z"], np.sqrt(variances), rtol=1e-4)


def test_what_it_lacks_is_refused_by_name(data):
    result = ordinal("y ~ x + z", data, **RATIO).fit()
    with pytest.raises(NotAvailableError, match="continuation_ratio"):
        result.residuals("surrogate")
    with pytest.raises(ValueError, match="losses"):
        result.compare_lr_test(ordinal("y ~ x", data).fit())
    lr, score = (result.parallel_test(kind).statistic for kind in ("lr", "score"))
    assert score == pytest.approx(lr, rel=0.05)
    with pytest.raises(SeparationError, match="leak"):
        ordinal("y ~ x + leak", data.assign(leak=data.y + data.z / 2), **RATIO).fit()
