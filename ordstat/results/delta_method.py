"""Functions of the parameters, with their Jacobian by central differences."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat.inference.estimand import Estimand
from ordstat.inference.reference import Reference
from ordstat.limits import refuse_too_many
from ordstat.margins.figures import by_delta_method
from ordstat.margins.table import MarginsTable
from ordstat.options import listing, suggestion
from ordstat.results.estimates import Estimates
from ordstat.results.parameters import ParameterTable

_NAMES = {
    "__builtins__": {},
    "np": np,
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "expm1", "log1p")},
    **{"expit": special.expit, "logit": special.logit, "pi": np.pi},
}


def delta_method(
    wanted: Any, table: ParameterTable, estimates: Estimates, reference: Reference
) -> MarginsTable:
    """Return a table of expressions or functions of the parameters."""
    if not isinstance(wanted, Mapping):
        several = [wanted] if isinstance(wanted, str) or callable(wanted) else list(wanted)
        wanted = {_name(each, j, len(several)): each for j, each in enumerate(several)}
    if not wanted:
        raise ValueError('Give an expression, such as "educ / age", or a function.')
    reported, errors = (
        table.report(estimates.params),
        table.widen(np.sqrt(estimates.covariance_for().variances)),
    )
    labels, parts = [], []
    for name, each in wanted.items():
        if callable(each):
            refuse_too_many(table.size, "The delta method for a function")
            function, used = (lambda x, each=each: each(table.label(x))), list(range(table.size))
        else:
            function, used = _read_expression(each, table.names)
        with np.errstate(all="ignore"):
            labels += _labels(name, function(reported))
            parts.append(_differentiate(function, reported, errors, used))
    whole = Estimand.concatenate(parts)
    # What moves with an infinite parameter has no standard error.
    is_known = np.isfinite(whole.value) & ~whole.jacobian[list(table.infinite)].any(axis=0)
    figures = Estimand(whole.value, np.where(is_known, whole.jacobian[table.estimated], np.nan))
    covariance = estimates.covariance_for(np.count_nonzero(whole.jacobian, axis=1))
    rows = pd.Index(labels, name="expression", tupleize_cols=False)
    return MarginsTable(by_delta_method(figures, covariance, reference), rows, None, "Delta method")


def _name(given: Any, position: int, count: int) -> str:
    name = given if isinstance(given, str) else getattr(given, "__name__", "<lambda>")
    return name if name != "<lambda>" else "f" if count == 1 else f"f{position + 1}"


def _labels(name: Any, value: Any) -> list:
    if isinstance(value, Mapping | pd.Series):
        return list(value.keys())
    return [f"{name}[{j}]" for j in range(np.size(value))] if np.ndim(value) else [name]


def _read_expression(text: Any, names: list[str]) -> tuple[Callable, list[int]]:
    """Return an expression as a function of the parameters, and the positions of those in it."""
    if not isinstance(text, str):
        raise TypeError(f"Give an expression as text, or a function, not {text!r}.")
    positions = {name: j for j, name in enumerate(names) if name in text and not name.isdecimal()}
    used: list[int] = []

    def lookup(found: re.Match) -> str:
        used.append(positions[found[0]])
        return f"_params[{used[-1]}]"

    choices = "|".join(map(re.escape, sorted(positions, key=len, reverse=True)))
    source = re.sub(rf"(?<![\w.])(?:{choices})(?![\w.\[(])", lookup, text) if positions else text
    try:
        code = compile(source.replace("^", "**").strip(), "<expression>", "eval")
        eval(code, {**_NAMES, "_params": np.full(len(names), np.nan)})
    except (SyntaxError, NameError, TypeError, AttributeError) as error:
        raise ValueError(
            f"The expression {text!r} cannot be read: {getattr(error, 'msg', error)}. The "
            f"{len(names):,} parameters are {listing(names, 20)}."
            + (suggestion(error.name, names[:1000]) if isinstance(error, NameError) else "")
        ) from None
    return lambda params: eval(code, {**_NAMES, "_params": params}), sorted(set(used))


def _differentiate(
    function: Callable, params: np.ndarray, errors: np.ndarray, used: list[int]
) -> Estimand:
    def at(position: int, value: float) -> np.ndarray:
        moved = params.copy()
        moved[position] = value
        found = function(moved)
        return np.ravel(list(found.values()) if isinstance(found, Mapping) else found).astype(float)

    values = at(0, params[0])
    jacobian = np.zeros((len(params), len(values)))
    for j in used:
        if np.isinf(params[j]):
            jacobian[j] = at(j, np.sign(params[j])) != values
        elif errors[j] > 0:
            # The step follows the parameter's units, and stays short of zero, where a ratio breaks.
            step = 1e-4 * np.clip(abs(params[j]), 1e-4 * errors[j], errors[j])
            low, high = params[j] - step, params[j] + step
            jacobian[j] = (at(j, high) - at(j, low)) / (high - low)
    return Estimand(values, jacobian)
