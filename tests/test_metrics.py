import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from ordstat import OrdinalDistribution, metrics
from ordstat.exceptions import DataWarning

ORDER = ["low", "medium", "high"]
TRUE = ["low", "low", "low", "medium", "high"]
PREDICTED = ["low", "medium", "high", "medium", "high"]
LABEL_METRICS = [getattr(metrics, n) for n in metrics.__all__ if not n.endswith(("score", "loss"))]
quick = settings(derandomize=True, max_examples=25, deadline=None, database=None)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (metrics.mean_absolute_rank_error, 3 / 5),
        (metrics.macro_mean_absolute_rank_error, 1 / 3),
        (metrics.accuracy_within, 4 / 5),
        # 4 concordant pairs and 1 discordant; 7 and 8 of the 10 pairs are untied.
        (metrics.kendall_tau, 3 / np.sqrt(7 * 8)),
        (metrics.spearman, np.corrcoef([2, 2, 2, 4, 5], [1, 2.5, 4.5, 2.5, 4.5])[0, 1]),
    ],
)
def test_worked_values(metric, expected):
    assert metric(TRUE, PREDICTED, class_order=ORDER) == pytest.approx(expected)
    assert metric(pd.Categorical(TRUE, ORDER, ordered=True), PREDICTED) == pytest.approx(expected)


@pytest.mark.parametrize("weighting", ["linear", "quadratic"])
def test_kappa_agrees_with_scikit_learn_when_a_level_is_absent(weighting):
    rng = np.random.default_rng(0)
    true, predicted = rng.choice([1, 2, 4, 5], (2, 50))
    weights, order = rng.random(50), [1, 2, 3, 4, 5]
    expected = reference.cohen_kappa_score(
        true, predicted, labels=order, weights=weighting, sample_weight=weights
    )
    kappa = getattr(metrics, f"{weighting}_kappa")
    assert kappa(true, predicted, class_order=order, sample_weight=weights) == pytest.approx(
        expected
    )


@quick
@given(st.integers(0, 999), st.permutations(list("abcd")), st.sampled_from(LABEL_METRICS))
def test_relabelling_and_row_order_change_nothing(seed, words, metric):
    rng = np.random.default_rng(seed)
    true, predicted = rng.permutation(20) % 4, rng.integers(4, size=20)
    expected = metric(true, predicted)
    assert metric(10**true, 10**predicted) == pytest.approx(expected)
    true, predicted = pd.Series(np.take(words, true)), pd.Series(np.take(words, predicted))
    shuffled = predicted.sample(frac=1, random_state=seed)
    assert metric(true, shuffled, class_order=words) == pytest.approx(expected)


@pytest.mark.parametrize("metric", LABEL_METRICS)
def test_weights_are_repeats(metric):
    weights = [2, 1, 3, 0, 1]
    expected = metric(np.repeat(TRUE, weights), np.repeat(PREDICTED, weights), class_order=ORDER)
    assert metric(TRUE, PREDICTED, class_order=ORDER, sample_weight=weights) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("metric", [metrics.quadratic_kappa, metrics.kendall_tau, metrics.spearman])
def test_agreement_on_a_single_level_is_undefined(metric):
    assert np.isnan(metric([2, 2], [2, 2]))
    assert np.isnan(metric([2, 2], [2, 2], class_order=[1, 2, 3]))


def test_skipped_numbers_warn():
    with pytest.warns(DataWarning, match="class_order"):
        assert metrics.mean_absolute_rank_error([1, 2], [1, 4]) == 0.5
    assert metrics.mean_absolute_rank_error([1, 2], [1, 4], class_order=range(1, 5)) == 1


P = pd.DataFrame([[0.2, 0.5, 0.3], [0.1, 0.1, 0.8]], columns=ORDER)


@pytest.mark.parametrize(
    ("y_prob", "class_order"),
    [(P, None), (P.to_numpy(), ORDER), (P[sorted(ORDER)], ORDER), (OrdinalDistribution(P), None)],
)
def test_proper_scores(y_prob, class_order):
    true = ["low", "high"]
    expected = (0.8**2 + 0.3**2 + 0.1**2 + 0.2**2) / 2
    score = metrics.ranked_probability_score
    assert score(true, y_prob, class_order=class_order) == pytest.approx(expected)
    assert score(true, y_prob, class_order=class_order, normalize=True) == pytest.approx(
        expected / 2
    )
    assert metrics.log_loss(true, y_prob, class_order=class_order) == pytest.approx(-np.log(0.4))


