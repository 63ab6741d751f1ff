"""Opening release 0.1's plain pickles of unfitted networks and kriging models.

That release pickled results and linear models as the entries of a file, which ``ordstat.load``
reads. These two it left to Python, so their pickles name private classes and hold those classes'
attributes. Python makes an object of each named class, and gives it the old attributes. Those
objects are only read here, as the records of format 1, and then thrown away.
"""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

from ordstat.io.migration import version1
from ordstat.io.values import Record

# The classes that such pickles name, and that have since been moved, renamed or removed.
RETIRED_CLASSES = {
    "ordstat.data.sample": ("Sample", "Rows"),
    "ordstat.data.vocabulary": ("Center", "Standardize"),
}

_NETWORK_OPTIONS = ("head", "hidden", "activation", "alpha")
_OWN_ATTRIBUTES = {
    "network": ("_sample", *_NETWORK_OPTIONS, "levels", "endog_names", "exog_names", "formula"),
    "kriging": ("_sample", "_structure", "_data"),
}
_WARP_KINDS = {
    "Warp": "omitted",
    "Unwarped": "none",
    "Kumaraswamy": "kumaraswamy",
    "Ordinal": "ordinal",
    "Embedding": "categorical",
}


class Retired:
    """Stands in for a retired class while a pickle is read. It only holds attributes."""


def register_retired_classes() -> None:
    """Put a `Retired` class wherever ``pickle.load`` will look for one of `RETIRED_CLASSES`."""
    for path, names in RETIRED_CLASSES.items():
        if path not in sys.modules and importlib.util.find_spec(path) is None:
            sys.modules[path] = ModuleType(path, "Exists only to open pickles from ordstat 0.1.")
        for name in names:
            setattr(importlib.import_module(path), name, type(name, (Retired,), {}))


def is_unfitted_model(attributes: Record) -> bool:
    """Tell whether an object that is being unpickled is a model from release 0.1.

    Parameters
    ----------
    attributes : dict
        The attributes in the pickle.

    Returns
    -------
    bool
        Whether they need :func:`upgrade_model`.
    """
    return isinstance(attributes.get("_sample"), Retired)


def upgrade_model(kind: str, attributes: Record) -> tuple[Record, Record | None, Record]:
    """Upgrade the attributes of a pickled model.

    Parameters
    ----------
    kind : {"network", "kriging"}
        The name of the model's schema.
    attributes : dict
        The attributes in the pickle.

    Returns
    -------
    record : dict
        The model's record in format 2.
    source : dict or None
        The caller's data.
    added : dict
        The attributes that a subclass or the caller added.
    """
    sample = dict(vars(attributes["_sample"]))
    table, _ = sample.pop("source"), sample.pop("partitions")
    state = {"sample": _sample(sample)}
    if kind == "network":
        state["specification"] = {name: attributes[name] for name in _NETWORK_OPTIONS}
        record = version1.network_model(state)
    else:
        state["structure"] = _structure(dict(vars(attributes["_structure"])))
        record = version1.kriging_model(state)
    source = None
    if table is not None:
        old = vars(table)
        source = {"data": old["_data"], "argument": old["argument"], "index": old["index"]}
    added = {name: x for name, x in attributes.items() if name not in _OWN_ATTRIBUTES[kind]}
    return record, source, added


def _sample(sample: Record) -> Record:
    rows, levels = vars(sample["rows"]), sample["levels"]
    return {
        **sample,
        "designs": {role: _design(vars(design)) for role, design in sample["designs"].items()},
        "levels": None if levels is None else vars(levels),
        "rows": {**rows, "variables": _columns(rows["variables"])},
    }


def _columns(columns: dict[str, Any]) -> Record:
    """Open up each column of labels. Arrays and None have no attributes."""
    return {name: getattr(column, "__dict__", column) for name, column in columns.items()}


def _design(design: Record) -> Record:
    factors = [vars(factor) for factor in design["factors"].values()]
    return {
        **design,
        "factors": [{**f, "expression": _expression(vars(f["expression"]))} for f in factors],
        "variables": _columns(design["variables"]),
    }


def _expression(expression: Record) -> Record:
    states = [vars(transform) for transform in expression["transforms"]]
    return {**expression, "transforms": [expression["code"], states]}


def _structure(structure: Record) -> Record:
    inputs = [vars(each) for each in structure["inputs"]]
    return {**structure, "inputs": [{**each, "warp": _warp(each["warp"])} for each in inputs]}


def _warp(warp: Any) -> list:
    return [_WARP_KINDS[type(warp).__name__], vars(warp)]
