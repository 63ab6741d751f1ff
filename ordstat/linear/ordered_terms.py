"""What a fit says about its ``mo()`` terms, whose parameters are the steps between levels."""

import numpy as np
import pandas as pd

from ordstat.inference.estimand import Estimand
from ordstat.inference.restrictions import selecting
from ordstat.linear.definition import Definition
from ordstat.results.estimates import Estimates


def step_positions(definition: Definition) -> dict[str, list[int]]:
    """Map each ``mo()`` term to where its steps stand among the estimated parameters."""
    terms = [definition.names.terms[columns[0]] for columns in definition.spec.monotone]
    return dict(zip(terms, definition.spec.step_positions, strict=True))


def level_positions(definition: Definition, params: np.ndarray) -> dict[str, pd.Series]:
    """Return each ordered predictor's positions, from 0 to 1, by label."""
    design, positions = definition.training_data.design, {}
    for term in step_positions(definition):
        factor, where = design.factors[term], definition.layout.slope_positions
        # An omitted step is zero, and a single level has a constant column but no step.
        columns = design.columns_of_terms()[term][: len(factor.categories or ()) - 1]
        reached = np.cumsum(
            np.abs([0.0, *(params[where[c][0]] if c in where else 0 for c in columns)])
        )
        name = factor.expression.wrapped_variable or term
        values = reached / reached[-1] if reached[-1] else np.linspace(0, 1, len(reached))
        positions[name] = pd.Series(values, factor.categories, name=name)
    return positions


def total_effects(definition: Definition, estimates: Estimates, tests: list) -> pd.DataFrame:
    """Return each term's effect from its lowest level to its highest, with its test."""
    steps, size = step_positions(definition), definition.layout.size
    rows = np.reshape([selecting(where, size).sum(axis=0) for where in steps.values()], (-1, size))
    totals = Estimand.linear(rows, estimates.params)
    table = pd.DataFrame(tests, list(steps), ["statistic", "pvalue"], dtype=float)
    table.insert(0, "estimate", totals.value)
    covariance = estimates.covariance and estimates.covariance_for()
    table.insert(1, "std_error", totals.errors(covariance) if steps else [])
    return table
