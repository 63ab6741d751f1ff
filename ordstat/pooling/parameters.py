"""The parameters of several fits, pooled on scales where they are nearly normal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.exceptions import NotAvailableError
from ordstat.inference.reference import Reference
from ordstat.margins.figures import JointFigures
from ordstat.pooling.rubin import Pooled, PooledFigures
from ordstat.results.parameters import ParameterTable
from ordstat.results.parametric import ParametricResults


class _Scale(NamedTuple):
    forward: Callable
    back: Callable
    derivative: Callable


# By kind of parameter. All the others are pooled as they are.
_SCALES = {
    "sd": _Scale(np.log, np.exp, np.reciprocal),
    "corr": _Scale(np.arctanh, np.tanh, lambda r: 1 / (1 - r**2)),
}


@dataclass(frozen=True, eq=False)
class PooledParameters:
    """Rubin's rules for the parameters of `fits`, whose complete-data reference is `complete`."""

    fits: Sequence[ParametricResults]
    complete: Reference

    @cached_property
    def table(self) -> ParameterTable:
        """What each parameter is. A slope is infinite if it is so in any fit."""
        where = sorted({j for fit in self.fits for j in fit.parameter_table.infinite})
        with np.errstate(invalid="ignore"):
            limits = dict(zip(where, self._params[:, where].mean(axis=0).tolist(), strict=True))
        return replace(self.fits[0].parameter_table, infinite=limits)

    @cached_property
    def _params(self) -> np.ndarray:
        return np.array([fit.params for fit in self.fits])

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.array([fit.bse for fit in self.fits])

    @cached_property
    def _rescaled(self) -> list[tuple[_Scale, list[int]]]:
        """Each scale with its parameters. One that some fit has at its boundary has no scale."""
        has_error = np.isfinite(self._errors).all(axis=0)
        return [
            (scale, [j for j in self.table.of_kind(kind) if has_error[j]])
            for kind, scale in _SCALES.items()
        ]

    @cached_property
    def _linearized(self) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and intercepts, by fit, that make pooling on those scales a plain mean.

        Each estimate goes to its scale, and comes back along the tangent at the pooled value.
        """
        slopes, intercepts = np.ones_like(self._params), np.zeros_like(self._params)
        for scale, where in self._rescaled:
            params = self._params[:, where]
            working = scale.forward(params)
            pooled = scale.back(working.mean(axis=0))
            slopes[:, where] = scale.derivative(params) / scale.derivative(pooled)
            values = pooled + (working - working.mean(axis=0)) / scale.derivative(pooled)
            intercepts[:, where] = values - slopes[:, where] * params
        return slopes, intercepts

    @cached_property
    def each(self) -> Pooled:
        """The rules for each parameter on its own."""
        assert self.complete.df is not None
        slopes, intercepts = self._linearized
        return Pooled(slopes * self._params + intercepts, slopes * self._errors, self.complete.df)

    def coefficients(self, alpha: float) -> pd.DataFrame:
        """Return the estimates with their tests and intervals."""
        each = self.each
        df: Any = each.df  # A Reference takes one for each figure, too.
        frame = Reference(df).table(each.estimates, each.errors, self.table.index, alpha)
        for scale, where in self._rescaled:
            estimates, own = each.estimates[where], Reference(df[where])
            errors = each.errors[where] * scale.derivative(estimates)
            working = own.table(scale.forward(estimates), errors, None, alpha).to_numpy()
            frame.iloc[where, 2:] = np.column_stack([working[:, 2:4], scale.back(working[:, 4:])])
        # No Wald test says whether a standard deviation is zero.
        frame.iloc[self.table.of_kind("sd"), 2:4] = np.nan
        return frame

    def covariance(self) -> np.ndarray:
        """Return the total covariance."""
        total = self.each.deviations.T @ self.each.deviations
        for fit, slopes in zip(self.fits, self._linearized[0], strict=True):
            total += np.asarray(fit.cov_params()) * np.outer(slopes, slopes) / len(self.fits)
        return total

    def combined(self, rows: np.ndarray, values: Any = 0.0) -> PooledFigures:
        """Return the figures ``rows @ params - values``."""
        parts = []
        for fit, slopes, intercepts in zip(self.fits, *self._linearized, strict=True):
            figures = fit.parameter_table.combine(rows * slopes, fit.estimates.params)
            root = figures.root(fit.estimates.covariance_for(rows))
            parts.append(
                JointFigures(figures.value + rows @ intercepts - values, root, fit.reference)
            )
        return PooledFigures(parts, self.complete)

    def restrictions(self, rows: np.ndarray, values: Any = 0.0) -> PooledFigures:
        """Do as :meth:`combined`, for a joint test."""
        if not len(rows) or rows[:, list(self.table.infinite)].any():
            raise NotAvailableError("A slope in this test is infinite in some imputation")
        return self.combined(rows, values)
