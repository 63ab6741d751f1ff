"""The model's options, its statsmodels interface and its invariances."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.base.model import LikelihoodModel
from statsmodels.miscmodels.ordinal_model import OrderedModel

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import NotAvailableError, SpecificationWarning
from ordstat.formula.api import ologit, oprobit, ordinal
from tests.simulated import LINKS, WORDS, jacobian, survey

LOSSES = [{"link": link} for link in LINKS] + [
    {"loss": "all_threshold", "alpha": 0},
    {"loss": "all_threshold", "margin": "squared_hinge", "alpha": 0},
]


@pytest.mark.parametrize(("make", "link"), [(ologit, "logit"), (oprobit, "probit")])
def test_agrees_with_statsmodels(data, make, link):
    result = make("y ~ x + z", data, offset=data.age / 100).fit()
    peer = OrderedModel(data.y, data[["x", "z"]], offset=data.age / 100, distr=link)
    peer = peer.fit(method="newton", disp=False)
    assert isinstance(result.model, LikelihoodModel)
    assert_allclose(result.params[:2], peer.params[:2], atol=1e-6)
    assert_allclose(result.bse[:2], peer.bse[:2], rtol=1e-4)
    assert_allclose([result.llf, result.aic, result.bic], [peer.llf, peer.aic, peer.bic])
    assert_allclose(result.predict(), peer.predict(), atol=1e-6)
    assert (result.df_model, result.df_resid) == (peer.df_model, peer.df_resid)


def test_two_levels_are_a_binary_logit(data):
    result = ordinal("y > 1 ~ x + z", data).fit(cov_type="HC0")
    peer = sm.Logit(data.y > 1, data[["x", "z"]].assign(cut=-1)).fit(disp=False, cov_type="HC0")
    assert_allclose(result.params, peer.params)
    assert_allclose(result.cov_params(), peer.cov_params())
    assert_allclose(result.conf_int(), peer.conf_int())
    assert_allclose(result.pvalues, peer.pvalues, rtol=1e-6)
    assert_allclose([result.llr, result.prsquared], [peer.llr, peer.prsquared])


def test_no_predictors(data):
    for result in (
        ordinal("y ~ 1", data).fit(),
        GeneralizedOrdinalModel(data.y).fit(method="adam"),
    ):
        assert_allclose(result.predict(data).iloc[0], np.bincount(data.y) / 500, atol=1e-6)
        assert result.llf == pytest.approx(result.llnull)


def test_the_null_model_keeps_the_offset_and_structure(data):
    options = {"offset": "z", "threshold_structure": "equidistant"}
    full, empty = (ordinal(f, data, **options).fit() for f in ("y ~ x", "y ~ 1"))
    assert full.llnull == pytest.approx(empty.llf)
    assert (full.df_model, full.df_resid) == (1, 497)
    assert np.diff(full.thresholds, 2) == pytest.approx(0)


def test_parameter_names_and_order(data):
    data["y"] = np.array(["low", "medium", "high", "high"])[data.y]
    result = ordinal(
        "y ~ z + x", data, class_order="low, medium, high", free_features="z", scale="~ w"
    ).fit()
    assert list(result.params.index) == [
        "x", "z[low|medium]", "z[medium|high]", "scale[w]", "cut[low|medium]", "cut[medium|high]",
    ]  # fmt: skip
    assert result.effective_coefficients.loc["medium|high", "z"] == result.params["z[medium|high]"]
    assert (result.effective_bse["x"] == result.bse["x"]).all()
    low, high = sorted(result.params.iloc[1:3])
    assert result.free_feature_spread.loc["z"].tolist() == [low, high, high - low]


@pytest.mark.parametrize("link", LINKS)
def test_likelihood_methods_are_consistent(data, link):
    model = ordinal("y ~ x + z", data, link=link, free_features="z", scale="~ z", freq_weights="w")
    params = np.array([0.5, -0.5, -0.6, -0.4, 0.2, -1, 0, 1])
    assert_allclose(model.score_obs(params), jacobian(model.loglikeobs, params), atol=1e-6)
    assert_allclose(model.score(params), model.score_obs(params).sum(axis=0))
    assert_allclose(model.hessian(params), jacobian(model.score, params), atol=1e-4)
    own = model.predict(params).to_numpy()[np.arange(500), data.y]
    assert model.loglike(params) == pytest.approx(data.w @ np.log(own))


@pytest.mark.parametrize(
    "free", ["z, region", ["z", "region[T.north]", "region[T.west]", "z"], "0, 1, 3", [3, "region"]]
)
def test_free_features_by_name_term_or_index(data, free):
    model = ordinal("y ~ x + z + region", data, free_features=free)
    assert model.free_features == ["region[T.north]", "region[T.west]", "z"]


def test_free_features_match_terms_loosely(data):
    formula = "y ~ C(w) + bs(z, df=3) + I(x**2):age"
    assert len(ordinal(formula, data, free_features="ALL").free_features) == 6
    assert len(ordinal(formula, data, free_features="bs(z,df=3), w").free_features) == 5
    assert ordinal(formula, data, free_features="age:I(x**2)").free_features == ["I(x ** 2):age"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"free_feature": "x"}, TypeError, "Did you mean 'free_features'"),
        ({"weights": "w"}, TypeError, "freq_weights"),
        ({"link": "logt"}, ValueError, "link must be.*Did you mean 'logit'"),
        ({"alpha": -1}, ValueError, "alpha"),
        ({"allow_crossing": "False"}, ValueError, "allow_crossing"),
        ({"free_features": "xx"}, ValueError, "free_features has 'xx'"),
        ({"free_features": 5}, ValueError, "free_features has the index 5"),
        ({"free_features": [True]}, ValueError, "free_features"),
        ({"scale": "y ~ x"}, ValueError, "scale"),
        ({"offset": [1, 2]}, ValueError, "offset needs one value for each"),
        ({"freq_weights": "x"}, ValueError, "freq_weights.*negative"),
        ({"missing": "none"}, ValueError, "missing"),
    ],
)
def test_bad_options_are_named(data, options, error, message):
    with pytest.raises(error, match=message):
        ordinal("y ~ x", data, **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_iter": 3}, TypeError, "Did you mean 'maxiter'"),
        ({"method": "newton", "learning_rate": 0.1}, ValueError, "learning_rate"),
        ({"learning_rate": 0}, ValueError, "learning_rate"),
        ({"tol": -1}, ValueError, "tol"),
        ({"start_params": [0, 1]}, ValueError, "start_params must be 4"),
        ({"start_params": [0, 1, 0, 2]}, ValueError, "start_params has cut points out of order"),
        ({"cov_type": "HC3"}, ValueError, "cov_type"),
        ({"cov_type": "cluster"}, ValueError, "groups"),
        ({"cov_kwds": {"groups": "firm"}}, TypeError, "cluster"),
    ],
)
def test_bad_fit_options_are_named(data, options, error, message):
    with pytest.raises(error, match=message):
        ordinal("y ~ x", data).fit(**options)


def test_option_values_ignore_case_and_unused_ones_warn(data):
    assert (
        ordinal("y ~ x", data, loss="AllThreshold", margin="Squared Hinge").margin
        == "squared_hinge"
    )
    with pytest.warns(SpecificationWarning, match="margin"):
        ordinal("y ~ x", data, margin="hinge")
    with pytest.warns(SpecificationWarning, match="link"):
        oprobit("y ~ x", data, loss="all_threshold")


def test_a_threshold_loss_gives_labels_and_no_likelihood(data):
    result = ordinal("y ~ x + z", data, loss="all_threshold", margin="hinge").fit()
    scores = data[["x", "z"]] @ result.params[["x", "z"]]
    assert result.predict().tolist() == np.searchsorted(result.thresholds, scores).tolist()
    for name in ("llf", "aic", "llr_pvalue"):
        with pytest.raises(NotAvailableError, match="likelihood"):
            getattr(result, name)
    with pytest.raises(NotAvailableError, match="probabilities"):
        result.predict(which="prob")
    with pytest.raises(NotAvailableError, match="bootstrap"):
        _ = result.bse


def test_predictions_use_the_callers_labels_and_index(data):
    data = data.assign(y=np.array(WORDS)[data.y]).set_axis(np.arange(500)[::-1] // 2)
    result = ordinal("y ~ x", data, class_order=WORDS).fit()
    probabilities = result.predict(data)
    assert list(probabilities.columns) == WORDS and probabilities.index.equals(data.index)
    assert result.predict(which="label").tolist() == probabilities.idxmax(axis=1).tolist()
    cumulative = result.predict(which="cumprob")
    assert_allclose(cumulative, probabilities.cumsum(axis=1))
    assert result.predict(which="median").tolist() == (cumulative >= 0.5).idxmax(axis=1).tolist()
    assert_allclose(result.predict(which="linpred"), data.x * result.params["x"])
    assert_allclose(result.predict_distribution().probabilities, probabilities)


def test_arrays_in_arrays_out(data):
    x, s = data[["x", "z"]].to_numpy(), data[["w"]].to_numpy()
    result = GeneralizedOrdinalModel(data.y.to_numpy(), x, exog_scale=s, offset=x[:, 1]).fit()
    twin = ordinal("y ~ x + z", data, scale="~ w", offset="z").fit()
    assert isinstance(result.params, np.ndarray)
    assert_allclose(result.predict(x, offset=x[:, 1], exog_scale=s), twin.predict(data))
    with pytest.raises(ValueError, match="exog_scale"):
        result.predict(x)
    with pytest.raises(ValueError, match="offset"):
        result.predict(x, exog_scale=s)


@given(
    st.sampled_from(LOSSES),
    st.integers(-8, 8),
    st.sampled_from([0, 2e3, 1e6]),
    st.integers(0, 99),
    st.sampled_from([None, "z"]),
)
def test_invariance_to_units_row_order_and_labels(options, power, origin, seed, free):
    frame = survey()
    plain = ordinal("y ~ x + z", frame, free_features=free, **options).fit()
    changed = frame.assign(z=(frame.z + origin) * 10.0**power, y=np.array(WORDS)[frame.y])
    changed = changed.sample(frac=1, random_state=seed)
    other = ordinal("y ~ x + z", changed, free_features=free, class_order=WORDS, **options).fit()
    assert other.objective == pytest.approx(plain.objective, rel=1e-9)
    assert_allclose(other.effective_bse * [1, 10.0**power], plain.effective_bse, rtol=1e-6)
    assert_allclose(other.tvalues[:2], plain.tvalues[:2], rtol=1e-6)


def test_reversing_the_levels_mirrors_the_fit(data):
    up = ordinal("y ~ x + z", data, link="cloglog").fit()
    down = ordinal("y ~ x + z", data, link="loglog", class_order=[3, 2, 1, 0]).fit()
    assert_allclose(down.params[:2], -up.params[:2])
    assert_allclose(down.thresholds, -up.thresholds[::-1])


@pytest.mark.parametrize("options", [{}, {"loss": "all_threshold"}, {"scale": "~ x"}])
@pytest.mark.parametrize("cov_type", [None, "HC1", "cluster", "survey"])
def test_frequency_weights_are_repeated_rows(data, options, cov_type):
    keywords = {"cluster": {"groups": "firm"}, "survey": {"strata": "region"}}.get(cov_type)
    options = {**options, "free_features": "z"}
    weighted = ordinal("y ~ x + z", data, freq_weights="w", **options)
    repeated = ordinal("y ~ x + z", data.loc[data.index.repeat(data.w)], **options)
    weighted, repeated = (m.fit(cov_type=cov_type, cov_kwds=keywords) for m in (weighted, repeated))
    assert weighted.nobs == repeated.nobs
    assert_allclose(weighted.cov_params(), repeated.cov_params(), atol=1e-9)
    pd.testing.assert_frame_equal(weighted.brant_test().table, repeated.brant_test().table)
    if "loss" not in options:
        pd.testing.assert_series_equal(weighted.fit_statistics(), repeated.fit_statistics())
        assert_allclose(weighted.get_margeff().margeff_se, repeated.get_margeff().margeff_se, 1e-6)
