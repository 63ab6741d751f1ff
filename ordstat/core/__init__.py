"""The mathematics, on plain arrays: NumPy and SciPy only."""
