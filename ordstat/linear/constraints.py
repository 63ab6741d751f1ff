"""Moved."""

from ordstat.inference.constraints import is_empty, keeps_meaning, read_constraints

__all__ = ["is_empty", "keeps_meaning", "read_constraints"]
