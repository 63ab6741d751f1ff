"""Models for ordered outcomes, in the statsmodels style."""

from ordstat.storage import load

__all__ = ["load"]
