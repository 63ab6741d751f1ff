"""Refusing random terms that the data cannot identify, before any fitting."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from ordstat.exceptions import SeparationError
from ordstat.linalg import rank
from ordstat.linalg.columns import to_dense
from ordstat.mixed.structure import RandomStructure, RandomTerm
from ordstat.objective.blocks import Block
from ordstat.objective.layout import Layout

# A squared share of a pattern's size that is only rounding.
_NEGLIGIBLE = 1e-10


def require_identified(structure: RandomStructure, block: Block, layout: Layout) -> None:
    """Raise, naming the term, unless every variance and correlation has a finite estimate."""
    assert block.groups is not None and block.levels is not None
    design = structure.design(block)
    for number, term in enumerate(structure.terms):
        effects = structure.term_of == number
        codes = block.groups[structure.factor_of[effects][0]]
        if codes.min() == codes.max():
            raise _unidentified(term, f"{term.factor} has only one group", "Leave the term out")
        columns = design[effects]
        design[effects] = _orthonormal(term, columns)
        _refuse_fixed_twin(term, columns, codes, to_dense(block.exog), layout.columns)
    _refuse_confounded(structure, design, block)
    for term in structure.terms:
        codes = block.groups[list(structure.factors).index(term.factor)]
        level = np.empty(codes.max() + 1, block.levels.dtype)
        level[codes] = block.levels
        if -1 in term.columns and np.array_equal(level[codes], block.levels):
            raise SeparationError(
                f"The outcome never varies within a group of {term.factor}, so the variance of "
                f"{term} is infinite. Keep one row for each group, and fit without the term.",
                [str(term)],
            )


def _unidentified(term: RandomTerm, cause: str, remedy: str) -> ValueError:
    return ValueError(f"The random term {term} cannot be identified: {cause}. {remedy}.")


def _orthonormal(term: RandomTerm, columns: np.ndarray) -> np.ndarray:
    """Return columns that span the same, in which the checks don't depend on units or origins."""
    if term.columns == (-1,):
        return columns
    basis, triangle = np.linalg.qr(columns.T)
    left = np.append(np.abs(triangle.diagonal()), np.zeros(len(columns) - len(triangle)))
    if (is_lost := left <= 1e-11 * np.linalg.norm(columns, axis=1)).any():
        name = term.names[is_lost.argmax()]
        cause = f"{name} is constant, or collinear with the term's other effects"
        raise _unidentified(term, cause, "Leave it out")
    return basis.T * np.sqrt(len(basis))


def _refuse_fixed_twin(
    term: RandomTerm, design: np.ndarray, codes: np.ndarray, exog: np.ndarray, columns: list[int]
) -> None:
    """Raise if the fixed part already gives each group one of the effects."""
    present = np.flatnonzero(np.bincount(codes))
    if len(present) > len(columns) + 1:
        return
    basis = rank.centred(exog[columns].T)
    for name, column in zip(term.names, design, strict=True):
        by_group = (codes[:, None] == present) * column[:, None]
        if not rank.combine(*basis, *rank.centred(by_group)).is_outside.any():
            cause = f"the fixed terms already give each group of {term.factor} its own {name}"
            raise _unidentified(term, cause, "Keep one of the two")


def _refuse_confounded(structure: RandomStructure, design: np.ndarray, block: Block) -> None:
    """Raise if one parameter does nothing to the latent responses' covariance that others can't.

    Each parameter multiplies a pattern over pairs of observations, and the latent error has the
    identity matrix. The patterns' inner products are sums over the cells of two factors.
    """
    assert block.groups is not None
    counts = np.maximum(block.weigh(np.ones(block.n_rows)), 1)
    (left, right), factor_of = structure.entries, structure.factor_of
    products = np.zeros((len(design),) * 4)
    for first, second in combinations_with_replacement(range(len(block.groups)), 2):
        cells, other = block.groups[first], block.groups[second]
        if first != second:
            cells = pd.factorize(cells * (other.max() + 1) + other)[0]
        own, others = (np.flatnonzero(factor_of == each) for each in (first, second))
        sums = np.array(
            [[np.bincount(cells, counts * design[a] * design[c]) for c in others] for a in own]
        )
        found = np.einsum("acg,bdg->abcd", sums, sums)
        products[np.ix_(own, own, others, others)] = found
        products[np.ix_(others, others, own, own)] = found.transpose(2, 3, 0, 1)
    products += products.transpose(0, 1, 3, 2)
    gram = products[left, right][:, left, right] / 2
    with_error = ((design * counts) @ design.T)[left, right]
    residual = gram - np.outer(with_error, with_error) / counts.sum()
    for j in range(structure.size):
        if residual[j, j] <= _NEGLIGIBLE * gram[j, j]:
            raise _explain(structure, structure.terms[structure.term_of[left[j]]])
        residual = residual - np.outer(residual[j], residual[j]) / residual[j, j]


def _explain(structure: RandomStructure, term: RandomTerm) -> ValueError:
    factor = structure.factors[term.factor]
    twins = [name for name in factor.within if term.factor in structure.factors[name].within]
    names = [name for each in structure.terms if each.factor == term.factor for name in each.names]
    if factor.largest <= 1:
        cause = f"every group of {term.factor} has one row, so its effect is the latent error's"
        return _unidentified(term, cause, "Leave the term out")
    if twins:
        return _unidentified(term, f"{twins[0]} makes the same groups", "Keep one of the two")
    if len(set(names)) < len(names):
        cause = f"another term gives {term.factor} the same effect"
        return _unidentified(term, cause, "Write 0 + in a term that should have no intercept")
    cause = (
        "its slopes vary too little within groups to be told from the other random effects and "
        "the latent error"
    )
    return _unidentified(term, cause, "Use fewer random slopes, or only a random intercept")
