"""Classification tables, Somers' D and simulated outcomes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from ordstat import GeneralizedOrdinalModel, MixedOrdinalModel, NeuralOrdinalModel, pool
from ordstat.exceptions import NotAvailableError, SeparationWarning, SizeError
from ordstat.families import FAMILIES, Likelihood
from ordstat.formula.api import ordinal
from ordstat.inference.concordance import somers_d
from tests.mixed.panels import panel

LIKELIHOODS = [name for name, family in FAMILIES.items() if issubclass(family, Likelihood)]
WORDS = ["none", "some", "much", "all"]


def by_pairs(scores, levels, weights):
    scores, levels, weights = (np.asarray(each, float) for each in (scores, levels, weights))
    signs = np.sign(levels[:, None] - levels) * np.outer(weights, weights)
    return np.sum(signs * np.sign(scores[:, None] - scores)) / np.abs(signs).sum()


@given(st.integers(0, 10**6), st.integers(2, 70), st.integers(1, 200))
def test_somers_d_is_that_of_counting_every_pair(seed, n_levels, n_scores):
    random = np.random.default_rng(seed)
    levels, scores = random.integers(n_levels, size=60), random.integers(n_scores, size=60) / 7
    weights = random.lognormal(size=60)
    assert somers_d(scores, levels, weights) == pytest.approx(by_pairs(scores, levels, weights))


@pytest.mark.parametrize("options", [{}, {"scale": "~ z"}, {"free_features": "z"}])
@pytest.mark.parametrize("loss", LIKELIHOODS)
def test_somers_d_ranks_rows_by_their_expected_level(data, loss, options):
    data["x"] = data.x.round()
    result = ordinal("y ~ x + z", data, loss=loss, freq_weights="w", **options).fit()
    expected = by_pairs((result.predict() @ np.arange(4)).round(9), data.y, data.w)
    assert result.fit_statistics()["somers_d"] == pytest.approx(expected)


def test_rows_with_an_infinite_slope_are_ranked_and_drawn_at_their_end(data):
    data["g"] = np.where((data.y == 3) & (data.index % 3 == 0), "top", "other")
    with pytest.warns(SeparationWarning):
        result = ordinal("y ~ x + g", data).fit()
    expected = by_pairs(result.predict() @ np.arange(4), data.y, np.ones(len(data)))
    assert result.fit_statistics()["somers_d"] == pytest.approx(expected)
    assert (result.simulate(n=5, random_state=0)[data.g == "top"] == 3).all(axis=None)


MODELS = {
    **{
        loss: lambda d, loss=loss: ordinal("y ~ x + arm", d, loss=loss).fit()
        for loss in LIKELIHOODS
    },
    "freed": lambda d: ordinal("y ~ x + arm", d, free_features="arm", scale="~ z").fit(),
    "mixed": lambda d: ordinal("y ~ x + (1 | id)", d).fit(),
    "network": lambda d: NeuralOrdinalModel.from_formula("y ~ x", d, hidden=()).fit(random_state=0),
}


@pytest.mark.parametrize("model", MODELS)
def test_draws_follow_the_predictions_and_new_rows_are_classified(model):
    data = panel()
    data["y"] = pd.Categorical.from_codes(data.y, WORDS, ordered=True)
    result, new = MODELS[model](data[:300]), data[300:].copy()
    new.loc[300, "x"] = np.nan
    draws = result.simulate(new, 1000, random_state=0)
    assert draws.loc[300].isna().all()
    shares = np.column_stack([(draws.to_numpy() == word).mean(axis=1) for word in WORDS])
    assert_allclose(shares[1:], result.predict(new)[1:], atol=0.06)
    one = result.simulate(new, random_state=1)
    assert (one.name, one.dtype) == ("y", data.y.dtype)
    assert one.equals(result.simulate(new, random_state=np.random.default_rng(1)))

    expected = pd.crosstab(new.y[1:], result.predict(new, "label")[1:], dropna=False)
    assert_allclose(result.classification_table(exog=new), expected)
    assert_allclose(result.classification_table(new.y.str.upper()[::-1], new), expected)


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_draws_invert_the_cumulative_probabilities(data, link):
    result = ordinal("y ~ x", data, scale="~ z", link=link).fit()
    uniforms = np.random.default_rng(5).random((500, 1))
    expected = (result.predict(which="cumprob") <= uniforms).sum(axis=1)
    assert result.simulate(random_state=5).tolist() == expected.tolist()


def test_a_pooled_fit_draws_from_each_of_its_fits(data):
    fits = [ordinal("y ~ x", data.assign(x=sign * data.x)).fit() for sign in (1, -1)]
    pooled, new = pool(fits), pd.DataFrame({"x": np.full(400, 2.0)}, index=[7] * 400)
    means = pooled.simulate(new, 12, random_state=0).mean().to_numpy()
    own = np.array([fit.predict(new).iloc[0] @ np.arange(4) for fit in fits])
    assert set(np.abs(means[:, None] - own).argmin(axis=1)) == {0, 1}
    assert np.abs(means[:, None] - own).min(axis=1).max() < 0.2
    assert_allclose(pooled.classification_table().sum(axis=1), np.bincount(data.y))


def test_new_rows_are_classified_by_the_models_weights(data):
    result = ordinal("y ~ x + z", data, freq_weights="w", loss="all_threshold").fit()
    assert_allclose(result.classification_table("y", data), result.classification_table())
    assert result.classification_table(exog=data, weights=data.w / data.w).sum().sum() == len(data)
    with pytest.raises(ValueError, match="pass exog too"):
        result.classification_table(data.y)
    with pytest.raises(ValueError, match="pass endog too"):
        result.classification_table(exog=data[["x", "z"]])
    with pytest.raises(NotAvailableError, match="needs a likelihood"):
        result.simulate()


def test_arrays_give_arrays_and_an_offset_moves_the_draws(data):
    result = GeneralizedOrdinalModel(data.y.to_numpy(), data[["x"]].to_numpy()).fit()
    assert result.simulate().shape == (500,)
    assert (result.simulate(np.zeros((3, 1)), 2, offset=[-50, 50, 50]).T == [0, 3, 3]).all()
    with pytest.raises(TypeError, match="Did you mean 'offset'"):
        result.simulate(ofset=1)
    with pytest.raises(SizeError, match="several times"):
        result.simulate(n=10**7)


def test_rows_of_one_group_share_its_new_effects():
    data = panel(sd=2, slope_sd=1)
    result = ordinal("y ~ x + (1 + x | id)", data, quadrature=1).fit()
    result.remove_data()
    new = pd.DataFrame({"x": [1.0, -1, -1, -1, -1], "id": ["a", "a", "b", None, None]})
    is_low = result.simulate(new, 3000, random_state=0).to_numpy() <= 1
    effects = np.random.default_rng(0).multivariate_normal([0, 0], result.cov_re["id"], 10**5)
    x = np.array([1, -1])
    t = result.params["cut[1|2]"] - result.params["x"] * x - effects @ np.array([[1, 1], x])
    expected = np.zeros((5, 5))
    expected[0, 1] = np.cov(special.expit(t).T)[0, 1]
    assert expected[0, 1] > 0.05
    assert_allclose(np.triu(np.cov(is_low), 1), expected, atol=0.015)
    with pytest.raises(ValueError, match="needs each row's 'id'"):
        result.simulate(new[["x"]])


def test_groups_can_be_given_apart_and_nested():
    data = panel(sd=2)
    arrays = MixedOrdinalModel(data.y.to_numpy(), data[["x"]].to_numpy(), data.id.to_numpy()).fit()
    draws = arrays.simulate(np.zeros((3, 1)), 500, 0, groups=[999, 999, 1000])
    assert np.corrcoef(draws)[0, 1] > 0.3 > 0.15 > abs(np.corrcoef(draws)[0, 2])
    nested = ordinal("y ~ x + (1 | site/id)", data).fit()
    assert nested.simulate(data, 2, 0).shape == nested.simulate(n=2).shape == (360, 2)
