"""Likelihood-ratio tests between mixed models, which allow for a variance's boundary at zero."""

import numpy as np
from scipy import special

from ordstat.inference.hypotheses import ChiSquareTest
from ordstat.linalg import rank
from ordstat.linear import nesting
from ordstat.linear.definition import Definition
from ordstat.mixed.definition import MixedDefinition
from ordstat.mixed.reading import lies_within
from ordstat.mixed.structure import RandomStructure, RandomTerm
from ordstat.objective.blocks import Block
from ordstat.threads import serial_blas


def boundary_test(gain: float, df: int, n_variances: int) -> ChiSquareTest:
    """Test a gain in log-likelihood from `df` more parameters, of which some are variances.

    With one variance, the statistic follows an equal mixture of chi-squares on ``df - 1`` and
    `df` degrees of freedom. With more, that mixture's p-value is an upper bound.
    """
    statistic = 2 * gain if gain > 1e-8 else 0.0
    pvalue = special.chdtrc(df, statistic)
    if n_variances:
        pvalue = (pvalue + (special.chdtrc(df - 1, statistic) if df > 1 else not statistic)) / 2
    return ChiSquareTest(float(statistic), float(pvalue), df)


@serial_blas()
def count_restrictions(full: MixedDefinition, restricted: Definition) -> tuple[int, int]:
    """Return how many more parameters and variances `full` has; raise unless they are nested."""
    wide, narrow = nesting.same_rows(full, restricted)
    df, n_variances = round(restricted.df_resid - full.df_resid), len(full.structure.names)
    if df <= 0:
        raise ValueError(
            f"The restricted model has {full.n_free - df} parameters and this one has "
            f"{full.n_free}, so it is not nested. Call compare_lr_test on the larger model."
        )
    nesting.require_special_case(full, restricted, wide, narrow)
    if isinstance(restricted, MixedDefinition):
        n_variances -= len(restricted.structure.names)
        for term in restricted.structure.terms:
            inner = _parts(restricted.structure, term, narrow)
            outers = (_parts(full.structure, each, wide) for each in full.structure.terms)
            if not any(_covers(*outer, *inner) for outer in outers):
                raise ValueError(f"The models are not nested: the larger model lacks {term}.")
    return df, max(n_variances, 0)


def _parts(structure: RandomStructure, term: RandomTerm, block: Block) -> tuple:
    """Return a term's groups and columns."""
    assert block.groups is not None
    effects = structure.term_of == structure.terms.index(term)
    return block.groups[structure.factor_of[effects][0]], structure.design(block)[effects]


def _covers(codes: np.ndarray, columns: np.ndarray, own: np.ndarray, targets: np.ndarray) -> bool:
    """Tell whether one term has another's groups, and columns that span the other's."""
    if not (lies_within(codes, own) and lies_within(own, codes)):
        return False
    zeros = np.zeros(len(columns)), np.zeros(len(targets))
    return not rank.combine(columns.T, zeros[0], targets.T, zeros[1]).is_outside.any()
