"""Coding terms as columns: their names, and the recipe that computes each."""

from collections.abc import Container, Mapping, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np

from ordstat.data.columns import label_text
from ordstat.data.factor import Factor
from ordstat.data.patsy_adapter import Term, code_subterms, is_treatment, treatment_dummies
from ordstat.limits import MANY_CATEGORIES, MAX_CELLS, MAX_TABLE_CELLS, SEVERAL_CATEGORIES

# One column is a product of pieces. A piece is a factor's name and either which of its
# numeric columns to take, or the value that each of its categories gets. For a factor that is
# held sparse, it has the position of the one category that gets a 1 instead.
Recipe = list[tuple[str, int | np.ndarray]]


def choose_sparse(
    factors: Mapping[str, Factor], contrasts: Mapping[str, Any], n_rows: int
) -> set[str]:
    """Return the factors whose dummies are best held sparse.

    Parameters
    ----------
    factors : mapping of str to Factor
        By their code.
    contrasts : mapping
        Those that the formula asks for, by factor.
    n_rows : int
        The number of training rows.

    Returns
    -------
    set of str
        Empty unless some factor has many categories, or dense dummies would be too large.
    """
    sizes = {
        name: len(factor.categories)
        for name, factor in factors.items()
        if factor.categories and not factor.monotone and is_treatment(contrasts.get(name))
    }
    n_dummies = sum(sizes.values()) - len(sizes)
    if n_rows * (n_dummies + len(factors) - len(sizes)) > MAX_TABLE_CELLS:
        return {name for name, size in sizes.items() if size > 2}
    if max(sizes.values(), default=0) < MANY_CATEGORIES and n_rows * n_dummies <= MAX_CELLS // 2:
        return set()
    return {name for name, size in sizes.items() if size >= SEVERAL_CATEGORIES}


def code_terms(
    terms: Sequence[Term],
    factors: Mapping[str, Factor],
    contrasts: Mapping[str, Any],
    dummies: bool,
    in_order: bool,
    intercept: bool = True,
    sparse: Container[str] = (),
) -> list[tuple[str, str, Recipe]]:
    """Return the name, term and recipe of each column.

    Parameters
    ----------
    terms : sequence of tuple of str
        The factors of each term.
    factors : mapping of str to Factor
        By their code.
    contrasts : mapping
        Those that the formula asks for, by factor.
    dummies : bool
        Whether categories become contrasts, rather than one column of positions.
    in_order : bool
        Whether to keep the terms' own order, rather than take patsy's.
    intercept : bool, default True
        Whether the terms stand beside one.
    sparse : container of str, optional
        The factors to hold sparse.

    Returns
    -------
    list of tuple
        One for each column.
    """
    for term in terms:
        if len(term) > 1 and (not dummies or any(factors[name].monotone for name in term)):
            raise ValueError(
                f"{':'.join(term)!r} is an interaction, which "
                + ("mo() cannot be part of." if dummies else "this model finds by itself.")
            )
    # A subterm gives each of its factors a contrast matrix and column suffixes, or None.
    subterms: dict[Term, list[dict[str, Any]]] = {term: [dict.fromkeys(term)] for term in terms}
    categorical = [factor for factor in factors.values() if factor.categories is not None]
    if dummies and categorical:
        shapes = {n: f.width if f.categories is None else f.categories for n, f in factors.items()}
        # Two stand-in categories are enough for patsy to say where a factor needs a base.
        shapes |= {name: [0, 1] for name in shapes if name in sparse}
        own = {name: each for name, each in contrasts.items() if name not in sparse}
        coded = code_subterms(terms, shapes, own, intercept)
        for part in (part for parts in coded.values() for part in parts):
            for name in filter(sparse.__contains__, part):
                categories, has_base = factors[name].categories or [], len(part[name][1]) == 1
                part[name] = treatment_dummies(name, categories, contrasts.get(name), has_base)
        subterms = {term: coded[term] for term in terms} if in_order else coded
    for factor in categorical:
        if factor.monotone or not dummies:
            subterms[factor.name,] = [{factor.name: _ordered_coding(factor, dummies)}]
    columns = []
    for term, parts in subterms.items():
        for part in parts:
            choices = [_pieces(factors[name], coding) for name, coding in part.items()]
            # As in patsy and R, the leftmost factor varies fastest.
            for reverse in product(*reversed(choices)):
                names, recipe = zip(*reversed(reverse), strict=True)
                columns.append((":".join(names), ":".join(term), list(recipe)))
    return columns


def _ordered_coding(factor: Factor, as_steps: bool) -> tuple[np.ndarray, list[str]]:
    labels = [label_text(label) for label in factor.categories or ()]
    if as_steps:
        return np.tri(len(labels), len(labels) - 1, -1), [f"[{a}|{b}]" for a, b in pairwise(labels)]
    return np.arange(len(labels), dtype=float)[:, None], [""]


def _pieces(factor: Factor, coding: Any) -> list[tuple[str, tuple[str, Any]]]:
    name = factor.name
    if coding is None:
        numbered = factor.width > 1
        return [(f"{name}[{j}]" if numbered else name, (name, j)) for j in range(factor.width)]
    matrix, suffixes = coding
    if not suffixes:  # A single category has no contrast; keep it, to be reported as constant.
        return [(name, (name, np.ones(1)))]
    pieces = matrix if isinstance(matrix, list) else map(np.copy, matrix.T)
    return [(name + suffix, (name, piece)) for piece, suffix in zip(pieces, suffixes, strict=True)]
