"""Mini-batch Adam on an ensemble, stopped by cross-validation.

Each member holds out one fold, and all stop together when the pooled held-out loss no longer
falls. So every row is used both to train and to validate, which a single validation split
cannot afford on small data.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from tqdm import tqdm

from ordstat.neural.heads import Head
from ordstat.neural.inputs import DistinctRows
from ordstat.neural.network import Architecture, Ensemble, Inputs
from ordstat.solvers.adam_update import AdamMoments
from ordstat.threads import serial_blas

_MINIMUM_STEPS = 20
_STALLS_PER_HALVING = 3
# Adam moves each parameter by about the learning rate, but the cuts have furthest to go,
# and many small moves into a wide layer add up to a large one.
_CUT_RATE_FACTOR = 4.0
_FULL_RATE_WIDTH = 32


@dataclass(frozen=True)
class Schedule:
    """How to train; see ``NeuralOrdinalModel.fit``. One fold means no early stopping."""

    maxiter: int
    tol: float
    learning_rate: float
    batch_size: int
    patience: int
    folds: int


class Trained(NamedTuple):
    """The best ensemble, the monitored loss after each epoch, and what went wrong, if anything."""

    ensemble: Ensemble
    losses: np.ndarray
    warning: str | None


def default_batch_size(n_rows: int, is_sparse: bool = False) -> int:
    """Choose a size that gives small data enough steps, and large data efficient ones.

    Parameters
    ----------
    n_rows : int
        The number of distinct rows.
    is_sparse : bool, default False
        Whether the inputs are. A step then costs by its weights, and hardly by its rows.

    Returns
    -------
    int
        The batch size.
    """
    if is_sparse:
        return min(max(n_rows // _MINIMUM_STEPS, 128), 8192)
    return min(max(n_rows // 100, 128), 512)


class Objective:
    """Each member's penalised loss, per unit of weight, on the rows that it trains on.

    Parameters
    ----------
    head : Head
        The loss.
    inputs : ndarray or csr_array, of shape (n_rows, n_inputs)
        The standardised columns.
    distinct : DistinctRows
        The rows' levels and weights.
    held_out : ndarray of shape (n_members, n_rows)
        The share of each row that each member does not see.
    alpha : float
        The strength of the penalty.
    like : Ensemble
        An ensemble of the shape that will be trained.
    """

    def __init__(
        self,
        head: Head,
        inputs: Inputs,
        distinct: DistinctRows,
        held_out: np.ndarray,
        alpha: float,
        like: Ensemble,
    ) -> None:
        self._head, self._inputs, self._codes = head, inputs, distinct.codes
        weights = distinct.weights / distinct.weights.mean()
        self._validates = len(like) > 1
        seen = (1 - held_out) * len(like) / (len(like) - 1) if self._validates else 1 - held_out
        # In any other order, taking a batch would copy the whole array.
        self._training = (weights * seen).astype(inputs.dtype, order="C")
        monitored = weights * (held_out if self._validates else seen) / len(weights)
        self._monitored = [(np.flatnonzero(row), row[row > 0]) for row in monitored]
        self._gradient = like.with_parameters(np.zeros_like(like.parameters))
        penalty = like.with_parameters(np.zeros_like(like.parameters[:1]))
        for layer in penalty.layers:
            layer.weights[:] = min(alpha / distinct.weights.sum(), 1e12)
        self._penalty = penalty.parameters

    def gradient(self, ensemble: Ensemble, batch: np.ndarray) -> np.ndarray:
        """Estimate the gradient from one batch.

        Parameters
        ----------
        ensemble : Ensemble
            The current networks.
        batch : ndarray of int
            The positions of the batch's rows.

        Returns
        -------
        ndarray of shape (n_members, n_parameters)
            Each member's gradient.
        """
        values = ensemble.forward(self._inputs[batch].T)
        delta = self._head.loss(values[-1], self._codes[batch])[1]
        delta *= self._training.take(batch, axis=1)[:, None] / len(batch)
        ensemble.backward(values, delta, self._gradient)
        return self._gradient.parameters + self._penalty * ensemble.parameters

    def monitor(self, ensemble: Ensemble) -> float:
        """Compute the loss that decides when to stop.

        Parameters
        ----------
        ensemble : Ensemble
            The current networks.

        Returns
        -------
        float
            The pooled held-out loss, or for a lone network the objective itself.
        """
        total = 0.0 if self._validates else np.sum(self._penalty * ensemble.parameters**2) / 2
        for member, (rows, weights) in enumerate(self._monitored):
            alone = ensemble.with_parameters(ensemble.parameters[[member]])
            total += self._losses(alone, rows) @ weights
        return float(total)

    def total(self, ensemble: Ensemble) -> float:
        """Compute the loss on every row.

        Parameters
        ----------
        ensemble : Ensemble
            The current networks.

        Returns
        -------
        float
            The loss of their averaged logits, without the penalty.
        """
        return float(self._losses(ensemble, slice(None)) @ self._training.mean(axis=0))

    def _losses(self, ensemble: Ensemble, rows: np.ndarray | slice) -> np.ndarray:
        logits = ensemble.logits(self._inputs[rows])
        return self._head.loss(logits, self._codes[rows])[0].sum(axis=0)


def train(
    architecture: Architecture,
    head: Head,
    inputs: Inputs,
    distinct: DistinctRows,
    alpha: float,
    schedule: Schedule,
    rng: np.random.Generator,
    disp: bool,
) -> Trained:
    """Train in single precision, which is twice as fast and far finer than Adam's noise.

    Parameters
    ----------
    architecture : Architecture
        The shape of each network.
    head : Head
        The loss.
    inputs : ndarray or csr_array, of shape (n_rows, n_inputs)
        The standardised columns.
    distinct : DistinctRows
        The rows' levels and weights.
    alpha : float
        The strength of the penalty.
    schedule : Schedule
        The steps, the folds and when to stop.
    rng : Generator
        Draws the start, the folds and the batches.
    disp : bool
        Show progress.

    Returns
    -------
    Trained
        The best ensemble, the losses, and a warning if training did not converge.
    """
    null_logits = head.null_logits(np.bincount(distinct.codes, distinct.weights))
    # What counts for the first layer is how many inputs a row has that are not zero, and the
    # size of a sparse array counts only those.
    n_inputs = inputs.size / inputs.shape[0]
    fan_ins = [n_inputs, *architecture.widths[1:-1]]
    ensemble = _initial_ensemble(architecture, fan_ins, schedule.folds, null_logits, rng)
    held_out = _assign_folds(distinct.repeats, schedule.folds, rng)
    is_sparse = sparse.issparse(inputs)
    inputs = inputs.astype(np.float32) if is_sparse else np.ascontiguousarray(inputs, np.float32)
    objective = Objective(head, inputs, distinct, held_out, alpha, ensemble)
    moments, factors = AdamMoments(ensemble.parameters), _rate_factors(ensemble, fan_ins)
    rate, stalls = schedule.learning_rate, 0
    best = start = ensemble.with_parameters(ensemble.parameters.copy())
    progress = tqdm(desc="Training", unit=" epochs", disable=not disp)
    with serial_blas(), progress, np.errstate(over="ignore", invalid="ignore"):
        losses = [objective.monitor(best)]
        to_beat = losses[0]
        while stalls < schedule.patience and len(losses) <= schedule.maxiter:
            batches = _batches(len(distinct.codes), schedule.batch_size, rng)
            # The mean over an epoch's steps lacks most of the noise of any one of them.
            total = np.zeros(ensemble.parameters.shape)
            for batch in batches:
                step = moments.step(objective.gradient(ensemble, batch), rate)
                ensemble.parameters += factors * step
                total += ensemble.parameters
            mean = ensemble.with_parameters((total / len(batches)).astype(np.float32))
            loss = objective.monitor(mean)
            best = mean if loss < min(losses) else best
            losses.append(loss)
            to_beat, stalls = (
                (loss, 0) if loss < to_beat * (1 - schedule.tol) else (to_beat, stalls + 1)
            )
            if stalls and stalls % _STALLS_PER_HALVING == 0:
                rate /= 2
            progress.set_postfix(loss=f"{loss:.4f}", refresh=False)
            progress.update()
        # Overfitting can also keep every epoch from beating the start, but it fits its own rows.
        diverged = best is start and not objective.total(mean) < 2 * objective.total(start)
    best = best.with_parameters(best.parameters.astype(float))
    if head.shares_score:
        # Only the exact optimum is sure to have ordered biases. Sorting never raises the loss.
        best.layers[-1].biases[:, ::-1].sort(axis=1)
    warning = None
    if diverged:
        warning = f"Training diverged. Lower learning_rate from {schedule.learning_rate:g}."
    elif stalls < schedule.patience:
        warning = (
            f"Training reached maxiter={schedule.maxiter} epochs before the loss levelled off. "
            "Raise maxiter, or alpha."
        )
    return Trained(best, np.array(losses), warning)


def _initial_ensemble(
    architecture: Architecture,
    fan_ins: list[float],
    n_members: int,
    null_logits: np.ndarray,
    rng: np.random.Generator,
) -> Ensemble:
    """Draw random hidden layers, under an output layer that predicts the levels' shares."""
    parameters = np.zeros((n_members, architecture.n_parameters), np.float32)
    ensemble = Ensemble(architecture, parameters)
    for (weights, biases), fan_in in zip(ensemble.layers[:-1], fan_ins, strict=False):
        weights[:] = rng.standard_normal(weights.shape) / math.sqrt(max(fan_in, 1))
        biases[:] = rng.standard_normal(biases.shape)
    ensemble.layers[-1].biases[:] = null_logits[:, None]
    return ensemble


def _rate_factors(ensemble: Ensemble, fan_ins: list[float]) -> np.ndarray:
    """Return each parameter's multiple of the learning rate."""
    factors = ensemble.with_parameters(np.ones_like(ensemble.parameters[:1]))
    for (weights, _), fan_in in zip(factors.layers, fan_ins, strict=True):
        weights[:] = _FULL_RATE_WIDTH / max(fan_in, _FULL_RATE_WIDTH)
    factors.layers[-1].biases[:] = _CUT_RATE_FACTOR
    return factors.parameters


def _assign_folds(repeats: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Put each observation in a random fold, and return each fold's share of each row."""
    if n_folds == 1:
        return np.zeros((1, len(repeats)))
    return rng.multinomial(repeats, np.full(n_folds, 1 / n_folds)).T / repeats


def _batches(n_rows: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the batches of one pass, or of enough passes to make progress on small data."""
    n_batches = math.ceil(n_rows / batch_size)
    passes = range(math.ceil(_MINIMUM_STEPS / n_batches))
    return [batch for _ in passes for batch in np.array_split(rng.permutation(n_rows), n_batches)]
