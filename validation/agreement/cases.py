"""A model with another source's figures for it, and the files that hold such cases."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from validation.agreement.datasets import REFERENCE

R_PARTS = (
    "brglm2",
    "bias_reduction",
    "constraints",
    "fits",
    "likelihood_ratios",
    "covariances",
    "survey_tests",
    "effects",
    "families",
)
PARTS = (*R_PARTS, "brant", "stata", "mord", "programmes")


@dataclass(frozen=True)
class Case:
    """One comparison.

    Attributes
    ----------
    model : dict
        The model's options, with the names of its ``data`` and its ``formula``.
    figures : dict
        The source's values, by the name of a function in `validation.agreement.measures`. They are
        numbers, or text as it was printed, alone or in lists or by label.
    fit : dict
        The options of ``fit``.
    adam : bool
        Whether Adam must reach the same optimum.
    approximate : bool
        Whether the source is known to be off. Such a case is reported but has no limit, and
        another case holds the same model to an exact source.
    rows, at, restricted
        Where to predict, the values to average at, and the nested model to test.
    """

    topic: str
    source: str
    model: dict[str, Any]
    figures: dict[str, Any]
    fit: dict[str, Any] = field(default_factory=dict)
    adam: bool = False
    approximate: bool = False
    rows: list[int] | None = None
    at: dict[str, list] | None = None
    restricted: dict[str, Any] | None = None

    def __str__(self) -> str:
        options = {**self.model, **self.fit}
        del options["formula"]
        return f"{self.source}: {', '.join(map(str, options.values()))}"

    def by_adam(self) -> "Case":
        """Return the case that holds Adam, with its default settings, to this optimum."""
        target = "estimates" if "estimates" in self.figures else "objective"
        figures = {f"{target}_by_adam": self.figures[target]}
        return replace(self, figures=figures, fit={"method": "adam"})


def _read(part: str) -> dict[str, Any]:
    return json.loads((REFERENCE / f"{part}.json").read_text())


def stored_cases() -> list[Case]:
    """Return every stored case, and those that follow from them for Adam."""
    cases = [Case(**case) for part in PARTS for case in _read(part)["cases"]]
    return cases + [case.by_adam() for case in cases if case.adam]


def stored_versions() -> dict[str, str]:
    """Return the versions of the software that wrote the stored cases."""
    return {name: number for part in PARTS for name, number in _read(part)["versions"].items()}


def store(part: str, versions: dict[str, str], cases: list[dict[str, Any]]) -> None:
    """Write cases as the R scripts do, one to a line."""

    def text(value: Any) -> str:
        return json.dumps(value, separators=(",", ":"), default=lambda array: array.tolist())

    lines = ",\n".join(map(text, cases))
    (REFERENCE / f"{part}.json").write_text(
        f'{{"versions":{text(versions)},"cases":[\n{lines}\n]}}\n'
    )
