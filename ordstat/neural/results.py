"""A trained network: its predictions, summary and saved state."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ordstat import prediction
from ordstat.data.levels import Levels
from ordstat.data.training import TrainingData
from ordstat.distribution import OrdinalDistribution
from ordstat.neural.heads import HEADS
from ordstat.neural.inputs import Scaling
from ordstat.neural.network import Architecture, Ensemble
from ordstat.options import choose, listing, reject_unknown
from ordstat.report import Summary, Table, number
from ordstat.storage import State, Storable


@dataclass(frozen=True)
class Record:
    """What training found, kept so that a summary needs no rows."""

    random_state: int
    losses: np.ndarray
    converged: bool
    crossing_rate: float
    rank_error: float


@dataclass(frozen=True)
class Specification:
    """The options that define the objective."""

    head: str
    hidden: tuple[int, ...]
    activation: str
    alpha: float


class NeuralOrdinalResults(Storable):
    """The results of :meth:`NeuralOrdinalModel.fit`.

    Attributes
    ----------
    head, hidden, activation, alpha
        The model's options.
    levels : Levels
        With ``labels``, lowest first, and ``ordering``.
    endog_names : str
    exog_names : list of str
    nobs : float
    crossing_rate : float
        The weighted share of training rows whose outputs P(y > k) rise somewhere with k.
        Only the "cheng" head can cross.
    converged : bool
        Whether the monitored loss levelled off before ``maxiter``, without diverging.
    n_iter, best_iter : int
        The number of epochs run, and the one whose parameters were kept.
    random_state : int
        The seed that repeats this fit.
    """

    _kind = "neural_ordinal"

    def __init__(
        self,
        sample: TrainingData,
        specification: Specification,
        scaling: Scaling,
        ensemble: Ensemble,
        record: Record,
    ) -> None:
        assert sample.levels is not None
        self.training_data, self._specification = sample, specification
        self._scaling, self._ensemble, self._record = scaling, ensemble, record
        self.head, self.hidden = specification.head, specification.hidden
        self.activation, self.alpha = specification.activation, specification.alpha
        self.levels: Levels = sample.levels
        self.endog_names, self.exog_names = sample.response_name, list(sample.design.names)
        self.nobs = sample.nobs
        self.crossing_rate, self.converged = record.crossing_rate, record.converged
        self.n_iter, self.best_iter = len(record.losses) - 1, int(np.nanargmin(record.losses))
        self.random_state = record.random_state

    @property
    def history(self) -> pd.Series:
        """The monitored loss per observation after each epoch; epoch 0 uses no predictors."""
        name = "held_out_loss" if len(self._ensemble) > 1 else "objective"
        return pd.Series(self._record.losses, name=name, copy=True).rename_axis("epoch")

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """``converged``, ``iterations`` in epochs, and the monitored loss's ``history``."""
        history = self.history.to_numpy()
        return {"converged": self.converged, "iterations": self.n_iter, "history": history}

    @property
    def fittedvalues(self) -> Any:
        """The level probabilities of the training rows."""
        return self.predict()

    def predict(self, exog: Any = None, which: str | None = None, **unknown: Any) -> Any:
        """Predict new rows, or the training rows.

        Parameters
        ----------
        exog : array_like or DataFrame, optional
            A row with a missing value gives a missing prediction.
        which : {"prob", "cumprob", "label", "median", "exceedance"}, default "prob"
            "cumprob" is P(y <= level). "exceedance" is the network's own P(y > k) for each
            cut, before any repair. "label" is the level below the first of those under 0.5,
            which is the median unless they cross there.

        Returns
        -------
        ndarray, Series or DataFrame
            Pandas if the rows came with names.
        """
        reject_unknown(unknown, self.predict)
        which = choose("which", which or "prob", (*prediction.OUTPUTS, "exceedance"))
        head, (logits, index) = HEADS[self.head], self._logits(exog)
        if which == "label":
            return self.levels.decode(head.codes(logits), index)
        if which == "exceedance":
            outputs = head.exceedance(logits).T
            return outputs if index is None else pd.DataFrame(outputs, index, self.levels.cut_names)
        return prediction.present(head.probabilities(logits).T, which, self.levels, index)

    def predict_distribution(self, exog: Any = None) -> OrdinalDistribution:
        """Predict the distribution over the levels for new rows, or the training rows.

        Parameters
        ----------
        exog : array_like or DataFrame, optional

        Returns
        -------
        OrdinalDistribution
        """
        logits, index = self._logits(exog)
        return prediction.distribution(HEADS[self.head].probabilities(logits).T, self.levels, index)

    def _logits(self, exog: Any) -> tuple[np.ndarray, pd.Index | None]:
        matrix, index = self.training_data.new_rows(exog)
        logits = self._ensemble.logits(self._scaling.apply(matrix))
        logits[:, np.isnan(matrix[:, :1]).any(axis=1)] = np.nan
        return logits, index

    def summary(self) -> Summary:
        """Describe the data, the network and its training.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        sample, architecture = self.training_data, self._ensemble.architecture
        layers = f"{' + '.join(map(str, self.hidden))} {self.activation} units"
        data = {
            "Formula" if sample.formula else "Response": sample.formula or sample.response_name,
            "Levels": self.levels.describe(),
            "Observations": sample.describe_rows(),
            "Weights": ", ".join(sample.extra_names) or "none",
            "Inputs": f"{architecture.widths[0]:,}, standardised",
            "Hidden layers": layers if self.hidden else "none",
            "Head": f"{self.head}: {HEADS[self.head].description}",
            "Parameters": f"{architecture.n_parameters:,} per network",
            "Penalty": f"alpha = {self.alpha:g}",
        }
        folds, losses = len(self._ensemble), self._record.losses
        monitored = "Held-out loss" if folds > 1 else "Objective per row"
        training = {
            "Networks": f"{folds}, averaged; each held out one fold" if folds > 1 else "1",
            "Epochs": f"{self.n_iter:,}, of which epoch {self.best_iter:,} is kept",
            "Converged": "yes" if self.converged else "no",
            monitored: f"{number(losses[self.best_iter])} ({number(losses[0])} without predictors)",
            "Training rank error": f"{number(self._record.rank_error)} levels, mean absolute",
            "Crossing rate": f"{self.crossing_rate:.2%}",
            "Random state": self.random_state,
        }
        tables = [Table.facts(data), Table.facts(training)]
        return Summary("Neural Ordinal Model Results", tables, self._notes())

    def _notes(self) -> list[str]:
        notes = []
        constant = np.delete(self.exog_names, self._scaling.columns).tolist()
        if constant:
            notes.append(f"Omitted as constant: {listing(constant, show=str)}.")
        if self.best_iter == 0:
            notes.append("No epoch beat the levels' shares, so every row is predicted by those.")
        if self.crossing_rate:
            notes.append(
                "Where the outputs cross they are sorted, so the probabilities are valid. The "
                '"coral" and "corn" heads never cross.'
            )
        return notes

    def remove_data(self) -> None:
        """Drop every training row, keeping what ``summary`` and ``predict`` need."""
        self.training_data = self.training_data.without_rows()

    def _state(self) -> State:
        return {
            "sample": self.training_data.state(),
            "specification": vars(self._specification),
            "scaling": vars(self._scaling),
            "architecture": vars(self._ensemble.architecture),
            "parameters": self._ensemble.parameters,
            "record": vars(self._record),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(
            TrainingData.from_state(state["sample"]),
            Specification(**state["specification"]),
            Scaling(**state["scaling"]),
            Ensemble(Architecture(**state["architecture"]), state["parameters"]),
            Record(**state["record"]),
        )

    def __repr__(self) -> str:
        return (
            f"<NeuralOrdinalResults: head={self.head!r}, hidden={self.hidden}, "
            f"{len(self.levels)} levels, {self.nobs:,.10g} observations>"
        )
