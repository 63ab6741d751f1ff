"""Models from formulas, in the style of ``statsmodels.formula.api``."""

from collections.abc import Mapping
from typing import Any

from ordstat.data.random_terms import split_random_terms
from ordstat.data.reading import caller_namespace
from ordstat.fixed_effects import FixedEffectsOrdinalModel
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.mixed.model import MixedOrdinalModel

__all__ = ["feologit", "ologit", "oprobit", "ordinal"]

Model = GeneralizedOrdinalModel | MixedOrdinalModel

feologit = FixedEffectsOrdinalModel.from_formula


def ordinal(
    formula: str,
    data: Any,
    subset: Any = None,
    *,
    quadrature: int | None = None,
    eval_env: int | Mapping | None = 0,
    **options: Any,
) -> Model:
    """Make an ordinal regression from a formula, which may have random terms.

    Parameters
    ----------
    formula : str
        As in ``"y ~ age + C(region) + bs(income, df=4) + mo(education)"``, or with random terms
        ``"y ~ arm * week + (1 + week | patient)"``. There is never a fixed intercept.
    data : DataFrame
        From pandas or polars, or a mapping of columns. Without random terms, also from Dask.
    subset : array_like, optional
        A boolean mask, or the index labels of the rows to use.
    quadrature : int, optional
        For random terms, the nodes for each effect, where 1 is Laplace's approximation. By
        default, as many as it takes.
    eval_env : int or mapping
        Where to find the formula's functions: so many frames above the caller, or here.
    **options
        As in :meth:`ordstat.GeneralizedOrdinalModel.from_formula`.

    Returns
    -------
    GeneralizedOrdinalModel or MixedOrdinalModel
        The model, to be fitted. It is mixed if the formula has random terms.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> anes = sm.datasets.anes96.load_pandas().data
    >>> type(ordinal("PID ~ selfLR", anes)).__name__
    'GeneralizedOrdinalModel'
    >>> type(ordinal("PID ~ selfLR + (1 | popul)", anes)).__name__
    'MixedOrdinalModel'
    """
    options["eval_env"] = caller_namespace(eval_env)
    if quadrature is not None or split_random_terms(formula)[1]:
        return MixedOrdinalModel.from_formula(
            formula, data, subset, quadrature=quadrature, **options
        )
    return GeneralizedOrdinalModel.from_formula(formula, data, subset, **options)


def ologit(
    formula: str, data: Any, subset: Any = None, *, eval_env: int | Mapping = 0, **options: Any
) -> Model:
    """Make an ordered logit model: :func:`ordinal` with ``link="logit"``.

    Parameters
    ----------
    formula, data, subset, eval_env : object
        As for :func:`ordinal`.
    **options
        Its other options.

    Returns
    -------
    GeneralizedOrdinalModel or MixedOrdinalModel
        The model, to be fitted.
    """
    namespace = caller_namespace(eval_env)
    return ordinal(formula, data, subset, eval_env=namespace, **_with_link("logit", options))


def oprobit(
    formula: str, data: Any, subset: Any = None, *, eval_env: int | Mapping = 0, **options: Any
) -> Model:
    """Make an ordered probit model: :func:`ordinal` with ``link="probit"``.

    Parameters
    ----------
    formula, data, subset, eval_env : object
        As for :func:`ordinal`.
    **options
        Its other options.

    Returns
    -------
    GeneralizedOrdinalModel or MixedOrdinalModel
        The model, to be fitted.
    """
    namespace = caller_namespace(eval_env)
    return ordinal(formula, data, subset, eval_env=namespace, **_with_link("probit", options))


def _with_link(link: str, options: dict[str, Any]) -> dict[str, Any]:
    if options.get("link", link) != link:
        raise TypeError(f"o{link} fixes the link. For link={options['link']!r}, call ordinal.")
    return {**options, "link": link}
