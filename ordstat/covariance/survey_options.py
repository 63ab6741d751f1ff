"""From a survey's strata, sampling units and population sizes to its design."""

import numbers
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.covariance.groups import Groups
from ordstat.covariance.rows import FittedRows
from ordstat.covariance.survey import SINGLE_UNIT, Survey
from ordstat.data.columns import Labels, read_numbers
from ordstat.objective.blocks import Block, Blocks
from ordstat.options import choose, listing, non_negative

# Stata's words and R's.
_SYNONYMS = {
    "centered": "center",
    "centre": "center",
    "adjust": "center",
    "scaled": "average",
    "remove": "certainty",
    "fail": "error",
}


class _Sample(NamedTuple):
    """The whole sample, with an entry for each row, or on Dask for each set of like rows.

    Attributes
    ----------
    columns : dict of str to Labels
        Those that were given of "strata", "psu" and "fpc".
    n_rows : ndarray
        The supplied rows in each entry.
    n_used : ndarray
        The observations among them that the model uses, by frequency weight.
    blocks : Blocks or None
        On Dask, the training rows, with their codes in `columns`.
    """

    columns: dict[str, Labels]
    n_rows: np.ndarray
    n_used: np.ndarray
    blocks: Blocks | None = None


def read_survey(
    rows: FittedRows,
    strata: Any = None,
    groups: Any = None,
    psu: Any = None,
    fpc: Any = None,
    single_unit: str | None = None,
) -> Survey:
    """Read a design. Its units are counted over all supplied rows, as a subpopulation needs."""
    if groups is not None and psu is not None:
        raise TypeError("psu and groups both name the sampling units. Pass one of them.")
    single_unit = choose("single_unit", single_unit or "error", [*SINGLE_UNIT, *_SYNONYMS])
    given = {"strata": strata, "psu": groups if psu is None else psu}
    given["fpc"] = None if isinstance(fpc, numbers.Real) else fpc
    for name, each in given.items():
        if isinstance(each, list | tuple) and len(each) <= 3 and set(map(type, each)) == {str}:
            raise ValueError(
                f"{name} takes one column. Of a sample in several stages, give the first: without "
                "fpc, its variance takes in that of the later ones."
            )
    sample = _read_sample(rows, {name: each for name, each in given.items() if each is not None})
    whole = Labels(np.zeros(len(sample.n_rows), np.intp), [1], "number")
    stratum, unit = sample.columns.get("strata", whole), sample.columns.get("psu")
    used = np.flatnonzero(sample.n_used)
    coding = _Coding.learn(stratum[used], unit and unit[used])
    sizes, n_units_used = _count_units(rows, sample, stratum, coding)
    names = [stratum.labels[j] for j in coding.strata]
    fractions = None
    if fpc is not None:
        if "fpc" in sample.columns:
            values = read_numbers("fpc", sample.columns["fpc"][used].to_series())
        else:
            values = np.full(len(used), non_negative("fpc", fpc))
        fractions = _sampling_fractions(values, coding.of_strata(stratum.codes[used]), sizes, names)
    if sample.blocks is None:
        codes = [rows.in_fit(each.codes) for each in (stratum, unit) if each is not None]
        fitted = Groups(coding.counts, coding.encode(*codes))
    else:
        blocks = sample.blocks if rows.informs is None else sample.blocks.where(rows.informs)
        encode = partial(_encode_block, coding, list(sample.columns))
        fitted = Groups(coding.counts, blocks=blocks.transformed(encode))
    design = Survey(
        groups=fitted,
        units_per_stratum=sizes,
        stratum_of_unit=coding.stratum_of_unit,
        degrees_of_freedom=max(round(n_units_used) - len(sizes), 1),
        sampling_fractions=fractions,
        single_unit=_SYNONYMS.get(single_unit, single_unit),
    )
    _require_variance(design, names)
    return design


def _read_sample(rows: FittedRows, given: dict[str, Any]) -> _Sample:
    data = rows.training_data
    if data.partitions is not None:
        if not given:
            return _Sample({}, np.array([data.n_supplied]), np.array([data.nobs]), data.partitions)
        blocks, columns, n_rows, n_used = data.partitions.tally(list(given.values()))
        return _Sample(dict(zip(given, columns, strict=True)), n_rows, n_used, blocks)
    extras = data.require_rows('cov_type="survey"').extras
    read = {name: rows.read(name, values) for name, values in given.items()}
    size = min(map(len, read.values()), default=data.n_supplied)
    if size < data.n_supplied:  # Some column has only the training rows.
        read = {name: rows.in_training(column) for name, column in read.items()}
    n_used = np.zeros(size)
    n_used[rows.in_training(np.arange(size))] = extras.get("freq_weights", 1)
    return _Sample(read, np.ones(size), n_used)


