"""The solvers' settings, and what they report."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel
from ordstat.exceptions import ConvergenceWarning, TiedCutsWarning
from ordstat.formula.api import ordinal
from ordstat.solvers.adam_update import AdamMoments

FORMULA = "PID ~ selfLR + age + educ + income + logpopul"


def test_adam_steps_are_bias_corrected():
    moments = AdamMoments(np.zeros(1))
    assert moments.step(np.array([4.0]), 0.1) == pytest.approx(-0.1)
    mean = (0.9 * 0.1 * 4 + 0.1 * 2) / (1 - 0.9**2)
    square = (0.999 * 0.001 * 16 + 0.001 * 4) / (1 - 0.999**2)
    assert moments.step(np.array([2.0]), 0.1) == pytest.approx(-0.1 * mean / square**0.5)


def test_the_headline_example(anes):
    result = ordinal(FORMULA, anes, free_features=["selfLR"]).fit(method="adam")
    assert result.converged
    assert result.llf == pytest.approx(-1469.585, abs=5e-4)
    assert result.objective == pytest.approx(result.mle_retvals["history"].min())


@pytest.mark.parametrize("loss", ["all_threshold", "immediate_threshold"])
@pytest.mark.parametrize("margin", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize("free", [None, "all"])
@pytest.mark.filterwarnings("ignore::ordstat.exceptions.CrossingWarning")
@pytest.mark.filterwarnings("ignore::ordstat.exceptions.TiedCutsWarning")
def test_adam_reaches_every_threshold_optimum(anes, loss, margin, free):
    model = ordinal(
        "PID ~ selfLR + popul + age", anes, loss=loss, margin=margin, free_features=free
    )
    exact, adam = model.fit(), model.fit(method="adam")
    assert exact.converged and adam.converged
    if margin == "hinge":
        assert adam.objective == pytest.approx(exact.objective, rel=1e-4)
    else:
        assert (np.abs(adam.params - exact.params) < 0.01 * exact.bse).all()


def test_adam_at_its_cap_is_usable_and_says_so(anes):
    with pytest.warns(ConvergenceWarning, match="maxiter"):
        result = ordinal(FORMULA, anes).fit(method="adam", maxiter=3)
    assert not result.converged
    assert len(result.mle_retvals["history"]) == 3
    assert_allclose(result.predict().sum(axis=1), 1)


def test_zero_tolerance_runs_every_step_and_a_rate_selects_adam(anes):
    result = ordinal(FORMULA, anes).fit(learning_rate=0.05, tol=0, maxiter=333)
    assert result.mle_settings["optimizer"] == "adam"
    assert result.mle_retvals["iterations"] == 333
    assert result.converged


def test_a_loose_tolerance_is_not_taken_for_convergence(anes):
    exact, loose = (ordinal(FORMULA, anes).fit(**k) for k in ({}, {"method": "adam", "tol": 0.1}))
    assert (np.abs(loose.params - exact.params) < 0.01 * exact.bse).all()


@pytest.mark.parametrize("method", ["bfgs", "L-BFGS", "cg", "ncg", "nm", "powell", "minimize"])
def test_statsmodels_optimizers_need_no_scaling(data, method):
    model = ordinal("y ~ I(1e6 * x) + I(age + 2000)", data)
    exact, other = model.fit(), model.fit(method=method)
    assert other.converged
    assert (np.abs(other.params - exact.params) < 0.01 * exact.bse).all()


def test_a_start_at_the_optimum_stays_there(data):
    model = ordinal("y ~ x + z", data, free_features="z")
    first = model.fit()
    again = model.fit(first.params[::-1])
    assert again.mle_retvals["iterations"] == 1
    assert_allclose(again.params, first.params)


def test_hinge_cuts_sit_in_the_middle_of_a_flat_stretch():
    # With the slope penalised to zero, each cut is flat wherever the two sides balance.
    offset = np.array([-5.0, -4, 3, 6, 20, 30])
    model = GeneralizedOrdinalModel(
        [0, 0, 1, 1, 2, 2], offset=offset, loss="immediate_threshold", margin="hinge"
    )
    assert_allclose(model.fit().thresholds, [(-4 + 3) / 2, (6 + 20) / 2])


def test_tied_cuts_warn_of_the_level_that_is_lost(anes):
    with pytest.warns(TiedCutsWarning, match="3"):
        result = ordinal(FORMULA, anes, loss="immediate_threshold").fit()
    assert (np.diff(result.thresholds) > -1e-9).all()
    assert 3 not in set(result.predict())


def test_progress_is_shown_on_request(data, capsys):
    ordinal("y ~ x", data).fit()
    assert capsys.readouterr() == ("", "")
    ordinal("y ~ x", data).fit(disp=True, cov_type="bootstrap", cov_kwds={"n_boot": 3})
    shown = capsys.readouterr().err
    assert "objective=" in shown and "bootstrap" in shown
