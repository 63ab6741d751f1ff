"""Covariances, tests and effects, computed from a fit."""
