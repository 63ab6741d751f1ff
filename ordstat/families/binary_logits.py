"""A sum of binary logit losses over the cuts, with one logarithm a row in place of one a cut."""

import numpy as np

from ordstat.families.base import Terms

# With more cuts, the product of their chances is apt to overflow.
_MAX_CUTS = 300
# A smaller loss a row would lose digits in the logarithm of a number so near 1.
_MIN_LOSS = 0.01


def binary_logit_terms(t: np.ndarray, signs: np.ndarray, order: int) -> Terms | None:
    """Return the terms of ``sum(log(1 + exp(signs * t)))``, or None if they are extreme.

    A cut whose sign is 0 does not count.
    """
    if len(t) > _MAX_CUTS:
        return None
    # The odds against the side that a row is on.
    odds = signs * t
    np.exp(odds, out=odds)
    odds *= signs != 0
    inverse_chances = odds + 1
    loss = np.log(inverse_chances.prod(axis=0))
    if not _MIN_LOSS * len(loss) < loss.sum() < np.inf:
        return None
    if not order:
        return Terms(loss)
    misses = np.divide(odds, inverse_chances, out=odds)
    return Terms(loss, signs * misses, misses / inverse_chances if order > 1 else None)
