"""The losses, with their links and margins."""
