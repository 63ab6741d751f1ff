"""The temperature under which labelled examples are most likely."""

import numpy as np
from scipy import optimize

from ordstat.distribution import statistics


def most_likely(logits: np.ndarray, positions: np.ndarray, isolated: bool) -> float:
    """Maximise the likelihood of each row's true position over the temperature."""
    # Listwise probabilities ignore a shift of the row, so a shift must not set the scale.
    logits = logits if isolated else logits - logits.max(axis=1, keepdims=True)
    possible = np.isfinite(logits)
    sizes = np.abs(logits[possible & (logits != 0)])
    if not (possible & (logits < logits.max(axis=1, keepdims=True))).any():
        raise ValueError("Every level has the same logit, so the temperature has no effect.")
    rows = np.arange(len(logits))

    def loss(log_temperature: float) -> float:
        log_p = statistics.from_logits(logits / np.exp(log_temperature), isolated)
        return -log_p[rows, positions].mean()

    # The isolated likelihood can have several peaks, so a coarse search comes first. It runs
    # from where typical logits give certainty to where the largest give uniform rows.
    candidates = np.arange(np.log(np.quantile(sizes, 0.1)) - 10, np.log(sizes.max()) + 10, 0.5)
    losses = np.array([loss(candidate) for candidate in candidates])
    best = int(losses.argmin())
    if losses[-1] <= losses[best] + statistics.ROUNDING:
        raise ValueError(
            "The logits predict these labels no better than equal probabilities do, so the "
            "best temperature is infinite. Check that the columns are in the order of the levels."
        )
    if losses[0] <= losses[best] + statistics.ROUNDING:
        raise ValueError(
            "The likelihood keeps rising as the temperature falls to 0, as when the logits get "
            "every example right. Add more examples, including hard ones."
        )
    bounds = candidates[best - 1], candidates[best + 1]
    return float(np.exp(optimize.fminbound(loss, *bounds, xtol=1e-9)))
