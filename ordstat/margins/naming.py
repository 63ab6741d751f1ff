"""The labels, titles and notes of tables of margins."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.columns import label_text
from ordstat.distribution.grid import level_index
from ordstat.distribution.target import PROBABILITIES, Target
from ordstat.margins.effects import EffectPlan
from ordstat.options import listing

WIN_NOTES = [
    "The win probability is the chance that the first has the higher level, plus half the chance "
    "of a tie. The tests are against a probability of 1/2, which is odds of 1.",
]
_SUBJECTS = {
    "prob": "probabilities",
    "cumprob": "probabilities of a level or less",
    "exceedance": "probabilities of a level or more",
    "mean": "mean",
    "quantile": "quantiles",
    "linpred": "linear predictor",
}


class Dimensions(NamedTuple):
    """Named lists of labels, and a row of `codes` for each that has its label in each entry."""

    names: list[str]
    labels: list[list]
    codes: np.ndarray

    @classmethod
    def of(cls, name: str, labels: list, taken: Collection[str] = ()) -> "Dimensions":
        """Make one dimension, under a name that is not `taken`."""
        return cls([unused(name, taken)], [labels], np.arange(len(labels))[None])

    @property
    def size(self) -> int:
        """The number of entries."""
        return self.codes.shape[1]

    def only(self, names: Collection[str]) -> "Dimensions":
        """Keep some of the dimensions."""
        kept = [j for j, name in enumerate(self.names) if name in names]
        return Dimensions(
            [self.names[j] for j in kept], [self.labels[j] for j in kept], self.codes[kept]
        )

    def times(self, inner: "Dimensions") -> "Dimensions":
        """Repeat `inner` within each entry. A name that both have is marked "observed"."""
        names = [f"observed_{name}" if name in self.names else name for name in inner.names]
        codes = np.vstack([self.codes.repeat(inner.size, 1), np.tile(inner.codes, self.size)])
        return Dimensions(self.names + names, self.labels + inner.labels, codes)

    def to_index(self) -> pd.Index:
        """Return the entries' labels. A MultiIndex keeps each dimension's order in its levels."""
        levels = [level_index(each) for each in self.labels]
        if len(levels) > 1:
            return pd.MultiIndex(levels, list(self.codes), names=self.names)
        return levels[0][self.codes[0]].rename(self.names[0]) if levels else pd.Index(["average"])

    def phrase(self, entry: int) -> str:
        """Describe one entry in a message."""
        parts = zip(self.names, self.labels, self.codes[:, entry], strict=True)
        texts = [("" if n == "variable" else f"{n} = ") + label_text(x[j]) for n, x, j in parts]
        return " and ".join(texts) or "these rows"


def unused(name: str, taken: Collection[str]) -> str:
    """Return one of our own names for a dimension, marked if the caller's data have it too."""
    return f"{name}_" if name in taken else name


def heading(target: Target) -> str:
    """Return what a column of predictions is headed."""
    names = {"linpred": "linear predictor"} | dict.fromkeys(PROBABILITIES, "probability")
    return names.get(target.which, target.which)


def subject(target: Target) -> str:
    """Return what a title calls the target."""
    if target.columns is not None or target.label is None:
        return _SUBJECTS[target.which]
    text = label_text(target.label)
    if target.q is not None:
        return "median" if target.q[0] == 0.5 else f"{text} quantile"
    return f"probability of {text} or {'less' if target.which == 'cumprob' else 'more'}"


def average_title(target: Target) -> str:
    """Return the title of average predictions."""
    if target.q is not None:
        return f"{subject(target).capitalize()} of the average distribution"
    return f"Average predicted {subject(target)}"


def effects_title(target: Target, method: str, at_means: bool) -> str:
    """Return the title of marginal effects."""
    kind = {"dydx": "marginal effects", "eyex": "elasticities"}.get(method, "semi-elasticities")
    word = "on" if method == "dydx" else "of"
    kind += "" if target.which == "prob" else f" {word} the {subject(target)}"
    return f"{kind.capitalize()} at the means" if at_means else f"Average {kind}"


def effect_notes(held: Sequence[str], plan: EffectPlan, method: str) -> list[str]:
    """Say which variables are fixed, and which effects are not derivatives."""
    shown = {effect.name for effect in plan.effects}
    notes = [f"Held fixed: {', '.join(held)}."] if held else []
    kind = "Changes in the logarithm" if method.startswith("ey") else "Changes"
    if categories := [name for name in plan.categories if name in shown]:
        notes.append(f"{kind} from the base category: {listing(categories, show=str)}.")
    if plan.changes:
        notes.append(f"{kind} as a variable moves: {listing(plan.changes, 20, str)}.")
    return notes
