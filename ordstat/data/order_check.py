"""Whether the predictors overwhelmingly put the outcome's levels in another order."""

import numpy as np
from scipy import linalg, optimize

from ordstat.linalg.columns import Matrix, dense_part

_MAX_ROWS = 4_000
_MAX_COLUMNS = 20
_MAX_LEVELS = 12
_MIN_LEVEL_ROWS = 10

# The thresholds were set by simulation, so that sound orders pass. The tests repeat it in small.
_MIN_VIOLATION = 30.0
_MIN_VIOLATION_SHARE = 0.07
_MIN_SEPARATION = 0.25
_MAX_SECOND_DIRECTION = 0.2


def suggest_order(codes: np.ndarray, exog: Matrix) -> list[int] | None:
    """Return the order that the data show, if they overwhelmingly contradict that of the codes.

    Parameters
    ----------
    codes : ndarray of int, shape (n_rows,)
        Each row's level, as 0, 1, 2, ... in the order to check.
    exog : ndarray or SplitMatrix, of shape (n_rows, n_columns)
        The predictors, as finite floats. Sparse columns are not looked at.

    Returns
    -------
    list of int or None
        The codes in the order shown, or in its reverse, without any that has under 10 rows.
        None if the evidence is anything short of overwhelming, or there are over 12 levels.

    Notes
    -----
    If the outcome rises with one index of the predictors, the levels' mean predictors lie along
    a line, in order. Fisher's first discriminant finds that line without using the order. With
    m the levels' means along it, in within-level standard deviations, the violation is
    ``sum(n * (m - isotonic(m))**2)``. It must be far beyond chance, and a fair share of
    ``sum(n * m**2)``. The means must also be as a shuffled scale would leave them: along one
    line, and spread out. That spares predictors that act on the spread, or on one level alone.

    At most 4,000 evenly spaced rows are read, so the cost does not grow with the data.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> x = random.normal(size=(1000, 1))
    >>> y = np.digitize(2 * x[:, 0] + random.logistic(size=1000), [-1, 1])
    >>> suggest_order(y, x) is None
    True
    >>> suggest_order(np.array([1, 0, 2])[y], x)
    [1, 0, 2]
    """
    step = -(-len(codes) // _MAX_ROWS) or 1
    codes, exog = codes[::step], dense_part(exog.T).T[::step]
    counts = np.bincount(codes)
    (levels,) = (counts >= _MIN_LEVEL_ROWS).nonzero()
    if len(levels) < 3 or len(counts) > _MAX_LEVELS or not exog.shape[1]:
        return None
    with np.errstate(all="ignore"):
        centred = exog - exog[0]  # so that a large offset costs no precision
        counts = counts[levels]
        means = (codes == levels[:, None]) @ centred / counts[:, None]
        sizes = np.einsum("ij,ij->j", centred, centred) + 1e-300
        # Nearly every sound order stops here: its means advance from the first to the last.
        advance = means @ ((means[-1] - means[0]) / sizes)
        if (advance[1:] > advance[:-1]).all() or not np.isfinite(sizes).all():
            return None
    if counts.sum() < len(codes):
        centred = centred[np.isin(codes, levels)]
    return _discriminant_order(levels, counts, means, centred)


def _discriminant_order(
    levels: np.ndarray, counts: np.ndarray, means: np.ndarray, rows: np.ndarray
) -> list[int] | None:
    n_rows, n_columns = rows.shape
    centre = counts @ means / n_rows
    rows, means = rows - centre, means - centre
    spreads = np.sqrt(np.einsum("ij,ij->j", rows, rows) / n_rows)
    spreads[spreads == 0] = 1
    strength = counts @ (means / spreads) ** 2
    # The first discriminant explains about no more than all the columns do one at a time.
    if strength.sum() < _MIN_VIOLATION + (len(levels) - 1) * n_columns:
        return None
    best = np.argsort(-strength)[: min(_MAX_COLUMNS, n_rows // 20)]
    rows, means = rows[:, best] / spreads[best], means[:, best] / spreads[best]
    between = (means.T * counts) @ means / n_rows
    within = rows.T @ rows / n_rows - between + 1e-6 * np.eye(len(best))
    separations, directions = linalg.eigh(between, within)
    first, second = np.append(0, separations)[[-1, -2]]
    chance = (len(levels) + len(best)) * (1 + np.log(n_columns / len(best))) / n_rows
    if first < _MIN_SEPARATION + 2 * chance or second > _MAX_SECOND_DIRECTION * first + 2 * chance:
        return None
    scores = means @ directions[:, -1]
    rising, falling = (_violation(sign * scores, counts) for sign in (1, -1))
    needed = max(_MIN_VIOLATION + n_rows * chance, _MIN_VIOLATION_SHARE * n_rows * first)
    if min(rising, falling) < needed or not _looks_shuffled(scores):
        return None
    return levels[np.argsort(scores if rising < falling else -scores)].tolist()


def _violation(scores: np.ndarray, counts: np.ndarray) -> float:
    return counts @ (scores - optimize.isotonic_regression(scores, weights=counts).x) ** 2


def _looks_shuffled(scores: np.ndarray) -> bool:
    """Rule out a smooth bend, a U whose ends meet, and one level apart from all the others."""
    gaps = np.diff(np.sort(scores))
    jumps = np.abs(np.diff(scores)).max() > 0.55 * gaps.sum()
    ends_differ = abs(scores[-1] - scores[0]) > 0.5 * gaps.mean()
    is_even = max(gaps[0], gaps[-1]) < (0.25 + 1 / len(gaps)) * gaps.sum()
    return bool(jumps and ends_differ and is_even)
