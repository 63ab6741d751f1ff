"""From saved format 1, which held the attributes of release 0.1's objects, to format 2."""

import ast
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from ordstat.io.archive import Arrays
from ordstat.io.values import Record, decode
from ordstat.linalg.rank import row_space

_BUILT_IN_TRANSFORMS = ("center", "standardize", "scale", "bs", "cr", "cc", "te")


def upgrade(header: Record, arrays: Arrays) -> Record:
    """Upgrade the contents of a file.

    Parameters
    ----------
    header : dict
        The file's JSON.
    arrays : dict of str to ndarray
        The arrays that it refers to.

    Returns
    -------
    dict
        The ``kind``, and the decoded records of the ``model`` and the ``results`` in format 2.
    """
    state = decode(_retag(header["state"]), arrays)
    match header["kind"]:
        case "linear model":
            return {"kind": "linear", "model": _linear_model(state), "results": None}
        case "linear results":
            model = _linear_model(state["model"])
            return {"kind": "linear", "model": model, "results": _linear_results(state)}
        case "neural_ordinal":
            model = network_model(state)
            return {"kind": "network", "model": model, "results": _network_results(state)}
    results = {"parameters": state["parameters"], "estimates": state["estimates"]}
    return {"kind": "kriging", "model": kriging_model(state), "results": results}


