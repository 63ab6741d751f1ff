"""The cumulative curves and level probabilities of a fitted model, on any rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordstat.estimation.ordering import TIE
from ordstat.families.links import Link, Tails
from ordstat.objective.blocks import Block
from ordstat.objective.coordinates import Coordinates
from ordstat.objective.layout import Layout
from ordstat.objective.predictor import Predictor


def crosses(t: np.ndarray) -> np.ndarray:
    """Mark the rows of data whose cut predictors are out of order."""
    return np.asarray((np.diff(t, axis=0) < -TIE).any(axis=0))


@dataclass(frozen=True, eq=False)
class Curves:
    """Functions of a block. Their results have a row for each cut or level."""

    layout: Layout
    link: Link
    params: np.ndarray

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self.layout.from_reported(self.params)

    def predictor(self, block: Block, adjacent: bool = False) -> Predictor:
        """Return the cut predictor."""
        return Predictor(block, Coordinates(self.layout), self._coefficients, adjacent)

    def location(self, block: Block) -> np.ndarray:
        """Return the slopes times the columns, plus the offset: one row, or one for each cut."""
        slopes = self.layout.effective(self.params)[: None if self.layout.freed else 1]
        location = slopes @ block.exog[self.layout.columns]
        location[:, np.isnan(block.exog[:1]).any(axis=0)] = np.nan
        return location if block.offset is None else location + block.offset

    def tails(self, t: np.ndarray) -> Tails:
        """Return F, 1 - F and the density, exact however far out `t` is."""
        clipped = self.link.clip(t)
        tails = self.link.tails(clipped)
        far = clipped != t
        if far.any():
            for tail, logarithm in zip(tails, self.link.log_tails(t[far]), strict=True):
                tail[far] = np.exp(logarithm)
        return tails

    def probabilities(self, block: Block) -> tuple[np.ndarray, int]:
        """Return the level probabilities, and the number of rows repaired for crossing."""
        t = self.predictor(block).t
        cdf, survival, _ = self.tails(t)
        probabilities = np.empty((len(t) + 1, block.n_rows))
        probabilities[0], probabilities[-1] = cdf[0], survival[-1]
        np.subtract(cdf[1:] * survival[:-1], cdf[:-1] * survival[1:], out=probabilities[1:-1])
        if not self.layout.freed:
            return probabilities, 0
        np.maximum(probabilities, 0, out=probabilities)
        probabilities /= probabilities.sum(axis=0)
        return probabilities, int(crosses(t).sum())

    def errors(self, root: np.ndarray, cumulative: bool, block: Block) -> np.ndarray:
        """Return the delta-method standard errors of the level or cumulative probabilities."""
        predictor = self.predictor(block)
        density = self.tails(predictor.t)[2]
        shared, scale, by_cut = self.layout.split(self.layout.from_reported(root))
        common = shared.T @ predictor.shared
        errors, below = np.zeros((len(density) + 1, block.n_rows)), 0.0
        for cut, own in enumerate(by_cut):
            moves = common + own[0][:, None] + own[1:].T @ predictor.freed
            if predictor.precision is not None:
                moves = moves * predictor.precision - predictor.t[cut] * (scale.T @ predictor.scale)
            moves *= density[cut]
            errors[cut] = np.linalg.norm(moves if cumulative else moves - below, axis=0)
            below = moves
        errors[-1] = 0 * errors[-2] if cumulative else np.linalg.norm(below, axis=0)
        return errors
