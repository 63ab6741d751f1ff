"""The records of the generalised ordinal model and its results."""

import pandas as pd

from ordstat.estimation.end_categories import EndCategory
from ordstat.estimation.specification import Specification
from ordstat.inference.monotone import MonotoneTest
from ordstat.io.schema.covariance import (
    read_estimates,
    read_estimator,
    write_estimates,
    write_estimator,
)
from ordstat.io.schema.training import read_training, write_training
from ordstat.io.storable import Schema
from ordstat.io.values import Record
from ordstat.linear.base import LinearModel
from ordstat.linear.definition import Definition
from ordstat.linear.matrix_free import without_gram
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.linear.refits import Refits
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.margins.estimability import Aliases
from ordstat.objective.layout import Layout
from ordstat.objective.penalty import Penalty
from ordstat.objective.subspace import Equalities
from ordstat.results.deferred import DeferredEstimates
from ordstat.results.estimates import Estimates


def write_model(model: LinearModel) -> Record:
    """Return the record of a model's definition."""
    definition, spec = model.definition, model.definition.spec
    aliases = definition.estimability.aliases
    return {
        "training": write_training(model.training_data),
        "layout": _write_layout(spec.layout),
        "whole_layout": _write_layout(definition.whole_layout),
        "monotone": [list(columns) for columns in spec.monotone],
        "link": spec.link,
        "loss": spec.loss,
        "margin": spec.margin,
        **_write_penalty(spec.penalty),
        "allow_crossing": spec.allow_crossing,
        "threshold_structure": spec.threshold_structure,
        "patterns": [[column, pattern] for column, pattern in spec.patterns.items()],
        "constraints": write_equalities(spec.constraints),
        "bias_reduction": spec.bias_reduction,
        "end_categories": [_write_end_category(each) for each in definition.end_categories],
        "aliases": {role: _write_aliases(each) for role, each in aliases.items()},
    }


def _read_model(record: Record) -> GeneralizedOrdinalModel:
    model = object.__new__(GeneralizedOrdinalModel)
    model.definition = read_definition(record)
    return model


def read_definition(record: Record) -> Definition:
    """Invert :func:`write_model`."""
    spec = Specification(
        layout=_read_layout(record["layout"]),
        monotone=tuple(map(tuple, record["monotone"])),
        link=record["link"],
        loss=record["loss"],
        margin=record["margin"],
        penalty=_read_penalty(record),
        allow_crossing=record["allow_crossing"],
        threshold_structure=record["threshold_structure"],
        patterns=dict(record.get("patterns", [])),
        constraints=read_equalities(record.get("constraints")),
        bias_reduction=record.get("bias_reduction", False),
    )
    aliases = record["aliases"]  # None in a file of format 1, whose rows then give them
    return Definition(
        training_data=read_training(record["training"]),
        spec=spec,
        whole_layout=_read_layout(record["whole_layout"]),
        end_categories=[_read_end_category(each) for each in record["end_categories"]],
        aliases=aliases and {role: _read_aliases(each) for role, each in aliases.items()},
    )


def _write_penalty(penalty: Penalty) -> Record:
    return {
        "alpha": penalty.alpha,
        "penalty_weight_unit": penalty.weight_unit,
        "l1_ratio": penalty.l1_ratio,
        "penalty_weights": penalty.weights,
        "penalty_units": penalty.units,
    }


def _read_penalty(record: Record) -> Penalty:
    return Penalty(
        record["alpha"],
        record["penalty_weight_unit"],
        record.get("l1_ratio", 0.0),
        record.get("penalty_weights"),
        record.get("penalty_units"),
    )


def write_equalities(constraints: Equalities | None) -> Record | None:
    """Return the record of any equality constraints."""
    if constraints is None:
        return None
    return {
        "layout": _write_layout(constraints.layout),
        "rows": constraints.rows,
        "values": constraints.values,
        "labels": list(constraints.labels),
    }


def read_equalities(record: Record | None) -> Equalities | None:
    """Invert :func:`write_equalities`."""
    if record is None:
        return None
    layout = _read_layout(record["layout"])
    return Equalities(layout, record["rows"], record["values"], record["labels"])