def _retag(value: Any) -> Any:
    """In format 1 every JSON object was a tag, and a "named" value was a pair."""
    if isinstance(value, list):
        return [_retag(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    return _retag(content) if tag == "named" else {f"${tag}": _retag(content)}


# The training set


def _training(sample: Record) -> Record:
    designs = {role: _design(design) for role, design in sample["designs"].items()}
    return {**sample, "designs": designs, "rows": sample["rows"] and _rows(sample["rows"])}


def _rows(rows: Record) -> Record:
    variables = {
        name: column if isinstance(column, dict) else {"numbers": column}
        for name, column in rows["variables"].items()
    }
    return {**rows, "variables": variables}


def _design(design: Record) -> Record:
    factors = [
        {**each, "expression": _expression(each["expression"])} for each in design["factors"]
    ]
    return {**design, "factors": factors}


def _expression(expression: Record) -> Record:
    captured = dict(expression["captured"])
    modules = {name: x.__name__ for name, x in captured.items() if isinstance(x, ModuleType)}
    code, states = expression["transforms"]
    return {
        **expression,
        "modules": modules,
        "captured": {name: value for name, value in captured.items() if name not in modules},
        "transforms": upgrade_transforms(code, captured, states),
        "times": {},
    }


def upgrade_transforms(code: str, captured: Record, states: list[Record]) -> list[Record]:
    """Upgrade what an expression's stateful transforms have learned.

    Parameters
    ----------
    code : str
        The expression.
    captured : dict
        What it takes from its caller's namespace.
    states : list of dict
        The attributes of each transform's object, innermost call first.

    Returns
    -------
    list of dict
        Their records in format 2.
    """
    # A caller's own transform may have patsy's attributes, so the calls tell which is which.
    custom = {name for name, x in captured.items() if hasattr(x, "__patsy_stateful_transform__")}
    called = _called_names(ast.parse(code, mode="eval")) if custom else ()
    is_custom = [name in custom for name in called if name in (*custom, *_BUILT_IN_TRANSFORMS)]
    # A call inside a loop has several states, so there may be more of them than calls.
    is_custom += [bool(is_custom and is_custom[-1])] * len(states)
    return [_transform(state, each) for state, each in zip(states, is_custom, strict=False)]


def _called_names(node: ast.AST) -> Iterator[str]:
    """Yield the functions that an expression calls by name, in the order of the calls."""
    for child in ast.iter_child_nodes(node):
        yield from _called_names(child)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        yield node.func.id


def _transform(attributes: Record, is_custom: bool) -> Record:
    match None if is_custom else attributes:
        case {"_all_knots": padded, "_degree": degree}:
            knots = np.array(padded[int(degree) : len(padded) - int(degree)], float)
            return {"kind": "b_spline", "knots": knots, "degree": int(degree)}
        case {"_all_knots": knots, "_constraints": constraints}:
            knots = np.array(knots, float)
            return {"kind": "cubic_spline", "knots": knots, "constraints": constraints}
        case {"_constraints": constraints}:
            return {"kind": "tensor_product", "constraints": constraints}
        case {"count": count, "mean": mean, "squares": squares}:
            return {"kind": "moments", "count": count, "mean": mean, "squares": squares}
    return {"kind": "custom", "attributes": attributes}


# The linear model


def _linear_model(state: Record) -> Record:
    return {
        **state["spec"],
        "training": _training(state["sample"]),
        "whole_layout": state["spec"]["layout"],
        "penalty_weight_unit": 1.0,  # as the saved estimates had it
        "end_categories": [],
        "aliases": None if state["sample"]["rows"] else {},
    }


def _linear_results(state: Record) -> Record:
    findings, has_rows = state["findings"], bool(state["model"]["sample"]["rows"])
    known = findings["known"]
    refit, tests = known.get("valid"), None if has_rows else known.get("monotone")
    return {
        "estimates": _linear_estimates(findings["estimates"]),
        "cov_estimator": _cov_estimator(findings["sampling"]),
        "use_t": None,
        "non_crossing": _linear_estimates(refit) if isinstance(refit, dict) else None,
        "non_crossing_error": refit if isinstance(refit, str) else None,
        "llnull": known.get("llnull"),
        "monotone_tests": tests and [[statistic, pvalue, pvalue] for statistic, pvalue in tests],
        "design_effects": None if has_rows else _design_effects(state),
        "selection_trace": state["selection_trace"],
    }


def _cov_estimator(sampling: Record) -> Record:
    label = sampling["description"].partition("clustered, ")[2]
    clusters = {**sampling, "label": label, "use_correction": None, "df_correction": True}
    clusters["n_effective"] = None
    return {**clusters, "clusters": clusters if label else None}


def _design_effects(state: Record) -> np.ndarray | None:
    """Stand in for the design effects of the model test, which need the rows.

    With these, the corrected likelihood ratio equals the Wald statistic.
    """
    findings, spec = state["findings"], state["model"]["spec"]
    estimates = findings["known"].get("valid", findings["estimates"])
    if findings["sampling"]["kind"] == "nonrobust" or isinstance(estimates, str):
        return None
    stored, n_cuts = estimates["covariance_or_reason"], spec["layout"]["n_cuts"]
    if isinstance(stored, str) or len(estimates["params"]) == n_cuts:
        return None
    sample = state["model"]["sample"]
    counts = sample["levels"]["counts"][sample["levels"]["counts"] > 0]
    llnull = findings["known"].get("llnull", counts @ np.log(counts / counts.sum()))
    ratio = 2 * (-estimates["loss"] - llnull) * sample["nobs"] / counts.sum()
    whitened = row_space(stored[0][:-n_cuts])[0] @ estimates["params"][:-n_cuts]
    return np.full(len(whitened), ratio / (whitened @ whitened))


def _linear_estimates(state: Record) -> Record:
    estimates = dict(state)
    stored = estimates.pop("covariance_or_reason")
    root, chain, error = (None, None, stored) if isinstance(stored, str) else (*stored, None)
    covariance = {"cov_root": root, "cov_chain": chain, "cov_error": error, "comparison_root": None}
    return {**estimates, **covariance, "cov_notes": []}


# The network and kriging


def network_model(state: Record) -> Record:
    """Upgrade a network's model.

    Parameters
    ----------
    state : dict
        With the ``sample`` and the ``specification`` of format 1.

    Returns
    -------
    dict
        The model's record in format 2.
    """
    return {"training": _training(state["sample"]), **state["specification"]}


def _network_results(state: Record) -> Record:
    return {
        **state["scaling"],
        "widths": state["architecture"]["widths"],
        "n_cuts": state["architecture"]["n_cuts"],
        "parameters": state["parameters"],
        **state["record"],
    }


def kriging_model(state: Record) -> Record:
    """Upgrade a kriging model.

    Parameters
    ----------
    state : dict
        With the ``sample`` and the ``structure`` of format 1.

    Returns
    -------
    dict
        The model's record in format 2.
    """
    structure = state["structure"]
    inputs = [
        {**each, "warp": {"kind": each["warp"][0], **each["warp"][1]}}
        for each in structure["inputs"]
    ]
    return {"training": _training(state["sample"]), **structure, "inputs": inputs}
