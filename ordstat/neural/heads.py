"""The three heads: what a network's logit at each cut means, and what it is trained on.

Logits are arrays of cuts by rows. In training, a further axis of networks may come first.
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
    description : str
        What a summary says of it.
    shares_score : bool
        Whether the cuts have one score between them, and differ only in their bias.
    is_conditional : bool
        Whether logit k is for y > k given y >= k, so that lower rows are masked out.
    """

    description: str
    shares_score: bool = False
    is_conditional: bool = False

    def loss(self, logits: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute each cut's term of the loss.

        Parameters
        ----------
        logits : ndarray of shape (..., n_cuts, n_rows)
            The network's outputs.
        codes : ndarray of shape (n_rows,)
            The position of each row's level.

        Returns
        -------
        loss, gradient : ndarray
            Each term and its derivative by its logit, in the shape of `logits`.
        """
        cuts = np.arange(logits.shape[-2])[:, None]
        sign = np.where(codes > cuts, -1, 1).astype(logits.dtype)
        loss, gradient = logistic(sign * logits, 1)
        if self.is_conditional:
            reached = (codes >= cuts).astype(logits.dtype)
            loss *= reached
            sign *= reached
        return loss, gradient * sign

    def null_logits(self, counts: np.ndarray) -> np.ndarray:
        """Find the best logits without predictors.

        Parameters
        ----------
        counts : ndarray of shape (n_levels,)
            The weight at each level.

        Returns
        -------
        ndarray of shape (n_cuts,)
            The log odds of passing each cut.
        """
        above = np.cumsum(counts[::-1])[::-1][1:]
        return np.log(above / (counts if self.is_conditional else np.cumsum(counts))[:-1])

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        """Compute the head's own P(y > k), before any repair.

        Parameters
        ----------
        logits : ndarray of shape (n_cuts, n_rows)
            The network's outputs.

        Returns
        -------
        ndarray of shape (n_cuts, n_rows)
            The chance of passing each cut.
        """
        passes = expit(logits)
        return np.cumprod(passes, axis=0) if self.is_conditional else passes

    def crosses(self, logits: np.ndarray) -> np.ndarray:
        """Mark the rows whose P(y > k) rises somewhere with k.

        Parameters
        ----------
        logits : ndarray of shape (n_cuts, n_rows)
            The network's outputs.

        Returns
        -------
        ndarray of shape (n_rows,)
            True where the outputs cross.
        """
        return np.diff(self.outputs(logits), axis=0).max(axis=0, initial=0) > 1e-12

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Compute valid probabilities, sorting any outputs that cross.

        Parameters
        ----------
        logits : ndarray of shape (n_cuts, n_rows)
            The network's outputs.

        Returns
        -------
        ndarray of shape (n_levels, n_rows)
            Each level's probability.
        """
        edge = np.ones((1, logits.shape[1]))
        if not self.is_conditional:
            # Clipping outputs that cross would make a level impossible; sorting them does not.
            logits = -np.sort(-logits, axis=0)
        reaches = np.vstack([edge, self.outputs(logits)])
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
