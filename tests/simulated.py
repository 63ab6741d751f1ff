"""Data for the tests, and finite differences to check derivatives against."""

import numpy as np
import pandas as pd

LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
WORDS = ["low", "medium", "high", "top"]


def survey(n=500, seed=0):
    """Four levels with parallel slopes. `z` is bounded, so that freeing it does not cross."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": random.normal(size=n),
            "z": random.random(n),
            "age": random.integers(18, 90, n),
            "region": random.choice(["east", "north", "west"], n),
            "w": random.integers(1, 4, n),
            "firm": random.integers(30, size=n),
        }
    )
    latent = frame.x - frame.z + 0.02 * frame.age + 0.7 * (frame.region == "west")
    frame["y"] = np.digitize(latent + random.logistic(size=n), [-0.6, 0.8, 2.2])
    return frame


def crossing(n=400):
    """Rows on which freeing `z` makes the fitted curves cross."""
    frame = survey(n, seed=1)
    return frame.assign(z=np.where(frame.y == 1, frame.z / 2, frame.z))


def jacobian(function, point, step=1e-5):
    """Central differences, with the last axis for the entries of `point`."""
    point = np.asarray(point, dtype=float)
    moves = step * np.eye(len(point))
    columns = [np.subtract(function(point + m), function(point - m)) / (2 * step) for m in moves]
    return np.stack(columns, axis=-1)
