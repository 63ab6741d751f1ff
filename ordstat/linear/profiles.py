"""The linear model's profile intervals. That of an infinite slope has one finite end."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize

from ordstat.estimation.column_moments import measure_moments
from ordstat.estimation.end_categories import EndCategory
from ordstat.estimation.fitting import solve
from ordstat.exceptions import SeparationError
from ordstat.inference.penalized_ratio import penalized_profiles
from ordstat.inference.profile import profile_intervals
from ordstat.linear.definition import Definition, weight_unit
from ordstat.linear.refits import Refits
from ordstat.linear.specify import define
from ordstat.objective.blocks import Block
from ordstat.threads import serial_blas


@serial_blas()
@np.errstate(all="ignore")
def profile_limits(refits: Refits, positions: list[int], critical_value: float) -> np.ndarray:
    """Return where the signed roots of some parameters' profile deviances reach a value."""
    definition, fit = refits.definition, refits.exact_fit()
    table, categories = definition.parameter_table, definition.infinite_slopes
    deviance = critical_value**2 * weight_unit(definition.training_data)
    finite = np.searchsorted(table.estimated, [j for j in positions if j not in table.infinite])
    is_free = ~np.isin(finite, definition.spec.fixed)
    deviances = deviance * refits.design_effect_of_each(finite) * is_free
    profile = penalized_profiles if definition.spec.bias_reduction else profile_intervals
    limits = iter(profile(fit, finite.tolist(), deviances))
    return np.array(
        [
            _infinite_profile(definition, categories[j], fit.solution.value, deviance)
            if j in categories
            else next(limits)
            for j in positions
        ]
    )


def _infinite_profile(
    definition: Definition, category: EndCategory, least_loss: float, deviance: float
) -> list[float]:
    """Return the slopes whose profile deviance, over `least_loss`, is within `deviance`."""
    whole, data = definition.whole_problem("A profile interval"), definition.training_data
    layout = whole.spec.layout
    # An offset holds the slope, in the place of a column that the category's own rows identify.
    held = [j for j in category.columns if j in layout.shared and j not in definition.layout.shared]
    others = {each.columns[0] for each in definition.end_categories if len(each.columns) == 1}
    held.sort(key=lambda column: len(category.columns) > 1 and column in others)
    layout = replace(layout, shared=tuple(j for j in layout.shared if j not in held[:1]))
    whole = whole.changed(layout=layout, allow_crossing=False)

    def excess(distance: float) -> float:
        blocks = whole.blocks.transformed(partial(_with_offset, category, distance))
        problem = replace(whole, blocks=blocks, moments=measure_moments(blocks, whole.counts))
        fit = solve(define(data, problem, spared=category.name).problem("A profile interval"))
        return 2 * (fit.solution.value - least_loss) - deviance

    try:
        end = _root(excess)
    except SeparationError:  # Other columns can take the category's rows to their end too.
        end = -np.inf
    return sorted([category.slope_sign * category.side * end, category.slope])


def _root(falling: Callable[[float], float]) -> float:
    """Find the zero of a function that falls to below zero, or -inf if it never rises above."""
    outwards = 1.0 if falling(0.0) > 0 else -1.0
    near = 0.0
    for far in outwards * 2.0 ** np.arange(8):
        if (falling(far) > 0) != (outwards > 0):
            return optimize.brentq(falling, near, far, xtol=1e-8)
        near = far
    return -np.inf if outwards < 0 else np.nan


def _with_offset(category: EndCategory, distance: float, block: Block) -> Block:
    offset = category.side * distance * category.indicator(block.exog)
    return block._replace(offset=offset if block.offset is None else block.offset + offset)
