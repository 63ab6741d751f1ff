"""Links: the distribution of the latent error, accurate in both tails."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

Tails = tuple[np.ndarray, np.ndarray, np.ndarray]

# Rows less probable than this are recomputed in logarithms. No probability is ever floored.
TAIL_PROBABILITY = 1e-9


class Link(ABC):
    """A distribution function F.

    Attributes
    ----------
    name : str
    bounds : tuple of float
        Beyond these, a tail holds less than 1e-70. :meth:`tails` stops there, which keeps it
        free of infinities and of slow subnormal numbers; :meth:`log_tails` goes on.
    mean, variance : float
        Of the distribution; the variance may be infinite.
    spread : float
        The standard deviation of the normal distribution that it is most like.
    is_log_concave : bool
        Whether the likelihood has only one optimum.
    """

    name: str
    bounds: tuple[float, float]
    mean = 0.0
    variance: float
    spread: float
    is_log_concave = True

    def clip(self, t: np.ndarray) -> np.ndarray:
        """Return `t` within the bounds."""
        return t.clip(*self.bounds)

    @abstractmethod
    def tails(self, t: np.ndarray) -> Tails:
        """Return F, 1 - F and the density, at a `t` that has been clipped."""

    def exact_tails(self, t: np.ndarray) -> Tails:
        """Return F, 1 - F and the density, exact however far out `t` is."""
        clipped = self.clip(t)
        tails = self.tails(clipped)
        far = clipped != t
        if far.any():
            for tail, logarithm in zip(tails, self.log_tails(t[far]), strict=True):
                tail[far] = np.exp(logarithm)
        return tails

    @abstractmethod
    def log_tails(self, t: np.ndarray) -> Tails:
        """Return the logarithms of F, 1 - F and the density, at any finite `t`."""

    @abstractmethod
    def log_density_derivative(self, t: np.ndarray, cdf: np.ndarray) -> np.ndarray:
        """Return the derivative of the log density, given F."""

    @abstractmethod
    def quantile(self, p: np.ndarray) -> np.ndarray:
        """Return the inverse of F."""


class Logit(Link):
    """The logistic distribution."""

    name = "logit"
    bounds, variance, spread = (-170.0, 170.0), np.pi**2 / 3, 1.75

    def tails(self, t: np.ndarray) -> Tails:
        odds = np.exp(t)
        survival = odds + 1
        np.divide(1, survival, out=survival)
        cdf = np.multiply(odds, survival, out=odds)
        return cdf, survival, cdf * survival

    def log_tails(self, t: np.ndarray) -> Tails:
        below, above = special.log_expit(t), special.log_expit(-t)
        return below, above, below + above

    def log_density_derivative(self, t: np.ndarray, cdf: np.ndarray) -> np.ndarray:
        return 1 - 2 * cdf

    def quantile(self, p: np.ndarray) -> np.ndarray:
        return special.logit(p)


class Probit(Link):
    """The normal distribution."""

    name = "probit"
    bounds, variance, spread = (-18.0, 18.0), 1.0, 1.0

    def tails(self, t: np.ndarray) -> Tails:
        kernel = np.exp(-0.5 * t * t)
        near = special.erfcx(np.abs(t) * np.sqrt(0.5))
        near *= 0.5 * kernel
        # The far tail is 1 - near. Arithmetic picks the side much faster than np.where.
        rest = np.copysign(1 - 2 * near, t)
        positive = np.maximum(rest, 0)
        return near + positive, near + (positive - rest), kernel / np.sqrt(2 * np.pi)

    def log_tails(self, t: np.ndarray) -> Tails:
        return special.log_ndtr(t), special.log_ndtr(-t), -0.5 * (t * t + np.log(2 * np.pi))

    def log_density_derivative(self, t: np.ndarray, cdf: np.ndarray) -> np.ndarray:
        return -t

    def quantile(self, p: np.ndarray) -> np.ndarray:
        return special.ndtri(p)


class CLogLog(Link):
    """The distribution of a minimum, F = 1 - exp(-e^t)."""

    name = "cloglog"
    bounds, mean, variance, spread = (-170.0, 5.1), -np.euler_gamma, np.pi**2 / 6, 1.15

    def tails(self, t: np.ndarray) -> Tails:
        hazard = np.exp(t)
        survival = np.exp(-hazard)
        return -np.expm1(-hazard), survival, hazard * survival

    def log_tails(self, t: np.ndarray) -> Tails:
        hazard = np.exp(t)
        return np.where(t < -40, t, np.log(-np.expm1(-hazard))), -hazard, t - hazard

    def log_density_derivative(self, t: np.ndarray, cdf: np.ndarray) -> np.ndarray:
        return 1 - np.exp(t)

    def quantile(self, p: np.ndarray) -> np.ndarray:
        return np.log(-np.log1p(-p))


class LogLog(CLogLog):
    """The distribution of a maximum, F = exp(-e^-t): the mirror image of `CLogLog`."""

    name = "loglog"
    bounds, mean = (-5.1, 170.0), np.euler_gamma

    def tails(self, t: np.ndarray) -> Tails:
        survival, cdf, density = super().tails(-t)
        return cdf, survival, density

    def log_tails(self, t: np.ndarray) -> Tails:
        survival, cdf, density = super().log_tails(-t)
        return cdf, survival, density

    def log_density_derivative(self, t: np.ndarray, cdf: np.ndarray) -> np.ndarray:
        return np.exp(-t) - 1

    def quantile(self, p: np.ndarray) -> np.ndarray:
        return -np.log(-np.log(p))


class Cauchit(Link):
    """The Cauchy distribution."""

    name = "cauchit"
    bounds, variance, spread, is_log_concave = (-1e70, 1e70), np.inf, 1.6, False

    def tails(self, t: np.ndarray) -> Tails:
        return np.arctan2(1, -t) / np.pi, np.arctan2(1, t) / np.pi, (1 / np.pi) / (1 + t * t)

    def log_tails(self, t: np.ndarray) -> Tails:
        cdf, survival, _ = self.tails(t)
        return np.log(cdf), np.log(survival), -np.log(np.pi) - 2 * np.log(np.hypot(1, t))

    def log_density_derivative(self, t: np.ndarray, cdf: np.ndarray) -> np.ndarray:
        return -2 * t / (1 + t * t)

    def quantile(self, p: np.ndarray) -> np.ndarray:
        return np.tan(np.pi * (p - 0.5))


LINKS = {link.name: link for link in (Logit(), Probit(), CLogLog(), LogLog(), Cauchit())}
