"""The scales on which a table's intervals are symmetric."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse, special

Limits = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Scale:
    """The figures' own scale. Every array is flat, and `critical` may be one number."""

    baseline: ClassVar[float | None] = 0.0  # where a plot draws the line of no effect

    def following(self, weights: sparse.csr_array) -> "Scale":
        """Return the scale of the figures that some weights pick out."""
        return self

    def ratios(self, estimates: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Return the test statistics."""
        return estimates / np.where(errors > 0, errors, np.nan)

    def limits(self, estimates: np.ndarray, errors: np.ndarray, critical: np.ndarray) -> Limits:
        """Return the limits that lie `critical` standard errors away."""
        reach = critical * np.where(errors > 0, errors, np.nan)
        return estimates - reach, estimates + reach


@dataclass(frozen=True, eq=False)
class LogitScale(Scale):
    """For figures that lie between `low` and `high`, as their intervals then do."""

    low: float = 0.0
    high: float = 1.0

    def limits(self, estimates: np.ndarray, errors: np.ndarray, critical: np.ndarray) -> Limits:
        """Return the limits that lie `critical` standard errors away on the logit scale."""
        span = self.high - self.low
        p, reach, limits = (estimates - self.low) / span, critical * errors / span, []
        for side in (-1, 1):
            with np.errstate(all="ignore"):
                limit = special.expit(special.logit(p) + side * reach / (p * (1 - p)))
            # A probability can round to 0 or 1 and still have an error.
            limit = np.where(p * (1 - p) > 0, limit, p + side * reach)
            limit = np.where(reach > 0, np.nextafter(limit, side * np.inf), limit)
            limits.append(self.low + span * limit.clip(0, 1))
        return limits[0], limits[1]
