"""A trained network: its predictions and its summary."""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordstat import prediction
from ordstat.distribution import OrdinalDistribution
from ordstat.io.storable import Storable
from ordstat.linalg.columns import Matrix, to_dense
from ordstat.neural.heads import HEADS
from ordstat.neural.inputs import Scaling
from ordstat.neural.network import Ensemble
from ordstat.objective.blocks import Block
from ordstat.options import choose, listing, reject_unknown
from ordstat.report import Summary, Table, number
from ordstat.results.outcomes import Draws, OutcomeResults

if TYPE_CHECKING:
    from ordstat.neural.model import NeuralOrdinalModel


@dataclass(frozen=True)
class TrainingLog:
    """What training found, kept so that a summary needs no rows."""

    random_state: int
    losses: np.ndarray
    converged: bool
    crossing_rate: float
    rank_error: float


class NeuralOrdinalResults(Storable, OutcomeResults):
    """The results of :meth:`NeuralOrdinalModel.fit`.

    Parameters
    ----------
    model : NeuralOrdinalModel
        The model that was trained.
    scaling : Scaling
        How its columns are standardised.
    ensemble : Ensemble
        The trained networks.
    training_log : TrainingLog
        What training found.

    Attributes
    ----------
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

    def __init__(
        self,
        model: "NeuralOrdinalModel",
        scaling: Scaling,
        ensemble: Ensemble,
        training_log: TrainingLog,
    ) -> None:
        self.model, self.scaling, self.ensemble = model, scaling, ensemble
        self.training_log = log = training_log
        self.crossing_rate, self.converged = log.crossing_rate, log.converged
        self.n_iter, self.best_iter = len(log.losses) - 1, int(np.nanargmin(log.losses))
        self.random_state = log.random_state

    head = property(lambda self: self.model.head, doc="The head's name.")
    hidden = property(lambda self: self.model.hidden, doc="The width of each hidden layer.")
    activation = property(lambda self: self.model.activation, doc="The activation's name.")
    alpha = property(lambda self: self.model.alpha, doc="The penalty's strength.")
    training_data = property(lambda self: self.model.training_data, doc="The training set.")
    levels = property(lambda self: self.model.levels, doc="The outcome's levels.")
    nobs = property(lambda self: self.model.nobs, doc="The rows used, by frequency weight.")
    endog_names = property(lambda self: self.model.endog_names, doc="The outcome's name.")
    exog_names = property(lambda self: self.model.exog_names, doc="The input columns' names.")

    @property
    def history(self) -> pd.Series:
        """The monitored loss per observation after each epoch; epoch 0 uses no predictors."""
        name = "held_out_loss" if len(self.ensemble) > 1 else "objective"
        return pd.Series(self.training_log.losses, name=name, copy=True).rename_axis("epoch")

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """``converged``, ``iterations`` in epochs, and the monitored loss's ``history``."""
        history = self.history.to_numpy()
        return {"converged": self.converged, "iterations": self.n_iter, "history": history}

    @property
    def fittedvalues(self) -> Any:
        """The level probabilities of the training rows."""
        return self.predict()

    def predict(self, exog: Any = None, which: str | None = None, **options: Any) -> Any:
        """Predict new rows, or the training rows.

        Parameters
        ----------
        exog : array_like or DataFrame, optional
            Columns are matched by name. A row with a missing value gives a missing prediction.
        which : {"prob", "cumprob", "exceedance", "label", "mode", "median", "mean", "quantile"}
            Each level's probability (the default), ``P(y <= level)``, ``P(y >= level)``, the most
            probable label (also "mode"), the median label, which has the least rank error, the
            mean, or a quantile's label.
        **options : dict
            ``threshold``, ``q`` and ``codes``, as in :meth:`GeneralizedOrdinalResults.predict`.

        Returns
        -------
        ndarray, Series or DataFrame
            Pandas if the rows came with names.

        Examples
        --------
        >>> from ordstat import NeuralOrdinalModel
        >>> x = np.linspace(-3, 3, 300)
        >>> results = NeuralOrdinalModel(np.digitize(abs(x), [1, 2]), x).fit(random_state=0)
        >>> results.predict([-2.5, 0, 1.5], which="median").tolist()
        [2, 0, 1]
        >>> results.predict([-2.5, 0, 1.5]).shape
        (3, 3)
        """
        reject_unknown(options.keys() - prediction.OPTIONS, self.predict, prediction.OPTIONS)
        which = choose("which", "prob" if which is None else which, prediction.OUTPUTS)
        matrix, index = self.training_data.new_rows(exog)
        probabilities = self.level_probabilities(Block(matrix.T)).T
        return prediction.present(probabilities, which, self.levels, index, **options)

    def predict_distribution(self, exog: Any = None) -> OrdinalDistribution:
        """Predict the distribution over the levels for new rows, or the training rows.

        Parameters
        ----------
        exog : array_like or DataFrame, optional
            As in :meth:`predict`.

        Returns
        -------
        OrdinalDistribution
            A distribution for each row.
        """
        matrix, index = self.training_data.new_rows(exog)
        probabilities = self.level_probabilities(Block(matrix.T)).T
        return prediction.distribution(probabilities, self.levels, index)

    def _draw(
        self, exog: Any, n: int, random: np.random.Generator, **rows: Any
    ) -> tuple[np.ndarray, pd.Index | None]:
        reject_unknown(rows, self.simulate)
        matrix, index = self.training_data.new_rows(exog)
        draws = Draws.empty(matrix.shape[0], n, random)
        draws[:] = self.level_probabilities(Block(matrix.T)).T
        return draws.codes, index

    def predict_outputs(self, exog: Any = None) -> Any:
        """Return the network's own ``P(y > k)`` at each cut, before any repair.

        Parameters
        ----------
        exog : array_like or DataFrame, optional
            As in :meth:`predict`.

        Returns
        -------
        ndarray or DataFrame
            A column for each cut. With the "cheng" head, a row need not decrease.
        """
        matrix, index = self.training_data.new_rows(exog)
        outputs = HEADS[self.head].outputs(self._logits(matrix)).T
        return outputs if index is None else pd.DataFrame(outputs, index, self.levels.cut_names)

    def level_probabilities(self, block: Block) -> np.ndarray:
        """Compute probabilities from rows that are already coded, as plots do.

        Parameters
        ----------
        block : Block
            Its ``exog`` is the design's matrix, as columns by rows.

        Returns
        -------
        ndarray of shape (n_fitted_levels, n_rows)
            NaN for a row that is missing.
        """
        return HEADS[self.head].probabilities(self._logits(block.exog.T))

    def _logits(self, matrix: Matrix) -> np.ndarray:
        logits = self.ensemble.logits(self.scaling.apply(matrix))
        logits[:, np.isnan(to_dense(matrix.T[:1])).any(axis=0)] = np.nan
        return logits

    def summary(self) -> Summary:
        """Describe the data, the network and its training.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            A report that renders as text, HTML, LaTeX, CSV, Markdown and Word.
        """
        formula, architecture = self.model.formula, self.ensemble.architecture
        layers = f"{' + '.join(map(str, self.hidden))} {self.activation} units"
        data = {
            "Formula" if formula else "Response": formula or self.endog_names,
            "Levels": self.levels.describe(),
            "Observations": self.training_data.describe_rows(),
            "Weights": ", ".join(self.training_data.extra_names) or "none",
            "Inputs": f"{architecture.widths[0]:,}, standardised",
            "Hidden layers": layers if self.hidden else "none",
            "Head": f"{self.head}: {HEADS[self.head].description}",
            "Parameters": f"{architecture.n_parameters:,} per network",
            "Penalty": f"alpha = {self.alpha:g}",
        }
        folds, losses = len(self.ensemble), self.training_log.losses
        monitored = "Held-out loss" if folds > 1 else "Objective per row"
        training = {
            "Networks": f"{folds}, averaged; each held out one fold" if folds > 1 else "1",
            "Epochs": f"{self.n_iter:,}, of which epoch {self.best_iter:,} is kept",
            "Converged": "yes" if self.converged else "no",
            monitored: f"{number(losses[self.best_iter])} ({number(losses[0])} without predictors)",
            "Training rank error": f"{number(self.training_log.rank_error)} levels, mean absolute",
            "Crossing rate": f"{self.crossing_rate:.2%}",
            "Random state": self.random_state,
        }
        tables = [Table.facts(data), Table.facts(training)]
        return Summary("Neural Ordinal Model Results", tables, self._notes())

    def _notes(self) -> list[str]:
        notes = []
        constant = np.delete(self.exog_names, self.scaling.columns).tolist()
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
        """Drop every training row, keeping what ``summary`` and ``predict`` need.

        Raises
        ------
        StorageError
            If what remains would tell about an individual. Nothing is then removed.
        """
        model = copy.copy(self.model)
        model.remove_data()
        self.model = model

    def __repr__(self) -> str:
        return (
            f"<NeuralOrdinalResults: head={self.head!r}, hidden={self.hidden}, "
            f"{len(self.levels)} levels, {self.nobs:,.10g} observations>"
        )
