"""The formula interface; see :mod:`ordstat.formula.api`."""
