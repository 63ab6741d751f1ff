"""The models behind a pooled fit."""

from collections.abc import Sequence
from typing import Any


class PooledModel:
    """One model, made anew for each imputed data set.

    Parameters
    ----------
    models : sequence
        The model of each data set.

    Attributes
    ----------
    models : list
    """

    def __init__(self, models: Sequence[Any]) -> None:
        self.models = list(models)

    training_data = property(
        lambda self: self.models[0].training_data, doc="The first data set, and its description."
    )
    formula = property(lambda self: self.training_data.formula, doc="The formula, if any.")
    endog_names = property(lambda self: self.models[0].endog_names, doc="The outcome's name.")
    exog_names = property(lambda self: self.models[0].exog_names, doc="The parameters' names.")
