"""What a fit found, as plain values that outlive its rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordstat.estimation.fitting import Fit
from ordstat.exceptions import NotAvailableError
from ordstat.inference.covariance import Covariance, estimate_covariance
from ordstat.inference.sampling import Sampling


@dataclass(frozen=True, eq=False)
class Estimates:
    """Reported parameters with their covariance, or the reason why there is none."""

    params: np.ndarray
    covariance_or_reason: Covariance | str
    objective: float
    loss: float
    crossing_rate: float
    binds: bool
    method: str
    converged: bool
    history: np.ndarray

    @classmethod
    def of(cls, fit: Fit, sampling: Sampling, disp: bool = False) -> Self:
        """Measure a fit's uncertainty and keep what it found."""
        covariance: Covariance | str
        try:
            covariance = estimate_covariance(fit, sampling, disp)
        except NotAvailableError as error:
            covariance = str(error)
        spec, solution = fit.problem.spec, fit.solution
        slopes = fit.params[: spec.layout.scale_positions.start]
        return cls(
            fit.params,
            covariance,
            float(solution.value),
            float(solution.value - (spec.alpha and spec.alpha * slopes @ slopes / 2)),
            fit.crossing_rate,
            fit.binds,
            fit.method,
            bool(solution.converged),
            np.array(solution.history),
        )

    @property
    def has_covariance(self) -> bool:
        """Whether there are standard errors."""
        return isinstance(self.covariance_or_reason, Covariance)

    @property
    def covariance(self) -> Covariance:
        """The covariance. Raises `NotAvailableError` if there is none."""
        if isinstance(self.covariance_or_reason, str):
            raise NotAvailableError(self.covariance_or_reason)
        return self.covariance_or_reason

    def errors(self, rows: np.ndarray) -> np.ndarray:
        """Return the standard errors of ``rows @ params``, or NaN if there are none."""
        return self.covariance.errors(rows) if self.has_covariance else np.full(len(rows), np.nan)
