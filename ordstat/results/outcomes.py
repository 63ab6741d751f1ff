"""Outcomes under a fit: tabulated against those observed, and drawn at random."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.data.levels import Levels, order_labels
from ordstat.data.training import TrainingData
from ordstat.distribution import statistics
from ordstat.distribution.grid import level_index
from ordstat.exceptions import SizeError
from ordstat.limits import MAX_CELLS
from ordstat.margins.rows import read_weights
from ordstat.metrics import MAX_TABLE_LEVELS
from ordstat.options import whole_number
from ordstat.threads import serial_blas


class OutcomeResults(ABC):
    """The results of a model that predicts labels."""

    # Subclasses give these, as properties or methods.
    training_data: Any
    levels: Any
    predict: Any

    @abstractmethod
    def _draw(
        self, exog: Any, n: int, random: np.random.Generator, **rows: Any
    ) -> tuple[np.ndarray, pd.Index | None]:
        """Return `n` positions among the fitted levels for each row, or -1, and the rows' index."""

    def classification_table(
        self, endog: Any = None, exog: Any = None, *, weights: Any = None, **options: Any
    ) -> pd.DataFrame:
        """Add up the weights of new rows, or the training rows, by observed and predicted level.

        Parameters
        ----------
        endog : array_like or str, optional
            The new rows' levels, or their column in `exog`; by default the outcome's own column.
        exog : DataFrame or array_like, optional
            The new rows. Those with a missing level or prediction are left out.
        weights : str or array_like, optional
            Those of the new rows. By default they are read from the model's weight columns.
        **options
            As in :meth:`predict`, such as ``offset``.

        Returns
        -------
        DataFrame
            With a row for each observed level and a column for each predicted one.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from ordstat.formula.api import ordinal
        >>> anes = sm.datasets.anes96.load_pandas().data
        >>> result = ordinal("PID ~ selfLR + age", anes[:700]).fit()
        >>> int(result.classification_table(exog=anes[700:]).to_numpy().sum())
        244
        """
        labels, size = level_index(self.levels.labels), len(self.levels)
        if size > MAX_TABLE_LEVELS:
            raise SizeError(
                f"A classification table of {size:,} levels is past the limit of "
                f"{MAX_TABLE_LEVELS:,}."
            )
        observed, weights = _observed(self.training_data, self.levels, endog, exog, weights)
        predicted = labels.get_indexer(self.predict(exog, "label", **options))
        if not (known := (observed >= 0) & (predicted >= 0)).any():
            raise ValueError("Every row of endog and exog has a missing value.")
        cells = (observed * size + predicted)[known]
        table = np.bincount(cells, None if weights is None else weights[known], size**2)
        return pd.DataFrame(
            table.reshape(size, size), labels.rename("observed"), labels.rename("predicted")
        )

    pred_table = classification_table

    @serial_blas()
    def simulate(self, exog: Any = None, n: int = 1, random_state: Any = None, **rows: Any) -> Any:
        """Draw outcomes from the fitted model, for new rows or the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            The rows, as in :meth:`predict`. One that has no prediction gets missing draws.
        n : int, default 1
            The number of independent samples.
        random_state : int or Generator, optional
            For repeatable draws.
        **rows
            Whatever else :meth:`predict` takes of new rows: ``offset`` and ``exog_scale``, and for
            a mixed model ``groups`` and ``exog_re``.

        Returns
        -------
        Series, DataFrame or ndarray
            A label for each row, and if `n` is above 1 a column for each sample. Pandas in,
            pandas out.

        Notes
        -----
        The estimates are taken as the truth, and a row gets one draw whatever its weight. In each
        sample a mixed model draws new effects for every group, known or not, which that group's
        rows share. Other models draw the rows independently, even if their errors are clustered.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from ordstat.formula.api import ordinal
        >>> anes = sm.datasets.anes96.load_pandas().data
        >>> ordinal("PID ~ selfLR", anes).fit().simulate(n=20, random_state=0).shape
        (944, 20)
        """
        n, random = whole_number("n", n), np.random.default_rng(random_state)
        codes, index = self._draw(exog, n, random, **rows)
        if n == 1:
            labels = self.levels.decode(codes[:, 0], index)
            return labels if index is None else labels.rename(self.training_data.response_name)
        if index is None:
            return self.levels.decode(codes.ravel(), None).reshape(codes.shape)
        return pd.DataFrame({j: self.levels.decode(codes[:, j], index) for j in range(n)})


def _observed(
    data: TrainingData, levels: Levels, endog: Any, exog: Any, weights: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows' positions among all the levels, -1 if missing, and their weights."""
    if exog is None:
        if endog is not None or weights is not None:
            raise ValueError("endog and weights describe new rows, so pass exog too.")
        rows = data.require_rows("A classification table without exog")
        return levels.fitted[rows.response], rows.weights
    table = data.new_table(exog)
    if endog is None and data.response_name not in table:
        raise ValueError(f"exog has no column {data.response_name!r}, so pass endog too.")
    endog = table.align("endog", data.response_name if endog is None else endog)
    return order_labels("endog", endog, levels.labels)[0].codes, read_weights(data, table, weights)


@dataclass(frozen=True)
class Draws:
    """Draws from each row's distribution, by inverting its cumulative probabilities.

    Assigning probabilities to some rows, as `fill` does, draws their `codes`. The table of all
    rows and levels is then never held, and the draws do not depend on how the rows are split.
    """

    uniforms: np.ndarray
    codes: np.ndarray

    @classmethod
    def empty(cls, n_rows: int, n: int, random: np.random.Generator) -> "Draws":
        """Make room for `n` draws for each row."""
        if n_rows * n > MAX_CELLS:
            raise SizeError(
                f"{n:,} samples of {n_rows:,} rows are past the limit of {MAX_CELLS:,} "
                "draws. Call simulate several times, with one Generator as random_state."
            )
        return cls(random.random((n, n_rows)).T, np.empty((n_rows, n), np.int32, order="F"))

    def __setitem__(self, rows: slice, probabilities: np.ndarray) -> None:
        # With each row's position added, all their cumulative probabilities are in one order.
        n_rows, n_levels = probabilities.shape
        position, is_missing = np.arange(n_rows)[:, None], np.isnan(probabilities[:, :1])
        edges = np.where(is_missing, 1, statistics.at_most(probabilities))[:, :-1] + position
        passed = np.searchsorted(edges.ravel(), self.uniforms[rows] + position, side="right")
        codes = np.minimum(passed - position * (n_levels - 1), n_levels - 1)
        self.codes[rows] = np.where(is_missing, -1, codes)

    def sample(self, number: int) -> "Draws":
        """Return a view of one sample."""
        return Draws(self.uniforms[:, number : number + 1], self.codes[:, number : number + 1])
