"""The results of any model with cut points, and slopes that may differ between them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ordstat.data.levels import Levels
from ordstat.data.training import TrainingData
from ordstat.estimation.specification import Names
from ordstat.exceptions import NotAvailableError
from ordstat.inference.equal_slopes import REFITTED, covariance_notes
from ordstat.inference.hypotheses import ChiSquareTest, EqualSlopesTest, tabulate, wald_test
from ordstat.inference.restrictions import selecting
from ordstat.results.estimates import Estimates
from ordstat.results.parameters import SLOPE_KINDS
from ordstat.results.parametric import ParametricResults


class ThresholdResults(ParametricResults):
    """Cut points and slopes by cut, read off the table of parameters."""

    training_data: TrainingData

    @property
    def levels(self) -> Levels:
        """The levels: ``labels``, lowest first, their ``ordering`` and their ``counts``."""
        assert self.training_data.levels is not None
        return self.training_data.levels

    @property
    @abstractmethod
    def _n_free_cuts(self) -> int:
        """The number of parameters that the cut points take."""

    @property
    def crossing_rate(self) -> float:
        """The weighted share of training rows whose cumulative curves cross."""
        return self.estimates.crossing_rate

    @property
    def thresholds(self) -> pd.Series:
        """The cut points, indexed like "low|medium"."""
        cuts = np.asarray(self.params)[self.parameter_table.of_kind("cut")]
        return pd.Series(cuts, self.levels.cut_names)

    def _slopes_by_column(self, *kinds: str) -> dict[str, list[int]]:
        """Map each column to the position of its slope, or of its slopes by cut."""
        table, positions = self.parameter_table, dict[str, list[int]]()
        for position in table.of_kind(*kinds):
            positions.setdefault(str(table.parameters[position].column), []).append(position)
        return positions

    @property
    def free_features(self) -> list[str]:
        """The freed columns' names, in column order."""
        return list(self._slopes_by_column("freed"))

    def _by_cut(self, values: np.ndarray) -> pd.DataFrame:
        positions, cuts = self._slopes_by_column(*SLOPE_KINDS), self.levels.cut_names
        order = {name: j for j, name in enumerate(self.training_data.design.names)}
        columns = sorted(positions, key=lambda name: order.get(name, len(order)))
        # A shared column's one position serves every cut.
        where = np.array([positions[column][0] for column in columns], int)
        is_freed = np.array([len(positions[column]) > 1 for column in columns], bool)
        return pd.DataFrame(values[where + np.outer(range(len(cuts)), is_freed)], cuts, columns)

    @property
    def effective_coefficients(self) -> pd.DataFrame:
        """Each column's slope at each cut: a row for each cut and a column for each feature."""
        return self._by_cut(np.asarray(self.params))

    @property
    def effective_bse(self) -> pd.DataFrame:
        """The standard errors of `effective_coefficients`."""
        return self._by_cut(np.asarray(self.bse))

    @property
    def free_feature_spread(self) -> pd.DataFrame:
        """The ``min``, ``max`` and ``spread`` of each freed column's slopes, widest first."""
        slopes = self.effective_coefficients[self.free_features]
        table = pd.DataFrame({"min": slopes.min(), "max": slopes.max()})
        table["spread"] = table["max"] - table["min"]
        return table.sort_values("spread", ascending=False, kind="stable")

    def free_feature_test(self) -> EqualSlopesTest:
        """Test that each freed column's slopes are equal, by Wald tests on the joint fit.

        Returns
        -------
        EqualSlopesTest
            The tests by column, by term and together.

        Notes
        -----
        The restrictions are ``g[k + 1] - g[k] = 0`` for a column's slopes g at consecutive
        cuts, and the test is that of :meth:`wald_test`.

        References
        ----------
        Peterson, B. and Harrell, F. E. (1990). Partial proportional odds models for ordinal
        response variables. *Applied Statistics* 39, 205-217.
        """
        return self._free_feature_test(self._tested())

    def _free_feature_test(self, estimates: Estimates) -> EqualSlopesTest:
        def test(rows: np.ndarray) -> ChiSquareTest:
            figures = self.parameter_table.combine(rows, estimates.params)
            return wald_test(figures, covariance, self.reference)

        covariance = estimates.covariance_for()
        notes = covariance_notes(self.cov_estimator, self.reference)
        return self._test_freed_slopes(test, notes + ([REFITTED] if self.crossing_rate else []))

    def _test_freed_slopes(
        self, test_rows: Callable[[np.ndarray], ChiSquareTest], notes: list[str]
    ) -> EqualSlopesTest:
        """Tabulate a test of restrictions, given the differences in each freed column's slopes."""
        table, freed = self.parameter_table, self._slopes_by_column("freed")
        if not freed or len(self.levels.cut_names) < 2:
            raise NotAvailableError(
                "free_feature_test needs freed columns and three levels. To test shared columns, "
                "use brant_test or parallel_test."
            )
        positions = list(freed.values())

        def test(columns: Sequence[int]) -> ChiSquareTest:
            rows = np.vstack(
                [np.diff(selecting(positions[j], table.size), axis=0) for j in columns]
            )
            return test_rows(rows)

        terms = [str(table.parameters[each[0]].term) for each in positions]
        names, columns = Names(list(freed), terms, [], []), range(len(freed))
        title, df_each = "Wald test of equal slopes", self._n_free_cuts - 1
        return tabulate(title, test, columns, columns, names, df_each, notes)
