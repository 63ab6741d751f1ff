"""The records of the generalised ordinal model and its results."""

import pandas as pd

from ordstat.estimation.problem import Specification
from ordstat.inference.covariance import Covariance
from ordstat.inference.sampling import Sampling
from ordstat.io.schema.training import read_training, write_training
from ordstat.io.storable import Schema
from ordstat.io.values import Record
from ordstat.linear.definition import Definition
from ordstat.linear.estimates import Estimates
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.objective.layout import Layout


def _write_model(model: GeneralizedOrdinalModel) -> Record:
    spec = model._definition.spec
    return {
        "training": write_training(model.training_data),
        "shared": list(spec.layout.shared),
        "freed": list(spec.layout.freed),
        "scale": list(spec.layout.scale),
        "n_cuts": spec.layout.n_cuts,
        "monotone": [list(columns) for columns in spec.monotone],
        "link": spec.link,
        "loss": spec.loss,
        "margin": spec.margin,
        "alpha": spec.alpha,
        "allow_crossing": spec.allow_crossing,
        "threshold_structure": spec.threshold_structure,
    }


def _read_model(record: Record) -> GeneralizedOrdinalModel:
    layout = Layout(
        shared=tuple(record["shared"]),
        freed=tuple(record["freed"]),
        scale=tuple(record["scale"]),
        n_cuts=record["n_cuts"],
    )
    spec = Specification(
        layout=layout,
        monotone=tuple(map(tuple, record["monotone"])),
        link=record["link"],
        loss=record["loss"],
        margin=record["margin"],
        alpha=record["alpha"],
        allow_crossing=record["allow_crossing"],
        threshold_structure=record["threshold_structure"],
    )
    return GeneralizedOrdinalModel._of(Definition(read_training(record["training"]), spec))


def _write_results(results: GeneralizedOrdinalResults) -> Record:
    findings, trace = results._findings, results.selection_trace
    if results.training_data.partitions is not None:
        findings._learn_all()  # Dask's rows are not saved, so these cannot be computed later.
    refit = findings._known.get("valid")
    return {
        "estimates": _write_estimates(findings.estimates),
        "cov_estimator": _write_cov_estimator(findings.sampling),
        # The next four are None until something has needed them.
        "non_crossing": _write_estimates(refit) if isinstance(refit, Estimates) else None,
        "non_crossing_error": refit if isinstance(refit, str) else None,
        "llnull": findings._known.get("llnull"),
        "monotone_tests": findings._known.get("monotone"),
        "selection_trace": None if trace is None else trace.to_dict("list"),
    }


def _read_results(record: Record, model: GeneralizedOrdinalModel) -> GeneralizedOrdinalResults:
    results = GeneralizedOrdinalResults(
        model, _read_estimates(record["estimates"]), _read_cov_estimator(record["cov_estimator"])
    )
    refit = record["non_crossing"]
    known = {
        "valid": record["non_crossing_error"] if refit is None else _read_estimates(refit),
        "llnull": record["llnull"],
        "monotone": record["monotone_tests"],
    }
    results._findings._known.update({k: v for k, v in known.items() if v is not None})
    if record["selection_trace"] is not None:
        results.selection_trace = pd.DataFrame(record["selection_trace"])
    return results


def _write_estimates(estimates: Estimates) -> Record:
    has_covariance = estimates.has_covariance
    return {
        "params": estimates.params,
        "cov_root": estimates.covariance.root if has_covariance else None,
        "cov_chain": estimates.covariance.chain if has_covariance else None,
        "cov_error": None if has_covariance else estimates.covariance_or_reason,
        "objective": estimates.objective,
        "loss": estimates.loss,
        "crossing_rate": estimates.crossing_rate,
        "binds": estimates.binds,
        "method": estimates.method,
        "converged": estimates.converged,
        "history": estimates.history,
    }


def _read_estimates(record: Record) -> Estimates:
    covariance = record["cov_error"]
    if record["cov_root"] is not None:
        covariance = Covariance(record["cov_root"], record["cov_chain"])
    return Estimates(
        params=record["params"],
        covariance_or_reason=covariance,
        objective=record["objective"],
        loss=record["loss"],
        crossing_rate=record["crossing_rate"],
        binds=record["binds"],
        method=record["method"],
        converged=record["converged"],
        history=record["history"],
    )


def _write_cov_estimator(sampling: Sampling) -> Record:
    return {
        "kind": sampling.kind,
        "nobs": sampling.nobs,
        "description": sampling.description,
        "groups": sampling.groups,
        "n_groups": list(sampling.n_groups),
        "units_per_stratum": sampling.units_per_stratum,
        "stratum_of_unit": sampling.stratum_of_unit,
        "n_boot": sampling.n_boot,
        "seed": sampling.seed,
    }


def _read_cov_estimator(record: Record) -> Sampling:
    return Sampling(
        kind=record["kind"],
        nobs=record["nobs"],
        description=record["description"],
        groups=record["groups"],
        n_groups=tuple(record["n_groups"]),
        units_per_stratum=record["units_per_stratum"],
        stratum_of_unit=record["stratum_of_unit"],
        n_boot=record["n_boot"],
        seed=record["seed"],
    )


SCHEMA = Schema(
    "linear",
    GeneralizedOrdinalModel,
    _write_model,
    _read_model,
    GeneralizedOrdinalResults,
    _write_results,
    _read_results,
)
