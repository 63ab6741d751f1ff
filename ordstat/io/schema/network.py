"""The records of the neural ordinal model and its results."""

from ordstat.io.schema.training import read_training, write_training
from ordstat.io.storable import Schema
from ordstat.io.values import Record
from ordstat.neural import NeuralOrdinalModel, NeuralOrdinalResults
from ordstat.neural.inputs import Scaling
from ordstat.neural.network import Architecture, Ensemble
from ordstat.neural.results import TrainingLog


def _write_model(model: NeuralOrdinalModel) -> Record:
    return {
        "training": write_training(model.training_data),
        "head": model.head,
        "hidden": list(model.hidden),
        "activation": model.activation,
        "alpha": model.alpha,
    }


def _read_model(record: Record) -> NeuralOrdinalModel:
    return NeuralOrdinalModel(
        read_training(record["training"]),
        head=record["head"],
        hidden=record["hidden"],
        activation=record["activation"],
        alpha=record["alpha"],
    )


def _write_results(results: NeuralOrdinalResults) -> Record:
    scaling, ensemble, log = results.scaling, results.ensemble, results.training_log
    return {
        "columns": scaling.columns,
        "centre": scaling.centre,
        "spread": scaling.spread,
        "widths": list(ensemble.architecture.widths),
        "n_cuts": ensemble.architecture.n_cuts,
        "parameters": ensemble.parameters,
        "random_state": log.random_state,
        "losses": log.losses,
        "converged": log.converged,
        "crossing_rate": log.crossing_rate,
        "rank_error": log.rank_error,
    }


def _read_results(record: Record, model: NeuralOrdinalModel) -> NeuralOrdinalResults:
    scaling = Scaling(columns=record["columns"], centre=record["centre"], spread=record["spread"])
    architecture = Architecture(record["widths"], record["n_cuts"], model.activation)
    log = TrainingLog(
        random_state=record["random_state"],
        losses=record["losses"],
        converged=record["converged"],
        crossing_rate=record["crossing_rate"],
        rank_error=record["rank_error"],
    )
    return NeuralOrdinalResults(model, scaling, Ensemble(architecture, record["parameters"]), log)


SCHEMA = Schema(
    "network",
    NeuralOrdinalModel,
    _write_model,
    _read_model,
    NeuralOrdinalResults,
    _write_results,
    _read_results,
)
