"""The public type for distributions over ordered levels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from ordstat.data.columns import label_text, read_numbers
from ordstat.data.levels import order_labels
from ordstat.data.table import Table
from ordstat.distribution import answer as answer_format
from ordstat.distribution import drawing, statistics
from ordstat.distribution.grid import Grid, level_index
from ordstat.distribution.names import is_unnamed, positions_by_name
from ordstat.distribution.temperature import most_likely
from ordstat.options import flag, listing, non_negative, reject_unknown

_ROWS_SHOWN = 10


class OrdinalDistribution:
    """Probabilities over ordered levels, for one case or many.

    Every figure is a scalar for one flat row, an array for an array of rows, and a Series
    for a DataFrame. A row with a NaN is missing, and so are its figures.

    Parameters
    ----------
    probabilities : array_like of shape (K,) or (n, K), mapping or list of mappings
        Each row must sum to 1 within rounding, and is then rescaled to do so exactly.
    levels : list, str or mapping, optional
        The labels, lowest first. A mapping is sorted by the numeric value of its keys.
        Named columns are matched to the labels or those keys, and a level that has no column
        has probability 0. The default is a DataFrame's columns, in numeric order if they
        are numbers, or 0 to K-1.
    **unknown
        Refused, with the nearest keyword as a hint.

    Notes
    -----
    With positions i = 0, ..., K-1 and the mode at m, `confidence` is
    ``1 - sum(p[i] * abs(i - m)) / D``, clipped to [0, 1], where D is the mean of
    ``abs(i - (K - 1) / 2)``. `certainty` is ``1 + sum(p[i] * log(p[i])) / log(K)``.

    Examples
    --------
    >>> mood = OrdinalDistribution([0.1, 0.5, 0.4], ["calm", "annoyed", "furious"])
    >>> mood.mode, round(mood.expected_index, 2), round(mood.confidence, 2)
    ('annoyed', 1.3, 0.25)
    """

    _grid: Grid
    _fits: np.ndarray | None = None

    def __init__(self, probabilities: Any, levels: Any = None, **unknown: Any) -> None:
        reject_unknown(unknown, type(self))
        if isinstance(probabilities, OrdinalDistribution) and levels is None:
            probabilities, levels = probabilities.probabilities, probabilities.levels
        self._grid = _normalised(Grid.read("probabilities", probabilities, levels))

    @classmethod
    def _of(cls, grid: Grid, fits: np.ndarray | None = None) -> Self:
        """Wrap probabilities that are known to be valid."""
        distribution: Self = cls.__new__(cls)
        distribution._grid, distribution._fits = grid, fits
        return distribution

    @classmethod
    def from_valid(
        cls, probabilities: np.ndarray, levels: Sequence, index: pd.Index | None = None
    ) -> Self:
        """Take over probabilities that a model has computed, without checking them.

        Parameters
        ----------
        probabilities : ndarray of shape (n, K)
            Rows that sum to 1, or are all NaN. The array is kept, so do not change it later.
        levels : sequence
            The K labels, lowest first.
        index : Index, optional
            Labels for the rows, which make each figure a Series.

        Returns
        -------
        OrdinalDistribution
            A distribution for each row.
        """
        return cls._of(Grid(np.asfortranarray(probabilities), list(levels), index))

    @classmethod
    def from_level_fits(cls, fits: Any, levels: Any = None, **unknown: Any) -> Self:
        """Normalise separate measures of how well each level fits.

        Parameters
        ----------
        fits : array_like of shape (K,) or (n, K)
            Non-negative, with a positive sum in each row.
        levels : list, str or mapping, optional
            The labels, lowest first, as in the constructor.
        **unknown
            Refused, with the nearest keyword as a hint.

        Returns
        -------
        OrdinalDistribution
            It keeps the fits as `level_fit`, and their sum as `fit_mass`.
        """
        reject_unknown(unknown, cls.from_level_fits)
        grid = Grid.read("fits", fits, levels)
        grid.refuse_negative("fits")
        mass = grid.totals()
        remedy = "No level fits, so there is no distribution. Use NaN to mark a row as missing."
        grid.refuse(mass[:, 0] == 0, "The fit mass is zero", remedy)
        return cls._of(grid.holding(grid.values / mass), grid.values)

    @classmethod
    def from_logits(
        cls,
        logits: Any,
        levels: Any = None,
        temperature: float = 1.0,
        isolated: bool = False,
        **unknown: Any,
    ) -> Self:
        """Turn a model's logits into a distribution.

        Parameters
        ----------
        logits : array_like of shape (K,) or (n, K), mapping or list of mappings
            Logits or log probabilities. A level has probability 0 where it is ``-inf`` or is
            left out, as from a model's top k. Unless `isolated`, NaN in a named column
            counts as left out, and only a row that is all NaN is missing.
        levels : list, str or mapping, optional
            The labels, lowest first, as in the constructor.
        temperature : float, default 1
            Divides the logits. See :meth:`fit_temperature`.
        isolated : bool, default False
            False: the levels were scored together, and the probabilities are the softmax.
            True: each logit is "yes" minus "no" for one level alone, and its sigmoid is
            that level's fit.
        **unknown
            Refused, with the nearest keyword as a hint.

        Returns
        -------
        OrdinalDistribution
            A distribution for each row.

        Examples
        --------
        >>> top = {"4": -0.2, "5": -1.9}
        >>> OrdinalDistribution.from_logits(top, [1, 2, 3, 4, 5]).probabilities.round(2).tolist()
        [0.0, 0.0, 0.0, 0.85, 0.15]
        """
        reject_unknown(unknown, cls.from_logits)
        isolated = flag("isolated", isolated)
        grid = _read_logits(logits, levels, isolated)
        with np.errstate(over="ignore"):  # Some libraries mask with the lowest float.
            scaled = grid.values / non_negative("temperature", temperature, zero=False)
        probabilities = np.exp(statistics.from_logits(scaled, isolated))
        return cls._of(grid.holding(probabilities), special.expit(scaled) if isolated else None)

    @classmethod
    def from_answer(cls, answer: Any) -> Self:
        """Read the JSON answer format.

        Parameters
        ----------
        answer : dict, list or str
            One answer, a list of answers in which None is missing, or either as JSON text.
            Figures such as ``score`` are computed anew from the probabilities.

        Returns
        -------
        OrdinalDistribution
            Over the levels of the legend. One that the probabilities leave out has 0.
        """
        grid, fits = answer_format.read(answer)
        return cls._of(_normalised(grid), fits)

    @classmethod
    def fit_temperature(
        cls, logits: Any, labels: Any, levels: Any = None, isolated: bool = False, **unknown: Any
    ) -> float:
        """Find the temperature for :meth:`from_logits` by maximum likelihood.

        Parameters
        ----------
        logits : array_like of shape (n, K)
            As in :meth:`from_logits`.
        labels : array_like of shape (n,)
            The true level of each row. Missing rows are left out, and so are those whose true
            level has probability 0, which no temperature changes.
        levels : list, str or mapping, optional
            The labels, lowest first, as in the constructor.
        isolated : bool, default False
            As in :meth:`from_logits`.
        **unknown
            Refused, with the nearest keyword as a hint.

        Returns
        -------
        float
            Above 1 if the logits are overconfident.

        Notes
        -----
        It maximises the sum over rows of ``log softmax(logits / T)[label]``. Isolated logits
        have ``log sigmoid(logits / T)`` in place of ``logits / T``.

        References
        ----------
        Guo, C., Pleiss, G., Sun, Y. and Weinberger, K. Q. (2017). On calibration of modern
        neural networks. *Proceedings of the 34th International Conference on Machine Learning*.
        """
        reject_unknown(unknown, cls.fit_temperature)
        isolated = flag("isolated", isolated)
        grid = _read_logits(logits, levels, isolated)
        rows = Table(pd.DataFrame(grid.values, grid.index), "logits")
        rows.index = grid.index
        positions = order_labels("labels", rows.align("labels", labels), grid.labels)[0].codes
        known = (positions >= 0) & np.isfinite(grid.values[np.arange(len(positions)), positions])
        if not known.any():
            raise ValueError("No row has both its logits and its label, so nothing can be fitted.")
        return most_likely(grid.values[known], positions[known], isolated)

    @property
    def _p(self) -> np.ndarray:
        return self._grid.values

    @property
    def probabilities(self) -> np.ndarray | pd.DataFrame:
        """The probability of each level."""
        return self._grid.by_level(self._p)

    @property
    def levels(self) -> list:
        """The labels, lowest first."""
        return list(self._grid.labels)

    @property
    def level_fit(self) -> np.ndarray | pd.DataFrame | None:
        """How well each level fits by itself; None unless the levels were scored in isolation."""
        return None if self._fits is None else self._grid.by_level(self._fits)

    @property
    def fit_mass(self) -> Any:
        """The sum of `level_fit`: near 0 if no level fits, and above 1 if several do."""
        return None if self._fits is None else self._grid.by_row(self._fits.sum(axis=1))

    @property
    def expected_index(self) -> Any:
        """The mean position, counting the levels from 0."""
        return self.expected_value(np.arange(self._p.shape[1]))

    @property
    def mode(self) -> Any:
        """The label of the most probable level. Ties go to the lower."""
        return self._grid.as_labels(statistics.mode(self._p))

    @property
    def median(self) -> Any:
        """The label of the median, the prediction with the least expected rank error."""
        return self.quantile(0.5)

    @property
    def p_max(self) -> Any:
        """The probability of the mode."""
        return self._grid.by_row(self._p.max(axis=1))

    @property
    def confidence(self) -> Any:
        """How near the mode the probability lies, from 0 to 1. It depends on the order."""
        return self._grid.by_row(statistics.confidence(self._p))

    @property
    def certainty(self) -> Any:
        """One less the entropy over its maximum, from 0 to 1. It ignores the order."""
        return self._grid.by_row(statistics.certainty(self._p))

    @property
    def dip(self) -> Any:
        """The depth of the deepest valley between two peaks, or 0 if there is one peak."""
        return self._grid.by_row(statistics.dip(self._p))

    @property
    def is_multimodal(self) -> Any:
        """Whether some level is less probable than both a lower and a higher one."""
        dip = statistics.dip(self._p)
        return self._grid.as_flags(dip > statistics.ROUNDING, np.isnan(dip))

    def expected_value(self, codes: Any) -> Any:
        """Return the mean when each level is worth its code.

        Parameters
        ----------
        codes : array_like, mapping or Series
            A number for each level: in the levels' order, or keyed by label.

        Returns
        -------
        float, ndarray or Series
            The mean of each row.
        """
        labels = self._grid.labels
        if isinstance(codes, pd.Series) and is_unnamed(codes.index):
            codes = codes.to_numpy()
        if isinstance(codes, Mapping | pd.Series):
            keys, values = zip(*codes.items(), strict=True) if len(codes) else ((), ())
            order = positions_by_name(labels, keys)
            codes = [] if order is None else [values[position] for position in order]
        numbers = read_numbers("codes", codes)
        if len(numbers) != len(labels) or not np.isfinite(numbers).all():
            raise ValueError(f"codes must give a finite number for each of {listing(labels)}.")
        return self._grid.by_row(self._p @ numbers)

    def quantile(self, q: float) -> Any:
        """Return the label of the lowest possible level with P(y <= level) >= `q`.

        Parameters
        ----------
        q : float
            From 0 to 1.

        Returns
        -------
        label, ndarray or Series
            A label for each row.
        """
        return self._grid.as_labels(statistics.quantile(self._p, _share("q", q, zero=True)))

    def prob_at_least(self, level: Any) -> Any:
        """Return the probability of a level or any higher one.

        Parameters
        ----------
        level : label
            One of `levels`, not a position.

        Returns
        -------
        float, ndarray or Series
            A probability for each row.
        """
        tail = self._p[:, self._grid.position(level) :].sum(axis=1)
        return self._grid.by_row(np.minimum(tail, 1))

    def prediction_set(self, coverage: float = 0.9) -> Any:
        """Return the fewest adjacent levels that hold at least `coverage` of the probability.

        Parameters
        ----------
        coverage : float, default 0.9
            Above 0, and at most 1.

        Returns
        -------
        tuple, or an array or Series of tuples
            Labels, lowest first, or None for a missing row. Of equally short sets the most
            probable is chosen, and then the lowest.
        """
        starts, lengths = statistics.shortest_run(self._p, _share("coverage", coverage, zero=False))
        return self._grid.as_runs(starts, lengths)

    def dominates(self, other: "OrdinalDistribution", strict: bool = True) -> Any:
        """Tell whether this is higher than `other` under every increasing coding of the levels.

        That is first-order stochastic dominance: no level is less likely to be reached. Of
        two distributions, often neither dominates.

        Parameters
        ----------
        other : OrdinalDistribution
            Over the same levels. One row is compared with every row of the other; two
            DataFrames are aligned by index.
        strict : bool, default True
            Also require some level to be more likely to be reached, so that a distribution
            does not dominate its equal.

        Returns
        -------
        bool, ndarray or Series
            A truth value for each row, which is missing if either row is.
        """
        if not isinstance(other, OrdinalDistribution):
            raise TypeError(f"other must be an OrdinalDistribution, not {type(other).__name__}.")
        n_levels = len(self.levels)
        if positions_by_name(other.levels, self.levels) != list(range(n_levels)):
            raise ValueError(
                f"The distributions have different levels: {listing(self.levels)} and "
                f"{listing(other.levels)}."
            )
        theirs = other.probabilities
        if len(self) != 1 and len(other) != 1:
            theirs = Table(self.probabilities, "this distribution").align("other", theirs)
        lead = statistics.at_most(np.atleast_2d(theirs)) - statistics.at_most(self._p)
        higher = lead.min(axis=1) >= -statistics.ROUNDING
        if flag("strict", strict):
            higher &= lead.max(axis=1) > statistics.ROUNDING
        form = self._grid
        if form.is_single or len(self) != len(lead):
            form = replace(form, index=getattr(theirs, "index", None), is_single=theirs.ndim == 1)
        return form.as_flags(higher, np.isnan(lead[:, 0]))

    def average(self) -> Self:
        """Return the mean of the rows that are not missing: the expected share of each level.

        Returns
        -------
        OrdinalDistribution
            One flat row.
        """
        present = self._p[~np.isnan(self._p[:, 0])]
        mean = present.mean(axis=0) if len(present) else np.full(self._p.shape[1], np.nan)
        return self._of(Grid(mean[None], self._grid.labels, is_single=True))

    def to_frame(self) -> pd.DataFrame:
        """Return a table with a row per distribution: the probabilities, then the figures.

        Returns
        -------
        DataFrame
            If a level has the name of a figure, the probabilities' columns are "P(level)".
        """
        index = pd.RangeIndex(len(self)) if self._grid.index is None else self._grid.index
        rows = self._of(Grid(self._p, self._grid.labels, index), self._fits)
        names = ["expected_index", "mode", "median", "p_max", "confidence", "certainty"]
        names += ["is_multimodal"] if self._fits is None else ["is_multimodal", "fit_mass"]
        labels = self.levels
        if set(labels) & set(names):
            labels = [f"P({label_text(label)})" for label in labels]
        frame = pd.DataFrame(self._p, index, level_index(labels), copy=True)
        return frame.assign(**{name: getattr(rows, name).array for name in names})

    def to_answer(self) -> Any:
        """Return the JSON answer format, ready for ``json.dumps``.

        Returns
        -------
        dict or list of dict
            A list for many rows. A missing row is None. The legend's labels are text.
        """
        answers = answer_format.write(self._grid, self._fits)
        return answers[0] if self._grid.is_single else answers

    def plot(self, ax: Any = None) -> Any:
        """Draw one row as a bar per level, or up to 100 rows as stacked bars.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that holds the bars.
        """
        return drawing.draw(self._grid, ax)

    def __len__(self) -> int:
        return len(self._p)

    def __getitem__(self, rows: Any) -> Self:
        """Select by position: one row, a slice, a list of positions or a boolean mask."""
        grid = self._grid
        is_single = isinstance(rows, int | np.integer)
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b":
            rows = Table(self.probabilities, "the distribution").align("The mask", rows)
            rows = rows.to_numpy(bool, na_value=False)
        if isinstance(rows, str | tuple):
            raise TypeError("Rows are selected by position. For a level, use .probabilities.")
        rows = [rows] if is_single else rows
        index = None if is_single or grid.index is None else grid.index[rows]
        chosen = Grid(np.asfortranarray(self._p[rows]), grid.labels, index, is_single)
        return self._of(chosen, None if self._fits is None else self._fits[rows])

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.probabilities, dtype)

    def __repr__(self) -> str:
        if self._grid.is_single:
            pairs = [f"{x!r}: {p:.4g}" for x, p in zip(self.levels, self._p[0], strict=True)]
            return f"OrdinalDistribution({listing(pairs, 12, str)})"
        title = f"OrdinalDistribution: {len(self):,} row(s), {len(self.levels):,} levels"
        table = self[:_ROWS_SHOWN].to_frame().drop(columns=["p_max", "certainty", "is_multimodal"])
        lines = [title, table.to_string(float_format="{:.3f}".format, max_cols=16)]
        if len(self) > _ROWS_SHOWN:
            lines.append(f"... {len(self) - _ROWS_SHOWN:,} more")
        return "\n".join(lines) if len(self) else title


def _read_logits(logits: Any, levels: Any, isolated: bool) -> Grid:
    # Levels that are scored together fail together, so a lone NaN is one outside the top k.
    grid = Grid.read("logits", logits, levels, absent=-np.inf, nan_is_absent=not isolated)
    remedy = "No level is possible, so there is no distribution. Use NaN to mark a row as missing."
    grid.refuse((grid.values == -np.inf).all(axis=1), "Every logit is -inf", remedy)
    return grid


def _normalised(grid: Grid) -> Grid:
    """Check that rows are probabilities, and remove their rounding error."""
    grid.refuse_negative("probabilities")
    totals = grid.totals()
    # Each of K figures given to four decimals can be out by 0.00005.
    allowance = max(5e-5 * len(grid.labels), 1e-3) + statistics.ROUNDING
    remedy = "To rescale weights or counts, use OrdinalDistribution.from_level_fits."
    grid.refuse(np.abs(totals[:, 0] - 1) > allowance, "probabilities do not sum to 1", remedy)
    return grid.holding(grid.values / np.where(np.abs(totals - 1) < 1e-15, 1, totals))


def _share(argument: str, value: Any, *, zero: bool) -> float:
    if non_negative(argument, value, zero=zero) > 1:
        raise ValueError(f"{argument} is a share, which cannot be above 1, but is {value!r}.")
    return float(value)
