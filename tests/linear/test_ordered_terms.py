"""Ordered predictors, mo()."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat.formula.api import ordinal

GRADES = ["none", "school", "college", "doctorate"]


def graded(effects, n=1200):
    random = np.random.default_rng(5)
    codes, x = random.integers(4, size=n), random.normal(size=n)
    y = np.digitize(np.take(effects, codes) + x + random.logistic(size=n), [-1, 0.5, 2])
    grade = pd.Categorical.from_codes(codes, GRADES, ordered=True)
    return pd.DataFrame({"y": y, "x": x, "grade": grade, "code": codes})


@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_dummies_are_reproduced(sign):
    frame = graded(sign * np.array([0, 0.6, 1.1, 2]))
    result, dummies = (ordinal(f"y ~ {t} + x", frame).fit() for t in ("mo(grade)", "grade"))
    effects = np.append(0, dummies.params[:3])
    assert result.llf == pytest.approx(dummies.llf)
    assert list(result.level_positions["grade"].index) == GRADES
    assert_allclose(result.level_positions["grade"], effects / effects[-1])
    total = result.monotone_effects.loc["mo(grade)"]
    assert_allclose(total[["estimate", "std_error"]], [effects[-1], dummies.bse.iloc[2]])
    assert_allclose(result.get_margeff().margeff, dummies.get_margeff().margeff)


@pytest.mark.parametrize("method", [None, "adam"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "all_threshold", "alpha": 0},
        {"loss": "all_threshold", "margin": "hinge", "alpha": 0},
    ],
)
def test_levels_out_of_order_are_pooled(options, method):
    frame = graded([0, 1.3, 0.6, 2])
    result = ordinal("y ~ mo(grade) + x", frame, **options).fit(method=method)
    pooled = ordinal("y ~ C(code.replace(2, 1)) + x", frame, **options).fit()
    assert result.converged
    assert result.objective == pytest.approx(pooled.objective, rel=1e-4 if method else 1e-9)
    assert "school = college" in " ".join(result.summary().as_text().split())


def test_two_terms_take_their_own_directions():
    frame = graded([0, 0.6, 1.1, 2]).assign(band=lambda f: -np.digitize(f.x, [-1, 0, 1]))
    result = ordinal("y ~ mo(grade) + mo(band)", frame).fit()
    assert np.sign(result.monotone_effects.estimate).tolist() == [1, -1]
    assert_allclose(result.predict(frame), ordinal("y ~ grade + C(band)", frame).fit().predict())


def test_the_p_value_allows_for_the_search():
    frame = graded([0, 0, 0, 0.15]).assign(late=lambda f: f.code == 3)
    result = ordinal("y ~ mo(grade) + x", frame).fit()
    p = result.monotone_effects.pvalue.iloc[0]
    assert result.wald_test_terms().table.pvalue["mo(grade)"] == p
    assert (result.pvalues[:3] >= p).all()
    # With two levels there is nothing to search, and the test is the usual two-sided one.
    binary, dummy = (ordinal(f"y ~ {t} + x", frame).fit() for t in ("mo(late)", "late"))
    assert binary.monotone_effects.pvalue.iloc[0] == pytest.approx(dummy.pvalues.iloc[0])


def test_nesting_respects_the_order():
    frame = graded([0, 0.6, 1.1, 2])
    full = ordinal("y ~ mo(grade) + x + I(x**2)", frame).fit()
    for smaller, df in [("code + x", 3), ("mo(grade)", 2), ("x", 4)]:
        assert full.compare_lr_test(ordinal(f"y ~ {smaller}", frame).fit()).df == df
    for smaller in ("grade + x", "I(code == 1)"):
        with pytest.raises(ValueError, match=r"not nested.*monotone"):
            full.compare_lr_test(ordinal(f"y ~ {smaller}", frame).fit())


def test_profile_intervals_cross_zero_when_the_direction_is_open():
    frame = graded([0, 0, 0, 0]).assign(late=lambda f: f.code == 3)
    ordered, dummy = (ordinal(f"y ~ {t} + x", frame).fit() for t in ("mo(late)", "late"))
    limits = ordered.conf_int(method="profile")
    assert limits.iloc[0, 0] < 0 < limits.iloc[0, 1]
    assert_allclose(limits.iloc[0], dummy.conf_int(method="profile").iloc[0], atol=1e-6)


def test_there_is_a_test_without_a_usable_hessian():
    frame = graded([0, 4, -1, 0.5])
    bootstrap = {"cov_type": "bootstrap", "cov_kwds": {"n_boot": 20}}
    for result in (
        ordinal("y ~ mo(grade) + x", frame, scale="~ grade").fit(),
        ordinal("y ~ mo(grade) + x", frame, loss="all_threshold", margin="hinge").fit(**bootstrap),
    ):
        assert np.isfinite(result.monotone_effects).all(axis=None)
        assert np.isfinite(result.pvalues).all()


def test_the_order_must_be_known_and_the_term_left_alone():
    frame = graded([0, 1, 2, 3]).assign(word=lambda f: f.grade.astype(str))
    with pytest.raises(ValueError, match="levels="):
        ordinal("y ~ mo(word)", frame)
    stated = ordinal("y ~ mo(word, levels=GRADES) + x", frame, free_features="all")
    assert stated.free_features == ["x"]
    for formula, options in [
        ("y ~ mo(grade):x", {}),
        ("y ~ mo(grade)", {"free_features": "grade"}),
    ]:
        with pytest.raises(ValueError, match=r"mo\("):
            ordinal(formula, frame, **options)
