import numpy as np
import pandas as pd
import pytest

from ordstat import WarpedKriging


def _draw(n_rows=40, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    x, level = rng.random(n_rows), rng.integers(4, size=n_rows)
    truth = np.sin(2 * np.pi * x) + np.take([0, 0.4, 0.9, 1.5], level)
    grade = pd.Categorical.from_codes(level, ["low", "fair", "good", "best"], ordered=True)
    y = truth + rng.normal(0, noise, n_rows)
    return pd.DataFrame({"x": x, "grade": grade, "level": level, "truth": truth, "y": y})


@pytest.fixture(scope="session")
def draw():
    """Draw rows of a sine wave, raised by four unevenly spaced grades."""
    return _draw


@pytest.fixture(scope="session")
def fit():
    """Fit from one start, which is enough for the wave."""

    def fit(data, formula="y ~ x + grade", **options):
        return WarpedKriging.from_formula(formula, data, **options).fit(n_starts=1)

    return fit


@pytest.fixture
def data():
    return _draw()


@pytest.fixture
def new():
    return _draw(200, seed=99)
