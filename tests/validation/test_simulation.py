"""The simulations draw from the model that they claim to, and their trials can tell."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from validation.simulation import simulate
from validation.simulation.populations import CUTS, SHARED_SLOPE, Population

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_weighted_rows_follow_the_model(link):
    population = replace(
        simulate.COVERAGE["clusters, weights, scale"], link=link, n_rows=200_000, n_groups=50_000
    )
    sample = population.draw(np.random.default_rng(0))
    for _, cell in sample.groupby(["z", "s"]):
        x, z, s, y = (cell[[name]].to_numpy() for name in "xzsy")
        t = (CUTS - SHARED_SLOPE * x - z * population.z_slopes) / np.exp(population.log_scale * s)
        residuals = (y <= np.arange(len(CUTS))) - DISTRIBUTIONS[link].cdf(t)
        assert np.abs(np.average(residuals, axis=0, weights=cell["weight"])).max() < 0.012


def test_only_clustered_intervals_cover():
    shares = simulate.rates(simulate.cover, simulate.COVERAGE["clusters"], 100, 0)
    floor = 0.95 - 3 * np.sqrt(0.95 * 0.05 / 100)
    assert shares["naive"].min() < floor < shares["clustered"].min()


def test_unequal_slopes_are_rejected():
    population = Population(z_slopes=(1.0, 0.4, -0.2), clustered_by=("school",))
    assert simulate.rates(simulate.reject_equal_slopes, population, 5, 0).min() == 1


def test_command_prints_every_design(capsys):
    simulate.main(["--replicates", "1"])
    printed = capsys.readouterr().out
    for _, populations in simulate.STUDIES.values():
        assert all(f"| {name} |" in printed for name in populations)
