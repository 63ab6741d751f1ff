"""The records of warped kriging and its results."""

from ordstat.io.schema.training import read_training, write_training
from ordstat.io.storable import Schema
from ordstat.io.values import Record
from ordstat.kriging import WarpedKriging, WarpedKrigingResults
from ordstat.kriging.estimates import Estimates
from ordstat.kriging.inputs import Input
from ordstat.kriging.surface import Parameters, Structure
from ordstat.kriging.warps import Embedding, Kumaraswamy, Ordinal, Unwarped, Warp


def _write_model(model: WarpedKriging) -> Record:
    structure = model.structure
    return {
        "training": write_training(model.training_data),
        "inputs": [_write_input(each) for each in structure.inputs],
        "kernel": structure.kernel,
        "trend": structure.trend,
        "sloped": structure.sloped,
        "noise": structure.noise,
        "alpha": structure.alpha,
    }


def _read_model(record: Record) -> WarpedKriging:
    structure = Structure(
        inputs=[_read_input(each) for each in record["inputs"]],
        kernel=record["kernel"],
        trend=record["trend"],
        sloped=record["sloped"],
        noise=record["noise"],
        alpha=record["alpha"],
    )
    return WarpedKriging.from_structure(read_training(record["training"]), structure)


def _write_input(each: Input) -> Record:
    return {
        "name": each.name,
        "warp": _write_warp(each.warp),
        "labels": each.labels,
        "is_ordered": each.is_ordered,
        "is_coded": each.is_coded,
    }


def _read_input(record: Record) -> Input:
    return Input(
        name=record["name"],
        warp=_read_warp(record["warp"]),
        labels=record["labels"],
        is_ordered=record["is_ordered"],
        is_coded=record["is_coded"],
    )


def _write_warp(warp: Warp) -> Record:
    match warp:
        case Kumaraswamy(low=low, high=high):
            return {"kind": "kumaraswamy", "low": low, "high": high}
        case Unwarped(low=low, high=high):
            return {"kind": "none", "low": low, "high": high}
        case Ordinal(n_levels=n_levels, seen=seen):
            return {"kind": "ordinal", "n_levels": n_levels, "seen": seen}
        case Embedding(n_levels=size, seen=seen, dimension=dimension):
            return {"kind": "categorical", "n_levels": size, "seen": seen, "dimension": dimension}
    return {"kind": "omitted"}


def _read_warp(record: Record) -> Warp:
    match record["kind"]:
        case "kumaraswamy":
            return Kumaraswamy(record["low"], record["high"])
        case "none":
            return Unwarped(record["low"], record["high"])
        case "ordinal":
            return Ordinal(record["n_levels"], record["seen"])
        case "categorical":
            return Embedding(record["n_levels"], record["seen"], record["dimension"])
    return Warp()


def _write_results(results: WarpedKrigingResults) -> Record:
    parameters, estimates = results.parameters, results.estimates
    return {
        "parameters": {
            "ranges": parameters.ranges,
            "shapes": parameters.shapes,
            "amplitude": parameters.amplitude,
            "free": parameters.free,
        },
        "estimates": {
            "nobs": estimates.nobs,
            "scale": estimates.scale,
            "llf": estimates.llf,
            "variance": estimates.variance,
            "noise_variance": estimates.noise_variance,
            "trend": estimates.trend,
            "trend_se": estimates.trend_se,
            "loo_rmse": estimates.loo_rmse,
            "method": estimates.method,
            "converged": estimates.converged,
            "iterations": estimates.iterations,
            "n_starts": estimates.n_starts,
            "penalty": estimates.penalty,
        },
    }


def _read_results(record: Record, model: WarpedKriging) -> WarpedKrigingResults:
    parameters, estimates = record["parameters"], record["estimates"]
    return WarpedKrigingResults(
        model,
        Parameters(
            ranges=parameters["ranges"],
            shapes=parameters["shapes"],
            amplitude=parameters["amplitude"],
            free=parameters["free"],
        ),
        Estimates(
            nobs=estimates["nobs"],
            scale=estimates["scale"],
            llf=estimates["llf"],
            variance=estimates["variance"],
            noise_variance=estimates["noise_variance"],
            trend=estimates["trend"],
            trend_se=estimates["trend_se"],
            loo_rmse=estimates["loo_rmse"],
            method=estimates["method"],
            converged=estimates["converged"],
            iterations=estimates["iterations"],
            n_starts=estimates["n_starts"],
            penalty=estimates["penalty"],
        ),
    )


SCHEMA = Schema(
    "kriging",
    WarpedKriging,
    _write_model,
    _read_model,
    WarpedKrigingResults,
    _write_results,
    _read_results,
)
