"""Plots of fitted models, which need the ``plot`` extra.

Each takes matplotlib axes as `ax`, or makes its own, and returns the figure.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ordstat.plots.checks import adam_path, calibration
    from ordstat.plots.curves import cumulative, probabilities
    from ordstat.plots.effects import marginal_effects, slopes_by_cut
    from ordstat.plots.warping import level_means, level_positions

__all__ = [
    "adam_path",
    "calibration",
    "cumulative",
    "level_means",
    "level_positions",
    "marginal_effects",
    "probabilities",
    "slopes_by_cut",
]

_MODULES = {
    "checks": ("adam_path", "calibration"),
    "curves": ("cumulative", "probabilities"),
    "effects": ("marginal_effects", "slopes_by_cut"),
    "warping": ("level_means", "level_positions"),
}


def __getattr__(name: str) -> Any:
    # The plots import the models, whose distributions import this package for its canvas.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
