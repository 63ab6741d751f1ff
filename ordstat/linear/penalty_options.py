"""From ``alpha``, ``l1_ratio``, ``penalty_weights`` and ``standardize`` to a penalty."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.design import Design
from ordstat.data.training import TrainingData
from ordstat.estimation.problem import Problem
from ordstat.exceptions import NotAvailableError
from ordstat.families import FAMILIES
from ordstat.linalg.rank import is_constant
from ordstat.linear.definition import SPOILED_BY_SELECTION, weight_unit
from ordstat.linear.free_features import column_finder
from ordstat.objective.penalty import Penalty
from ordstat.options import flag, non_negative


def read_penalty(
    data: TrainingData, loss: str, alpha: Any, l1_ratio: Any, weights: Any, standardize: Any
) -> Penalty:
    """Check the options. If `standardize`, the units are ones until `standardized` learns them."""
    l1_ratio = non_negative("l1_ratio", l1_ratio)
    if l1_ratio > 1:
        raise ValueError(f"l1_ratio must be from 0 (ridge) to 1 (lasso), not {l1_ratio:g}.")
    units = np.ones(len(data.design.names)) if flag("standardize", standardize) else None
    if alpha is None:  # Whoever shapes a penalty wants one.
        is_shaped = l1_ratio or weights is not None or standardize
        alpha = 1.0 if is_shaped else FAMILIES[loss].default_alpha
    alpha = non_negative("alpha", alpha)
    if weights is not None:
        weights = _read_weights(data.design, weights)
        alpha = alpha if weights.any() else 0.0
    return Penalty(alpha, weight_unit(data), l1_ratio, weights, units)


def _read_weights(design: Design, given: Any) -> np.ndarray:
    """Return a weight for each column, from one for each or from those of some terms."""
    weights = np.ones(len(design.names))
    if isinstance(given, Mapping | pd.Series):
        find = column_finder(design, "penalty_weights")
        found = [(find(k), non_negative(f"penalty_weights[{k!r}]", v)) for k, v in given.items()]
        # A single column's own weight overrides that of its term.
        for columns, weight in sorted(found, key=lambda each: -len(each[0])):
            weights[columns] = weight
        return weights
    values = np.asarray(given)
    if values.shape != weights.shape or values.dtype.kind not in "biuf":
        raise ValueError(
            'penalty_weights must be a dict by term or column, such as {"arm": 0}, or a number '
            f"for each of the {len(weights):,} columns."
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("penalty_weights must be finite, and not negative.")
    return values.astype(float)


def standardized(problem: Problem) -> Problem:
    """Give a penalty that has units the standard deviations of the problem's own rows."""
    if problem.spec.penalty.units is None:
        return problem
    moments = problem.moments.exog
    units = np.where(is_constant(moments.spread, moments.mean), 1.0, moments.spread)
    return problem.changed(penalty=replace(problem.spec.penalty, units=units))


def check_selection_options(method: str | None, cov_type: Any, cov_kwds: Any) -> None:
    """Refuse the options of ``fit`` that an L1 penalty would leave without effect or meaning."""
    if method != "newton":
        raise ValueError(
            f"method={method!r} cannot reach the exact zeros of l1_ratio > 0. Use the default."
        )
    if cov_type is not None or cov_kwds:
        raise NotAvailableError(f"Leave out cov_type and cov_kwds. {SPOILED_BY_SELECTION}")
