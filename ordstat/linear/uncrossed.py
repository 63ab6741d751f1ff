"""The fit without crossing, which tests rest on where a fit's own curves cross."""

from abc import ABC, abstractmethod

from ordstat.exceptions import NotAvailableError, SeparationError
from ordstat.results.estimates import Estimates


class UncrossedCache(ABC):
    """Finds that fit once. `known_uncrossed` is then the fit, or the reason why there is none."""

    estimates: Estimates
    known_uncrossed: Estimates | str | None

    @abstractmethod
    def _fit_uncrossed(self) -> Estimates:
        """Fit again with ``allow_crossing=False``."""

    def uncrossed(self) -> Estimates:
        """Return the estimates that tests rest on.

        Returns
        -------
        Estimates
            This fit's, or if its curves cross those with ``allow_crossing=False``.
        """
        if not self.estimates.crossing_rate:
            return self.estimates
        if self.known_uncrossed is None:
            try:
                self.known_uncrossed = self._fit_uncrossed()
            except (NotAvailableError, SeparationError) as error:
                self.known_uncrossed = str(error)
        if isinstance(self.known_uncrossed, str):
            raise NotAvailableError(self.known_uncrossed)
        return self.known_uncrossed
