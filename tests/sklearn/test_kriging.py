import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from ordstat import WarpedKriging
from ordstat.exceptions import MissingDataError
from ordstat.sklearn import WarpedKrigingRegressor

RNG = np.random.default_rng(0)
CODES = np.arange(45) % 3
X = pd.DataFrame(
    {"x": RNG.random(45), "size": pd.Categorical.from_codes(CODES, ["S", "M", "L"], ordered=True)}
)
Y = np.sin(5 * X.x) + np.take([0, 0.2, 1], CODES) + RNG.normal(0, 0.05, 45)


# The checks' data have repeated rows and exactly constant responses.
@pytest.mark.filterwarnings("ignore::ordstat.exceptions.DataWarning")
@parametrize_with_checks([WarpedKrigingRegressor(n_starts=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_the_model():
    options = {"kernel": "matern3_2", "trend": "linear", "noise": 0.003, "alpha": 2}
    result = WarpedKriging(Y, X, {"x": "none"}, **options).fit(n_starts=2)
    regressor = WarpedKrigingRegressor({"x": "none"}, n_starts=2, **options)
    regressor.fit(X, Y.set_axis(Y.index[::-1]))  # by position, not by index
    mean, std = regressor.predict(X, return_std=True)
    assert_array_equal(mean, result.predict())
    assert_array_equal(std, result.get_prediction().se)
    assert regressor.level_positions_["size"].equals(result.level_positions["size"])
    with pytest.raises(MissingDataError):
        regressor.predict(X.assign(x=np.nan))


def test_cross_validation_on_a_frame():
    assert cross_val_score(WarpedKrigingRegressor(n_starts=1), X, Y, cv=3).min() > 0.9
