"""ordstat agrees with the stored output of R, Stata, mord and the direct computations."""

from dataclasses import replace

import numpy as np
import pytest

from validation.agreement.cases import stored_cases
from validation.agreement.datasets import why_missing
from validation.agreement.differences import differences
from validation.agreement.margin_programmes import Programme

CASES = stored_cases()
EXACT = [case for case in CASES if not case.approximate]
# Stata's data may not be shipped, so their cases join only where STATA_FOLDER is set.
AVAILABLE = [case for case in EXACT if not why_missing(case.model["data"])]
WINE = next(case for case in EXACT if case.source == "clm" and case.model["data"] == "wine")


@pytest.mark.parametrize("case", AVAILABLE, ids=str)
def test_agrees_with_source(case):
    found = differences(case)
    assert found
    assert [each for each in found if not each.passes] == []


def test_every_approximate_figure_has_an_exact_check():
    def subjects(cases):
        return {
            (*sorted(map(str, ({"link": "logit"} | case.model).items())), figure)
            for case in cases
            for figure in case.figures
        }

    assert subjects(case for case in CASES if case.approximate) <= subjects(EXACT)


@pytest.mark.parametrize("figure", ["estimates", "standard_errors"])
@pytest.mark.parametrize("error", [3e-6, np.nan])
def test_one_wrong_value_fails(figure, error):
    values = WINE.figures[figure]
    wrong = values | {"tempwarm": values["tempwarm"] + error}
    [found] = differences(replace(WINE, figures={figure: wrong}))
    assert not found.passes


def test_printed_figures_are_held_to_their_last_digit():
    value = WINE.figures["log_likelihood"]
    for error, passes in [(0, True), (2e-4, False)]:
        [found] = differences(replace(WINE, figures={"log_likelihood": f"{value + error:.4f}"}))
        assert found.passes == passes


def test_cut_points_out_of_order_have_no_objective():
    programme = Programme(WINE.model | {"loss": "all_threshold", "margin": "hinge", "alpha": 1})
    assert programme.objective_if_feasible(np.array([0, 0, 1, 2, 3, 4])) < np.inf
    assert programme.objective_if_feasible(np.array([0, 0, 1, 3, 2, 4])) == np.inf
