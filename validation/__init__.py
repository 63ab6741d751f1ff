"""Checks of ordstat against other software, published tables and simulation."""
