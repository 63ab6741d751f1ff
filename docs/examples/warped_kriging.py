"""Learn where four grades lie from 40 noisy rows, and draw the fit."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from ordstat import WarpedKriging, plots

GRADES = ["low", "medium", "high", "premium"]
EFFECTS = np.array([0, 0.4, 0.9, 1.5])  # On a scale of 0 to 1: 0, 0.27, 0.6 and 1.

rng = np.random.default_rng(0)
x, level = rng.random(40), rng.integers(4, size=40)
data = pd.DataFrame(
    {
        "x": x,
        "grade": pd.Categorical.from_codes(level, GRADES, ordered=True),
        "y": np.sin(2 * np.pi * x) + EFFECTS[level] + rng.normal(0, 0.05, 40),
    }
)

result = WarpedKriging.from_formula("y ~ x + grade", data).fit()
print(result.summary())

figure, (left, right) = plt.subplots(
    1, 2, figsize=(9, 3.6), width_ratios=[3, 2], layout="constrained"
)
plots.level_means(result, ax=left)
plots.level_positions(result, ax=right)
figure.savefig("warped_kriging.png", dpi=130)
