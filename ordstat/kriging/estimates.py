"""The figures of a fit that outlive its training rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ordstat.kriging.process import JITTER
from ordstat.kriging.surface import Structure, Surface


@dataclass(frozen=True)
class Estimates:
    """Figures in the caller's units, and how the search that found them went.

    `scale` is what the response was divided by, and `method` is "fixed" or "exact trend" where
    there was no search.
    """

    nobs: int
    scale: float
    llf: float
    variance: float
    noise_variance: float | None
    trend: np.ndarray
    trend_se: np.ndarray
    loo_rmse: float
    method: str
    converged: bool = True
    iterations: int = 0
    n_starts: int = 0
    penalty: float = 0.0

    @classmethod
    def of(cls, surface: Surface, **search: Any) -> Self:
        """Read the figures off a surface."""
        data, process = surface.data, surface.process
        variance = float(process.variance * data.scale**2)
        # An estimate of the noise leaves to the jitter whatever part that can take.
        jitter = JITTER if surface.structure.noise == "estimated" else 0
        noise = np.ravel((process.noise_ratio + jitter) * variance)
        trend = data.scale * process.trend
        trend[0] += data.center
        return cls(
            nobs=len(data),
            scale=float(data.scale),
            llf=surface.loglike,
            variance=variance,
            noise_variance=None if np.ptp(noise) else float(noise[0]),
            trend=trend,
            trend_se=data.scale * np.sqrt(process.trend_covariance.diagonal()),
            loo_rmse=float(data.scale * np.sqrt(np.nanmean(process.leave_one_out()[0] ** 2))),
            **search,
        )

    def trend_table(self, structure: Structure) -> pd.DataFrame:
        """Tabulate the trend's coefficients by name."""
        names = ["const", *(structure.inputs[j].name for j in structure.sloped)]
        return pd.DataFrame({"coef": self.trend, "std err": self.trend_se}, names)
