"""A mixed model with more columns than rows."""

import numpy as np
import pytest

from ordstat import MixedOrdinalModel


def test_too_many_columns_are_refused_with_a_remedy_that_a_mixed_model_has():
    rows = np.arange(30)
    with pytest.raises(ValueError, match=r"40 columns but only 30 rows.*\. Use fewer columns"):
        MixedOrdinalModel(rows % 3, np.random.default_rng(0).normal(size=(30, 40)), rows // 5)
