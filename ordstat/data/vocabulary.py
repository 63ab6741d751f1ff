"""The functions that every formula can use: patsy's, and ``mo``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
import patsy.builtins


@dataclass(frozen=True)
class Categorised:
    """Values that a formula has marked as categories."""

    values: Any
    contrast: Any = None
    levels: Any = None
    monotone: bool = False


def categorical(data: Any, contrast: Any = None, levels: Any = None) -> Categorised:
    """``C(x)``: treat `data` as categories, with patsy's contrasts."""
    return Categorised(data, contrast, levels)


def monotone(data: Any, levels: Any = None) -> Categorised:
    """``mo(x)``: an ordered predictor whose effect only rises or only falls."""
    return Categorised(data, levels=levels, monotone=True)


class Standardize:
    """``standardize(x)``. Unlike patsy's, it is vectorised and can learn from partitions."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Any = 0.0
        self.squares: Any = 0.0

    def memorize_chunk(self, x: Any, *args: Any, **kwargs: Any) -> None:
        """Take in some rows."""
        values = np.asarray(x, dtype=float)
        values = values[np.isfinite(values).all(axis=tuple(range(1, values.ndim)))]
        if len(values):
            self.merge(len(values), values.mean(axis=0), len(values) * values.var(axis=0))

    def merge(self, count: int, mean: Any, squares: Any) -> None:
        """Take in the moments of other rows."""
        share = count / max(self.count + count, 1)
        self.squares = self.squares + squares + (mean - self.mean) ** 2 * self.count * share
        self.mean = self.mean + (mean - self.mean) * share
        self.count += count

    def memorize_finish(self) -> None:
        """Finish learning, which needs no more work."""

    def transform(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Any:
        """Centre and scale by what was learned."""
        spread = np.sqrt(self.squares / max(self.count - ddof, 1))
        return (x - center * self.mean) / (np.where(spread > 0, spread, 1.0) if rescale else 1.0)


class Center(Standardize):
    """``center(x)``."""

    def transform(self, x: Any) -> Any:  # type: ignore[override]
        """Subtract the mean that was learned."""
        return x - self.mean


VOCABULARY: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    "C": categorical,
    "mo": monotone,
    "center": patsy.stateful_transform(Center),
    "standardize": patsy.stateful_transform(Standardize),
    "scale": patsy.stateful_transform(Standardize),
    "np": np,
}
