"""The awkward designs of the size study: a population, a covariance and the tests to try."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from validation.simulation.hypotheses import (
    COEFFICIENTS,
    EQUAL_SLOPES,
    GOODNESS_OF_FIT,
    JOINT,
    MARGINS,
    TESTS,
)
from validation.simulation.populations import Population

# The two slowest tests run on fewer designs.
EVERY = tuple(TESTS)
USUAL = tuple(test for test in TESTS if test not in ("mo", "parallel_lr"))
# Resampling is slow, so it gets the tests that need no fit but the main one.
ONE_FIT = (*COEFFICIENTS, *MARGINS, "wald_test")
BY_LINK = (*COEFFICIENTS, "wald_test", "brant_test", "parallel_score", *GOODNESS_OF_FIT)
SLOPES = tuple(test for test in JOINT if test in USUAL)


class Design(NamedTuple):
    """`covariance` holds the options of ``fit``."""

    population: Population
    covariance: dict[str, Any]
    tests: tuple[str, ...] = USUAL


def _by_cluster(cov_type: str) -> dict[str, Any]:
    return {"cov_type": cov_type, "cov_kwds": {"groups": "cluster"}}


CLUSTER, JACKKNIFE = _by_cluster("cluster"), _by_cluster("jackknife")
SURVEY = {"cov_type": "survey", "cov_kwds": {"strata": "stratum", "psu": "cluster"}}
TWO_WAY = {"cov_type": "cluster", "cov_kwds": {"groups": ["cluster", "district"]}}

ELEVEN_LEVELS = tuple(0.25 + 1.1 * special.logit(np.arange(1, 11) / 11))
# The lowest level, the highest and one between them each have about 2% of the rows.
RARE_LEVELS = (-3.9, -0.1, 1.5, 1.65, 4.4)
UNEQUAL_SLOPES = (0.8, 0.5, 0.1)
TEN, THIRTY = Population(300, n_clusters=10), Population(480, n_clusters=30)
TEN_UNEQUAL, THIRTY_UNEQUAL = replace(TEN, size_ratio=10), replace(THIRTY, size_ratio=10)
# Weighted samples keep about 70% of their rows.
STRATIFIED = Population(690, n_clusters=30, weights="sampling")

DESIGNS = {
    "60-rows": Design(Population(60), {}, EVERY),
    "500-rows": Design(Population(500), {}, EVERY),
    "100-rows-11-levels": Design(Population(100, ELEVEN_LEVELS), {}, EVERY),
    "150-rows-rare-levels": Design(Population(150, RARE_LEVELS), {}),
    "freed": Design(Population(300, z_slopes=UNEQUAL_SLOPES), {}),
    "scale": Design(Population(300, log_scale=0.4), {}),
    "frequency-weights": Design(Population(500, weights="frequency"), {}),
    "sampling-weights": Design(Population(430, weights="sampling"), {}, EVERY),
    **{
        link: Design(Population(300, link=link), {}, BY_LINK)
        for link in ("probit", "cloglog", "loglog", "cauchit")
    },
    "200-clusters": Design(Population(500, n_clusters=200), CLUSTER),
    "30-clusters": Design(THIRTY, CLUSTER, EVERY),
    "30-unequal-clusters": Design(THIRTY_UNEQUAL, CLUSTER),
    "50-clusters-freed-scale": Design(
        Population(500, z_slopes=UNEQUAL_SLOPES, log_scale=0.4, n_clusters=50), CLUSTER
    ),
    "50-by-50-clusters": Design(Population(500, n_clusters=50, is_two_way=True), TWO_WAY),
    "15-strata-of-2": Design(STRATIFIED, SURVEY, EVERY),
    "15-strata-of-2-8-slopes": Design(replace(STRATIFIED, n_noise=5), SURVEY, SLOPES),
    "15-strata-of-2-8-slopes-weak": Design(
        replace(STRATIFIED, n_noise=5, cluster_share=0.05), SURVEY, SLOPES
    ),
    "10-clusters": Design(TEN, CLUSTER, EVERY),
    "10-unequal-clusters": Design(TEN_UNEQUAL, CLUSTER),
    "10-clusters-jackknife": Design(TEN, JACKKNIFE, ONE_FIT),
    "10-unequal-clusters-jackknife": Design(TEN_UNEQUAL, JACKKNIFE, ONE_FIT),
    "30-unequal-clusters-jackknife": Design(THIRTY_UNEQUAL, JACKKNIFE, ONE_FIT),
    "30-clusters-bootstrap": Design(THIRTY, _by_cluster("bootstrap"), ONE_FIT),
    "150-rows-rare-levels-bootstrap": Design(
        Population(150, RARE_LEVELS), {"cov_type": "bootstrap"}, ONE_FIT
    ),
}

# Cut points that give each family four or eleven well-filled levels, or six with rare ones.
FAMILY_CUTS = {
    "continuation_ratio": (
        (-0.9, -0.4, 0.1),
        tuple(0.1 - np.log(np.arange(10, 0, -1))),
        (-3.9, -0.1, 0.5, -1.7, 3.0),
    ),
    "backward_continuation_ratio": (
        (0.4, 0.9, 1.4),
        tuple(0.4 + np.log(np.arange(1, 11))),
        (-2.7, 0.3, 3.5, 1.4, 4.4),
    ),
    "adjacent_category": (
        (-0.1, 0.25, 0.6),
        tuple(np.linspace(-1.0, 1.5, 10)),
        (-3.3, 0.3, 3.2, -2.0, 3.2),
    ),
}
BY_FAMILY = ("pvalues", "conf_int", "get_margeff", *EQUAL_SLOPES, *GOODNESS_OF_FIT)
for loss, (four, eleven, rare) in FAMILY_CUTS.items():
    for name, population, covariance in [
        ("500-rows", Population(500, four), {}),
        ("100-rows-11-levels", Population(100, eleven), {}),
        ("150-rows-rare-levels", Population(150, rare), {}),
        ("30-clusters", replace(THIRTY, cuts=four), CLUSTER),
    ]:
        DESIGNS[f"{loss}-{name}"] = Design(replace(population, loss=loss), covariance, BY_FAMILY)
