"""A shuffled scale is recognised, and a sound one never is."""

from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordstat.data.order_check import suggest_order
from tests.simulated import crossing


def scale(random, n_rows, n_levels, n_columns=3, strength=2.0, error="logistic"):
    x = random.normal(size=(n_rows, n_columns))
    latent = strength * x.sum(axis=1) / np.sqrt(n_columns) + getattr(random, error)(size=n_rows)
    return np.digitize(latent, np.quantile(latent, np.arange(1, n_levels) / n_levels)), x


@pytest.mark.parametrize("error", ["logistic", "gumbel", "standard_cauchy"])
def test_simulated_scales_pass(error):
    random = np.random.default_rng(0)
    for _ in range(200):
        sizes = [random.choice(each) for each in ([40, 300, 5000], [3, 5, 11], [1, 4, 30])]
        assert suggest_order(*scale(random, *sizes, random.choice([0, 0.5, 4]), error)) is None


def test_real_scales_pass(anes):
    for outcome in ("PID", "selfLR", "ClinLR", "DoleLR", "educ", "TVnews"):
        codes = np.unique(anes[outcome], return_inverse=True)[1]
        for columns in combinations(anes.columns.drop(outcome), 2):
            assert suggest_order(codes, anes[list(columns)].to_numpy()) is None


def test_a_predictor_of_one_level_or_of_the_spread_passes():
    rows, random = crossing(), np.random.default_rng(0)
    assert suggest_order(rows.y.to_numpy(), rows[["z"]].to_numpy()) is None
    x = random.normal(size=(3000, 1))
    spread = np.digitize(np.exp(x[:, 0]) * random.logistic(size=3000), [-2, -0.5, 0.5, 2])
    assert suggest_order(spread, x) is None


@pytest.mark.parametrize("relabel", list(permutations(range(3)))[1:-1])
@given(unit=st.sampled_from([1e-9, 1.0, 1e9]), offset=st.sampled_from([0.0, 1e6]))
def test_a_shuffle_is_undone_in_any_units(relabel, unit, offset):
    y, x = scale(np.random.default_rng(1), 800, 3)
    x[:, 0] = (x[:, 0] + offset) * unit
    x = np.column_stack([x, x[:, 1], np.ones(800)])
    assert suggest_order(np.take(relabel, y), x) in (list(relabel), list(relabel[::-1]))


def test_many_rows_sorted_by_level():
    y, x = scale(np.random.default_rng(2), 100_000, 5)
    alphabetical = np.array([4, 1, 2, 0, 3])  # strongly disagree, disagree, neutral, agree, ...
    rows = np.argsort(y)
    assert suggest_order(alphabetical[y][rows], x[rows]) in ([4, 1, 2, 0, 3], [3, 0, 2, 1, 4])
