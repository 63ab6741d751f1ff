"""Tests and intervals, computed from a fit."""
