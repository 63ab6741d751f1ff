import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from ordstat import OrdinalDistribution
from ordstat.exceptions import SizeError

MOODS = ["calm", "annoyed", "furious"]
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def counts(min_size=2, max_size=7):
    """Whole numbers give exact arithmetic, and plenty of ties and zeros."""
    return st.lists(st.integers(0, 5), min_size=min_size, max_size=max_size).filter(any)


@pytest.fixture
def frame():
    rows = [[0.1, 0.5, 0.4], [np.nan] * 3, [0.5, 0, 0.5]]
    return pd.DataFrame(rows, ["ann", "bob", "cy"], MOODS)


@pytest.mark.parametrize(
    ("p", "expected_index", "confidence", "certainty"),
    [
        ([0, 1, 0], 1, 1, 1),
        ([0.5, 0, 0.5], 1, 0, 0.3691),
        ([0.1, 0.5, 0.4], 1.3, 0.25, 0.1413),
        ([0.2, 0.8], 0.8, 0.6, 0.2781),
        ([0.1, 0.2, 0.6, 0.1], 1.7, 0.5, 0.2145),
        ([0.01, 0.02, 0.07, 0.3, 0.6], 3.46, 0.55, 0.3923),
        ([0.4, 0, 0, 0.25, 0.35], 2.15, 0, 0.3286),
    ],
)
def test_worked_values(p, expected_index, confidence, certainty):
    d = OrdinalDistribution(p)
    assert d.expected_index == pytest.approx(expected_index)
    assert d.confidence == pytest.approx(confidence)
    assert d.certainty == pytest.approx(certainty, abs=5e-5)
    assert d.p_max == pytest.approx(max(p))


@quick
@given(counts(), st.integers(0, 10))
def test_quantiles_are_those_of_the_sample(count, tenths):
    sample = np.repeat(range(len(count)), count)
    rank = max(-(-tenths * len(sample) // 10), 1)
    assert OrdinalDistribution.from_level_fits(count).quantile(tenths / 10) == sample[rank - 1]


@quick
@given(counts(), st.integers(1, 10))
def test_prediction_set_is_the_best_of_all_runs(count, tenths):
    runs = [range(*ends) for ends in combinations(range(len(count) + 1), 2)]
    mass = {run: sum(count[level] for level in run) for run in runs}
    enough = [run for run in runs if 10 * mass[run] >= tenths * sum(count)]
    best = min(enough, key=lambda run: (len(run), -mass[run], run.start))
    assert OrdinalDistribution.from_level_fits(count).prediction_set(tenths / 10) == tuple(best)


@quick
@given(counts())
def test_multimodal_means_a_valley(count):
    has_valley = any(a > b < c for a, b, c in combinations(count, 3))
    assert OrdinalDistribution.from_level_fits(count).is_multimodal is has_valley


@quick
@given(counts(3, 3), counts(3, 3))
def test_dominance_is_a_higher_mean_under_every_step_coding(first, second):
    leads = [sum(first[k:]) * sum(second) - sum(second[k:]) * sum(first) for k in (1, 2)]
    a, b = map(OrdinalDistribution.from_level_fits, (first, second))
    assert a.dominates(b) is (min(leads) >= 0 and max(leads) > 0)
    assert a.dominates(b, strict=False) is (min(leads) >= 0)


def test_many_rows_agree_with_each_alone():
    d = OrdinalDistribution(np.random.default_rng(0).dirichlet(np.ones(4), 12), list("abcd"))
    for name in ["mode", "median", "is_multimodal"]:
        assert getattr(d, name).tolist() == [getattr(row, name) for row in d]
    for name in ["confidence", "certainty", "dip"]:
        assert_allclose(getattr(d, name), [getattr(row, name) for row in d])
    assert d.prediction_set(0.7).tolist() == [row.prediction_set(0.7) for row in d]
    assert d[0].dominates(d).tolist() == [d[0].dominates(row) for row in d]


def test_a_frame_keeps_its_labels_and_a_missing_row_stays_missing(frame):
    d = OrdinalDistribution(frame)
    pd.testing.assert_frame_equal(d.probabilities, frame)
    table = d.to_frame()
    assert table.loc["bob"].isna().all()
    assert table.loc["cy", ["mode", "median", "is_multimodal"]].tolist() == ["calm", "calm", True]
    for figure in [d.prediction_set(), d.prob_at_least("calm"), d.dominates(d), d.quantile(1)]:
        assert figure.isna().to_dict() == {"ann": False, "bob": True, "cy": False}
    assert_allclose(d.average().probabilities, [0.3, 0.25, 0.45])
    assert "annoyed" in repr(pickle.loads(pickle.dumps(d)))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, lambda x: x.astype("Float32"), lambda x: x[MOODS[::-1]]]
)
def test_other_frames(frame, convert):
    assert_allclose(OrdinalDistribution(convert(frame), MOODS).probabilities, frame, atol=1e-7)


def test_it_shares_no_memory_with_the_caller():
    p = np.array([[0.2, 0.8]], order="F")
    d = OrdinalDistribution(p)
    p[:] = 0
    d.probabilities[:] = 0
    assert d.expected_index == pytest.approx([0.8])


