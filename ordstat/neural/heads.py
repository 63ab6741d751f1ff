"""The three heads: what a network's logit at each cut means, and what it is trained on.

Logits have a row per cut and a column per case. In training, a further axis of networks may
come first.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ordstat.families.margins import logistic


@dataclass(frozen=True)
class Head:
    """A masked sum of one logistic term per cut.

    Attributes
    ----------
    shares_score : bool
        Whether the cuts have one score between them, and differ only in their bias.
    is_conditional : bool
        Whether logit k is for y > k given y >= k, so that lower cases are masked out.
    """

    description: str
    shares_score: bool = False
    is_conditional: bool = False

    def loss(self, logits: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cut's term of the loss, and its derivative by the logit."""
        cuts = np.arange(logits.shape[-2])[:, None]
        sign = np.where(codes > cuts, -1, 1).astype(logits.dtype)
        cost, slope = logistic(sign * logits, 1)
        if self.is_conditional:
            reached = (codes >= cuts).astype(logits.dtype)
            cost *= reached
            sign *= reached
        return cost, slope * sign

    def null_logits(self, counts: np.ndarray) -> np.ndarray:
        """Return the best logits without predictors, given the weight at each level."""
        above = np.cumsum(counts[::-1])[::-1][1:]
        return np.log(above / (counts if self.is_conditional else np.cumsum(counts))[:-1])

    def exceedance(self, logits: np.ndarray) -> np.ndarray:
        """Return the head's own P(y > k), before any repair."""
        outputs = expit(logits)
        return np.cumprod(outputs, axis=0) if self.is_conditional else outputs

    def codes(self, logits: np.ndarray) -> np.ndarray:
        """Return the level below the first output under 0.5, or -1 for a missing case."""
        passed = np.logical_and.accumulate(self.exceedance(logits) >= 0.5, axis=0)
        return np.where(np.isnan(logits[0]), -1, passed.sum(axis=0))

    def crosses(self, logits: np.ndarray) -> np.ndarray:
        """Mark the cases whose P(y > k) rises somewhere with k."""
        return np.diff(self.exceedance(logits), axis=0).max(axis=0, initial=0) > 1e-12

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return valid probabilities, with a row per level."""
        edge = np.ones((1, logits.shape[1]))
        if not self.is_conditional:
            # Clipping outputs that cross would make a level impossible; sorting them does not.
            logits = -np.sort(-logits, axis=0)
        reaches = np.vstack([edge, self.exceedance(logits)])
        probabilities = reaches * np.vstack([expit(-logits), edge])
        if not self.is_conditional:
            # expit(a) - expit(b) = expit(a) expit(-b) (1 - exp(b - a)), which does not cancel.
            probabilities[1:-1] *= np.abs(np.expm1(np.diff(logits, axis=0)))
        return probabilities


HEADS = {
    "cheng": Head("an independent output for each cut"),
    "coral": Head("one score, and a bias for each cut", shares_score=True),
    "corn": Head("a conditional probability for each cut", is_conditional=True),
}
