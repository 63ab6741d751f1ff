"""Figures of ordinal distributions, on bare arrays.

Probabilities `p` have a row per distribution and a column per level. A missing row is all
NaN, and gives NaN, or the position -1. Running totals loop over the levels, because NumPy's
own accumulations are slow along a short axis.
"""

import numpy as np
from scipy import special

# Sums of probabilities that differ by less than this are equal but for rounding.
ROUNDING = 1e-12


def running(operation: np.ufunc, p: np.ndarray) -> np.ndarray:
    """Accumulate `operation` along each row, from the first column."""
    if len(p) <= p.shape[1]:
        return operation.accumulate(p, axis=1)
    totals = np.array(p, order="F")
    for level in range(1, p.shape[1]):
        operation(totals[:, level - 1], totals[:, level], out=totals[:, level])
    return totals


def at_most(p: np.ndarray) -> np.ndarray:
    """P(y <= level), which is exactly 1 from the last possible level on."""
    totals = running(np.add, p)
    totals /= totals[:, -1:].copy()
    return totals


def mode(p: np.ndarray) -> np.ndarray:
    """The lowest of the most probable positions."""
    return _or_missing(p.argmax(axis=1), p)


def quantile(p: np.ndarray, q: float) -> np.ndarray:
    """The lowest possible position at which P(y <= position) reaches `q`."""
    return _or_missing((at_most(p) <= q * (1 - ROUNDING)).sum(axis=1), p)


def confidence(p: np.ndarray) -> np.ndarray:
    """One less the mean distance from the mode, in units of a uniform row's spread."""
    positions = np.arange(p.shape[1], dtype=float)
    distance = np.einsum("ik,ki->i", p, np.abs(positions[:, None] - mode(p)))
    return np.clip(1 - distance / np.abs(positions - positions.mean()).mean(), 0, 1)


def certainty(p: np.ndarray) -> np.ndarray:
    """One less the entropy, as a share of its maximum."""
    return np.clip(1 - special.entr(p).sum(axis=1) / np.log(p.shape[1]), 0, 1)


def envelope(p: np.ndarray) -> np.ndarray:
    """Each row with its valleys filled in: the lowest curve with one peak that is not below it."""
    return np.minimum(running(np.maximum, p), running(np.maximum, p[:, ::-1])[:, ::-1])


def dip(p: np.ndarray) -> np.ndarray:
    """The furthest that a level lies below a peak on each side of it."""
    return (envelope(p) - p).max(axis=1)


def shortest_run(p: np.ndarray, coverage: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and length of the fewest adjacent levels that hold `coverage`.

    Of equally short runs the most probable is taken, and then the lowest. A missing row has
    length 0.
    """
    starts, lengths = np.zeros((2, len(p)), np.intp)
    pending = np.flatnonzero(~np.isnan(p[:, 0]))
    edges = np.vstack([np.zeros(len(p)), at_most(p).T]).take(pending, axis=1)
    for length in range(1, p.shape[1] + 1):
        masses = edges[length:] - edges[:-length]
        best = masses.max(axis=0)
        done = best >= coverage * (1 - ROUNDING)
        finished = pending[done]
        starts[finished] = (masses >= best - ROUNDING).compress(done, axis=1).argmax(axis=0)
        lengths[finished] = length
        pending, edges = pending[~done], edges.compress(~done, axis=1)
    return starts, lengths


def from_logits(logits: np.ndarray, isolated: bool) -> np.ndarray:
    """Return log probabilities, which exist even where every level fit underflows."""
    return special.log_softmax(special.log_expit(logits) if isolated else logits, axis=1)


def _or_missing(positions: np.ndarray, p: np.ndarray) -> np.ndarray:
    positions[np.isnan(p[:, 0])] = -1
    return positions
