"""From ``cov_type`` and ``cov_kwds`` to an estimator."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordstat.covariance.base import CovarianceEstimator, ModelBased
from ordstat.covariance.groups import Groups
from ordstat.covariance.resampling import Bootstrap, Jackknife
from ordstat.covariance.sandwich import Cluster, Robust, Survey
from ordstat.data.columns import Labels, read_labels
from ordstat.data.factor import warn_of_near_duplicates
from ordstat.data.table import Table
from ordstat.data.training import TrainingData
from ordstat.exceptions import SizeError
from ordstat.objective.blocks import Block, Blocks
from ordstat.options import choose, flag, listing, reject_unknown, whole_number

MAX_JACKKNIFE_CLUSTERS = 10_000


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The training rows that inform a fit, as an estimator needs to know them.

    Attributes
    ----------
    nobs : float
        Their number, by frequency weight.
    n_parameters : int
    informs : callable, optional
        Marks them in a block, if they are not all of the training rows.
    """

    training_data: TrainingData
    nobs: float
    n_parameters: int
    informs: Callable[[Block], np.ndarray] | None = None

    def read(self, argument: str, values: Any) -> Labels:
        """Read a grouping for every supplied row, or for the training rows if it has only those."""
        data = self.training_data
        rows = data.require_rows(f"This cov_type with {argument}")
        if isinstance(values, str) and data.source is None:
            raise ValueError(
                f"{argument}={values!r} names a column, but the model has no data frame to look "
                "in. Pass the values."
            )
        table = data.source or Table(np.empty((data.n_supplied, 0)), "exog")
        if not isinstance(values, str) and hasattr(values, "__len__"):
            by_index = isinstance(values, pd.Series) and rows.index is not None
            if len(values) != data.n_supplied and (by_index or len(values) == data.n_rows):
                table = Table(pd.DataFrame(index=rows.index if by_index else range(data.n_rows)))
        column = read_labels(argument, table.align(argument, values))
        name = f"{argument}={values!r}" if isinstance(values, str) else argument
        if missing := np.count_nonzero(self.in_training(column.codes) < 0):
            raise ValueError(
                f"{name} has {missing:,} missing value(s) in rows that the model uses. Fill them, "
                "or drop those rows from the data."
            )
        if column.kind != "number":
            warn_of_near_duplicates(name, column.labels)
        return column

    def in_training(self, values: Any) -> Any:
        """Return the training rows' values, from those of the supplied or of the training rows."""
        positions = self.training_data.require_rows("This cov_type").positions
        is_training = positions is None or len(values) == self.training_data.n_rows
        return values if is_training else values[positions]

    def in_fit(self, values: np.ndarray) -> np.ndarray:
        """Do as :meth:`in_training`, for the rows that inform the fit."""
        values, rows = self.in_training(values), self.training_data.require_rows("This cov_type")
        return values if self.informs is None else values[self.informs(rows.block())]


def read_estimator(
    rows: FittedRows, cov_type: str, cov_kwds: Mapping[str, Any] | None
) -> CovarianceEstimator:
    """Check the options, and read any groups."""
    if str(cov_type).casefold() in ("robust", "sandwich"):
        raise ValueError(
            f'cov_type={cov_type!r} could mean "HC0", "HC1", or "survey", which has the factor '
            "n / (n - 1) of Stata's vce(robust). Pass one of those."
        )
    name = choose("cov_type", cov_type, _READERS)
    if cov_kwds is not None and not isinstance(cov_kwds, Mapping):
        raise TypeError('cov_kwds must be a dict, such as {"groups": "school"}.')
    if cov_kwds:
        _, *accepted = inspect.signature(_READERS[name]).parameters
        if not accepted:
            raise TypeError(
                f"cov_kwds has {listing(list(cov_kwds))}, but cov_type={name!r} takes none. For "
                'clusters, pass cov_type="cluster".'
            )
        reject_unknown([keyword for keyword in cov_kwds if keyword not in accepted], accepted)
    return _READERS[name](rows, **(cov_kwds or {}))


def _require_spare_rows(rows: FittedRows, purpose: str) -> None:
    if rows.nobs <= rows.n_parameters:
        raise ValueError(f"{purpose} needs more observations than parameters.")


def _hc1(rows: FittedRows) -> Robust:
    _require_spare_rows(rows, 'cov_type="HC1"')
    return Robust(rows.nobs, is_corrected=True)


def _cluster(
    rows: FittedRows, groups: Any = None, use_correction: Any = None, df_correction: Any = None
) -> Cluster:
    ways = _several(groups)
    if groups is None or len(ways) not in (1, 2):
        raise ValueError(
            'Clustering needs one or two groupings: cov_kwds={"groups": "school"} or a list.'
        )
    if use_correction is not None and (use_correction := flag("use_correction", use_correction)):
        _require_spare_rows(rows, "use_correction")
    if rows.training_data.partitions is not None:
        clusters = _clusters_of_partitions(rows, ways)
    else:
        codes = [pd.factorize(rows.in_fit(rows.read("groups", way).codes))[0] for way in ways]
        if len(codes) == 2:
            codes.append(pd.factorize(codes[0] * (codes[1].max() + 1) + codes[1])[0])
        clusters = Groups.of(codes)
    if min(clusters.counts) < 2:
        raise ValueError("groups has only one cluster. Clustering needs at least two.")
    label = " and ".join(
        f"{count:,} clusters" + (f" of {way}" if isinstance(way, str) else "")
        for way, count in zip(ways, clusters.counts, strict=False)
    )
    has_df = df_correction is None or flag("df_correction", df_correction)
    n_effective = None
    if clusters.codes is not None:
        n_effective = min(len(c) ** 2 / np.sum(np.bincount(c) ** 2.0) for c in clusters.codes)
    return Cluster(clusters, label, rows.nobs, use_correction, has_df, n_effective)


