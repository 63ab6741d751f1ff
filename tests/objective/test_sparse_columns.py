"""The objective and the rank of partly sparse columns are those of the same columns held dense."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat.estimation.column_moments import measure_moments
from ordstat.linalg.columns import SplitColumns, stack, to_dense
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.function import Objective, RowLoss
from ordstat.objective.layout import Layout
from ordstat.objective.penalty import Penalty
from tests.objective.test_derivatives import SMOOTH


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(SMOOTH), st.sampled_from([1, 3, 20]), st.booleans())
def test_derivatives_match(seed, family, n_cuts, exclusive):
    rng, n = np.random.default_rng(seed), 60
    second = SplitColumns.of_codes(rng.integers(-1, 3, n), 3, exclusive=False)
    first = SplitColumns.of_codes(rng.integers(-1, 5, n), 5, exclusive)
    exog = stack([second, rng.normal(size=(1, n)), first, rng.normal(size=(1, n))])
    layout = Layout((0, 1, 2, 3, 4, 6, 7, 8, 9), (), (0,) * (seed % 2), n_cuts)
    layout = layout.freeing([9, 1][: seed % 3])
    block = Block(
        exog, rng.normal(size=(1, n)), rng.integers(n_cuts + 1, size=n), None, rng.random(n)
    )
    point = 0.01 * rng.normal(size=layout.size)
    layout.split(point)[2][:, 0] = np.linspace(-3, 3, n_cuts)
    row_loss = RowLoss(family, Coordinates(layout, is_sparse=exog.is_sparse[[*layout.shared]]))
    penalty, dense = Penalty(2.0, weights=rng.random(10)), block._replace(exog=to_dense(exog))
    with np.errstate(all="ignore"):
        scores = [to_dense(row_loss.row_gradients(point, each)) for each in (block, dense)]
    found = Objective(row_loss, MemoryBlocks(block), penalty)(point, 2)
    expected = Objective(RowLoss(family, Coordinates(layout)), MemoryBlocks(dense), penalty)(
        point, 2
    )
    matrix = expected.hessian.dense()
    assert_allclose(*scores, atol=1e-10)
    assert_allclose(found.value, expected.value)
    assert_allclose(found.gradient, expected.gradient, atol=1e-9)
    assert_allclose(found.hessian.dense(), matrix, atol=1e-9)
    assert_allclose(found.hessian @ point, matrix @ point, atol=1e-9)
    damped = matrix + np.diag(1e4 * np.where(matrix.diagonal() == 0, 1, np.abs(matrix.diagonal())))
    assert_allclose(damped @ found.hessian.factor(1e4).solve(point), point, atol=1e-9)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_the_same_columns_are_collinear(seed):
    rng, n = np.random.default_rng(seed), 150
    county = rng.choice(rng.permutation(24)[:21], n)  # Some are empty, at times the base.
    state, x = rng.integers(0, 5, 24)[county], rng.normal(size=n)
    numbers = [x, rng.normal(size=24)[county], 2 * x + 1e3, 1e5 + x + state, np.ones(n), x**2]
    parts = [
        SplitColumns.of_codes(county - 1, 23),
        SplitColumns.of_codes(state - 1, 4, exclusive=False),
        SplitColumns.of_codes(rng.integers(-1, 3, n), 3, exclusive=False),
        *(each[None] for each in numbers[: seed % 7]),
    ]
    exog, levels = stack([parts[j] for j in rng.permutation(len(parts))]), rng.integers(0, 3, n)
    weights = rng.random(n) + 0.1
    found, expected = (
        measure_moments(MemoryBlocks(Block(x, None, levels, None, weights)), np.ones(3)).exog
        for x in (exog, to_dense(exog))
    )
    for order in (None, rng.permutation(len(exog))[:-2], rng.permutation(len(exog))):
        kept = expected.independent_columns(order)
        assert found.independent_columns(order) == kept
    assert_allclose(found.loadings(kept).toarray(), expected.loadings(kept), atol=1e-6)
    root, slopes = expected.root[:, kept], rng.normal(size=len(kept))
    inverse = found.inverse_root(kept, np.ones(len(kept)))
    covariance = root.T @ root + np.eye(len(kept)) / weights.sum()
    assert_allclose(inverse @ ((covariance @ slopes) @ inverse), slopes, atol=1e-6)
