"""The adjacent-category model: log(P(y = k) / P(y = k + 1)) = t[k]."""

import numpy as np

from ordstat.families.base import Likelihood, Terms
from ordstat.families.coupling import AllPairs

# An infinite predictor stands for certainty. This is as good, and its sums stay finite.
_CERTAIN = 1e100
# Further below the likeliest level, the exponential would be a slow subnormal number.
_LEAST_LOG_ODDS = -300.0


class AdjacentCategory(Likelihood):
    """A multinomial logit whose log-odds against the top level are sums of cut predictors.

    It is an exponential family whose statistics are the indicators of y <= k. The gradient is
    their mean less their value, and the Hessian is their covariance, whatever the row's level.
    """

    links = ("logit",)
    # The Jacobian of the cumulative probabilities has an entry for each row and pair of cuts.
    max_levels = 300

    def sides(self, n_cuts: int) -> np.ndarray:
        """Compare the two levels beside each cut."""
        return np.eye(n_cuts, n_cuts + 1, 1) - np.eye(n_cuts, n_cuts + 1)

    def terms(self, t: np.ndarray, levels: np.ndarray, order: int) -> Terms:
        """Return the terms up to derivative `order`."""
        log_odds = _log_odds(t)
        own = log_odds.take(levels * t.shape[1] + np.arange(t.shape[1]))
        odds = np.exp(np.maximum(log_odds, _LEAST_LOG_ODDS, out=log_odds), out=log_odds)
        total = odds.sum(axis=0)
        loss = np.log(total) - own
        if not order:
            return Terms(loss)
        below, above = _tails(np.divide(odds, total, out=odds))
        # Taking the small tail, and not one less the other, keeps a tiny gradient accurate.
        is_above = np.arange(len(t))[:, None] < levels
        gradient = below * is_above - above * ~is_above
        if order == 1:
            return Terms(loss, gradient)
        return Terms(loss, gradient, *_covariance(below, above))

    def gains(self, moves: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the rise in the log-odds of a row's level against each other level."""
        is_above = np.arange(len(moves))[:, None] < levels
        upwards = np.tri(len(moves))
        return np.where(is_above, -upwards.T @ (moves * is_above), upwards @ (moves * ~is_above))

    def gain_gradient(self, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the gradient of the weighted sum of the gains."""
        is_above = np.arange(len(weights))[:, None] < levels
        upwards = np.tri(len(weights))
        return np.where(is_above, -upwards @ weights, upwards.T @ weights)

    def start(self, counts: np.ndarray) -> np.ndarray:
        """Return the log-odds of each level against the next."""
        return -np.diff(np.log(np.maximum(counts, 1e-15 * counts.sum())))

    def probabilities(self, t: np.ndarray) -> np.ndarray:
        """Return a row for each level."""
        odds = np.exp(_log_odds(t))
        return odds / odds.sum(axis=0)

    def cumulative(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return P(y <= k), and its Jacobian, which is the covariance of the indicators."""
        below, above = _tails(self.probabilities(t))
        cuts = np.arange(len(t))
        return below, below[np.minimum.outer(cuts, cuts)] * above[np.maximum.outer(cuts, cuts)]

    def information(self, t: np.ndarray) -> tuple[np.ndarray, AllPairs]:
        """Return the Hessian, which does not depend on the level."""
        return _covariance(*_tails(self.probabilities(t)))

    def equation(self, response: str, predictor: str) -> str:
        """Write the model in one line."""
        return f"log(P({response} = k) / P({response} = k + 1)) = {predictor}"


def _log_odds(t: np.ndarray) -> np.ndarray:
    """Return the log-odds of each level against the likeliest one."""
    log_odds = np.tri(len(t), len(t) + 1).T @ t.clip(-_CERTAIN, _CERTAIN)
    log_odds -= log_odds.max(axis=0)
    return log_odds


def _tails(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return P(y <= k) and P(y > k) for each cut."""
    is_below = np.tri(len(probabilities) - 1, len(probabilities))
    return is_below @ probabilities, (1 - is_below) @ probabilities


def _covariance(below: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, AllPairs]:
    """Return the matrix of P(y <= j) P(y > k), j <= k, as a curvature and a coupling."""
    up_to = np.tri(len(below))
    return above * (up_to @ below) + below * ((1 - up_to) @ above), AllPairs(below, above)
