"""Ordinal regression with random effects."""
