"""What the results of the plain and the mixed model share: all that their definition gives."""

from abc import abstractmethod
from typing import Any

from ordstat.data.training import TrainingData
from ordstat.exceptions import CrossingWarning, NotAvailableError, warn
from ordstat.inference.equal_slopes import REFITTED
from ordstat.io.storable import Storable
from ordstat.linear import summary
from ordstat.linear.curves import LinearCurves
from ordstat.linear.definition import Definition
from ordstat.margins.estimability import Aliases
from ordstat.report import Summary, Table
from ordstat.results.estimates import Estimates
from ordstat.results.outcomes import OutcomeResults
from ordstat.results.parameters import ParameterTable
from ordstat.results.probabilities import ProbabilityResults


class LinearResults(Storable, ProbabilityResults, OutcomeResults):
    """The results of a `LinearModel`. A subclass gives `definition`."""

    definition: Definition

    @abstractmethod
    def _uncrossed(self) -> Estimates:
        """Return this fit's estimates or, if its curves cross, those of the fit that does not."""

    @property
    def training_data(self) -> TrainingData:  # type: ignore[override]
        """The training rows, and what describes them."""
        return self.definition.training_data

    @property
    def parameter_table(self) -> ParameterTable:
        """What each parameter is."""
        return self.definition.parameter_table

    @property
    def curves(self) -> LinearCurves:
        """The fitted probabilities, as functions of rows."""
        return self.definition.curves(self.estimates.params, "A probability")

    @property
    def nobs(self) -> float:
        """The rows used, by frequency weight."""
        return self.training_data.nobs

    @property
    def fittedvalues(self) -> Any:
        """The default prediction for the training rows. A mixed model's is population-averaged."""
        return self.predict()

    @property
    def _n_free_cuts(self) -> int:
        return self.definition.spec.n_free_cuts

    def _aliases(self) -> Aliases | None:
        return self.definition.estimability.aliases.get("exog")

    def _tested(self) -> Estimates:
        self.definition.require_unselected("A test")
        if self.crossing_rate:
            warn(REFITTED, CrossingWarning)
        return self._uncrossed()

    def _require_odds_ratios(self) -> None:
        self.definition.require_likelihood("An odds ratio")
        if self.model.link != "logit":
            raise NotAvailableError(f"Odds ratios need the logit link, not {self.model.link}.")

    @property
    def _odds(self) -> str | None:
        return self.definition.spec.family.odds(self.training_data.response_name)

    # Reports

    @property
    def caveats(self) -> list[str]:
        """What a reader of the coefficients and their errors has to be told."""
        return super().caveats + summary.caveats(self, self.definition)

    def _notes(self) -> list[str]:
        """Return a summary's caveats, and its notes on tests if the fit has any."""
        notes, spec = self.caveats, self.definition.spec
        if spec.penalty.selects:
            return notes
        if self.crossing_rate:
            notes.append("AIC, BIC and the joint tests use the fit that does not cross.")
        if spec.monotone:
            notes.append(
                "The test of an ordered predictor allows for its order and either direction."
            )
        return notes

    def _summary(self, title: str | None, tables: list[Table], notes: list[str]) -> Summary:
        """Put the fit's facts before some tables, and what is known of freed slopes after them."""
        spec = self.definition.spec
        if spec.can_cross:
            tables = [*tables, Table.facts({"Crossing rate": summary.crossing_rows(self)})]
        if spec.layout.freed and spec.layout.n_cuts > 1 and not spec.penalty.selects:
            try:
                test = self._free_feature_test(self._uncrossed())
                tables = [*tables, summary.equal_slopes_table(test)]
                notes = [*notes, *test.reasons]
            except NotAvailableError as error:
                notes = [*notes, f"No test of equal slopes. {error}"]
        notes = list(dict.fromkeys(self._notes() + notes))
        return Summary(title or self._title, [Table.facts(self._facts()), *tables], notes)
