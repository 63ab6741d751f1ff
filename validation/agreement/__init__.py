"""Comparisons with the stored output of R, Stata, mord and direct computations."""
