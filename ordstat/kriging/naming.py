"""Parameters by name and in the caller's units, there and back."""

from typing import Any

import numpy as np
import pandas as pd

from ordstat.kriging.surface import Parameters, Structure, consecutive
from ordstat.options import listing

_AMPLITUDE_NAMES = {"estimated": ["noise_ratio"], "given": ["variance"], "zero": []}


def _shape_names(structure: Structure) -> list[list[str]]:
    return [each.warp.shape_names(each.name, each.label_texts) for each in structure.inputs]


def parameter_names(structure: Structure) -> list[str]:
    """Name the ranges, the entries of each warp's shape, and the amplitude."""
    ranges = [f"range[{each.name}]" for each in structure.inputs]
    shapes = [name for names in _shape_names(structure) for name in names]
    return [*ranges, *shapes, *_AMPLITUDE_NAMES[structure.noise]]


def _amplitude_unit(structure: Structure, scale: float) -> float:
    return scale**2 if structure.noise == "given" else 1.0


def write_parameters(structure: Structure, parameters: Parameters, scale: float) -> pd.Series:
    """Report parameters, for a response that was divided by `scale`."""
    amplitude = parameters.amplitude * _amplitude_unit(structure, scale)
    values = np.concatenate([parameters.ranges, *parameters.shapes, amplitude])
    return pd.Series(values, parameter_names(structure))


def read_parameters(structure: Structure, params: Any, scale: float) -> Parameters:
    """Check and split what :func:`write_parameters` gives, or the same as a dict or array."""
    names = parameter_names(structure)
    if hasattr(params, "keys"):
        mismatched = sorted(set(params.keys()) ^ set(names), key=str)
        if mismatched:
            raise ValueError(
                f"params must have exactly the names in the model's param_names, but differs in "
                f"{listing(mismatched)}."
            )
        params = [params[name] for name in names]
    values = np.array(params, dtype=float)
    if values.shape != (len(names),) or not np.isfinite(values).all():
        raise ValueError(f"params must be {len(names)} finite numbers, for {listing(names)}.")
    n_inputs = len(structure.inputs)
    slices = consecutive([len(each) for each in _shape_names(structure)], n_inputs)
    ranges, amplitude = values[:n_inputs], values[slices[-1].stop :]
    if (ranges <= 0).any() or (amplitude <= 0).any():
        raise ValueError("In params, the ranges and any variance or noise_ratio must be positive.")
    for each, at in zip(structure.inputs, slices, strict=True):
        if reason := each.warp.describe_invalid(values[at]):
            raise ValueError(f"In params for {each.name!r}, {reason}.")
    shapes = [values[at] for at in slices]
    return Parameters(ranges, shapes, amplitude / _amplitude_unit(structure, scale))
