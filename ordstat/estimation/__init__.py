"""From a specification and rows to a verified optimum."""
