"""Structured matrices, their factors, and products over rows."""
