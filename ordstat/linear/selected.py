"""What an L1 penalty selected."""

import numpy as np

from ordstat.objective.layout import Layout
from ordstat.objective.penalty import semi_parallel


def selected_columns(layout: Layout, params: np.ndarray) -> np.ndarray:
    """Return the columns that have some slope other than zero, in order."""
    by_cut = layout.freed_slopes(params)
    shared = np.array(layout.shared, int)[params[layout.blocks.shared] != 0]
    return np.sort(np.append(shared, np.array(layout.freed, int)[by_cut.any(axis=1)]))


def unequal_columns(layout: Layout, params: np.ndarray) -> np.ndarray:
    """Return the freed columns whose slopes differ between cuts."""
    by_cut = layout.freed_slopes(params)
    return np.array(layout.freed, int)[np.ptp(by_cut, axis=1) > 0]


def count_removed(layout: Layout, params: np.ndarray) -> int:
    """Count the slopes that are zero, or that only repeat their column's common slope."""
    by_cut = layout.freed_slopes(params)
    n_kept = np.count_nonzero(params[layout.blocks.shared]) + np.count_nonzero(
        semi_parallel(by_cut)
    )
    return int(layout.blocks.slopes.stop - n_kept)
