"""What the results of every parametric model have in common."""
