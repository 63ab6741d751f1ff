"""The records of a pooled fit, which are lists of those of its fits."""

from ordstat.io.schema import fixed_effects, linear, mixed
from ordstat.io.storable import Schema
from ordstat.io.values import Record
from ordstat.pooling import PooledModel, PooledResults

_PARTS = {each.SCHEMA.kind: each.SCHEMA for each in (linear, mixed, fixed_effects)}


def _schema_of(model: PooledModel) -> Schema:
    return next(each for each in _PARTS.values() if isinstance(model.models[0], each.model_class))


def _write_model(model: PooledModel) -> Record:
    schema = _schema_of(model)
    return {"kind": schema.kind, "models": [schema.write_model(each) for each in model.models]}


def _read_model(record: Record) -> PooledModel:
    return PooledModel([_PARTS[record["kind"]].read_model(each) for each in record["models"]])


def _write_results(results: PooledResults) -> Record:
    fits = [_schema_of(results.model).write_results(fit) for fit in results.fits]
    return {"fits": fits, "df_complete": results.df_complete}


def _read_results(record: Record, model: PooledModel) -> PooledResults:
    fits = list(map(_schema_of(model).read_results, record["fits"], model.models))
    return PooledResults(fits, record["df_complete"])


SCHEMA = Schema(
    "pooled", PooledModel, _write_model, _read_model, PooledResults, _write_results, _read_results
)
