"""One look at the columns: their rank, their conditioning and a least-squares fit."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg, special
from scipy.linalg import lapack

from ordstat.linalg import rank
from ordstat.linalg.dense import upper_root
from ordstat.linalg.products import inner, weighted_gram
from ordstat.objective.blocks import Block, Blocks
from ordstat.objective.coordinates import Whitening

# With a Gram matrix better conditioned than this, columns are used as they are.
_CONDITION = 1e7


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """The weighted first and second moments of some columns.

    Attributes
    ----------
    total : float
        The sum of the weights.
    mean : ndarray
    root : ndarray
        Upper triangular, and ``root.T @ root`` is the covariance matrix.
    """

    total: float
    mean: np.ndarray
    root: np.ndarray
    is_well_conditioned: bool

    @cached_property
    def spread(self) -> np.ndarray:
        """The standard deviations."""
        return np.linalg.norm(self.root, axis=0)

    @property
    def is_dummy(self) -> np.ndarray:
        """Marks the columns whose moments are those of zeros and ones."""
        return np.isclose(self.spread**2, self.mean * (1 - self.mean), rtol=1e-9, atol=0)

    def independent_columns(self) -> list[int]:
        """Return the columns that are neither constant nor combinations of earlier ones."""
        if self.is_well_conditioned:
            return list(range(len(self.mean)))
        return rank.independent_columns(self.root, self.mean)

    def whitening(self, columns: tuple[int, ...], penalty: float = 0.0) -> Whitening:
        """Return the map that gives these columns unit covariance, counting the penalty."""
        ridge = np.sqrt(penalty / self.total) * np.eye(len(columns))
        root = upper_root(np.vstack([self.root[:, columns], ridge]))
        return Whitening(self.mean[list(columns)], lapack.dtrtri(root)[0])


@dataclass(frozen=True, eq=False)
class DataMoments:
    """What is known of the rows before any fit.

    Attributes
    ----------
    exog, scale : ColumnMoments
    offset_mean : float or None
        None without an offset.
    score_covariance, offset_covariance : ndarray
        Of each column with a standardised score of the level, and with any offset.
    level_shares : ndarray
        A row for a column of ones, and then one for each column. It has their weighted sums
        over all rows, the bottom level's and the top level's, divided by the total weight.
    """

    exog: ColumnMoments
    scale: ColumnMoments | None
    offset_mean: float | None
    score_covariance: np.ndarray
    offset_covariance: np.ndarray | None
    level_shares: np.ndarray


def measure_moments(blocks: Blocks, counts: np.ndarray) -> DataMoments:
    """Take the moments, scoring each level by the normal quantile of its middle rank."""
    shares = counts / counts.sum()
    scores = special.ndtri((np.cumsum(shares) - shares / 2).clip(1e-15, 1 - 1e-15))
    scores -= shares @ scores
    scores /= np.sqrt(shares @ scores**2)
    ends = np.zeros((2, len(counts)))
    ends[0, 0] = ends[1, -1] = 1
    by_level = np.vstack([np.ones(len(counts)), ends, scores])
    offset, sums, gram, scale_sums = blocks.total(partial(_sums, by_level))
    if not np.isfinite(gram).all():
        raise ValueError("exog has values above 1e150, whose squares overflow. Rescale them.")
    total = float(counts.sum())
    means = sums / total
    mean, level_shares = means[:, 0], np.vstack([[1, shares[0], shares[-1]], means[:, :3]])
    exog = _from_gram(total, mean, gram / total) or _from_rows(blocks, "exog", total, mean)
    scale = None if scale_sums is None else _from_rows(blocks, "scale", total, scale_sums / total)
    if offset is None:
        return DataMoments(exog, scale, None, means[:, 3], None, level_shares)
    offset /= total
    return DataMoments(exog, scale, offset, means[:, 3], means[:, 4] - offset * mean, level_shares)


def _sums(by_level: np.ndarray, block: Block) -> tuple:
    """Add up the columns times each function of the level, of which the first is constant."""
    assert block.levels is not None
    targets = block.weigh(by_level.take(block.levels, axis=1))
    weights = targets[0]
    if block.offset is not None:
        targets = np.vstack([targets, block.weigh(block.offset)])
    return (
        None if block.offset is None else block.offset @ weights,
        inner(block.exog, targets),
        weighted_gram(block.exog, block.weights),
        None if block.scale is None else block.scale @ weights,
    )


def _from_gram(total: float, mean: np.ndarray, gram: np.ndarray) -> ColumnMoments | None:
    """Use the raw second moments, if they are accurate enough."""
    sizes = np.sqrt(gram.diagonal())
    if not len(mean):
        return ColumnMoments(total, mean, gram, True)
    if not sizes.all():
        return None
    scaled = (gram - np.outer(mean, mean)) / np.outer(sizes, sizes)
    root, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(root, 1.0)[0] < 1 / _CONDITION:
        return None
    return ColumnMoments(total, mean, root * sizes, True)


def _from_rows(blocks: Blocks, role: str, total: float, mean: np.ndarray) -> ColumnMoments:
    """Factorise the centred rows themselves, which keeps twice as many digits."""
    root = np.zeros((1 + len(mean), 1 + len(mean)))
    for part in blocks.map(partial(_centred_root, role, mean), at_least=4 * len(mean)):
        root = upper_root(np.vstack([root, part]))
    # The column of ones has absorbed the rounding error of the mean.
    mean = mean + root[0, 1:] / root[0, 0]
    return ColumnMoments(total, mean, root[1:, 1:] / np.sqrt(total), is_well_conditioned=False)


def _centred_root(role: str, mean: np.ndarray, block: Block) -> np.ndarray:
    columns = np.vstack([np.ones(block.n_rows), getattr(block, role) - mean[:, None]])
    if block.weights is not None:
        columns *= np.sqrt(block.weights)
    return linalg.qr(columns.T, mode="raw", overwrite_a=True, check_finite=False)[1]


def robust_moments(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """Return a centre and a spread for each column that far outliers do not move."""
    centres, spreads = np.swapaxes(list(blocks.map(_medians)), 0, 1)
    centre = np.median(centres, axis=0)
    # Where blocks are sorted, a column may vary only between them.
    spreads = np.ma.masked_equal(np.maximum(spreads, np.abs(centres - centre)), 0)
    return centre, np.ma.median(spreads, axis=0).filled(1.0)


def _medians(block: Block) -> tuple[np.ndarray, np.ndarray]:
    few = block.exog[:, :: 1 + block.n_rows // 1000]
    centre = np.median(few, axis=1)
    distances = np.abs(few - centre[:, None])
    return centre, np.array([np.median(d[d > 0]) if d.any() else 0.0 for d in distances])