def test_a_distribution_keeps_its_own_order_of_numeric_labels():
    forecast = OrdinalDistribution([0.2, 0.3, 0.5], [3, 1, 2])
    assert metrics.ranked_probability_score([3], forecast) == pytest.approx(0.8**2 + 0.5**2)


def test_an_impossible_truth():
    p = [[1, 0], [0.5, 0.5]]
    assert metrics.log_loss([1, 0], p) == np.inf
    assert metrics.log_loss([1, 0], p, floor=0.125) == pytest.approx(np.log(4))
    assert metrics.log_loss([1, 0], p, sample_weight=[0, 1]) == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.spearman(TRUE, PREDICTED), "order of the labels.*class_order"),
        (lambda: metrics.spearman(["low"], ["hihg"], class_order=ORDER), "Did you mean 'high'"),
        (lambda: metrics.spearman([1, 2], [1, None]), "y_pred is missing in 1 row"),
        (lambda: metrics.spearman([1, 2], [1]), "one value for each"),
        (lambda: metrics.spearman([], []), "empty"),
        (lambda: metrics.linear_kappa([1, 2], [1.2, 1.9]), "Round scores"),
        (lambda: metrics.linear_kappa([1, 2], [1, 2], sample_weight=[1, -1]), "non-negative"),
        (lambda: metrics.log_loss([0, 2], P.to_numpy()), "3 columns, but 2 level"),
        (lambda: metrics.log_loss([0, 1], [0.2, 0.8]), "a column for each level"),
        (lambda: metrics.log_loss([0, 1], [[0.2, 0.8], [np.nan] * 2]), "y_prob is missing"),
        (
            lambda: metrics.spearman(
                pd.Categorical(TRUE, ORDER, ordered=True), pd.Categorical(PREDICTED, ordered=True)
            ),
            "order their levels differently",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@quick
@given(st.integers(0, 999), st.sampled_from([1, 1e-3]))
def test_weighted_correlations_are_scipys_on_repeated_rows(seed, unit):
    rng = np.random.default_rng(seed)
    true, predicted, weights = rng.integers(4, size=(3, 30))
    repeated = np.repeat(true, weights), np.repeat(predicted, weights)
    options = {"class_order": range(4), "sample_weight": unit * weights}
    tau, rho = stats.kendalltau(*repeated).statistic, stats.spearmanr(*repeated).statistic
    assert metrics.kendall_tau(true, predicted, **options) == pytest.approx(tau)
    assert metrics.spearman(true, predicted, **options) == pytest.approx(rho)


@pytest.mark.parametrize(
    ("metric", "predicted", "expected"),
    [
        (metrics.log_loss, P, -np.log(0.4)),
        (metrics.log_loss, OrdinalDistribution(P), -np.log(0.4)),
        (metrics.mean_absolute_rank_error, pd.Series(["low", "high"]), 0),
    ],
)
def test_a_default_index_is_never_aligned_with_shuffled_labels(metric, predicted, expected):
    held_out = pd.Series(["low", "high"], [7, 0])
    assert metric(held_out, predicted, class_order=ORDER) == pytest.approx(expected)
    with pytest.raises(ValueError, match="by position or by label"):
        metric(held_out.set_axis([1, 0]), predicted, class_order=ORDER)


def test_sorted_columns_do_not_pass_for_an_order():
    true, named = ["low", "high"], P[sorted(ORDER)]
    with pytest.raises(ValueError, match=r"alphabetical.*class_order"):
        metrics.ranked_probability_score(true, named)
    assert metrics.log_loss(true, named) == pytest.approx(-np.log(0.4))
    wider = pd.Categorical(true, [*ORDER, "top"], ordered=True)
    assert metrics.ranked_probability_score(wider, named) == pytest.approx(0.39)
    as_text = P.set_axis(["2", "9", "10"], axis=1).sort_index(axis=1)
    assert metrics.ranked_probability_score([2, 10], as_text) == pytest.approx(0.39)


def test_each_side_may_round_a_level_in_its_own_way():
    assert metrics.mean_absolute_rank_error([0.1, 0.2, 0.1 + 0.2], [0.1, 0.3, 0.3]) == 1 / 3
