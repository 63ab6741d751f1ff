"""Minimisers. They know nothing about ordered outcomes."""
