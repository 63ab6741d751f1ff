"""Errors and tests where an inequality binds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat.formula.api import ordinal
from tests.simulated import crossing


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_an_empty_cell_leaves_each_cut_its_own_two_by_two_table(cov_type):
    counts = np.array([[9, 11, 7, 4, 12], [3, 8, 0, 15, 20]])
    cells = pd.DataFrame({"arm": np.repeat([0, 1], 5), "y": [*range(5)] * 2, "n": counts.ravel()})
    options = {"freq_weights": "n", "free_features": "arm", "allow_crossing": False}
    result = ordinal("y ~ arm", cells, **options).fit(cov_type=cov_type)
    below = counts.cumsum(axis=1)[:, :-1]
    variances = 1 / below + 1 / (counts.sum(axis=1, keepdims=True) - below)
    assert_allclose(result.bse[:4], np.sqrt(variances.sum(axis=0)), rtol=1e-5)
    table = result.get_prediction(pd.DataFrame({"arm": [1]})).summary_frame().loc[0]
    assert table.loc[2, "se":"ci_upper"].isna().all()
    assert (table.ci_upper > table.ci_lower).drop(2).all()
    assert result.average_prediction({"arm": 1}).se.isna().iloc[0].tolist() == [0, 0, 1, 0, 0]


def test_tied_steps_give_the_errors_of_merged_levels(data):
    data["grade"] = np.where(data.y > 1, data.firm % 3 + 1, data.firm % 4)
    data["grade"] = data.grade.replace({1: 2, 2: 1})
    result = ordinal("y ~ x + mo(grade)", data).fit()
    steps = result.params.filter(like="mo(")
    assert 0 < (steps == 0).sum() < 3
    merged = data.assign(grade=np.append(0, np.cumsum(steps != 0))[data.grade])
    expected = ordinal("y ~ x + C(grade)", merged).fit()
    assert result.bse["x"] == pytest.approx(expected.bse["x"])
    # The ties are chance, so the total is as uncertain as with a dummy for each level.
    unmerged = ordinal("y ~ x + C(grade)", data).fit().bse["C(grade)[T.3]"]
    assert result.monotone_effects.std_error.item() == pytest.approx(unmerged, rel=0.02)
    assert result.conf_int().loc[steps.index].isna().all(axis=1).equals(steps == 0)


def test_one_extreme_row_does_not_make_a_difference_in_slopes_certain():
    model = ordinal("y ~ x + z", crossing(), free_features="z", allow_crossing=False)
    result = model.fit()
    contrast = np.diff(np.eye(7)[1:4], axis=0)
    unconstrained = contrast @ np.linalg.inv(-model.hessian(result.params)) @ contrast.T
    difference = contrast @ result.params
    expected = difference @ np.linalg.solve(unconstrained, difference)
    assert result.free_feature_test().statistic == pytest.approx(expected)
    assert result.wald_test(contrast).statistic == pytest.approx(expected)
    one = difference[0] ** 2 / unconstrained[0, 0]
    assert result.wald_test(contrast[:1]).statistic == pytest.approx(one)
    assert_allclose(result.t_test(contrast).sd, np.sqrt(unconstrained.diagonal()))
    assert result.t_test("z[0|1]").sd.item() == pytest.approx(result.bse["z[0|1]"])


def test_a_probability_that_rounds_to_one_keeps_an_interval(data):
    table = ordinal("y ~ x", data).fit().get_prediction({"x": [60.0, -60.0]}).summary_frame()
    assert (table.predicted == 1).sum() == 2
    assert (table.se > 0).all() and (table.ci_upper > table.ci_lower).all()
