"""The records of the mixed ordinal model and its results."""

import contextlib

from ordstat.exceptions import NotAvailableError
from ordstat.io.schema import linear
from ordstat.io.schema.covariance import (
    read_estimates,
    read_estimator,
    write_estimates,
    write_estimator,
)
from ordstat.io.storable import Schema
from ordstat.io.values import Record
from ordstat.mixed.curves import GroupEffects
from ordstat.mixed.definition import MixedDefinition
from ordstat.mixed.estimation import MixedEstimates
from ordstat.mixed.model import MixedOrdinalModel
from ordstat.mixed.results import MixedOrdinalResults
from ordstat.mixed.structure import GroupingFactor, RandomStructure, RandomTerm


def _write_model(model: MixedOrdinalModel) -> Record:
    structure = model.definition.structure
    return {
        "pooled": linear.write_model(model),
        "quadrature": model.quadrature,
        "terms": [
            {"factor": term.factor, "names": list(term.names), "columns": list(term.columns)}
            for term in structure.terms
        ],
        "factors": [
            {
                "name": name,
                "n_groups": each.n_groups,
                "sizes": [each.smallest, each.median, each.largest],
                "within": list(each.within),
            }
            for name, each in structure.factors.items()
        ],
    }


def _read_model(record: Record) -> MixedOrdinalModel:
    terms = [
        RandomTerm(each["factor"], tuple(each["names"]), tuple(each["columns"]))
        for each in record["terms"]
    ]
    factors = {}
    for each in record["factors"]:
        smallest, median, largest = each["sizes"]
        within = tuple(each["within"])
        factors[each["name"]] = GroupingFactor(each["n_groups"], smallest, median, largest, within)
    pooled, structure = (
        linear.read_definition(record["pooled"]),
        RandomStructure(tuple(terms), factors),
    )
    model = object.__new__(MixedOrdinalModel)
    model.definition = MixedDefinition.of(pooled, structure, record["quadrature"])
    return model


def _write_results(results: MixedOrdinalResults) -> Record:
    fit, effects = results.fit, results.fit.group_effects
    if results.model.training_data.rows is None:  # The rows have left the model, and are not saved.
        effects = None
        with contextlib.suppress(NotAvailableError):
            results.uncrossed()
    return {
        "estimates": write_estimates(fit.estimates),
        "cov_estimator": write_estimator(results.cov_estimator),
        "use_t": results.use_t,
        "n_nodes": fit.n_nodes,
        "is_settled": fit.is_settled,
        "pooled_loss": fit.pooled_loss,
        "group_effects": None if effects is None else list(map(_write_effects, effects)),
        **linear.write_uncrossed(results.known_uncrossed),
    }


def _write_effects(effects: GroupEffects) -> Record:
    return {"modes": effects.modes, "covariances": effects.covariances}


def _read_results(record: Record, model: MixedOrdinalModel) -> MixedOrdinalResults:
    effects = record["group_effects"]
    fit = MixedEstimates(
        estimates=read_estimates(record["estimates"]),
        n_nodes=record["n_nodes"],
        is_settled=record["is_settled"],
        pooled_loss=record["pooled_loss"],
        group_effects=effects and [GroupEffects(e["modes"], e["covariances"]) for e in effects],
    )
    estimator = read_estimator(record["cov_estimator"])
    results = MixedOrdinalResults(model, fit, estimator, record["use_t"])
    results.known_uncrossed = linear.read_uncrossed(record)
    return results


SCHEMA = Schema(
    "mixed",
    MixedOrdinalModel,
    _write_model,
    _read_model,
    MixedOrdinalResults,
    _write_results,
    _read_results,
)