def _write_layout(layout: Layout) -> Record:
    columns = {"shared": layout.shared, "freed": layout.freed, "scale": layout.scale}
    return {**{kind: list(each) for kind, each in columns.items()}, "n_cuts": layout.n_cuts}


def _read_layout(record: Record) -> Layout:
    shared, freed, scale = (tuple(record[kind]) for kind in ("shared", "freed", "scale"))
    return Layout(shared, freed, scale, record["n_cuts"])


_END_CATEGORY_FIELDS = (
    *("name", "term", "label", "intercept", "columns", "loadings"),
    *("slope_sign", "side", "n_rows", "depth", "new_base"),
)
_ALIAS_FIELDS = ("omitted", "intercepts", "loadings", "tolerances")


def _write_end_category(category: EndCategory) -> Record:
    return {name: getattr(category, name) for name in _END_CATEGORY_FIELDS}


def _read_end_category(record: Record) -> EndCategory:
    return EndCategory(**{name: record[name] for name in _END_CATEGORY_FIELDS})


def _write_aliases(aliases: Aliases) -> Record:
    return {name: getattr(aliases, name) for name in _ALIAS_FIELDS}


def _read_aliases(record: Record) -> Aliases:
    return Aliases(**{name: record[name] for name in _ALIAS_FIELDS})


def write_uncrossed(known: Estimates | str | None) -> Record:
    """Return the fields for the fit without crossing. Both are None until something needs it."""
    return {
        "non_crossing": write_estimates(known) if isinstance(known, Estimates) else None,
        "non_crossing_error": known if isinstance(known, str) else None,
    }


def read_uncrossed(record: Record) -> Estimates | str | None:
    """Invert :func:`write_uncrossed`."""
    saved = record["non_crossing"]
    return read_estimates(saved) if saved else record["non_crossing_error"]


def _write_results(results: GeneralizedOrdinalResults) -> Record:
    refits, trace = results.refits, results.selection_trace
    if results.model.training_data.rows is None:
        refits.learn_all()  # The rows are on Dask or have left the model, and so are not saved.
    tests = refits.known_monotone_tests
    estimates, is_pending = results.estimates, False
    if isinstance(estimates, DeferredEstimates) and estimates.is_pending:
        estimates, is_pending = estimates.bare, True
    return {
        "estimates": write_estimates(estimates),
        "is_covariance_pending": is_pending,
        "cov_estimator": write_estimator(results.cov_estimator),
        "use_t": results.use_t,
        **write_uncrossed(refits.known_uncrossed),
        # The next four are None until something has needed them.
        "llnull": refits.known_llnull,
        "monotone_tests": tests and [list(test) for test in tests],
        "design_effects": refits.known_design_effects,
        "penalized_gain": refits.known_penalized_gain,
        "selection_trace": None if trace is None else trace.to_dict("list"),
    }


def _read_results(record: Record, model: GeneralizedOrdinalModel) -> GeneralizedOrdinalResults:
    tests = record["monotone_tests"]
    refits = Refits(
        definition=model.definition,
        estimates=read_estimates(record["estimates"]),
        estimator=read_estimator(record["cov_estimator"]),
        known_uncrossed=read_uncrossed(record),
        known_llnull=record["llnull"],
        known_monotone_tests=tests and [MonotoneTest(*test) for test in tests],
        known_design_effects=record["design_effects"],
        known_penalized_gain=record.get("penalized_gain"),
    )
    if record.get("is_covariance_pending"):
        refits.estimates = without_gram(refits.estimates, refits.definition, refits.estimator)
    results = GeneralizedOrdinalResults(model, refits, record["use_t"])
    if record["selection_trace"] is not None:
        results.selection_trace = pd.DataFrame(record["selection_trace"])
    return results


SCHEMA = Schema(
    "linear",
    GeneralizedOrdinalModel,
    write_model,
    _read_model,
    GeneralizedOrdinalResults,
    _write_results,
    _read_results,
)
