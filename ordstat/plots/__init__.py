"""Plots of fitted models, which need the ``plot`` extra.

Each takes matplotlib axes as `ax`, or makes its own, and returns the figure.
"""

from ordstat.plots.caterpillar import caterpillar
from ordstat.plots.checks import adam_path, calibration
from ordstat.plots.curves import cumulative, probabilities
from ordstat.plots.effects import marginal_effects, slopes_by_cut
from ordstat.plots.warping import level_means, level_positions

__all__ = [
    "adam_path",
    "calibration",
    "caterpillar",
    "cumulative",
    "level_means",
    "level_positions",
    "marginal_effects",
    "probabilities",
    "slopes_by_cut",
]
