"""Each kind of awkward data reaches the optimum of an independent fit, or is refused by name."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat.exceptions import CollinearityWarning, CrossingWarning, DataWarning, EmptyLevelWarning
from ordstat.formula.api import ordinal
from tests.estimation.reference_fit import reference_fit

WORDS = np.array(["low", "medium", "high", "top"])
FREED = {"free_features": "z"}
UNCROSSED = FREED | {"allow_crossing": False}
WEIGHTED = {"freq_weights": "w"}
FRACTIONAL = (DataWarning, "not whole numbers")
both_methods = pytest.mark.parametrize("method", ["newton", "adam"])


def sample(n_rows=400, n_levels=4, noise=1.0):
    """Equally common levels, from two normal columns."""
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, n_rows))
    latent = 1.2 * x - 0.7 * z + noise * random.logistic(size=n_rows)
    y = pd.qcut(latent, n_levels, labels=False)
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": random.uniform(0.2, 2, n_rows)})


def with_first_rows(frame, count, **values):
    """Overwrite some columns in the first rows."""
    is_kept = frame.index >= count
    return frame.assign(**{name: frame[name].where(is_kept, new) for name, new in values.items()})


PLAIN = sample()
YEARS = PLAIN.assign(z=np.round(2010 + 6 * np.tanh(PLAIN.z)))
ONE_ROW_LEVEL = with_first_rows(PLAIN, 1, y=1.5)
CROSSING = PLAIN.assign(z=np.where(PLAIN.y == 1, PLAIN.z - 1, PLAIN.z))
EMPTY_CELL = PLAIN.assign(z=1.0 * ((PLAIN.z > 0.5) & (PLAIN.y != 1)))
# A few far rows on the wrong side give the cauchit a second optimum, with a slope near zero.
TWO_OPTIMA = with_first_rows(sample(110, 3, noise=0.5), 7, x=12.0, y=0)


@dataclass
class Case:
    """`clean` has the rows and codes that ordstat should make of `frame`, where they differ."""

    frame: pd.DataFrame
    options: dict = field(default_factory=dict)
    formula: str = "y ~ x + z"
    clean: pd.DataFrame | None = None
    shared: tuple[str, ...] = ("x", "z")
    warning: tuple[type, str] | None = None
    start: float = 0.0

    @cached_property
    def expected(self):
        rows = self.frame if self.clean is None else self.clean
        freed = self.options.get("free_features")
        return reference_fit(
            rows.y,
            rows[[name for name in self.shared if name != freed]],
            rows[freed].to_numpy() if freed else None,
            rows.w.to_numpy() if "freq_weights" in self.options else 1.0,
            self.options.get("link", "logit"),
            self.options.get("allow_crossing", True),
            self.start,
        )


def relabelled(labels, warning=None, **options):
    return Case(PLAIN.assign(y=np.array(labels)[PLAIN.y]), options, clean=PLAIN, warning=warning)


def with_redundant(column):
    warning = CollinearityWarning, "'extra'"
    return Case(PLAIN.assign(extra=column), formula="y ~ x + z + extra", warning=warning)


FITTED = {
    "plain": Case(PLAIN),
    "income in dollars": Case(PLAIN.assign(x=np.round(50_000 * np.exp(PLAIN.x / 2)))),
    "tiny values": Case(PLAIN.assign(x=1e-8 * (4 + PLAIN.x))),
    "a year and its square": Case(
        YEARS.assign(z2=YEARS.z**2), formula="y ~ x + z + z2", shared=("x", "z", "z2")
    ),
    "collinear column": with_redundant(PLAIN.x + 2 * PLAIN.z),
    "constant column": with_redundant(3.0),
    "two levels": Case(sample(n_levels=2)),
    "a hundred levels": Case(sample(1_000, 100)),
    "a level with one row": Case(ONE_ROW_LEVEL),
    "empty middle level": relabelled(
        [1, 2, 4, 5], (EmptyLevelWarning, "3"), class_order=[1, 2, 3, 4, 5]
    ),
    "words in a given order": relabelled(WORDS, class_order="low, medium, high, top"),
    "numbers as text": relabelled(["1", "2", "10", "11"]),
    "labels with capitals and spaces": Case(
        with_first_rows(
            PLAIN.assign(y=WORDS[PLAIN.y]), 40, y=[f" {word.title()} " for word in WORDS[PLAIN.y]]
        ),
        {"class_order": list(WORDS)},
        clean=PLAIN,
    ),
    "missing response": Case(with_first_rows(PLAIN, 10, y=np.nan), clean=PLAIN[10:]),
    "missing predictor": Case(with_first_rows(PLAIN, 10, x=np.nan), clean=PLAIN[10:]),
    "zero weights": Case(
        with_first_rows(PLAIN, 50, w=0.0), WEIGHTED, clean=PLAIN[50:], warning=FRACTIONAL
    ),
    "fractional weights": Case(PLAIN, WEIGHTED, warning=FRACTIONAL),
    "probit outlier": Case(with_first_rows(sample(2_000), 1, x=40.0, y=0), {"link": "probit"}),
    "cloglog outlier": Case(with_first_rows(sample(2_000), 1, x=50.0, y=0), {"link": "cloglog"}),
    "cauchit with two optima": Case(
        TWO_OPTIMA, {"link": "cauchit"}, "y ~ x", None, ("x",), start=2
    ),
    "freed year": Case(YEARS, FREED),
    "freed and crossing": Case(CROSSING, FREED, warning=(CrossingWarning, "cross")),
    "freed, crossing forbidden": Case(CROSSING, UNCROSSED),
    "freed empty cell, crossing forbidden": Case(EMPTY_CELL, UNCROSSED),
    "freed one-row level": Case(ONE_ROW_LEVEL, FREED, warning=(CrossingWarning, "cross")),
    "freed one-row level, crossing forbidden": Case(ONE_ROW_LEVEL, UNCROSSED),
}
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 30))).add_prefix("x")
REFUSED = {
    "complete separation": (Case(PLAIN.assign(y=np.digitize(PLAIN.x, [-1, 1]))), "separat", "'x'"),
    "one level": (Case(PLAIN.assign(y=2)), "level"),
    "infinite predictor": (Case(with_first_rows(PLAIN, 1, x=np.inf)), "infinite", "'x'"),
    "negative weight": (Case(with_first_rows(PLAIN, 1, w=-1.0), WEIGHTED), "negative"),
    "words without an order": (relabelled(["pear", "fig", "plum", "lime"]), "class_order"),
    "freed empty cell": (Case(EMPTY_CELL, FREED), "'z'", "allow_crossing"),
    "more columns than rows": (
        Case(WIDE.assign(y=PLAIN.y), formula=f"y ~ {' + '.join(WIDE)}"),
        "alpha",
    ),
}


@both_methods
@pytest.mark.parametrize("name", FITTED)
def test_the_optimum_is_that_of_an_independent_fit(name, method):
    case = FITTED[name]
    with pytest.warns(case.warning[0], match=case.warning[1]) if case.warning else nullcontext():
        result = ordinal(case.formula, case.frame, **case.options).fit(method=method)
    expected, is_exact = case.expected, method == "newton"
    assert result.converged
    assert np.abs((result.params - expected.params) / expected.bse).max() < (
        1e-6 if is_exact else 0.01
    )
    assert result.llf == pytest.approx(expected.llf, abs=1e-6)
    assert result.crossing_rate == pytest.approx(expected.crossing_rate)
    if case.options.get("allow_crossing", True):
        assert_allclose(result.bse, expected.bse, 1e-6 if is_exact else 1e-3)


@both_methods
@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(name, method):
    case, *words = REFUSED[name]
    with pytest.raises(ValueError) as error:
        ordinal(case.formula, case.frame, **case.options).fit(method=method)
    assert [word for word in words if word not in str(error.value)] == []


def test_the_cauchit_case_has_a_worse_optimum_near_the_usual_start():
    near_zero = reference_fit(TWO_OPTIMA.y, TWO_OPTIMA[["x"]], link="cauchit")
    assert near_zero.llf < FITTED["cauchit with two optima"].expected.llf - 1
