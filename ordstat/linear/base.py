"""What any model with a linear cut predictor shows of its definition."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from statsmodels.base.data import ModelData
from statsmodels.base.model import LikelihoodModel
from tqdm.auto import tqdm

from ordstat.io.storable import Storable
from ordstat.linear.definition import Definition
from ordstat.options import reject_unknown


class _Data(ModelData):
    """statsmodels' data holder. Names are made on request, as there can be one for each row."""

    def __init__(self, definition: Definition, endog: np.ndarray, exog: np.ndarray) -> None:
        super().__init__(endog, exog, hasconst=False)
        self._definition = definition

    ynames = property(lambda self: self._definition.training_data.response_name)
    xnames = param_names = property(lambda self: list(self._definition.parameter_table.names))


class LinearModel(Storable, LikelihoodModel):
    """A subclass sets `definition`, which also fills in statsmodels' attributes."""

    @property
    def definition(self) -> Definition:
        """The training data, and what is fitted to them."""
        return self._definition

    @definition.setter
    def definition(self, definition: Definition) -> None:
        self._definition = definition
        rows = definition.training_data.rows
        if rows is None:
            super().__init__(np.empty(0), np.empty((0, 0)))
            self.endog = self.exog = None
        elif isinstance(exog := rows.matrices["exog"], np.ndarray):
            super().__init__(rows.response, exog)
            self.endog, self.exog = _read_only(rows.response), _read_only(exog)
        else:  # statsmodels would write sparse columns out.
            super().__init__(rows.response, np.empty((len(exog), 0)))
            self.endog, self.exog = _read_only(rows.response), exog

    def _handle_data(self, endog: np.ndarray, exog: np.ndarray, *_: Any, **__: Any) -> _Data:
        return _Data(self.definition, endog, exog)

    training_data = property(
        lambda self: self.definition.training_data, doc="The rows, and what describes them."
    )
    formula = property(lambda self: self.training_data.formula, doc="The formula, if any.")
    levels = property(lambda self: self.definition.levels, doc="The outcome's levels.")
    nobs = property(lambda self: self.training_data.nobs, doc="Rows, by frequency weight.")
    link = property(lambda self: self.definition.spec.link, doc="The link's name.")
    loss = property(lambda self: self.definition.spec.loss, doc="The loss's name.")
    margin = property(lambda self: self.definition.spec.margin, doc="The margin's name.")
    alpha = property(lambda self: self.definition.spec.penalty.alpha, doc="The penalty's strength.")
    l1_ratio = property(
        lambda self: self.definition.spec.penalty.l1_ratio, doc="The L1 share of the penalty."
    )
    allow_crossing = property(
        lambda self: self.definition.spec.allow_crossing, doc="Whether curves may cross."
    )
    threshold_structure = property(
        lambda self: self.definition.spec.threshold_structure, doc="The cut points' pattern."
    )
    bias_reduction = property(
        lambda self: self.definition.spec.bias_reduction, doc="Whether the score is adjusted."
    )

    @property
    def constraints(self) -> list[str]:
        """The equality constraints, as text, without any that were redundant."""
        constraints = self.definition.spec.constraints
        return [] if constraints is None else list(constraints.labels)

    @property
    def free_features(self) -> list[str]:
        """The names of the freed columns, in column order."""
        return [self.definition.names.columns[j] for j in self.definition.layout.freed]


def reject_unknown_with_formula(options: Iterable[str], model: type[LinearModel]) -> None:
    """Raise for a keyword that a model's ``from_formula`` does not take."""
    accepted = [*(model.__init__.__kwdefaults__ or ()), "scale", "subset"]
    accepted.remove("exog_scale")
    reject_unknown([name for name in options if name not in accepted], accepted)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def show_step(bar: tqdm, value: float) -> None:
    """Advance a progress bar, showing the objective."""
    bar.set_postfix_str(f"objective={value:.10g}", refresh=False)
    bar.update()
