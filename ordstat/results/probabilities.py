"""Predictions and margins, for any model that gives probabilities with their Jacobian."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from ordstat import prediction
from ordstat.distribution import OrdinalDistribution
from ordstat.margins import predictions
from ordstat.margins.curves import Curves
from ordstat.margins.results import MarginalEffects, Margins
from ordstat.margins.rows import read_rows
from ordstat.options import choose, flag, reject_unknown
from ordstat.results.thresholds import ThresholdResults

_CROSSING = "The fit's curves cross. These figures follow them as they are, without repair."


class ProbabilityResults(ThresholdResults):
    """A subclass gives `curves`."""

    @property
    @abstractmethod
    def curves(self) -> Curves:
        """The fitted probabilities, as functions of rows."""

    def _margins(self) -> Margins:
        curves, notes = self.curves, [_CROSSING] if self.crossing_rate else []
        notes += [f"Tests and intervals: {self.reference.description}."] if self.use_t else []
        covariance, notes = self.estimates.covariance_for(), [*curves.notes, *notes]
        return Margins(self.training_data, curves, covariance, self.reference, notes)

    def predict_distribution(
        self, exog: Any = None, *, offset: Any = None, exog_scale: Any = None
    ) -> OrdinalDistribution:
        """Return each row's distribution over the levels.

        Parameters
        ----------
        exog, offset, exog_scale : optional
            The rows, as in :meth:`predict`.

        Returns
        -------
        OrdinalDistribution
            With quantiles, prediction sets and measures of confidence.
        """
        curves = self.curves
        block, index = read_rows(self.training_data, exog, offset, exog_scale)
        sides, _ = predictions.check_rows(curves.estimability, block)
        table = predictions.probabilities(curves, block, sides)
        return prediction.distribution(table, self.levels, index)

    def get_prediction(
        self, exog: Any = None, which: str = "prob", *, offset: Any = None, exog_scale: Any = None
    ) -> predictions.Prediction:
        """Return each row's probabilities with standard errors and intervals.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            The rows, as in :meth:`predict`.
        which : {"prob", "cumprob"}
            Each level's probability, or ``P(y <= level)``.
        offset, exog_scale : array_like, optional
            As in :meth:`predict`.

        Returns
        -------
        Prediction
            Its intervals stay inside [0, 1].
        """
        curves, which = self.curves, choose("which", which, ("prob", "cumprob"))
        rows = read_rows(self.training_data, exog, offset, exog_scale)
        covariance = self.estimates.covariance_for()
        return predictions.get_prediction(
            curves, covariance, self.reference, self.levels, which, *rows
        )

    def average_prediction(self, at: Any = None, which: str = "prob") -> predictions.Prediction:
        """Return probabilities averaged over the training rows, as Stata's ``margins`` does.

        Parameters
        ----------
        at : dict, str or list of str, optional
            Values to give some variables, such as ``{"age": [30, 60], "sex": "female"}``. The
            result has a row for each combination. A categorical variable's name alone stands
            for all its categories.
        which : {"prob", "cumprob"}
            Each level's probability, or ``P(y <= level)``.

        Returns
        -------
        Prediction
            An average is NaN, with a warning, if the data have no rows like some that it takes.

        Notes
        -----
        The average is weighted. Its standard error comes from the delta method, and so takes
        the rows' predictors as fixed.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from ordstat.formula.api import ordinal
        >>> anes = sm.datasets.anes96.load_pandas().data
        >>> result = ordinal("PID ~ selfLR + age", anes).fit()
        >>> result.average_prediction({"selfLR": [2, 6]}).predicted[6].round(2).tolist()
        [0.01, 0.41]
        """
        which = choose("which", which, ("prob", "cumprob"))
        if hasattr(at, "columns"):
            raise TypeError('at gives values of variables, as in {"age": [30, 60]}, and not rows.')
        return self._margins().average_prediction(at or {}, which)

    def get_margeff(
        self,
        at: Any = "overall",
        atexog: Mapping[str, Any] | None = None,
        dummy: bool = False,
        *,
        weights: Any = None,
        **unknown: Any,
    ) -> MarginalEffects:
        """Return each original variable's effect on the probability of each level.

        A numeric variable has one derivative, through every term that it enters. A
        categorical one has the change from its base to each other category, and so does a term
        that steps between two values, such as ``np.where(age > 65, 1, 0)``.

        Parameters
        ----------
        at : {"overall", "mean"}, dict or DataFrame
            Average over the training rows; evaluate at the variables' means, with categories at
            their shares; average with some variables fixed; or average over the given rows.
        atexog : dict, optional
            Variables to fix, whatever `at` is.
        dummy : bool, default False
            Give a numeric variable of zeros and ones its change from 0 to 1.
        weights : str or array_like, optional
            Those of the given rows. By default they are read from the model's weight columns.
        **unknown
            Refused, with the nearest known keyword.

        Returns
        -------
        MarginalEffects
            An effect is NaN, with a warning, if the data do not determine it, or if a term has
            steps or an infinite derivative.

        Notes
        -----
        The effect of x on level k is the weighted mean over the rows of ``dP(y = k) / dx``. Its
        standard error comes from the delta method, and so takes the rows' predictors as fixed.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from ordstat.formula.api import ordinal
        >>> anes = sm.datasets.anes96.load_pandas().data
        >>> effects = ordinal("PID ~ selfLR + age + I(age**2)", anes).fit().get_margeff()
        >>> effects.margeff.index.tolist()
        ['selfLR', 'age']
        """
        reject_unknown(unknown, self.get_margeff)
        return self._margins().effects(at, atexog, flag("dummy", dummy), weights)
