"""All that ordstat asks of patsy: parsing, contrasts, and its protocol for stateful transforms."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from ordstat.data.habits import remedy
from ordstat.data.transforms import CustomState, Transform

Term = tuple[str, ...]

PATSY_BUILTINS = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
_NO_ROWS = pd.Series([])


@functools.lru_cache(maxsize=256)
def parse_formula(formula: str) -> tuple[tuple[str, ...], tuple[Term, ...]]:
    """Split a formula into Python expressions.

    Parameters
    ----------
    formula : str
        A formula in patsy's syntax.

    Returns
    -------
    response : tuple of str
        The expressions on the left side.
    terms : tuple of tuple of str
        The expressions of each term on the right side, without the intercept.
    """
    try:
        description = patsy.ModelDesc.from_formula(formula)
    except patsy.PatsyError as error:
        raise ValueError(f"The formula cannot be read: {error}{remedy(formula)}") from None
    response = tuple(f.code for term in description.lhs_termlist for f in term.factors)
    terms = [tuple(f.code for f in term.factors) for term in description.rhs_termlist]
    return response, tuple(term for term in terms if term)


def code_subterms(
    terms: Sequence[Term],
    shapes: Mapping[str, int | list],
    contrasts: Mapping[str, Any],
    intercept: bool = True,
) -> dict[Term, list[dict[str, Any]]]:
    """Ask patsy for the order and contrasts of terms, showing it no rows.

    Parameters
    ----------
    terms : sequence of tuple of str
        The factors of each term.
    shapes : mapping
        Each factor's number of columns, or its categories.
    contrasts : mapping
        The contrasts that the formula asks for, by factor.
    intercept : bool, default True
        Whether the terms stand beside one.

    Returns
    -------
    dict
        Each term's subterms. A subterm gives each of its categorical factors a contrast matrix
        and column suffixes, and each numeric one None.
    """
    stand_ins = {
        name: patsy.builtins.C(_NO_ROWS, contrasts.get(name), shape)
        if isinstance(shape, list)
        else np.empty((0, shape))
        for name, shape in shapes.items()
    }
    lookups = [patsy.Term([patsy.LookupFactor(name) for name in term]) for term in terms]
    lookups = [patsy.INTERCEPT, *lookups] if intercept else lookups
    try:
        (info,) = patsy.design_matrix_builders(
            [lookups], lambda: iter([stand_ins]), patsy.EvalEnvironment([])
        )
    except patsy.PatsyError as error:
        named = ", ".join(name for name, contrast in contrasts.items() if contrast is not None)
        raise ValueError(f"The contrasts of {named} cannot be built: {error}") from None

    def coding(subterm: Any, factor: Any) -> Any:
        contrast = subterm.contrast_matrices.get(factor)
        return contrast and (contrast.matrix, contrast.column_suffixes)

    return {
        tuple(factor.name() for factor in term.factors): [
            {factor.name(): coding(subterm, factor) for factor in subterm.factors}
            for subterm in subterms
        ]
        for term, subterms in info.term_codings.items()
        if term.factors
    }


def is_treatment(contrast: Any) -> bool:
    """Tell whether a contrast gives dummies.

    Parameters
    ----------
    contrast : object
        What a formula asks for, or None.

    Returns
    -------
    bool
        True for patsy's default too.
    """
    return contrast is None or contrast is patsy.Treatment or type(contrast) is patsy.Treatment


def treatment_dummies(
    name: str, categories: list, contrast: Any, has_base: bool
) -> tuple[list[int], list[str]]:
    """Choose and name dummies as patsy does, without its matrix of categories by categories.

    Parameters
    ----------
    name : str
        The factor.
    categories : list
        Its labels.
    contrast : object
        One that :func:`is_treatment`.
    has_base : bool
        Whether one category goes without a column.

    Returns
    -------
    positions : list of int
        Of the categories that have a column.
    suffixes : list of str
        Of those columns' names.
    """
    positions, base = list(range(len(categories))), getattr(contrast, "reference", None)
    if has_base:
        if base is not None and base in categories:
            base = categories.index(base)
        elif not (
            base is None or (isinstance(base, int) and -len(positions) <= base < len(positions))
        ):
            raise ValueError(
                f"The contrasts of {name} cannot be built: it has no category {base!r}."
            )
        del positions[base or 0]
    labels = (
        each if isinstance(each, str) else repr(each)
        for each in map(categories.__getitem__, positions)
    )
    return positions, [f"[T.{label}]" if has_base else f"[{label}]" for label in labels]


def as_transform(function: Any) -> Transform | None:
    """Recognise a stateful transform, whether ours or made by ``patsy.stateful_transform``.

    Parameters
    ----------
    function : object
        Something that a formula calls.

    Returns
    -------
    Transform or None
        None for anything else.
    """
    if isinstance(function, Transform):
        return function
    cls = getattr(function, "__patsy_stateful_transform__", None)
    if cls is None:
        return None
    return Transform(functools.partial(_learn_custom, cls), functools.partial(_apply_custom, cls))


def _learn_custom(cls: type, *args: Any, **kwargs: Any) -> CustomState:
    # patsy's transforms don't expect missing values: one NaN would become every knot.
    columns = [each for each in args if isinstance(each, pd.Series)]
    if columns:
        complete = np.logical_and.reduce([each.notna().to_numpy() for each in columns])
        args = tuple(each[complete] if isinstance(each, pd.Series) else each for each in args)
    instance = cls()
    instance.memorize_chunk(*args, **kwargs)
    instance.memorize_finish()
    return CustomState(dict(vars(instance)))


def _apply_custom(cls: type, state: CustomState, *args: Any, **kwargs: Any) -> Any:
    instance = cls()
    instance.__dict__ = dict(state.attributes)
    return instance.transform(*args, **kwargs)
