"""Partly sparse columns give what the same columns give as an array."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from ordstat.exceptions import SizeError
from ordstat.linalg.columns import SplitColumns, squared, stack, to_dense, to_sparse
from ordstat.linalg.products import inner, weighted_gram


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(0, 3))
def test_every_operation_matches_an_array(seed, n_dense):
    rng, n = np.random.default_rng(seed), 30
    codes, numbers = rng.integers(-1, 4, n), rng.normal(size=(n_dense, n))
    scattered = rng.normal(size=(3, n)) * (rng.random((3, n)) < 0.3)
    parts = [SplitColumns.of_codes(codes, 4), numbers]
    x = stack([*parts, SplitColumns.of_sparse(sparse.csr_array(scattered))])
    a = np.vstack([codes == np.arange(4)[:, None], numbers, scattered])
    values, slopes = rng.normal(size=(2, n)), rng.normal(size=(2, len(a)))
    some, rows = rng.permutation(len(a))[:4], rng.integers(0, n, 7)
    for operation in [
        lambda c: c[some],
        lambda c: c[2],
        lambda c: c[1:5],
        lambda c: c[..., 3:9],
        lambda c: c[:, values[0] > 0],
        lambda c: c.take(rows, -1),
        lambda c: c.T[rows],
        lambda c: c.T[:, 4],
        lambda c: slopes @ c,
        lambda c: slopes[0] @ c,
        lambda c: c @ values[0],
        lambda c: abs(c * values[0]) + squared(c),
        lambda c: inner(c, values),
        lambda c: inner(values, c),
        lambda c: inner(c, c[some]),
        lambda c: weighted_gram(c, values[0]),
        lambda c: to_sparse(c).toarray(),
    ]:
        assert_allclose(np.asarray(operation(x)), operation(a), atol=1e-12)
    assert x.is_exclusive.tolist() == [True] * 4 + [False] * (n_dense + 3)


def test_a_large_dense_copy_is_refused_by_name():
    dummies = SplitColumns.of_codes(np.arange(20_000), 20_000)
    with pytest.raises(SizeError, match="Plotting needs 20,000 columns"):
        to_dense(dummies, "Plotting")
