"""No test or margin depends on units, the order of rows, labels, or how rows are counted."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ordstat.formula.api import ordinal
from tests.simulated import WORDS, survey

FRAME = survey(300).assign(stratum=lambda frame: frame.firm // 10)
# Each is the model's options, and then the fit's.
DESIGNS = {
    "counts": ({"freq_weights": "w"}, {}),
    "clusters": ({}, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}),
    "survey": (
        {"sampling_weights": "w"},
        {"cov_type": "survey", "cov_kwds": {"strata": "stratum", "psu": "firm"}},
    ),
}
every_design = pytest.mark.parametrize("design", DESIGNS)
few = settings(max_examples=4)


def figures(frame, options, fitting, unit=1.0, regions=("east", "west")):
    """Return the tests and margins, with effects of `x` in its original unit."""
    result = ordinal("y ~ x + z + region", frame, **options).fit(**fitting)
    narrow = ordinal("y ~ z", frame, **options).fit()
    effects, averages = result.get_margeff(), result.average_prediction({"region": regions})
    tests = {
        "brant wald": result.brant_test("wald"),
        "brant score": result.brant_test("score"),
        "score": result.parallel_test("score"),
    }
    return {name: test.term_table.pvalue.sort_index() for name, test in tests.items()} | {
        "omnibus": [test.statistic for test in tests.values()],
        "ratios": [*result.compare_lr_test(narrow), result.llr, np.log(result.llr_pvalue)],
        "terms": result.wald_test_terms().table.statistic.sort_index(),
        "profile": result.conf_int(cols="x", method="profile") * unit,
        "effects": [effects.margeff.loc["x"] * unit, effects.margeff_se.loc["x"] * unit],
        "averages": [averages.predicted, *averages.conf_int()],
    }


@functools.cache
def original(design):
    return figures(FRAME, *DESIGNS[design])


def assert_unchanged(found, design):
    for name, expected in original(design).items():
        assert_allclose(found[name], expected, rtol=1e-5, atol=1e-10, err_msg=name)


@every_design
@few
@given(power=st.integers(-8, 8).filter(bool), origin=st.floats(-1000, 1000))
def test_units_and_origins(design, power, origin):
    unit = 10.0**power
    frame = FRAME.assign(x=(FRAME.x + origin) * unit, z=origin - FRAME.z)
    assert_unchanged(figures(frame, *DESIGNS[design], unit), design)


@every_design
@few
@given(seed=st.integers(0, 1000))
def test_row_order(design, seed):
    assert_unchanged(figures(FRAME.sample(frac=1, random_state=seed), *DESIGNS[design]), design)


@every_design
@few
@given(
    levels=st.permutations(WORDS), regions=st.permutations("cba"), firms=st.permutations(range(30))
)
def test_labels_of_levels_categories_and_clusters(design, levels, regions, firms):
    frame = FRAME.assign(
        y=pd.Categorical.from_codes(FRAME.y, levels, ordered=True),
        region=FRAME.region.map(dict(zip(["east", "west", "north"], regions, strict=True))),
        firm=[f"firm {firms[each]}" for each in FRAME.firm],
        stratum=-FRAME.stratum,
    )
    assert_unchanged(figures(frame, *DESIGNS[design], regions=regions[:2]), design)


def test_frequency_weights_are_repeated_rows():
    repeated = FRAME.loc[FRAME.index.repeat(FRAME.w)].reset_index(drop=True)
    assert_unchanged(figures(repeated, {}, {}), "counts")
