"""Whether some fits estimate the same parameters, so that they can be pooled."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ordstat.data.factor import Factor
from ordstat.exceptions import NotAvailableError
from ordstat.options import listing
from ordstat.results.parametric import ParametricResults

# A model's options that change what its parameters mean.
_OPTIONS = (
    *("link", "loss", "margin", "alpha", "l1_ratio"),
    *("threshold_structure", "constraints", "bias_reduction"),
)


def require_poolable(fits: Sequence[Any]) -> None:
    """Raise unless these are fits of one model, each with a covariance."""
    for number, fit in enumerate(fits, 1):
        if not isinstance(fit, ParametricResults) or hasattr(fit, "fits"):
            raise TypeError(
                "pool takes the fitted results of a plain, mixed or fixed-effects model, one for "
                f"each imputation, but number {number} is a {type(fit).__name__}."
            )
        _require_covariance(number, fit)
    if len(fits) < 2:
        raise ValueError(f"pool needs the fits to at least two imputations, but has {len(fits)}.")
    for number, fit in enumerate(fits[1:], 2):
        if difference := _difference(fits[0], fit, f"fit {number}"):
            raise ValueError(f"The fits cannot be pooled: {difference}")


def _require_covariance(number: int, fit: Any) -> None:
    if fit.estimates.covariance is None:
        raise NotAvailableError(
            f"Pooling needs each fit's covariance, and fit {number} has none. "
            + fit.estimates.why_no_covariance
        )
    if fit.estimates.crossing_rate:
        raise NotAvailableError(
            f"The curves of fit {number} cross, so its errors are not reliable. Make every model "
            "with allow_crossing=False."
        )
    if ordered := [name for name, each in _factors(fit).items() if each.monotone]:
        raise NotAvailableError(
            f"Rubin's rules do not hold for the steps of {listing(ordered, show=str)}, which are "
            "tied or reversed from one imputation to the next. Use C() in place of mo()."
        )


def _factors(fit: Any) -> dict[str, Factor]:
    """Return the factors of the formula, if there is one."""
    if fit.training_data.formula is None:
        return {}
    designs = fit.training_data.designs.values()
    return {name: factor for design in designs for name, factor in design.factors.items()}


def _settings(fit: Any) -> dict[str, Any]:
    data = fit.training_data
    return {
        "model": type(fit.model).__name__,
        "outcome": data.response_name,
        **{name: getattr(fit.model, name, None) for name in _OPTIONS},
        "weights and offset": sorted(data.extra_names),
        "cov_type": fit.cov_type,
    }


def _difference(first: Any, other: Any, name: str) -> str:
    """Say how the parameters of `other`, which is called `name`, differ from those of `first`."""
    theirs = _settings(other)
    for setting, ours in _settings(first).items():
        if ours != theirs[setting]:
            return f"their {setting} is {ours!r} in fit 1, but {theirs[setting]!r} in {name}."
    levels = [[fit.levels.labels[j] for j in fit.levels.fitted] for fit in (first, other)]
    if levels[0] != levels[1]:
        return (
            f"the outcome has the levels {listing(levels[0])} in fit 1, but {listing(levels[1])} "
            f"in {name}. Impute only levels that were observed, or merge rare ones."
        )
    if first.parameter_table.names != other.parameter_table.names:
        return _describe_names(first.parameter_table.names, other.parameter_table.names, name)
    factors = _factors(other)
    for code, factor in _factors(first).items():
        if code in factors and not _is_same_factor(factor, factors[code], first, other):
            return (
                f"{code} is not the same function in fit 1 and {name}, since it takes its centre, "
                "scale, knots or categories from data that differ. Write them in the formula, as "
                "in I((age - 45) / 10) or bs(age, knots=[35, 55], lower_bound=18, upper_bound=90)."
            )
    return ""


def _describe_names(ours: list[str], theirs: list[str], name: str) -> str:
    sides = {"fit 1": (ours, set(theirs)), name: (theirs, set(ours))}
    extra = {owner: [x for x in own if x not in rest] for owner, (own, rest) in sides.items()}
    if not any(extra.values()):
        return f"fit 1 and {name} have their parameters in different orders. Use one formula."
    return (
        ", and ".join(f"only {owner} has {listing(each)}" for owner, each in extra.items() if each)
        + ". Use one formula and the same free_features, and merge categories that only some "
        "imputations have."
    )


def _is_same_factor(ours: Factor, theirs: Factor, first: Any, other: Any) -> bool:
    learned = [
        (each.categories, each.expression.transforms, each.expression.captured)
        for each in (ours, theirs)
    ]
    if not _is_same(*learned):
        return False
    if ours.is_rowwise and theirs.is_rowwise:
        return True
    # An expression such as x - x.mean() is one function only if x was not imputed.
    columns = [fit.training_data.variables(f"Pooling {ours.name}") for fit in (first, other)]
    return all(_is_same(*(each[name] for each in columns)) for name in ours.expression.variables)


def _is_same(ours: Any, theirs: Any) -> bool:
    """Compare nested records, with numbers equal but for rounding."""
    if dataclasses.is_dataclass(ours) and not isinstance(ours, type):
        return type(ours) is type(theirs) and _is_same(vars(ours), vars(theirs))
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(_is_same(ours[k], theirs[k]) for k in ours)
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(_is_same, ours, theirs))
    left, right = np.asarray(ours), np.asarray(theirs)
    if left.dtype.kind == right.dtype.kind == "f" and left.shape == right.shape:
        return bool(np.allclose(left, right, 1e-9, 0, equal_nan=True))
    # Functions that a loop defines anew cannot be compared.
    return callable(ours) or np.array_equal(left, right)
