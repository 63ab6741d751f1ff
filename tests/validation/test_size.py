"""Tests hold their size on the hardest designs, and the study that says so can be trusted."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from validation.simulation import size
from validation.simulation.designs import DESIGNS, UNEQUAL_SLOPES
from validation.simulation.hypotheses import TESTS, Trial
from validation.simulation.populations import ERRORS, Population

SLICE = {
    "100-rows-11-levels": ("brant_test", "parallel_score", "autofit"),
    "30-clusters": (
        "pvalues",
        "get_margeff",
        "llr_pvalue",
        "compare_lr_test",
        "profile",
        "parallel_test",
    ),
    "15-strata-of-2": ("parallel_score",),
    "15-strata-of-2-8-slopes-weak": ("wald_test", "f_test", "llr_pvalue"),
}
# Of 200 samples, an exact 5% test rejects 2 to 21 with a chance of 99.9%.
REPLICATES, FEWEST, MOST = 200, 2, 21


@pytest.mark.parametrize("design", SLICE)
def test_a_true_hypothesis_is_always_tested_and_seldom_rejected(design):
    counts = size.count(design, range(REPLICATES), SLICE[design])
    assert len(counts) == len(SLICE[design])
    assert {
        test: dict(found)
        for (_, test), found in counts.items()
        if found["refused"] or found["crashed"] or not FEWEST <= found["rejected"] <= MOST
    } == {}


@pytest.mark.parametrize("link", ERRORS)
def test_clustered_and_weighted_rows_follow_the_model(link):
    population = Population(
        200_000,
        link=link,
        z_slopes=UNEQUAL_SLOPES,
        log_scale=0.4,
        n_clusters=50_000,
        size_ratio=10,
        weights="sampling",
    )
    sample = population.draw(np.random.default_rng(0))
    for _, cell in sample.groupby(["z", "s", sample.x > 0]):
        residuals = np.eye(4)[cell.y] - population.probabilities(cell)
        assert np.abs(np.average(residuals, axis=0, weights=cell.weight)).max() < 0.015


def test_true_probabilities_are_those_of_the_ordered_logit():
    population = Population(5, log_scale=0.4)
    rows = population.draw(np.random.default_rng(0))
    lowest = special.expit((-1 - 0.7 * rows.x - 0.5 * rows.z) / np.exp(0.4 * rows.s))
    assert_allclose(population.probabilities(rows)[:, 0], lowest)


@pytest.mark.parametrize("test", TESTS)
def test_each_test_rejects_what_is_false(test):
    claimed = Population(3_000)
    sample = replace(claimed, z_slopes=UNEQUAL_SLOPES).draw(np.random.default_rng(0))
    # Moving a level in one arm and in the high grades, and rescaling, makes everything false.
    is_moved = ((sample.arm == 1) | (sample.grade > 1)) & (sample.index % 4 > 0)
    sample["y"] = sample.y.mask(is_moved & (sample.y == 1), 3)
    sample[["x", "z"]] *= [3, -1]
    assert TESTS[test](Trial(claimed, sample, {}))


def test_every_design_runs_and_is_printed(capsys):
    assert size.main(["--replicates", "1", "--processes", "1", "--details"]) == 0
    printed = capsys.readouterr().out
    assert [name for name in [*DESIGNS, *TESTS] if f"| {name} |" not in printed] == []


def test_a_selection_repeats_its_part_of_the_study():
    design, test = "60-rows", "pvalues"
    alone = size.count(design, range(100), [test])[design, test]
    parts = [size.count(design, part, ["t_test", test]) for part in (range(40), range(40, 100))]
    assert parts[0][design, test] + parts[1][design, test] == alone
    assert alone["rejected"]
