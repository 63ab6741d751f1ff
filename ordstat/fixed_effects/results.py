"""The results of the fixed-effects model."""

import copy
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ordstat.covariance.base import CovarianceEstimator
from ordstat.exceptions import NotAvailableError
from ordstat.fixed_effects import summary
from ordstat.inference.hypotheses import describe_test
from ordstat.io.disclosure import refuse_disclosure
from ordstat.io.storable import Storable
from ordstat.report import Summary, Table, coefficient_table
from ordstat.results.estimates import Estimates
from ordstat.results.parameters import ParameterTable
from ordstat.results.parametric import ParametricResults

if TYPE_CHECKING:
    from ordstat.fixed_effects.model import FixedEffectsOrdinalModel

_NO_PROBABILITIES = (
    "conditioning removes each group's effect and cut points without estimating them, and every "
    "probability depends on them. Report odds_ratios(), or fit a random intercept with the groups' "
    "means as further columns (Mundlak's model)"
)
_NO_LIKELIHOOD = (
    "its objective is conditional, and uses each row once for each cut, so it cannot be compared "
    "as a likelihood. Use wald_test or wald_test_terms"
)
_NO_CUTS = "it has one slope for all cuts, and none of the cut points that the test needs"


def _absent(what: str, why: str) -> Any:
    """Make an attribute that says why this model lacks what the others have."""

    def refuse(self: Any) -> NoReturn:
        raise NotAvailableError(f"A fixed-effects fit has no {what}: {why}.")

    return property(refuse, doc=f"Not available: a fixed-effects fit has no {what}.")


class FixedEffectsOrdinalResults(Storable, ParametricResults):
    """A fitted :class:`FixedEffectsOrdinalModel`, as its ``fit`` returns it.

    It has slopes, odds ratios, Wald tests and tables. Asking for probabilities, cut points,
    margins or information criteria raises :class:`~ordstat.exceptions.NotAvailableError`.

    Parameters
    ----------
    model : FixedEffectsOrdinalModel
        The model that was fitted.
    estimates : Estimates
        The slopes and their covariance.
    cov_estimator : CovarianceEstimator
        What gave that covariance.
    llnull : float
        The log-likelihood with all slopes at zero, apart from any that are fixed.
    use_t : bool, optional
        As in the model's ``fit``.
    """

    _title = "Fixed-Effects Ordered Logit Results"

    def __init__(
        self,
        model: "FixedEffectsOrdinalModel",
        estimates: Estimates,
        cov_estimator: CovarianceEstimator,
        llnull: float,
        use_t: bool | None = None,
    ) -> None:
        super().__init__(model, estimates, cov_estimator, use_t)
        self.llnull = llnull

    @property
    def parameter_table(self) -> ParameterTable:
        """What each parameter is."""
        return self.model.parameter_table

    training_data = property(
        lambda self: self.model.training_data, doc="The training rows, and what describes them."
    )
    levels = property(lambda self: self.model.levels, doc="The outcome's levels.")
    nobs = property(lambda self: self.model.nobs, doc="The rows of all groups, informative or not.")
    n_groups = property(lambda self: self.model.structure.n_groups, doc="The number of groups.")
    n_informative_groups = property(
        lambda self: self.model.structure.n_informative_groups,
        doc="The number of groups in which the outcome changes.",
    )
    uninformative_groups = property(
        lambda self: self.model.uninformative_groups, doc="The labels of the other groups."
    )
    omitted = property(
        lambda self: self.model.omitted, doc="The columns that have no slope, each with the reason."
    )

    @property
    def df_model(self) -> int:
        """The number of slopes, less any constraints."""
        return self.parameter_table.size - len(self.model.constraints)

    @property
    def df_resid(self) -> int:
        """The rows of the informative groups, less those groups and the slopes."""
        return self.model.structure.n_informative_rows - self.n_informative_groups - self.df_model

    @property
    def llf(self) -> float:
        """The conditional log-likelihood, summed over the cuts."""
        return -self.estimates.loss

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R2 of the conditional likelihood."""
        return 1 - self.llf / self.llnull

    predict = fittedvalues = _absent("predictions", _NO_PROBABILITIES)
    predict_distribution = get_prediction = average_prediction = predict
    classification_table = pred_table = simulate = predict
    residuals = _absent("residuals", _NO_PROBABILITIES)
    get_margeff = win_probability = _absent("effects on probabilities", _NO_PROBABILITIES)
    lipsitz_test = hosmer_lemeshow_test = _absent("test of fit", _NO_PROBABILITIES)
    thresholds = _absent("cut points", _NO_PROBABILITIES)
    aic = bic = _absent("information criteria", _NO_LIKELIHOOD)
    llr = llr_pvalue = compare_lr_test = _absent("likelihood-ratio test", _NO_LIKELIHOOD)
    brant_test = parallel_test = _absent("test of equal slopes", _NO_CUTS)

    @property
    def caveats(self) -> list[str]:
        """What a reader of the coefficients and their errors has to be told."""
        notes = super().caveats
        if unchanging := self.n_groups - self.n_informative_groups:
            notes.append(
                f"The outcome never changes in {unchanging:,} of {self.n_groups:,} groups, which "
                "say nothing about the slopes."
            )
        return [*notes, rare] if (rare := summary.describe_rare_columns(self)) else notes

    def _fit_table_statistics(self) -> dict[str, Any]:
        (name,) = self.training_data.groupings
        return {"groups": f"{self.n_groups:,} ({name})", "conditional_ll": self.llf}

    def _facts(self) -> dict[str, str]:
        try:
            rows = np.eye(self.parameter_table.size)[~self.estimates.is_fixed]
            test = self._joint_test(self.estimates, self.reference, rows)
            return summary.facts(self) | {"Wald test": describe_test(test, self.reference)}
        except NotAvailableError as error:
            return summary.facts(self) | {"Model test": str(error)}

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return a report of the fit.

        Parameters
        ----------
        alpha : float, default 0.05
            Each interval covers ``1 - alpha``.
        title : str, optional
            In place of the usual one.

        Returns
        -------
        Summary
            It renders as text, HTML, LaTeX, CSV, Markdown and Word.
        """
        frame, letter = self._coefficients(alpha), self.reference.letter
        slopes = coefficient_table("Slopes", frame, alpha, letter=letter)
        return Summary(title or self._title, [Table.facts(self._facts()), slopes], self._notes())

    def remove_data(self) -> None:
        """Drop every training row, and the groups' labels. Tests and ``summary()`` still work."""
        model = copy.copy(self.model)
        model.remove_data()
        n_clusters = self.cov_estimator.linearized().n_clusters
        refuse_disclosure(model.training_data, n_clusters=n_clusters)
        self.model, self.cov_estimator = model, self.cov_estimator.without_rows()
