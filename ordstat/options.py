"""Checks on arguments, with messages that name the argument and the remedy."""

import difflib
import importlib
import inspect
import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from scipy import special

# Other tools' words for our keywords, where the nearest spelling would mislead or miss.
_KEYWORD_HABITS = {
    "weights": ("sampling_weights", "freq_weights"),
    "weight": ("sampling_weights", "freq_weights"),
    "sample_weight": ("sampling_weights", "freq_weights"),
    "pweight": ("sampling_weights",),
    "pweights": ("sampling_weights",),
    "nominal": ("free_features",),
    "npl": ("free_features",),
    "distr": ("link",),
    "groups": ("cov_kwds",),
    "cluster": ("cov_kwds",),
    "vce": ("cov_type",),
}


def listing(items: Sequence[Any], limit: int = 10, show: Callable[[Any], str] = repr) -> str:
    """Join items for a message, cutting a long list short."""
    shown = ", ".join(show(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def suggestion(word: Any, candidates: Iterable[Any]) -> str:
    """Return " Did you mean ...?" with the nearest candidate, or "" if none is near."""
    by_text = {str(candidate).strip().casefold(): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(str(word).strip().casefold(), by_text, n=1, cutoff=0.5)
    return f" Did you mean {by_text[nearest[0]]!r}?" if nearest else ""


def choose(argument: str, value: Any, choices: Collection[str]) -> str:
    """Return the choice that `value` spells, ignoring case, ``_``, ``-`` and spaces."""
    if isinstance(value, str):
        if value in choices:
            return value
        for choice in choices:
            if _squeeze(choice) == _squeeze(value):
                return choice
    raise ValueError(
        f"{argument} must be one of {listing(list(choices), 20)}, not {value!r}."
        + suggestion(value, choices)
    )


def _squeeze(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).casefold()


def reject_unknown(keywords: Collection[str], *accepting: Callable | Iterable[str]) -> None:
    """Raise TypeError for the first of `keywords`, suggesting the nearest accepted one.

    Each of `accepting` is a function, whose named arguments count, or a list of names.
    """
    if not keywords:
        return
    accepted: list[str] = []
    for source in accepting:
        if callable(source):
            arguments = inspect.signature(source).parameters.values()
            accepted += [a.name for a in arguments if a.kind != a.VAR_KEYWORD and a.name != "self"]
        else:
            accepted += source
    keyword = next(iter(keywords))
    hint = suggestion(keyword, accepted) or f" Accepted: {listing(accepted, 20) or 'none'}."
    if meant := [name for name in _KEYWORD_HABITS.get(keyword, ()) if name in accepted]:
        hint = f" Did you mean {' or '.join(map(repr, meant))}?"
    raise TypeError(f"Unexpected keyword argument {keyword!r}.{hint}")


def non_negative(argument: str, value: Any, *, zero: bool = True) -> float:
    """Return `value` as a finite float, at least zero, or above it if `zero` is false."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        wanted = "a non-negative" if zero else "a positive"
        raise ValueError(f"{argument} must be {wanted} number, not {value!r}.")
    return float(value)


def whole_number(argument: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and value == int(value) and value >= minimum):
        raise ValueError(f"{argument} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def proportion(argument: str, value: Any) -> float:
    """Return `value` as a float strictly between 0 and 1."""
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise ValueError(f"{argument} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def critical_value(alpha: Any) -> float:
    """Return the half-width, in standard errors, of a normal interval that misses by `alpha`."""
    return special.ndtri(1 - proportion("alpha", alpha) / 2)


def flag(argument: str, value: Any) -> bool:
    """Return `value` as a bool, refusing text such as "False", which would count as true."""
    if not (isinstance(value, numbers.Integral | np.bool_) and value in (0, 1)):
        raise ValueError(f"{argument} must be True or False, not {value!r}.")
    return bool(value)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, naming the extra that provides it if it is absent."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = (error.name or module).partition(".")[0]
        raise ImportError(
            f"This needs {library}, from the {extra!r} extra, ordstat[{extra}]. "
            f'In a clone of ordstat, run: pip install ".[{extra}]"'
        ) from error
