"""Ranks of scores, and how well they agree with the levels."""

import numpy as np


def tied_ranks(scores: np.ndarray) -> np.ndarray:
    """Number the distinct scores from 0, in order.

    Equal rows can get scores that differ in their last digits, according to where they stand in a
    matrix product. Those count as equal, so that nothing depends on the order of the rows.
    """
    order = np.argsort(scores)
    ordered, ranks = scores[order], np.zeros(len(scores), np.intp)
    ranks[order[1:]] = np.cumsum(~np.isclose(ordered[1:], ordered[:-1], rtol=1e-12, atol=1e-11))
    return ranks


def somers_d(scores: np.ndarray, levels: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the concordant less the discordant share of the pairs of rows at different levels.

    A pair weighs the product of its rows' weights, and one with tied scores is neither.
    """
    n_levels = int(levels.max()) + 1
    cells, which = np.unique(tied_ranks(scores) * n_levels + levels, return_inverse=True)
    shares = np.bincount(which, weights)
    shares, (ranks, levels) = shares / shares.sum(), np.divmod(cells, n_levels)
    pairs = (1 - np.sum(np.bincount(levels, shares) ** 2)) / 2
    tied = (np.sum(np.bincount(ranks, shares) ** 2) - np.sum(shares**2)) / 2
    return float((pairs - tied - 2 * _inversions(levels, shares)) / pairs)


def _inversions(values: np.ndarray, weights: np.ndarray) -> float:
    """Add up the products of weights over the pairs in which the larger value comes first.

    A pair is counted at the highest bit in which its values differ. Moving the values that have
    each bit to the end, as a radix sort does, keeps those with equal higher bits side by side.
    """
    total = 0.0
    for bit in reversed(range(int(values.max()).bit_length())):
        has_bit = (values >> bit) & 1 == 1
        earlier = np.concatenate([[0], np.cumsum(weights * has_bit)[:-1]])
        is_first = np.diff(values >> (bit + 1), prepend=-1) != 0
        total += (weights * ~has_bit) @ (earlier - np.maximum.accumulate(earlier * is_first))
        order = np.argsort(has_bit, kind="stable")
        values, weights = values[order], weights[order]
    return total
