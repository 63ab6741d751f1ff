"""The penalty's options, and what a fit that selects reports and refuses."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ordstat
from ordstat import GeneralizedOrdinalModel as Model
from ordstat.exceptions import (
    CollinearityWarning,
    ConvergenceWarning,
    NotAvailableError,
    NotEstimableWarning,
    SeparationError,
    SeparationWarning,
)
from ordstat.formula.api import ordinal
from tests.simulated import survey

FORMULA = "y ~ x + z + age + region + firm"


@pytest.fixture(scope="module")
def lasso():
    options = {"alpha": 22, "l1_ratio": 1, "standardize": True, "free_features": "x, z"}
    return ordinal(FORMULA, survey(), **options).fit()


def test_weights_by_term_column_or_position(data):
    def fit(weights):
        return ordinal(FORMULA, data, alpha=9, l1_ratio=0.5, penalty_weights=weights).fit().params

    expected = fit([0, 3, 1, 2, 1, 1])
    assert_allclose(fit({"region[T.west]": 3, "region": 0, " z ": 2}), expected)
    assert_allclose(fit({0: 0, 1: 3, 3: 2}), expected)


def test_alpha_is_one_once_the_penalty_is_shaped(data):
    shaped = [{"l1_ratio": 1}, {"penalty_weights": {"x": 0}}, {"standardize": True}]
    assert [ordinal(FORMULA, data, **options).alpha for options in [{}, *shaped]] == [0, 1, 1, 1]


@pytest.mark.parametrize("options", [{"alpha": 0}, {"penalty_weights": np.zeros(6)}])
def test_a_lasso_that_charges_nothing_is_maximum_likelihood(data, options):
    result = ordinal(FORMULA, data, l1_ratio=1, **options).fit()
    assert_allclose(result.bse, ordinal(FORMULA, data).fit().bse)


@pytest.mark.parametrize("options", [{}, {"loss": "all_threshold", "margin": "hinge"}])
def test_a_ridge_weight_is_a_change_of_unit(data, options):
    weighted = ordinal("y ~ x + z", data, alpha=20, penalty_weights={"z": 4}, **options).fit()
    rescaled = ordinal("y ~ x + I(z / 2)", data, alpha=20, **options).fit()
    assert_allclose(weighted.params[:2] * [1, 2], rescaled.params[:2], atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_spared_term_can_be_separated(data, l1_ratio):
    data["top"] = (data.y == 3) * data.z.clip(0.5, None) * (data.z > 0.5)
    options = {"alpha": 1, "l1_ratio": l1_ratio}
    assert ordinal("y ~ x + top", data, penalty_weights={"x": 0}, **options).fit().converged
    model = ordinal("y ~ x + top", data, penalty_weights={"top": 0}, **options)
    for run in (model.fit, model.regularization_path):
        with pytest.raises(SeparationError, match=r"'top.*penalty_weights spares"):
            run()


def wards(n_wards):
    rng, rows = np.random.default_rng(0), np.arange(24 * n_wards)
    frame = pd.DataFrame({"x": rng.normal(size=len(rows)), "ward": rows % n_wards})
    frame["y"] = np.digitize(frame.x + rng.logistic(size=len(rows)), [-1, 0, 1])
    return frame.assign(fold=rows // n_wards % 2)


@pytest.mark.filterwarnings("ignore::ordstat.exceptions.RegularizationWarning")
@pytest.mark.parametrize(("n_wards", "ward", "l1_ratio"), [(8, 0, 0), (8, 3, 1), (100, 0, 1)])
def test_a_spared_category_at_an_end_leaves_the_fit_of_the_other_rows(n_wards, ward, l1_ratio):
    frame = wards(n_wards)
    frame.loc[frame.ward == ward, "y"] = 3
    options = {"alpha": 5, "l1_ratio": l1_ratio, "penalty_weights": {"C(ward)": 0}}
    models = [ordinal("y ~ x + C(ward)", f, **options) for f in (frame, frame[frame.ward != ward])]
    with pytest.warns(SeparationWarning, match=f"= {ward}: all its 24 rows"):
        result = models[0].fit()
    expected = models[1].fit().params
    assert_allclose(result.params[expected.index], expected, atol=1e-7)
    assert result.params[f"C(ward)[T.{ward}]"] == np.inf
    assert len(result.selected_features) == n_wards
    assert "top level" in " ".join(str(result.summary()).split())

    path, other = (
        each.regularization_path([5, 1], cv="fold", standardize=False) for each in models
    )
    assert_allclose(path.cv_loss, other.cv_loss, atol=1e-6)
    assert_allclose(path.params.loc[5], result.params, atol=1e-6)
    with pytest.warns(SeparationWarning):
        assert_allclose(path.fit(5).params, result.params, atol=1e-7)


@pytest.mark.parametrize("n_wards", [20, 100])
@pytest.mark.parametrize("weights", [None, {"C(ward)": 0}])
def test_a_slight_penalty_keeps_the_errors_of_a_dummy_for_each_cluster(n_wards, weights):
    def errors(**options):
        model = ordinal("y ~ x + C(ward)", wards(n_wards), **options)
        return model.fit(cov_type="cluster", cov_kwds={"groups": "ward"}).bse

    assert_allclose(errors(alpha=1e-4, penalty_weights=weights), errors(), rtol=0.01)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_spared_term_can_be_collinear(data, l1_ratio):
    data = data.assign(months=12 * data.age + 6, twin=data.x)
    options, spared = {"alpha": 3, "l1_ratio": l1_ratio}, {"age": 0}
    with pytest.warns(CollinearityWarning, match="Omitted 'months':"):
        model = ordinal(
            "y ~ x + age + twin + months", data, penalty_weights=spared | {"months": 0}, **options
        )
    result = model.fit()
    expected = ordinal("y ~ x + age + twin", data, penalty_weights=spared, **options).fit()
    assert_allclose(result.predict(data), expected.predict(data), atol=1e-8)
    with pytest.warns(NotEstimableWarning):
        assert result.predict(data[:1].assign(months=0)).isna().all(axis=None)


def test_what_was_selected(lasso):
    slopes = lasso.effective_coefficients
    assert lasso.selected_features == slopes.columns[slopes.any()].tolist()
    assert "x" in lasso.selected_features and "firm" not in lasso.selected_features
    assert lasso.selected_free_features == []
    assert lasso.df_model == len(lasso.selected_features)
    assert_allclose(lasso.aic, -2 * lasso.llf + 2 * (lasso.df_model + 3))


def test_reports_have_estimates_but_no_tests(lasso):
    effects = lasso.get_margeff()
    for table in (lasso.summary_frame(), effects.summary_frame(), lasso.odds_ratios()):
        assert table[["std_error", "pvalue", "ci_lower"]].isna().all(axis=None)
    assert np.isfinite(effects.margeff).all(axis=None)
    assert not effects.margeff.loc["firm"].any()
    for report in (lasso.summary(), effects.summary(), ordstat.summary_col([lasso])):
        text = str(report)
        assert "An L1 penalty selects" in text
        assert not any(word in text for word in ("P>|", "p-value", "std err", "[0.025", "**"))
    assert "firm" not in str(lasso.summary())


@pytest.mark.parametrize(
    "request_",
    [
        lambda fit: fit.bse,
        lambda fit: fit.conf_int(),
        lambda fit: fit.conf_int(method="profile"),
        lambda fit: fit.t_test("age"),
        lambda fit: fit.wald_test("age"),
        lambda fit: fit.llr_pvalue,
        lambda fit: fit.brant_test(),
        lambda fit: fit.parallel_test(),
        lambda fit: fit.free_feature_test(),
        lambda fit: fit.model.autofit(),
        lambda fit: fit.model.fit(cov_type="bootstrap"),
    ],
)
def test_inference_is_refused(lasso, request_):
    with pytest.raises(NotAvailableError, match="L1 penalty selects"):
        request_(lasso)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1.5}, "l1_ratio must be from 0"),
        ({"l1_ratio": "1"}, "l1_ratio must be a non-negative"),
        ({"penalty_weights": {"regoin": 0}}, "penalty_weights has 'regoin'.*Did you mean 'region'"),
        ({"penalty_weights": {"x": -1}}, "non-negative"),
        ({"penalty_weights": [1, 1]}, "each of the 6 columns"),
        ({"penalty_weights": [1] * 5 + [np.nan]}, "finite"),
        ({"loss": "all_threshold", "margin": "hinge"}, "smooth loss"),
        ({"free_features": "x", "threshold_structure": "symmetric"}, "symmetric cut points"),
        ({"free_features": {"x": "linear"}}, "patterns"),
        ({"constraints": "x = z"}, "constraints"),
        ({"bias_reduction": True}, "bias_reduction"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        ordinal(FORMULA, data, **{"l1_ratio": 1, **options})


def test_other_models_and_solvers_refuse(data, lasso):
    with pytest.raises(NotAvailableError, match="l1_ratio"):
        ordinal("y ~ x + (1 | firm)", data, l1_ratio=1)
    with pytest.raises(ValueError, match="exact zeros"):
        lasso.model.fit(method="adam")
    with pytest.warns(ConvergenceWarning):
        assert not lasso.model.fit(maxiter=1).converged


def test_saved_fits_keep_their_penalty(data, tmp_path):
    options = {"alpha": 22, "l1_ratio": 0.8, "standardize": True, "penalty_weights": {"z": 0}}
    result = ordinal(FORMULA, data, **options).fit()
    result.save(tmp_path / "fit")
    for copy in (ordstat.load(tmp_path / "fit"), pickle.loads(pickle.dumps(result))):
        assert_allclose(copy.model.fit().params, result.params, atol=1e-10)
        copy.remove_data()
        assert str(copy.summary()) == str(result.summary())


def test_dask_gives_the_same_fit(data, lasso):
    options = {"alpha": 22, "l1_ratio": 1, "standardize": True, "free_features": "x, z"}
    model = ordinal(FORMULA, dd.from_pandas(data, 2), **options)
    params = model.fit().params
    assert_allclose(params, lasso.params, atol=1e-8)
    assert_array_equal(params == 0, lasso.params == 0)
    with pytest.raises(NotAvailableError, match="Cross-validation needs the training data"):
        model.regularization_path(cv=3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_constant_columns_get_no_slope(data, l1_ratio):
    x = np.column_stack([data.x, np.full(500, 0.1), np.zeros(500)])
    result = Model(data.y.to_numpy(), x, l1_ratio=l1_ratio, standardize=True).fit()
    assert_allclose(result.params[1:3], 0, atol=1e-12)


def test_a_scale_term_can_still_run_off(data):
    data["calm"] = (data.y == 1) & (data.z > 0.6)
    with pytest.raises(SeparationError, match="scale term"):
        ordinal("y ~ x + age", data, scale="~ calm", alpha=300, l1_ratio=1).fit()
