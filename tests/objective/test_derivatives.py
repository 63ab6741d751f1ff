"""Every analytic derivative against finite differences, and the links against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from ordstat.families.links import LINKS
from ordstat.families.losses import CumulativeLink, ThresholdLoss
from ordstat.families.margins import logistic, squared_hinge
from ordstat.objective.blocks import Block, MemoryBlocks
from ordstat.objective.coordinates import Coordinates, Whitening
from ordstat.objective.function import Objective, RowLoss
from ordstat.objective.layout import Layout
from tests.simulated import jacobian

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
LOSSES = [CumulativeLink(link) for link in LINKS.values()] + [
    ThresholdLoss(margin, adjacent) for margin in (logistic, squared_hinge) for adjacent in (0, 1)
]


@pytest.mark.parametrize("name", LINKS)
def test_links_match_scipy(name):
    link, reference = LINKS[name], DISTRIBUTIONS[name]
    t = link.clip(np.linspace(-17, 17, 69))
    expected = reference.cdf(t), reference.sf(t), reference.pdf(t)
    assert_allclose(link.tails(t), expected, rtol=1e-11)
    assert_allclose(link.log_tails(t), np.log(expected), rtol=1e-11, atol=1e-15)
    assert_allclose(link.quantile(np.array([0.01, 0.6])), reference.ppf([0.01, 0.6]))
    if name != "cauchit":
        assert_allclose([link.mean, link.variance], reference.stats(), atol=1e-14)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog"])
def test_no_probability_is_floored(name):
    t = np.array([[-np.inf, -401.0], [-400.0, -400.0]])
    with np.errstate(all="ignore"):
        cost = CumulativeLink(LINKS[name])(t, np.array([0, 1]), 2).cost
    lower, upper = DISTRIBUTIONS[name].logcdf([-401.0, -400.0])
    assert_allclose(cost, [-upper, -upper - np.log1p(-np.exp(lower - upper))])


@st.composite
def objectives(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    n, n_cuts = 40, draw(st.sampled_from([1, 3, 20]))
    n_freed, n_scale = draw(st.integers(0, 2)), draw(st.integers(0, 2))
    layout = Layout((0, 1, 2), (), tuple(range(n_scale)), n_cuts).freeing([1, 2][:n_freed])
    block = Block(
        random.normal(size=(3, n)),
        random.normal(size=(2, n)),
        random.integers(n_cuts + 1, size=n),
        random.normal(size=n),
        random.random(n),
    )
    whitening = Whitening(random.normal(size=3), np.eye(3) + np.triu(random.random((3, 3))) / 4)
    coordinates = Coordinates(layout, draw(st.sampled_from([None, whitening])))
    point = random.normal(size=layout.size) / 100
    layout.split(point)[2][:, 0] = 0.3 * (np.arange(n_cuts) - n_cuts / 2)
    row_loss = RowLoss(draw(st.sampled_from(LOSSES)), coordinates)
    return Objective(row_loss, MemoryBlocks(block), alpha=0.7), point


@given(objectives())
def test_gradient_and_hessian(drawn):
    objective, point = drawn
    here = objective(point, 2)
    gradient = jacobian(lambda p: objective(p, 0).value, point, 1e-6)
    hessian = jacobian(lambda p: objective(p, 1).gradient, point, 1e-7)
    assert_allclose(here.gradient, gradient, atol=1e-5, rtol=1e-6)
    assert_allclose(here.hessian.dense(), hessian, atol=1e-4, rtol=1e-5)


@given(objectives())
def test_structured_algebra_matches_dense(drawn):
    objective, point = drawn
    hessian = objective(point, 2).hessian
    assert_allclose(hessian @ point, hessian.dense() @ point, atol=1e-9)
    factor = hessian.factor(damping=100)
    diagonal = np.abs(hessian.dense().diagonal())
    damped = hessian.dense() + 100 * np.diag(np.where(diagonal, diagonal, 1))
    assert_allclose(factor.solve(point), np.linalg.solve(damped, point), rtol=1e-8)


@given(objectives())
def test_coordinates_round_trip(drawn):
    objective, point = drawn
    layout = objective.row_loss.coordinates.layout
    r = len(layout.scale)
    scale = Whitening(np.full(r, 0.4), np.triu(np.ones((r, r)))) if r else None
    coordinates = Coordinates(layout, objective.row_loss.coordinates.location, scale)
    assert_allclose(coordinates.locate(coordinates.report(point)), point, atol=1e-12)
    directions = coordinates.report_directions(point, np.eye(len(point)))
    assert_allclose(directions, jacobian(coordinates.report, point), atol=1e-8)