def _several(groups: Any) -> list:
    """Split one grouping, or a list or table of them, into a list."""
    if isinstance(groups, pd.DataFrame):
        return [groups.iloc[:, j] for j in range(groups.shape[1])]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    if isinstance(groups, list | tuple) and len(groups) <= 3:
        return list(groups)
    return [groups]


def _clusters_of_partitions(rows: FittedRows, names: list) -> Groups:
    blocks: Blocks
    blocks, counts = rows.training_data.partitions.grouped_by(names)
    if rows.informs is not None:
        blocks = blocks.where(rows.informs)
        ranks = [np.cumsum(each > 0) for each in blocks.total(partial(_group_sizes, counts))]
        blocks = blocks.transformed(partial(_renumbered, ranks))
        counts = tuple(int(each[-1]) for each in ranks)
    return Groups(counts, blocks=blocks)


def _group_sizes(counts: tuple[int, ...], block: Block) -> tuple:
    assert block.groups is not None
    return tuple(np.bincount(c, minlength=n) for c, n in zip(block.groups, counts, strict=True))


def _renumbered(ranks: list[np.ndarray], block: Block) -> Block:
    assert block.groups is not None
    codes = [rank[each] - 1 for rank, each in zip(ranks, block.groups, strict=True)]
    return block._replace(groups=np.array(codes))


def _survey(rows: FittedRows, strata: Any = None, groups: Any = None, psu: Any = None) -> Survey:
    if groups is not None and psu is not None:
        raise TypeError("psu and groups both name the sampling units. Pass one of them.")
    frequencies = rows.training_data.require_rows('cov_type="survey"').extras.get("freq_weights")
    stratum = Labels(np.zeros(rows.training_data.n_supplied, np.intp), [1], "number")
    if strata is not None:
        stratum = rows.read("strata", strata)
    stratum_codes, present = pd.factorize(rows.in_fit(stratum.codes))
    codes, stratum_of_unit = [stratum_codes], None
    if psu is None and groups is None:
        sizes = stratum.counts()[present]
        if frequencies is not None:
            sizes = np.bincount(stratum_codes, rows.in_fit(frequencies))
    else:
        unit = rows.read("groups", groups if psu is None else psu)
        if len(unit) != len(stratum):
            unit, stratum = rows.in_training(unit), rows.in_training(stratum)
        # Units are nested in strata, so their labels may repeat from one stratum to the next.
        pairs = np.where(unit.codes < 0, -1, stratum.codes * len(unit.labels) + unit.codes)
        every = np.unique(pairs[pairs >= 0]) // len(unit.labels)
        sizes = np.bincount(every, minlength=len(stratum.labels))[present]
        codes.append(pd.factorize(rows.in_fit(pairs))[0])
        stratum_of_unit = np.empty(codes[1].max() + 1, np.intp)
        stratum_of_unit[codes[1]] = stratum_codes
    if (sizes <= 1).any():
        lonely = listing([stratum.labels[j] for j in present[sizes <= 1]])
        raise ValueError(
            f"strata {lonely} have a single sampling unit, which gives no variance. Merge each "
            "with a neighbouring stratum."
        )
    return Survey(Groups.of(codes), sizes.astype(float), stratum_of_unit)


def _one_way(rows: FittedRows, name: str, groups: Any, df_correction: Any) -> Cluster:
    rows.training_data.require_rows(f"The {name}")
    clusters = _cluster(rows, groups, df_correction=df_correction)
    if len(clusters.groups.counts) > 1:
        raise ValueError(f'The {name} takes one grouping. For two, use cov_type="cluster".')
    return clusters


def _bootstrap(
    rows: FittedRows,
    groups: Any = None,
    n_boot: int = 200,
    random_state: Any = 0,
    df_correction: Any = None,
) -> Bootstrap:
    rows.training_data.require_rows("The bootstrap")
    seed = int(np.random.default_rng(random_state).integers(2**63))
    clusters = None if groups is None else _one_way(rows, "bootstrap", groups, df_correction)
    return Bootstrap(whole_number("n_boot", n_boot, 2), seed, rows.nobs, clusters)


def _jackknife(rows: FittedRows, groups: Any = None, df_correction: Any = None) -> Jackknife:
    jackknife = Jackknife(_one_way(rows, "jackknife", groups, df_correction))
    if jackknife.n_replicates > MAX_JACKKNIFE_CLUSTERS:
        raise SizeError(
            f"The jackknife would refit the model for each of {jackknife.n_replicates:,} clusters; "
            f'the limit is {MAX_JACKKNIFE_CLUSTERS:,}. With so many, use cov_type="cluster".'
        )
    return jackknife


# Each takes the rows, and then the entries of cov_kwds by name.
_READERS: dict[str, Callable[..., CovarianceEstimator]] = {
    "nonrobust": lambda rows: ModelBased(),
    "HC0": lambda rows: Robust(rows.nobs),
    "HC1": _hc1,
    "cluster": _cluster,
    "survey": _survey,
    "bootstrap": _bootstrap,
    "jackknife": _jackknife,
}
