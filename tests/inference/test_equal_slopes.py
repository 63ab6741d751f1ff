"""Which test of equal slopes is chosen, and how each follows weights and clusters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ordstat.formula.api import ordinal
from tests.inference import by_hand
from tests.simulated import survey

FEW_ROWS = "some cells of level by column have few rows"
CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}


def with_rarest_level(count):
    """With two columns and the cut, 15 rows at the rarest level are five a cell."""
    frame = survey()
    return frame.drop(frame.index[frame.y == 0][count:])


def assert_choice(result, parallel_reason, brant_reason):
    """A reason stands for the score test, and None for the likelihood ratio or the Wald form."""
    for test, other, reason in [
        (result.parallel_test, "lr", parallel_reason),
        (result.brant_test, "wald", brant_reason),
    ]:
        default = test()
        pd.testing.assert_frame_equal(default.table, test("score" if reason else other).table)
        text = " ".join(default.summary().as_text().split())
        assert (f"since {reason}" in text) if reason else ("since" not in text)


@pytest.mark.parametrize("unit", [None, 1e-3, 1e3])
@pytest.mark.parametrize(("count", "reason"), [(14, FEW_ROWS), (16, None)])
def test_the_score_tests_are_chosen_below_five_rows_a_cell(count, reason, unit):
    frame = with_rarest_level(count)
    weights = {} if unit is None else {"sampling_weights": np.full(len(frame), unit)}
    assert_choice(ordinal("y ~ x + z", frame, **weights).fit(), reason, reason)


def test_frequency_weights_fill_cells_and_a_rare_category_empties_them(data):
    frame = with_rarest_level(14).assign(w=2)
    assert_choice(ordinal("y ~ x + z", frame, freq_weights="w").fit(), None, None)
    # Four rows at each level, so the binary fits exist, but the rarest level expects under five.
    for is_base in (False, True):
        data["d"] = (data.groupby("y").cumcount() < 4) != is_base
        assert_choice(ordinal("y ~ x + d", data).fit(), FEW_ROWS, FEW_ROWS)


@pytest.mark.parametrize(
    ("n_clusters", "parallel_reason", "brant_reason"),
    [
        (12, "there are few clusters for so many restrictions", "there are few clusters"),
        (13, None, "there are few clusters"),
        (50, None, "there are few clusters"),
        (51, None, None),
    ],
)
def test_the_score_tests_are_chosen_with_few_clusters(
    data, n_clusters, parallel_reason, brant_reason
):
    result = ordinal("y ~ x + z", data.assign(firm=data.index % n_clusters)).fit(**CLUSTER)
    assert_choice(result, parallel_reason, brant_reason)


def test_a_penalty_and_a_scale_take_the_score_tests(data):
    penalised = ordinal("y ~ x + z", data, alpha=1).fit()
    assert penalised.parallel_test().title == "Score test of equal slopes"
    scaled = ordinal("y ~ x + z", data, scale="~ age").fit()
    assert "hardly tell a scale" in scaled.brant_test().notes[0]
    assert scaled.brant_test().statistic == pytest.approx(scaled.parallel_test("score").statistic)


@pytest.mark.parametrize(
    ("fitting", "groups"), [(CLUSTER, "firm"), ({"cov_type": "jackknife"}, "firm"), ({}, None)]
)
def test_the_score_test_against_its_definition(data, fitting, groups):
    fitting = CLUSTER | fitting if groups else fitting
    test = ordinal("y ~ x + z", data, free_features="z").fit(**fitting).parallel_test("score")
    for found, columns, freed in [
        (test, ["x", "z"], []),
        (test.freed, ["z"], []),
        (test.shared, ["x"], ["z"]),
    ]:
        expected = by_hand.score_test(data.y, data[["x", "z"]], columns, freed, data.get(groups))
        assert (found.statistic, found.df) == pytest.approx(expected)
        assert found.pvalue == pytest.approx(by_hand.pvalue(*expected, groups and 30))


def test_hc1_counts_the_parameters_of_each_model_that_is_fitted(data):
    hc0, hc1 = (ordinal("y ~ x + z", data).fit(cov_type=name) for name in ("HC0", "HC1"))
    ratio = hc1.parallel_test("score").statistic / hc0.parallel_test("score").statistic
    assert ratio == pytest.approx((500 - 5) / 500)
    ratio = hc1.brant_test("wald").statistic / hc0.brant_test("wald").statistic
    assert ratio == pytest.approx((500 - 3) / 500)


def test_brants_score_form_reports_one_scoring_step(data):
    result = ordinal("y ~ x + z", data).fit()
    x = np.column_stack([np.ones(500), data.x, data.z])
    fits = result.brant_test("score").binary_fits.to_numpy()
    for k, cut in enumerate(result.thresholds):
        start = np.append(-cut, result.params[:2])
        p = stats.logistic.cdf(x @ start)
        step = np.linalg.solve(x.T * (p * (1 - p)) @ x, x.T @ ((data.y > k) - p))
        assert_allclose(fits[k], start + step)
