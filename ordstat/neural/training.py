"""Mini-batch Adam on an ensemble, stopped by cross-validation.

Each member holds out one fold, and all stop together when the pooled held-out loss no longer
falls. So every row is used both to train and to validate, which a single validation split
cannot afford on small data.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ordstat.neural.heads import Head
from ordstat.neural.inputs import Cases
from ordstat.neural.network import Architecture, Ensemble
from ordstat.solvers.adam_update import AdamMoments
from ordstat.threads import serial_blas

_MINIMUM_STEPS = 20
_STALLS_PER_HALVING = 3
# Adam moves each parameter at about one speed, but the cuts have furthest to go, and many
# small moves into a wide layer add up to a large one.
_CUT_SPEED = 4.0
_FULL_SPEED_WIDTH = 32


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
    fault: str | None


def default_batch_size(n_cases: int) -> int:
    """Return a size that gives small data enough steps, and large data efficient ones."""
    return min(max(n_cases // 100, 128), 512)


class Objective:
    """Each member's penalised loss, per unit of weight, on the rows that it trains on."""

    def __init__(
        self,
        head: Head,
        inputs: np.ndarray,
        cases: Cases,
        held_out: np.ndarray,
        alpha: float,
        like: Ensemble,
    ) -> None:
        """`held_out` is the share of each case, in columns, that each member does not see."""
        self._head, self._inputs, self._codes = head, inputs, cases.codes
        weights = cases.weights / cases.weights.mean()
        self._validates = len(like) > 1
        seen = (1 - held_out) * len(like) / (len(like) - 1) if self._validates else 1 - held_out
        # In any other order, taking a batch would copy the whole array.
        self._training = (weights * seen).astype(inputs.dtype, order="C")
        monitored = weights * (held_out if self._validates else seen) / len(weights)
        self._monitored = [(np.flatnonzero(row), row[row > 0]) for row in monitored]
        self._gradient = like.holding(np.zeros_like(like.parameters))
        penalty = like.holding(np.zeros_like(like.parameters[:1]))
        for layer in penalty.layers:
            layer.weights[:] = min(alpha / cases.weights.sum(), 1e12)
        self._penalty = penalty.parameters

    def gradient(self, ensemble: Ensemble, batch: np.ndarray) -> np.ndarray:
        """Estimate the gradient from the cases at the positions `batch`."""
        values = ensemble.forward(self._inputs.take(batch, axis=0).T)
        slope = self._head.loss(values[-1], self._codes[batch])[1]
        slope *= self._training.take(batch, axis=1)[:, None] / len(batch)
        ensemble.backward(values, slope, self._gradient)
        return self._gradient.parameters + self._penalty * ensemble.parameters

    def monitor(self, ensemble: Ensemble) -> float:
        """Return the pooled held-out loss, or for a lone network the objective itself."""
        total = 0.0 if self._validates else np.sum(self._penalty * ensemble.parameters**2) / 2
        for member, (rows, weights) in enumerate(self._monitored):
            total += self._losses(ensemble.holding(ensemble.parameters[[member]]), rows) @ weights
        return float(total)

    def total(self, ensemble: Ensemble) -> float:
        """Return the unpenalised loss of the averaged networks on every row."""
        return float(self._losses(ensemble, slice(None)) @ self._training.mean(axis=0))

    def _losses(self, ensemble: Ensemble, rows: np.ndarray | slice) -> np.ndarray:
        logits = ensemble.logits(self._inputs[rows])
        return self._head.loss(logits, self._codes[rows])[0].sum(axis=0)


def train(
    architecture: Architecture,
    head: Head,
    inputs: np.ndarray,
    cases: Cases,
    alpha: float,
    schedule: Schedule,
    rng: np.random.Generator,
    disp: bool,
) -> Trained:
    """Train in single precision, which is twice as fast and far finer than Adam's noise."""
    null_logits = head.null_logits(np.bincount(cases.codes, cases.weights))
    ensemble = _start(architecture, schedule.folds, null_logits, rng)
    held_out = _deal(cases.repeats, schedule.folds, rng)
    inputs = np.ascontiguousarray(inputs, np.float32)
    objective = Objective(head, inputs, cases, held_out, alpha, ensemble)
    moments, speeds = AdamMoments(ensemble.parameters), _speeds(ensemble)
    rate, stalls = schedule.learning_rate, 0
    best = start = ensemble.holding(ensemble.parameters.copy())
    progress = tqdm(desc="Training", unit=" epochs", disable=not disp)
    with serial_blas(), progress, np.errstate(over="ignore", invalid="ignore"):
        losses = [objective.monitor(best)]
        to_beat = losses[0]
        while stalls < schedule.patience and len(losses) <= schedule.maxiter:
            batches = _epoch(len(inputs), schedule.batch_size, rng)
            # The mean over an epoch's steps lacks most of the noise of any one of them.
            total = np.zeros(ensemble.parameters.shape)
            for batch in batches:
                step = moments.step(objective.gradient(ensemble, batch), rate)
                ensemble.parameters += speeds * step
                total += ensemble.parameters
            mean = ensemble.holding((total / len(batches)).astype(np.float32))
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
    best = best.holding(best.parameters.astype(float))
    if head.shares_score:
        # Only the exact optimum is sure to have ordered biases. Sorting never raises the loss.
        best.layers[-1].biases[:, ::-1].sort(axis=1)
    fault = None
    if diverged:
        fault = f"Training diverged. Lower learning_rate from {schedule.learning_rate:g}."
    elif stalls < schedule.patience:
        fault = (
            f"Training reached maxiter={schedule.maxiter} epochs before the loss levelled off. "
            "Raise maxiter, or alpha."
        )
    return Trained(best, np.array(losses), fault)


def _start(
    architecture: Architecture, n_members: int, null_logits: np.ndarray, rng: np.random.Generator
) -> Ensemble:
    """Draw random hidden layers, under an output layer that predicts the levels' shares."""
    parameters = np.zeros((n_members, architecture.n_parameters), np.float32)
    ensemble = Ensemble(architecture, parameters)
    for weights, biases in ensemble.layers[:-1]:
        weights[:] = rng.standard_normal(weights.shape) / math.sqrt(max(weights.shape[2], 1))
        biases[:] = rng.standard_normal(biases.shape)
    ensemble.layers[-1].biases[:] = null_logits[:, None]
    return ensemble


def _speeds(ensemble: Ensemble) -> np.ndarray:
    """Return each parameter's multiple of the learning rate."""
    speeds = ensemble.holding(np.ones_like(ensemble.parameters[:1]))
    for weights, _ in speeds.layers:
        weights[:] = _FULL_SPEED_WIDTH / max(weights.shape[2], _FULL_SPEED_WIDTH)
    speeds.layers[-1].biases[:] = _CUT_SPEED
    return speeds.parameters


def _deal(repeats: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Put each observation in a random fold, and return each fold's share of each case."""
    if n_folds == 1:
        return np.zeros((1, len(repeats)))
    return rng.multinomial(repeats, np.full(n_folds, 1 / n_folds)).T / repeats


def _epoch(n_cases: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the batches of one pass, or of enough passes to make progress on small data."""
    n_batches = math.ceil(n_cases / batch_size)
    passes = range(math.ceil(_MINIMUM_STEPS / n_batches))
    return [batch for _ in passes for batch in np.array_split(rng.permutation(n_cases), n_batches)]
