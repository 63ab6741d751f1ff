"""What an L1 penalty selected."""

import numpy as np

from ordstat.objective.layout import Layout


def selected_columns(layout: Layout, params: np.ndarray) -> np.ndarray:
    """Return the columns that have some slope other than zero, in order."""
    by_cut = params[layout.blocks.freed].reshape(-1, layout.n_cuts)
    shared = np.array(layout.shared, int)[params[layout.blocks.shared] != 0]
    return np.sort(np.append(shared, np.array(layout.freed, int)[by_cut.any(axis=1)]))


def unequal_columns(layout: Layout, params: np.ndarray) -> np.ndarray:
    """Return the freed columns whose slopes differ between cuts."""
    by_cut = params[layout.blocks.freed].reshape(-1, layout.n_cuts)
    return np.array(layout.freed, int)[np.ptp(by_cut, axis=1) > 0]
