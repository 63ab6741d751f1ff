"""The distributions that statistics are referred to. Every p-value and interval comes from here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from ordstat.exceptions import NotAvailableError
from ordstat.options import critical_value, flag, proportion

_COLUMNS = pd.Index(["estimate", "std_error", "z", "pvalue", "ci_lower", "ci_upper"])


def read_use_t(use_t: Any, design_df: int | None) -> bool:
    """Tell whether to use t and F. By default they go with clusters and sampling units."""
    return design_df is not None if use_t is None else flag("use_t", use_t)


@dataclass(frozen=True)
class Reference:
    """Student's t and F on `df` degrees of freedom, or without them the normal and chi-square.

    `is_design` says that they are those of a covariance estimated from clusters or sampling
    units. A Wald statistic then follows Hotelling's distribution.
    """

    df: float | None = None
    is_design: bool = False

    @classmethod
    def of(cls, design_df: int | None, df_resid: float, use_t: bool = True) -> "Reference":
        """Return t and F if `use_t`: on a design's degrees of freedom, or the residual ones."""
        if not use_t:
            return cls()
        return cls(df_resid) if design_df is None else cls(design_df, is_design=True)

    @property
    def letter(self) -> str:
        """What a table calls an estimate over its standard error."""
        return "z" if self.df is None else "t"

    @property
    def description(self) -> str:
        """A phrase for a summary."""
        if self.df is None:
            return "normal and chi-square"
        joint = "adjusted F" if self.is_design else "F"
        return f"t and {joint}, on {self.df:,.10g} degrees of freedom"

    def critical_value(self, alpha: float) -> float:
        """Return the half-width, in standard errors, of an interval that misses by `alpha`."""
        if self.df is None:
            return critical_value(alpha)
        return -special.stdtrit(self.df, proportion("alpha", alpha) / 2)

    def pvalues(self, ratios: Any) -> Any:
        """Return the two-sided p-values of estimates over their standard errors."""
        tail = -np.abs(ratios)
        return 2 * (special.ndtr(tail) if self.df is None else special.stdtr(self.df, tail))

    def table(
        self, estimates: np.ndarray, errors: np.ndarray, index: Any, alpha: float
    ) -> pd.DataFrame:
        """Return estimates with their tests and intervals. One without error has neither."""
        usable = np.where(errors > 0, errors, np.nan)
        ratios, reach = estimates / usable, self.critical_value(alpha) * usable
        figures = (
            estimates,
            errors,
            ratios,
            self.pvalues(ratios),
            estimates - reach,
            estimates + reach,
        )
        return pd.DataFrame(np.column_stack(figures), index, _COLUMNS.copy())

    def as_f(self, statistic: float, n_restrictions: int) -> tuple[float, float]:
        """Return a Wald statistic as F, with its denominator's degrees of freedom.

        On a design's d degrees of freedom, ``W (d - q + 1) / (d q)`` follows F(q, d - q + 1)
        (Korn and Graubard, 1990).
        """
        assert self.df is not None
        denominator = self.df - n_restrictions + 1 if self.is_design else self.df
        if denominator <= 0:
            raise NotAvailableError(
                f"there are too few clusters or rows for {n_restrictions} restrictions, with "
                f"{self.df:g} degrees of freedom"
            )
        return statistic / n_restrictions * denominator / self.df, denominator

    def wald_pvalue(self, statistic: float, n_restrictions: int) -> float:
        """Return the p-value of a Wald or score statistic. No restriction has none."""
        if not n_restrictions:
            return np.nan
        if self.df is None:
            return float(special.chdtrc(n_restrictions, statistic))
        ratio, denominator = self.as_f(statistic, n_restrictions)
        return float(special.fdtrc(n_restrictions, denominator, ratio))

    def ratio_pvalue(self, statistic: float, design_effects: np.ndarray) -> float:
        """Return the p-value of a likelihood ratio, given a design effect for each restriction.

        The ratio is distributed as the sum of chi-squares on one degree of freedom, each times
        its design effect (Rao and Scott, 1984), here over an independent chi-square's mean on
        `df`. If the covariance is the model's own, the design effects are 1.
        """
        if not len(design_effects) or not design_effects.max() > 0:
            return np.nan
        if np.ptp(design_effects) > 1e-9 * design_effects.max() and statistic > 0:
            return _mixture_tail(statistic, design_effects, self.df)
        unadjusted = Reference(self.df)
        return unadjusted.wald_pvalue(statistic / design_effects.mean(), len(design_effects))


def _mixture_tail(statistic: float, weights: np.ndarray, df: float | None) -> float:
    """Return the chance that ``weights @ chi2(1) - statistic * chi2(df) / df`` is positive.

    That is the integral of M(s) / (2 pi i s) up a contour, where M is the moment generating
    function. Through the saddle point nothing cancels, so a tiny p-value keeps its digits.
    """
    weights, statistic = weights / weights.max(), statistic / weights.max()

    def log_integrand(s: Any) -> Any:
        denominator = s * statistic if df is None else df / 2 * np.log1p(2 * s * statistic / df)
        return -np.log1p(-2 * np.multiply.outer(s, weights)).sum(axis=-1) / 2 - denominator

    saddle = optimize.minimize_scalar(
        lambda s: log_integrand(s) - np.log(s), bounds=(0, 0.5), options={"xatol": 1e-9}
    ).x
    # The contour leans right, where the integrand decays. Its lower half is the mirror image.
    log_distances, step = np.linspace(-30, 35, 1301, retstep=True)
    moves = min(saddle, 0.5 - saddle) * np.exp(log_distances + 1.25j)
    values = np.exp(log_integrand(saddle + moves)) * moves / (saddle + moves)
    return float(np.clip(values.imag.sum() * step / np.pi, 0, 1))
