import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, logit

from ordstat.neural.heads import HEADS
from ordstat.neural.inputs import DistinctRows
from ordstat.neural.network import ACTIVATIONS, Architecture, Ensemble
from ordstat.neural.training import Objective

quick = settings(derandomize=True, max_examples=30, deadline=None, database=None)
heads = st.sampled_from(list(HEADS))


@quick
@given(
    heads,
    st.sampled_from(list(ACTIVATIONS)),
    st.lists(st.integers(1, 3), max_size=2),
    st.integers(1, 3),
    st.integers(0, 999),
)
def test_gradient_against_finite_differences(name, activation, hidden, n_cuts, seed):
    rng, head = np.random.default_rng(seed), HEADS[name]
    architecture = Architecture(
        [2, *hidden, 1 if head.shares_score else n_cuts], n_cuts, activation
    )
    ensemble = Ensemble(architecture, rng.normal(size=(1, architecture.n_parameters)))
    exog, codes = rng.normal(size=(9, 2)), rng.integers(n_cuts + 1, size=9)
    distinct = DistinctRows(exog, codes, rng.random(9), np.ones(9, int))
    objective = Objective(head, exog, distinct, np.zeros((1, 9)), 0.7, ensemble)
    expected = approx_fprime(
        ensemble.parameters[0], lambda x: objective.monitor(ensemble.with_parameters(x[None]))
    )
    assert_allclose(objective.gradient(ensemble, np.arange(9))[0], expected, atol=1e-5)


def test_a_member_learns_nothing_from_its_held_out_rows():
    rng = np.random.default_rng(0)
    architecture = Architecture([2, 3, 2], 2, "tanh")
    ensemble = Ensemble(architecture, rng.normal(size=(2, architecture.n_parameters)))
    exog, held_out = rng.normal(size=(4, 2)), np.array([[1, 1, 0, 0], [0, 0, 1, 1]])

    def gradient(codes):
        distinct = DistinctRows(exog, np.array(codes), np.ones(4), np.ones(4, int))
        objective = Objective(HEADS["cheng"], exog, distinct, held_out, 1, ensemble)
        return objective.gradient(ensemble, np.arange(4))

    changed = (gradient([0, 1, 2, 0]) != gradient([2, 0, 2, 0])).any(axis=1)
    assert changed.tolist() == [False, True]


@quick
@given(heads, st.lists(st.floats(-800, 800), min_size=1, max_size=5))
def test_probabilities_are_always_valid(name, logits):
    p = HEADS[name].probabilities(np.array(logits)[:, None])
    assert (p >= 0).all()
    assert p.sum() == pytest.approx(1)


def test_cheng_sorts_outputs_that_cross():
    head, logits = HEADS["cheng"], logit([[0.9, 0.9], [0.4, 0.7], [0.7, 0.4]])
    assert head.crosses(logits).tolist() == [True, False]
    assert_allclose(head.probabilities(logits).T, [[0.1, 0.2, 0.3, 0.4]] * 2)


def test_corn_multiplies_out_and_its_loss_is_the_log_likelihood():
    head, logits = HEADS["corn"], np.tile(logit([[0.8], [0.9]]), 3)
    expected = [0.2, 0.8 * 0.1, 0.8 * 0.9]
    assert_allclose(head.probabilities(logits)[:, 0], expected)
    assert_allclose(head.loss(logits, np.arange(3))[0].sum(axis=0), -np.log(expected))


def test_tail_probabilities_keep_their_digits():
    p = HEADS["coral"].probabilities(np.array([[60.0], [50.0]]))
    assert p[1, 0] == pytest.approx(expit(-50) - expit(-60), rel=1e-12, abs=0)
