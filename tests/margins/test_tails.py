"""Elasticities where some rows' probabilities are too small to survive a subtraction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordstat.formula.api import ordinal


@pytest.mark.parametrize(
    ("link", "loss", "n_levels"),
    [
        ("probit", "cumulative_link", 4),
        ("cloglog", "cumulative_link", 4),
        ("probit", "cumulative_link", 60),
        ("probit", "continuation_ratio", 4),
        ("probit", "backward_continuation_ratio", 4),
        ("logit", "adjacent_category", 4),
    ],
)
def test_elasticities_keep_their_digits_far_in_a_tail(link, loss, n_levels):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=300)})
    strength = 1.2 if link == "cloglog" else 4
    data["y"] = pd.qcut(strength * data.x + random.normal(size=300), n_levels, labels=False)
    result, level = ordinal("y ~ x", data, link=link, loss=loss).fit(), n_levels - 2

    def slope(params):
        tables = (result.model.predict(params, data + step) for step in (1e-4, -1e-4))
        up, down = (np.log(np.asarray(table)[:, level:].sum(axis=1)) for table in tables)
        assert up.min() < np.log(1e-10)
        return np.mean(up - down) / 2e-4

    params, moves = result.params.to_numpy(), 1e-3 * np.linalg.cholesky(result.cov_params()).T
    error = np.linalg.norm([slope(params + x) - slope(params - x) for x in moves]) / 2e-3
    table = result.get_margeff(method="eydx", which="exceedance", threshold=level)
    assert_allclose(np.ravel([table.estimate, table.se]), [slope(params), error], rtol=1e-4)
