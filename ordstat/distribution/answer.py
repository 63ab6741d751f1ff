"""A distribution as the JSON object that a rating service sends."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import label_key, label_text
from ordstat.distribution import statistics
from ordstat.distribution.grid import Grid
from ordstat.distribution.names import by_numeric_key
from ordstat.options import listing


def read(answer: Any) -> tuple[Grid, np.ndarray | None]:
    """Return the probabilities of one answer or a list, and the level fits if any has them."""
    answer = _parsed(answer)
    is_single = isinstance(answer, Mapping) or not np.iterable(answer)
    answers = [_fields(_parsed(each)) for each in ([answer] if is_single else answer)]
    present = [each for each in answers if each]
    if not present:
        raise ValueError("There is no answer to read, so the levels are not known.")
    legend = _common_legend(present)

    def grid(field: str) -> Grid:
        rows = [
            [each[field].get(key, 0.0) if field in each else np.nan for key in legend]
            for each in answers
        ]
        return Grid.read(field, rows[0] if is_single else rows, legend)

    if not any("x_level_fit" in each for each in present):
        return grid("probabilities"), None
    fits = grid("x_level_fit")
    fits.refuse_negative("x_level_fit")
    return grid("probabilities"), fits.values


def _common_legend(answers: list[dict[str, dict]]) -> dict:
    """Return the label for each key. Levels that have no names are numbered from 0."""
    keys = sorted({key for each in answers for key in each["probabilities"]})
    unnamed = {key: position for position, key in enumerate(keys)}
    legend, *others = (each.get("legend", unnamed) for each in answers)

    def meaning(each: dict) -> dict:
        return {key: label_key(label) for key, label in each.items()}

    for other in others:
        if other != legend and meaning(other) != meaning(legend):
            raise ValueError(
                f"The answers have different legends: {listing(list(legend.values()))} and "
                f"{listing(list(other.values()))}. Read the answers to each question separately."
            )
    return unnamed if meaning(legend) == unnamed else legend


def _parsed(answer: Any) -> Any:
    if not isinstance(answer, str | bytes):
        return answer
    try:
        return json.loads(answer, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        raise ValueError(f"The answer is not valid JSON: {error}.") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, where the parser alone would keep the last of two equal keys."""
    content = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"The answer has the duplicate key {key!r}. Give each key once.")
        content[key] = value
    return content


def _fields(answer: Any) -> dict[str, dict]:
    """Return the fields that have a value for each level, sorted by their numeric keys."""
    if pd.isna(answer) is True:
        return {}
    if not isinstance(answer, Mapping):
        raise ValueError(f"An answer must be a JSON object or a dict, not {answer!r}.")
    if answer.get("type", "score") != "score":
        raise ValueError(f"Only an answer of type 'score' is ordered, not {answer['type']!r}.")
    if answer.get("probabilities") is None:
        raise ValueError(f"The answer has no 'probabilities'. It has {listing(list(answer))}.")
    fields = {}
    for name in ("probabilities", "legend", "x_level_fit"):
        if answer.get(name) is None:
            continue
        if not isinstance(answer[name], Mapping):
            raise ValueError(f'The answer\'s {name} must be an object keyed "0", "1", ...')
        fields[name] = by_numeric_key(name, answer[name])
    # A server may list only the likeliest levels, but each needs its label and its fit.
    scored = set(fields["probabilities"])
    known = set(fields.get("legend", scored))
    for name, values in fields.items():
        if name != "probabilities" and not scored <= set(values) <= known:
            raise ValueError(
                f"The answer's {name} has the keys {listing(list(answer[name]))}, but its "
                f"probabilities have {listing(list(answer['probabilities']))}. They must match."
            )
    return fields


def write(grid: Grid, fits: np.ndarray | None) -> list[dict[str, Any] | None]:
    """Return an answer for each row, or None for a missing row."""
    p = grid.values
    keys = [str(position) for position in range(p.shape[1])]
    legend = [label_text(label) for label in grid.labels]
    scores = p @ np.arange(p.shape[1])
    confidence, certainty = statistics.confidence(p), statistics.certainty(p)

    def rounded(value: float, decimals: int = 4) -> float:
        # Python rounds the exact value; NumPy scales first, and can differ in the last digit.
        return round(float(value), decimals)

    def answer(row: int) -> dict[str, Any]:
        content = {
            "type": "score",
            "score": rounded(scores[row], 2),
            "confidence": rounded(confidence[row]),
            "legend": dict(zip(keys, legend, strict=True)),
            "probabilities": dict(zip(keys, map(rounded, p[row]), strict=True)),
            "x_p_max": rounded(p[row].max()),
            "x_certainty": rounded(certainty[row]),
        }
        if fits is not None and not np.isnan(fits[row, 0]):
            content["x_level_fit"] = dict(zip(keys, map(rounded, fits[row]), strict=True))
            content["x_fit_mass"] = rounded(fits[row].sum())
        return content

    return [None if np.isnan(scores[row]) else answer(row) for row in range(len(p))]
