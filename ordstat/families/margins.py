"""Margins: the loss of one binary decision, as a function of how wrong it is.

Each takes `u`, positive on the wrong side of a cut, and returns a list: the loss, and then
its derivatives up to `order`. `u` keeps its dtype, and may be minus infinity, whose loss is 0.
"""

from collections.abc import Callable

import numpy as np

Margin = Callable[[np.ndarray, int], list[np.ndarray]]


def logistic(u: np.ndarray, order: int) -> list[np.ndarray]:
    """log(1 + e^u)."""
    # Past the bound the loss is u or 0 to within 1e-34, and the exponential is slow.
    odds = np.exp(np.clip(u, -80, 80))
    loss = np.log1p(odds)
    terms = [np.maximum(loss, u, out=loss)]
    if order:
        complement = np.reciprocal(odds + 1)
        terms.append(np.multiply(odds, complement, out=odds))
        if order > 1:
            terms.append(np.multiply(odds, complement, out=complement))
    return terms


def hinge(u: np.ndarray, order: int) -> list[np.ndarray]:
    """max(0, 1 + u), with a subgradient at the kink."""
    excess = np.maximum(u + 1, 0)
    return [excess, np.sign(excess), np.zeros_like(u)][: order + 1]


def squared_hinge(u: np.ndarray, order: int) -> list[np.ndarray]:
    """max(0, 1 + u)^2."""
    excess = np.maximum(u + 1, 0)
    terms = [excess * excess, 2 * excess]
    return [*terms, 2 * np.sign(excess)] if order > 1 else terms[: order + 1]


MARGINS: dict[str, Margin] = {"logistic": logistic, "hinge": hinge, "squared_hinge": squared_hinge}
