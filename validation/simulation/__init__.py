"""Checks on random problems, where no other software gives the figure."""
