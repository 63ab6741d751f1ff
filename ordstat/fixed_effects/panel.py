"""The rows of the groups whose outcome changes, in the order that the likelihood takes them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ordstat.data.plausibility import count_fractional
from ordstat.data.training import Rows
from ordstat.exceptions import SizeError

# The work for a group grows with the number of pairs of its rows.
MAX_GROUP_ROWS = 2_000
MAX_PAIRS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Panel:
    """The informative groups, longest first, each with its rows from the highest level down.

    Attributes
    ----------
    rows : Rows
        All the training rows.
    codes : ndarray
        The group of each of those.
    groups, sizes : ndarray
        The code of each informative group, and its number of observations.
    order : ndarray
        The training row of each observation. A row is repeated by its frequency weight.
    """

    rows: Rows
    codes: np.ndarray
    groups: np.ndarray
    sizes: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Sort the training rows, and leave out the groups that stay at one level.

        Parameters
        ----------
        rows : Rows
            With one grouping, whose codes run from 0 without gaps.

        Returns
        -------
        Panel
            With at least one group.
        """
        assert rows.groups is not None
        codes, levels = rows.groups[0], rows.response
        frequencies = rows.extras.get("freq_weights")
        groups = np.flatnonzero(_varies(levels, codes))
        if not len(groups):
            raise ValueError(
                "The outcome changes within no group, so nothing can be estimated. groups must "
                "name the person or unit that is observed repeatedly."
            )
        _check_weights(rows, codes)
        sizes = np.rint(np.bincount(codes, frequencies)[groups])
        _refuse_too_large(sizes)
        longest_first = np.argsort(-sizes, kind="stable")
        groups, sizes = groups[longest_first], sizes[longest_first].astype(np.intp)
        ranks = np.full(codes.max() + 1, -1)
        ranks[groups] = np.arange(len(groups))
        order = np.flatnonzero(ranks[codes] >= 0)
        keys = ranks[codes[order]] * (int(levels.max()) + 1) - levels[order]
        order = order[np.argsort(keys, kind="stable")]
        if frequencies is not None:
            order = order.repeat(np.rint(frequencies[order]).astype(np.intp))
        return cls(rows, codes, groups, sizes, order)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each group begins in `order`."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def gaps(self) -> np.ndarray:
        """The number of cuts between each observation and the next one of its group."""
        levels = self.rows.response[self.order].astype(np.intp)
        gaps = np.append(levels[:-1] - levels[1:], 0)
        gaps[self.starts + self.sizes - 1] = 0
        return gaps

    @cached_property
    def runs(self) -> np.ndarray:
        """A number for each observation, which those of one group and level share."""
        is_first = np.append(False, self.gaps[:-1] > 0)
        is_first[self.starts[1:]] = True
        return np.cumsum(is_first)

    @cached_property
    def weights(self) -> np.ndarray:
        """The sampling weight of each group."""
        weights = self.rows.extras.get("sampling_weights")
        return np.ones(len(self.sizes)) if weights is None else weights[self.order[self.starts]]

    def differences(self, values: np.ndarray) -> np.ndarray:
        """Subtract a value of its own group from each observation's.

        It is that of the middle row. Unlike the mean, this turns a constant into exact zeros, and
        keeps a far row at an end level from costing the others their digits.

        Parameters
        ----------
        values : ndarray
            With the training rows along the last axis.

        Returns
        -------
        ndarray
            With the observations along the last axis.
        """
        middles = self.order[self.starts + self.sizes // 2]
        return values.take(self.order, -1) - values.take(middles, -1).repeat(self.sizes, -1)

    def by_group(self, argument: str, values: np.ndarray) -> np.ndarray:
        """Take one value for each informative group, and raise if a group has several.

        Parameters
        ----------
        argument : str
            What the message calls the values.
        values : ndarray
            A number for each training row.

        Returns
        -------
        ndarray
            In the order of `groups`.
        """
        if count := np.count_nonzero(_varies(values, self.codes)[self.groups]):
            raise ValueError(
                f"{argument} must be the same in all the rows of a group, but differ within "
                f"{count:,} group(s). Give each group one value, such as that of its first row."
            )
        return values[self.order[self.starts]]


def _varies(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Mark the groups that have more than one value."""
    one_of_each = np.zeros(codes.max() + 1, values.dtype)
    one_of_each[codes] = values
    return np.bincount(codes, values != one_of_each[codes]) > 0


def _check_weights(rows: Rows, codes: np.ndarray) -> None:
    sampling, frequencies = rows.extras.get("sampling_weights"), rows.extras.get("freq_weights")
    if sampling is not None and (count := np.count_nonzero(_varies(sampling, codes))):
        raise ValueError(
            f"sampling_weights weigh whole groups, but differ within {count:,} group(s). Give each "
            "group one weight, such as the survey's longitudinal weight."
        )
    if frequencies is None:
        return
    if count_fractional(frequencies):
        raise ValueError(
            "freq_weights repeat a row within its group, so they must be whole numbers. To weigh "
            "whole groups, use sampling_weights."
        )
    if frequencies.max() > 1 and not _varies(frequencies, codes).any():
        raise ValueError(
            "freq_weights are constant within every group, so they could count rows or whole "
            "groups, which give different slopes. Repeat the rows, under new group labels if they "
            "stand for further groups; or weigh the groups with sampling_weights."
        )


def _refuse_too_large(sizes: np.ndarray) -> None:
    remedy = "In groups so large, a dummy for each has little bias: use C(group) in ordinal()."
    if sizes.max() > MAX_GROUP_ROWS:
        raise SizeError(
            f"A group has {sizes.max():,.0f} rows; the limit is {MAX_GROUP_ROWS:,}. {remedy}"
        )
    if (n_pairs := sizes @ (sizes - 1) / 2) > MAX_PAIRS:
        raise SizeError(
            f"The groups hold {n_pairs:,.0f} pairs of rows; the limit is {MAX_PAIRS:,}. {remedy}"
        )
