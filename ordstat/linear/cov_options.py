"""From ``cov_type`` and ``cov_kwds`` to a description of the sampling."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.columns import Labels, read_labels
from ordstat.data.factor import warn_of_near_duplicates
from ordstat.data.table import Table
from ordstat.data.training import TrainingData
from ordstat.estimation.problem import Specification
from ordstat.inference.sampling import COV_TYPES, Sampling
from ordstat.options import choose, listing, reject_unknown, whole_number

_KEYWORDS = {
    "cluster": ("groups",),
    "survey": ("strata", "groups", "psu"),
    "bootstrap": ("groups", "n_boot", "random_state"),
}


def default_cov_type(sample: TrainingData, is_likelihood: bool) -> str:
    """Return the simplest covariance that is valid."""
    if "sampling_weights" in sample.extra_names:
        return "survey" if sample.partitions is None else "HC0"
    return "nonrobust" if is_likelihood else "HC0"


def read_sampling(
    sample: TrainingData, spec: Specification, cov_type: str | None, cov_kwds: Mapping | None
) -> Sampling:
    """Check the options, and read any groups for the rows that the model uses."""
    default = default_cov_type(sample, spec.is_likelihood)
    if str(cov_type).casefold() in ("robust", "sandwich"):
        raise ValueError(
            f'cov_type={cov_type!r} could mean "HC0", "HC1", or "survey", which is Stata\'s '
            "vce(robust). Pass one of those."
        )
    kind = default if cov_type is None else choose("cov_type", cov_type, COV_TYPES)
    if cov_kwds is not None and not isinstance(cov_kwds, Mapping):
        raise TypeError('cov_kwds must be a dict, such as {"groups": "school"}.')
    keywords = dict(cov_kwds or {})
    accepted = _KEYWORDS.get(kind, ())
    if keywords and not accepted:
        raise TypeError(
            f"cov_kwds has {listing(list(keywords))}, but cov_type={kind!r} takes none. For "
            'clusters, pass cov_type="cluster".'
        )
    reject_unknown([name for name in keywords if name not in accepted], accepted)
    if kind == "nonrobust" and default != "nonrobust":
        cause = "sampling weights" if spec.is_likelihood else "a loss that is not a likelihood"
        raise ValueError(f'cov_type="nonrobust" is not valid with {cause}. Use {default!r}.')
    if spec.is_hinge and cov_type is not None and kind != "bootstrap":
        raise ValueError('The hinge margin has standard errors only by cov_type="bootstrap".')
    if kind == "HC1" and sample.nobs <= spec.n_free:
        raise ValueError('cov_type="HC1" needs more observations than parameters.')
    if kind == "cluster":
        return _cluster(sample, keywords.get("groups"))
    if kind == "survey":
        return _survey(sample, keywords.get("strata"), keywords.get("psu", keywords.get("groups")))
    if kind == "bootstrap":
        return _bootstrap(sample, **keywords)
    return Sampling(kind, sample.nobs, kind if kind == "nonrobust" else f"sandwich ({kind})")


def _supplied(sample: TrainingData, argument: str, values: Any) -> Labels:
    """Read a grouping for every supplied row, or for just the rows in use if it has only those."""
    rows = sample.require_rows(f"This cov_type with {argument}")
    if isinstance(values, str) and sample.source is None:
        raise ValueError(
            f"{argument}={values!r} names a column, but the model has no data frame to look in. "
            "Pass the values."
        )
    table = sample.source or Table(np.empty((sample.n_supplied, 0)), "exog")
    if not isinstance(values, str) and hasattr(values, "__len__"):
        by_index = isinstance(values, pd.Series) and rows.index is not None
        if len(values) != sample.n_supplied and (by_index or len(values) == sample.n_rows):
            table = Table(pd.DataFrame(index=rows.index if by_index else range(sample.n_rows)))
    column = read_labels(argument, table.align(argument, values))
    name = f"{argument}={values!r}" if isinstance(values, str) else argument
    if missing := np.count_nonzero(_in_use(sample, column.codes) < 0):
        raise ValueError(
            f"{name} has {missing:,} missing value(s) in rows that the model uses. Fill them, or "
            "drop those rows from the data."
        )
    if column.kind != "number":
        warn_of_near_duplicates(name, column.labels)
    return column


def _in_use(sample: TrainingData, values: np.ndarray) -> np.ndarray:
    positions = sample.require_rows("This").positions
    return values if positions is None or len(values) == sample.n_rows else values[positions]


def _several(groups: Any) -> list:
    """Split one grouping, or a list or table of them, into a list."""
    if isinstance(groups, pd.DataFrame):
        return [groups.iloc[:, j] for j in range(groups.shape[1])]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    if isinstance(groups, list | tuple) and len(groups) <= 3:
        return list(groups)
    return [groups]


def _cluster(sample: TrainingData, groups: Any) -> Sampling:
    ways = _several(groups)
    if groups is None or len(ways) not in (1, 2):
        raise ValueError(
            'Clustering needs one or two groupings: cov_kwds={"groups": "school"} or a list.'
        )
    codes = grouped = None
    if sample.partitions is not None:
        grouped, counts = sample.partitions.grouped_by(ways)
    else:
        each = [
            pd.factorize(_in_use(sample, _supplied(sample, "groups", w).codes))[0] for w in ways
        ]
        if len(each) == 2:
            each.append(pd.factorize(each[0] * (each[1].max() + 1) + each[1])[0])
        codes = np.array(each)
        counts = tuple(int(count) for count in codes.max(axis=1) + 1)
    if min(counts) < 2:
        raise ValueError("groups has only one cluster. Clustering needs at least two.")
    parts = [
        f"{count:,} clusters" + (f" of {way}" if isinstance(way, str) else "")
        for way, count in zip(ways, counts, strict=False)
    ]
    description = "clustered, " + " and ".join(parts)
    return Sampling("cluster", sample.nobs, description, codes, counts, grouped=grouped)


def _survey(sample: TrainingData, strata: Any, units: Any) -> Sampling:
    rows = sample.require_rows('cov_type="survey"')
    stratum = Labels(np.zeros(sample.n_supplied, np.intp), [1], "number")
    if strata is not None:
        stratum = _supplied(sample, "strata", strata)
    codes, present = pd.factorize(_in_use(sample, stratum.codes))
    groups, stratum_of_unit = [codes], None
    if units is None:
        sizes = np.bincount(codes, rows.extras.get("freq_weights")).astype(float)
        if "freq_weights" not in rows.extras:
            sizes = stratum.counts()[present].astype(float)
    else:
        unit = _supplied(sample, "groups", units)
        if len(unit) != len(stratum):
            unit, stratum = (
                Labels(_in_use(sample, c.codes), c.labels, c.kind) for c in (unit, stratum)
            )
        # Units are nested in strata, so their labels may repeat from one stratum to the next.
        pairs = np.where(unit.codes < 0, -1, stratum.codes * len(unit.labels) + unit.codes)
        every = np.unique(pairs[pairs >= 0]) // len(unit.labels)
        sizes = np.bincount(every, minlength=len(stratum.labels))[present].astype(float)
        groups.append(pd.factorize(_in_use(sample, pairs))[0])
        stratum_of_unit = np.empty(groups[1].max() + 1, np.intp)
        stratum_of_unit[groups[1]] = codes
    if (sizes <= 1).any():
        lonely = listing([stratum.labels[j] for j in present[sizes <= 1]])
        raise ValueError(
            f"strata {lonely} have a single sampling unit, which gives no variance. Merge each "
            "with a neighbouring stratum."
        )
    description = f"survey, {sizes.sum():,.0f} sampling units in {len(sizes):,} strat"
    description += "um" if len(sizes) == 1 else "a"
    counts = tuple(int(each.max()) + 1 for each in groups)
    return Sampling(
        "survey", sample.nobs, description, np.array(groups), counts, sizes, stratum_of_unit
    )


def _bootstrap(
    sample: TrainingData, groups: Any = None, n_boot: int = 200, random_state: Any = 0
) -> Sampling:
    sample.require_rows("The bootstrap")
    n_boot = whole_number("n_boot", n_boot, 2)
    seed = int(np.random.default_rng(random_state).integers(2**63))
    description = f"bootstrap, {n_boot:,} replicates"
    if groups is None:
        return Sampling("bootstrap", sample.nobs, description, n_boot=n_boot, seed=seed)
    clusters = _cluster(sample, groups)
    if len(clusters.n_groups) > 1:
        raise ValueError('The bootstrap takes one grouping. For two, use cov_type="cluster".')
    description += f", {clusters.description}"
    return Sampling(
        "bootstrap",
        sample.nobs,
        description,
        clusters.groups,
        clusters.n_groups,
        None,
        None,
        n_boot,
        seed,
    )
