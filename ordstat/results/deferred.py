"""Estimates whose covariance is computed on request."""

from collections.abc import Callable
from typing import Any

from ordstat.results.estimates import Estimates

_UNCERTAINTY = ("covariance", "why_no_covariance", "comparison_covariance")


class DeferredEstimates(Estimates):
    """Estimates whose covariance costs more than their fit, and so waits until it is asked for.

    Parameters
    ----------
    bare : Estimates
        All but the covariance.
    measure : callable
        Returns estimates that have it. Once it has been called it is dropped, with its rows.
    """

    bare: Estimates

    def __init__(self, bare: Estimates, measure: Callable[[], Estimates]) -> None:
        known = {name: value for name, value in vars(bare).items() if name not in _UNCERTAINTY}
        vars(self).update(known, bare=bare, _measure=measure)

    @property
    def is_pending(self) -> bool:
        """Whether the covariance has yet to be computed."""
        return "_measure" in vars(self)

    def _part(self, name: str) -> Any:
        own = vars(self)
        if measure := own.get("_measure"):
            own["_measured"] = measure()
            own.pop("_measure", None)
        return getattr(own["_measured"], name)

    covariance = property(lambda self: self._part("covariance"))
    why_no_covariance = property(lambda self: self._part("why_no_covariance"))
    comparison_covariance = property(lambda self: self._part("comparison_covariance"))
