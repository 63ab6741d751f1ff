"""The records of the fixed-effects model and its results."""

from ordstat.fixed_effects import FixedEffectsOrdinalModel, FixedEffectsOrdinalResults
from ordstat.fixed_effects.structure import Structure
from ordstat.io.schema.covariance import (
    read_estimates,
    read_estimator,
    write_estimates,
    write_estimator,
)
from ordstat.io.schema.linear import read_equalities, write_equalities
from ordstat.io.schema.training import read_training, write_training
from ordstat.io.storable import Schema
from ordstat.io.values import Record

_STRUCTURE_FIELDS = (
    *("group_column", "n_groups", "n_informative_groups", "n_informative_rows"),
    *("shortest", "longest", "kept", "n_varying"),
)


def _write_model(model: FixedEffectsOrdinalModel) -> Record:
    return {
        "training": write_training(model.training_data),
        "structure": {name: getattr(model.structure, name) for name in _STRUCTURE_FIELDS},
        "constraints": write_equalities(model.equalities),
    }


def _read_model(record: Record) -> FixedEffectsOrdinalModel:
    model = object.__new__(FixedEffectsOrdinalModel)
    model.training_data = read_training(record["training"])
    model.structure = Structure(**{name: record["structure"][name] for name in _STRUCTURE_FIELDS})
    model.equalities = read_equalities(record.get("constraints"))
    return model


def _write_results(results: FixedEffectsOrdinalResults) -> Record:
    return {
        "estimates": write_estimates(results.estimates),
        "cov_estimator": write_estimator(results.cov_estimator),
        "llnull": results.llnull,
        "use_t": results.use_t,
    }


def _read_results(record: Record, model: FixedEffectsOrdinalModel) -> FixedEffectsOrdinalResults:
    estimator = read_estimator(record["cov_estimator"])
    estimates = read_estimates(record["estimates"])
    return FixedEffectsOrdinalResults(
        model, estimates, estimator, record["llnull"], record["use_t"]
    )


SCHEMA = Schema(
    "fixed_effects",
    FixedEffectsOrdinalModel,
    _write_model,
    _read_model,
    FixedEffectsOrdinalResults,
    _write_results,
    _read_results,
)
