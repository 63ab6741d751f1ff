import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ordstat import OrdinalDistribution

fit_temperature = OrdinalDistribution.fit_temperature


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_closed_form(scale):
    # Right three times in four, so the margin over the temperature is log 3.
    logits = np.tile([0, 5 * scale], (4, 1))
    assert fit_temperature(logits, [1, 1, 1, 0]) == pytest.approx(5 * scale / np.log(3), rel=1e-5)


def test_isolated_temperature_maximises_the_likelihood():
    rng = np.random.default_rng(0)
    logits = rng.normal(-2, 6, (500, 3))
    labels = (expit(logits / 3) / rng.exponential(size=logits.shape)).argmax(axis=1)

    def likelihood(temperature):
        fits = expit(logits / temperature)
        return np.log(fits[range(500), labels] / fits.sum(axis=1)).sum()

    found = fit_temperature(logits, labels, isolated=True)
    assert found == pytest.approx(3, rel=0.25)
    assert likelihood(found) > max(likelihood(found * 0.999), likelihood(found * 1.001))


def test_labels_are_aligned_and_missing_rows_left_out():
    logits = pd.DataFrame({"no": [0, 0, 0, 1, 0, np.nan], "yes": [1, 1, 1, 0, 9, 1]})
    labels = pd.Series(["yes", "Yes", "yes", "yes", None, "no"])
    assert fit_temperature(logits, labels[::-1]) == pytest.approx(1 / np.log(3), rel=1e-5)


@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [
        ([[0, 1], [1, 0]], [1, 0], "every example right"),
        ([[0, 1], [1, 0]], [0, 1], "infinite"),
        ([[1, 1], [2, 2]], [0, 1], "no effect"),
        ([[0, 1], [1, 0]], [1, 2], "not among its levels"),
        ([[0, 1], [1, 0]], [1], "one value for each"),
    ],
)
def test_no_temperature_exists(logits, labels, message):
    with pytest.raises(ValueError, match=message):
        fit_temperature(logits, labels)
