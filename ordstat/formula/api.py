"""Models from formulas, in the style of ``statsmodels.formula.api``."""

from collections.abc import Mapping
from typing import Any

from ordstat.data.reading import caller_namespace
from ordstat.fixed_effects import FixedEffectsOrdinalModel
from ordstat.linear.model import GeneralizedOrdinalModel

__all__ = ["feologit", "ologit", "oprobit", "ordinal"]

ordinal = GeneralizedOrdinalModel.from_formula
feologit = FixedEffectsOrdinalModel.from_formula


def ologit(
    formula: str, data: Any, subset: Any = None, *, eval_env: int | Mapping = 0, **options: Any
) -> GeneralizedOrdinalModel:
    """Make an ordered logit model: :func:`ordinal` with ``link="logit"``.

    Parameters
    ----------
    formula, data, subset, eval_env : object
        As for :func:`ordinal`.
    **options
        Its other options.

    Returns
    -------
    GeneralizedOrdinalModel
        The model, to be fitted.
    """
    namespace = caller_namespace(eval_env)
    return ordinal(formula, data, subset, eval_env=namespace, **_with_link("logit", options))


def oprobit(
    formula: str, data: Any, subset: Any = None, *, eval_env: int | Mapping = 0, **options: Any
) -> GeneralizedOrdinalModel:
    """Make an ordered probit model: :func:`ordinal` with ``link="probit"``.

    Parameters
    ----------
    formula, data, subset, eval_env : object
        As for :func:`ordinal`.
    **options
        Its other options.

    Returns
    -------
    GeneralizedOrdinalModel
        The model, to be fitted.
    """
    namespace = caller_namespace(eval_env)
    return ordinal(formula, data, subset, eval_env=namespace, **_with_link("probit", options))


def _with_link(link: str, options: dict[str, Any]) -> dict[str, Any]:
    if options.get("link", link) != link:
        raise TypeError(f"o{link} fixes the link. For link={options['link']!r}, call ordinal.")
    return {**options, "link": link}