@dataclass(frozen=True, eq=False)
class _Coding:
    """Numbers the strata and the units that have training rows.

    Units are nested in strata, so their labels may repeat from one stratum to the next.
    `units` therefore holds pairs, as :func:`_pairs` makes them.
    """

    strata: np.ndarray
    units: np.ndarray | None

    @classmethod
    def learn(cls, stratum: Labels, unit: Labels | None) -> "_Coding":
        units = None if unit is None else np.sort(pd.unique(_pairs(stratum.codes, unit.codes)))
        return cls(np.flatnonzero(stratum.counts()), units)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(each) for each in (self.strata, self.units) if each is not None)

    @property
    def stratum_of_unit(self) -> np.ndarray | None:
        return None if self.units is None else self.of_strata(self.units >> 32)

    def of_strata(self, strata: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.strata, strata)

    def encode(self, strata: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        if self.units is None or units is None:
            return self.of_strata(strata)[None]
        return np.array(
            [self.of_strata(strata), np.searchsorted(self.units, _pairs(strata, units))]
        )


def _pairs(strata: np.ndarray, units: np.ndarray) -> np.ndarray:
    return (strata.astype(np.int64) << 32) + units


def _encode_block(coding: _Coding, names: list[str], block: Block) -> Block:
    codes = {} if block.groups is None else dict(zip(names, block.groups, strict=True))
    strata = codes.get("strata", np.zeros(block.n_rows, np.intp))
    return block._replace(groups=coding.encode(strata, codes.get("psu")))


def _count_units(
    rows: FittedRows, sample: _Sample, stratum: Labels, coding: _Coding
) -> tuple[np.ndarray, float]:
    """Return each stratum's number of units, and how many in all have training rows."""
    if coding.units is None:
        has_frequencies = "freq_weights" in rows.training_data.extra_names
        sizes = stratum.counts(sample.n_used if has_frequencies else sample.n_rows)
        return sizes[coding.strata], sample.n_used.sum()
    unit = sample.columns["psu"]
    every = pd.unique(_pairs(stratum.codes, unit.codes)[(stratum.codes >= 0) & (unit.codes >= 0)])
    return np.bincount(every >> 32)[coding.strata].astype(float), len(coding.units)


def _sampling_fractions(
    values: np.ndarray, strata: np.ndarray, sizes: np.ndarray, names: list
) -> np.ndarray:
    """Read `values` as fractions if none is above 1, and otherwise as numbers of units."""
    by_stratum = np.empty(len(sizes))
    by_stratum[strata] = values
    if len(varying := np.unique(strata[~np.isclose(values, by_stratum[strata], 1e-6, 0)])):
        raise ValueError(
            "fpc must be the same in all the rows of a stratum, but varies in strata "
            f"{listing([names[j] for j in varying])}. Give the number of sampling units in the "
            "stratum's population, or the fraction of them that was sampled."
        )
    if values.min() < 0:
        raise ValueError("fpc has negative values. Give numbers of sampling units, or fractions.")
    if values.max() <= 1:
        return by_stratum
    if len(short := np.flatnonzero(by_stratum < sizes)):
        raise ValueError(
            f"fpc is less than the number of units sampled in strata "
            f"{listing([names[j] for j in short])}. Give each stratum's number of sampling units "
            "in the population, or give sampling fractions for all strata."
        )
    return sizes / by_stratum


def _require_variance(design: Survey, names: list) -> None:
    if design.single_unit == "error" and design.is_single.any():
        single = listing([names[j] for j in np.flatnonzero(design.is_single)])
        raise ValueError(
            f"strata {single} have a single sampling unit, which gives no variance. Merge each "
            'with a neighbouring stratum, or set "single_unit" in cov_kwds to "center", '
            '"certainty" or "average".'
        )
    if design.n_clusters < 2 or not design.variance_shares.any():
        raise ValueError(
            "The design has no sampling variance: each stratum has a single sampling unit, or by "
            "fpc was sampled whole. Check that strata, psu and fpc name the right columns."
        )
