"""Models from formulas, in the style of ``statsmodels.formula.api``."""

from collections.abc import Mapping
from typing import Any

from ordstat.data.reading import caller_namespace
from ordstat.linear.model import GeneralizedOrdinalModel

__all__ = ["ologit", "oprobit", "ordinal"]

ordinal = GeneralizedOrdinalModel.from_formula


def ologit(
    formula: str, data: Any, subset: Any = None, *, eval_env: int | Mapping = 0, **options: Any
) -> GeneralizedOrdinalModel:
    """Make an ordered logit model: :func:`ordinal` with ``link="logit"``."""
    namespace = caller_namespace(eval_env)
    return ordinal(formula, data, subset, link="logit", eval_env=namespace, **options)


def oprobit(
    formula: str, data: Any, subset: Any = None, *, eval_env: int | Mapping = 0, **options: Any
) -> GeneralizedOrdinalModel:
    """Make an ordered probit model: :func:`ordinal` with ``link="probit"``."""
    namespace = caller_namespace(eval_env)
    return ordinal(formula, data, subset, link="probit", eval_env=namespace, **options)
