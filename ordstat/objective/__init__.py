"""The function that a fit minimises, on plain arrays: blocks of rows and the chain rule."""
