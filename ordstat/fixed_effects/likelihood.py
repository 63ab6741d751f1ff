"""The sum over cuts of the conditional logit's loss, with its derivatives.

Number a group's rows from the highest level down, and let eta be their linear predictors. A cut
with m rows above it has the loss

    L[m] = log(e_m(exp(eta))) - (eta[1] + ... + eta[m]),

where e_m is the elementary symmetric function of degree m. Cuts between the same two rows have
the same loss, so no copy of the data is made, and the number of levels costs nothing.

Let L[m] be taken over the first t - 1 rows, with L[0] = L[t - 1] = 0. Adding row t is the usual
recursion for e_m, in logs. With G the gradient and H the Hessian of L, for m = 1, ..., t - 1,

    z = L[m - 1] - L[m] + eta[t] - eta[m]        q = expit(z)
    d = G[m - 1] - G[m] + x[t] - x[m]

    L[m] += log(1 + exp(z))
    G[m] += q d
    H[m] = (1 - q) H[m] + q H[m - 1] + q (1 - q) d d'

Here q is the chance that row t is among m rows drawn from the first t. The last line is linear in
H, so one backward pass finds the weight of each d d' in the total, and no H[m] is ever formed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ordstat.fixed_effects.panel import Panel
from ordstat.linalg.dense import DenseHessian
from ordstat.linalg.products import weighted_gram
from ordstat.solvers.common import Evaluation
from ordstat.threads import thread_map

# A batch's columns should stay in cache, and its chances q, which are all kept, in little memory.
_BATCH_CELLS = 2**17
_BATCH_PAIRS = 2**20


class Terms(NamedTuple):
    """The loss of each group, its gradient as a column, and the weighted sum of their Hessians."""

    losses: np.ndarray
    gradients: np.ndarray
    hessian: np.ndarray


class _Batch(NamedTuple):
    """Consecutive groups, which run along the last axis and are padded to the first one's size.

    The first ``n_active[t]`` of them have a row t.
    """

    groups: slice
    n_active: list[int]
    columns: np.ndarray
    offset: np.ndarray | float
    gaps: np.ndarray


class ConditionalLikelihood:
    """Minus the log-likelihood of a panel.

    Parameters
    ----------
    panel : Panel
        The informative groups.
    columns : ndarray of shape (n_columns, n_observations)
        In the panel's order, and scaled so that only a far row has an entry above 1.
    """

    def __init__(self, panel: Panel, columns: np.ndarray) -> None:
        self._batches = list(_batches(panel, columns))

    def terms(self, weights: np.ndarray, point: np.ndarray, order: int) -> Terms:
        """Compute the loss of each group.

        Parameters
        ----------
        weights : ndarray
            The weight of each group in the Hessian.
        point : ndarray
            The slopes of the columns.
        order : int
            0 for the losses alone, which leaves the derivatives at zero.

        Returns
        -------
        Terms
            The losses and gradients are not weighted.
        """

        def compute(batch: _Batch) -> Terms:
            with np.errstate(all="ignore"):  # Trial steps may overflow, in any thread.
                return _batch_terms(weights, point, order, batch)

        losses, gradients, hessian = [], [], np.zeros((len(point), len(point)))
        for each in thread_map(compute, self._batches):
            losses.append(each.losses)
            gradients.append(each.gradients)
            hessian += each.hessian
        return Terms(np.concatenate(losses), np.hstack(gradients), hessian)

    def __call__(self, weights: np.ndarray, point: np.ndarray, order: int) -> Evaluation:
        """Return the weighted total of :meth:`terms`, as the solvers take it."""
        losses, gradients, hessian = self.terms(weights, point, order)
        value = float(losses @ weights)
        value = np.inf if np.isnan(value) else value
        return Evaluation(point, value, gradients @ weights, DenseHessian(hessian))


def _batches(panel: Panel, columns: np.ndarray) -> Iterator[_Batch]:
    offset = panel.rows.extras.get("offset")
    offset = None if offset is None else panel.differences(offset)
    # A far row goes first among its ties. Later, it would make some L[m] huge, and z cancel.
    is_far = np.abs(columns).max(axis=0) > 1
    order = np.argsort(2 * panel.runs - is_far, kind="stable")
    first = 0
    while first < len(panel.sizes):
        length = int(panel.sizes[first])
        count = min(_BATCH_CELLS // (length * len(columns)), 2 * _BATCH_PAIRS // length**2)
        groups = slice(first, first + max(count, 1))
        sizes, steps = panel.sizes[groups], np.arange(length)[:, None]
        # The padding repeats a group's last row, whose gap is zero.
        where = panel.starts[groups] + np.minimum(steps, sizes - 1)
        yield _Batch(
            groups,
            (sizes > steps).sum(axis=1).tolist(),
            columns.take(order[where], 1),
            0.0 if offset is None else offset[order[where]],
            panel.gaps[where].astype(float),
        )
        first = groups.stop


def _batch_terms(weights: np.ndarray, point: np.ndarray, order: int, batch: _Batch) -> Terms:
    """Run the recursion. Rows count from 0 here, so row t updates L[1], ..., L[t]."""
    x, gaps, size = batch.columns, batch.gaps, len(point)
    length, n_groups = gaps.shape
    steps = list(enumerate(batch.n_active))[1:]

    eta = np.tensordot(point, x, 1) + batch.offset
    losses, chances = np.zeros((length + 1, n_groups)), []
    for t, n in steps:
        z = losses[:t, :n] - losses[1 : t + 1, :n] + (eta[t, :n] - eta[:t, :n])
        increase = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        losses[1 : t + 1, :n] += increase
        if order:  # 1 - q is kept too, as it cannot be had from a q that has rounded to 1.
            chances.append((np.exp(z - increase), np.exp(-increase)))
    group_losses = np.einsum("mg,mg->g", gaps, losses[1:])
    hessian = np.zeros((size, size))
    if not order:
        return Terms(group_losses, np.zeros((size, n_groups)), hessian)

    # The weight of each H[m] in the total, from the last row back.
    shares, curvatures = gaps * weights[batch.groups], []
    for (t, n), (q, complement) in zip(steps[::-1], chances[::-1], strict=True):
        moved = shares[:t, :n] * q
        curvatures.append(moved * complement)
        shares[:t, :n] *= complement
        shares[: t - 1, :n] += moved[1:]

    gradients = np.zeros((size, length + 1, n_groups))
    for (t, n), (q, _), curvature in zip(steps, chances, curvatures[::-1], strict=True):
        d = x[:, t, None, :n] - x[:, :t, :n]
        d += gradients[:, :t, :n]
        d -= gradients[:, 1 : t + 1, :n]
        hessian += weighted_gram(d.reshape(size, -1), curvature.ravel())
        d *= q
        gradients[:, 1 : t + 1, :n] += d
    return Terms(group_losses, np.einsum("mg,jmg->jg", gaps, gradients[:, 1:]), hessian)