def test_mapped_levels_are_sorted_by_number_and_give_no_distances():
    d = OrdinalDistribution([0.1, 0.5, 0.4], {"100": "furious", "9": "calm", "10": "annoyed"})
    assert d.levels == MOODS
    assert d.expected_index == pytest.approx(1.3)
    assert d.expected_value([0, 10, 100]) == pytest.approx(45)
    assert d.expected_value({"Furious": 100, "calm": 0, "annoyed": 10}) == pytest.approx(45)
    assert d.prob_at_least(" Annoyed") == pytest.approx(0.9)


def test_a_series_of_codes_is_matched_by_its_numeric_labels():
    codes = pd.Series([10, 0], index=pd.RangeIndex(2, 0, -1))
    assert OrdinalDistribution([0.2, 0.8], [1, 2]).expected_value(codes) == pytest.approx(8)


def test_selection_and_dominance_align_by_index(frame):
    d = OrdinalDistribution(frame.dropna())
    assert not d.dominates(d[::-1]).any()
    assert d.dominates(d[::-1], strict=False).all()
    assert d[d.is_multimodal[::-1]].mode.to_dict() == {"cy": "calm"}


def test_a_level_named_like_a_figure_keeps_its_column():
    table = OrdinalDistribution([0.2, 0.7, 0.1], "low, median, high").to_frame()
    assert table.loc[0, ["P(median)", "median"]].tolist() == [pytest.approx(0.7), "median"]


def test_logits():
    logits = np.array([-1.0, 2.0, 0.5])
    listwise = OrdinalDistribution.from_logits(logits, temperature=2)
    assert_allclose(listwise.probabilities, softmax(logits / 2))
    assert listwise.level_fit is listwise.fit_mass is None
    isolated = OrdinalDistribution.from_logits(logits, temperature=2, isolated=True)
    fits = expit(logits / 2)
    assert_allclose(isolated.level_fit, fits)
    assert isolated.fit_mass == pytest.approx(fits.sum())
    assert_allclose(isolated.probabilities, fits / fits.sum())


@pytest.mark.parametrize("isolated", [False, True])
def test_extreme_and_missing_logits(isolated):
    d = OrdinalDistribution.from_logits([[-2000, -2001], [np.nan, 0]], isolated=isolated)
    assert_allclose(d.probabilities, [expit([1, -1]), [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda D: D([0.5, 0.4]), "do not sum to 1.*from_level_fits"),
        (lambda D: D([[0.5, 0.5], [1.1, -0.1]]), "negative values in 1 row.*first in row 1"),
        (lambda D: D([np.inf, 0]), "infinite"),
        (lambda D: D([1.0]), "two or more levels"),
        (lambda D: D([[0.5, 0.5], [1]]), "differ in length"),
        (lambda D: D(["half", 0.5]), "must hold numbers"),
        (lambda D: D([0.5, 0.5], MOODS), "there are 3 levels"),
        (lambda D: D([0.5, 0.5], ["a", "A"]), "duplicate labels"),
        (lambda D: D([0.5, 0.5], {"a", "b"}), "lowest first"),
        (lambda D: D([0.5, 0.5], {"1": "a", "1.0": "b"}), "duplicate keys"),
        (lambda D: D([0.5, 0.5], {"low": "a", "1": "b"}), "non-numeric key 'low'"),
        (lambda D: D(pd.Series({"hi": 0.5, "lw": 0.5}), ["lo", "hi"]), "not among the levels.*lw"),
        (lambda D: D.from_level_fits([0, 0]), "fit mass is zero"),
        (lambda D: D.from_level_fits([2, -1]), "negative"),
        (lambda D: D.from_logits([0, np.inf]), "infinite"),
        (lambda D: D.from_logits([-np.inf, -np.inf]), "Every logit is -inf"),
        (lambda D: D.from_logits([0, 1], temperature=0), "temperature must be a positive"),
        (lambda D: D([0, 1]).quantile(50), "cannot be above 1"),
        (lambda D: D([0, 1]).expected_value([1, 2, 3]), "a finite number for each"),
        (lambda D: D([0, 0, 1], MOODS).prob_at_least("anoyed"), "Did you mean 'annoyed'"),
        (lambda D: D([0, 1], "a, b").dominates(D([0, 1], "b, a")), "different levels"),
        (lambda D: D([0, 1, 0]).dominates(D([0, 1], [0, 1])), "different levels"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(OrdinalDistribution)


def test_plots_show_the_probabilities(frame):
    d = OrdinalDistribution(frame.dropna().to_numpy(), ["_a", "$5^^$10", "<b>"])
    one, many = Figure().subplots(2)
    assert d[0].plot(one) is d.plot(many)
    one.figure.draw_without_rendering()
    assert_allclose([bar.get_height() for bar in one.patches], [0.1, 0.5, 0.4])
    assert_allclose([bar.get_x() for bar in many.patches], [0, 0, 0.1, 0.5, 0.6, 0.5])
    assert len(many.get_legend().get_texts()) == 3
    with pytest.raises(SizeError, match="average"):
        OrdinalDistribution(np.full((101, 2), 0.5)).plot()
