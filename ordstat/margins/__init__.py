"""Predictions, averages and marginal effects, for any model that supplies its curves."""
