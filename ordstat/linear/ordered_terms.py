"""What a fit says about its ``mo()`` terms, whose parameters are the steps between levels."""

import numpy as np
import pandas as pd

from ordstat.linear.definition import Definition
from ordstat.linear.estimates import Estimates
from ordstat.linear.restrictions import selecting


def step_positions(definition: Definition) -> dict[str, list[int]]:
    """Map each ``mo()`` term to where its steps are reported."""
    terms = [definition.names.terms[columns[0]] for columns in definition.spec.monotone]
    return dict(zip(terms, definition.spec.step_positions, strict=True))


def level_positions(definition: Definition, params: np.ndarray) -> dict[str, pd.Series]:
    """Return each ordered predictor's positions, from 0 to 1, by label."""
    design, positions = definition.sample.design, {}
    for term in step_positions(definition):
        factor, where = design.factors[term], definition.layout.slope_positions
        # An omitted step is zero.
        steps = [
            params[where[c][0]] if c in where else 0.0 for c in design.columns_of_terms()[term]
        ]
        reached = np.cumsum(np.abs([0.0, *steps]))
        name = factor.expression.wrapped_variable or term
        values = reached / reached[-1] if reached[-1] else np.linspace(0, 1, len(reached))
        positions[name] = pd.Series(values, factor.categories, name=name)
    return positions


def total_effects(definition: Definition, estimates: Estimates, tests: list) -> pd.DataFrame:
    """Return each term's effect from its lowest level to its highest, with its test."""
    steps, size = step_positions(definition), definition.layout.size
    rows = np.reshape([selecting(where, size).sum(axis=0) for where in steps.values()], (-1, size))
    table = pd.DataFrame(tests, list(steps), ["statistic", "pvalue"], dtype=float)
    table.insert(0, "estimate", rows @ estimates.params)
    table.insert(1, "std_error", estimates.errors(rows))
    return table
