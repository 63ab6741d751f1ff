"""What the classifiers of the linear model share."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import Tags

from ordstat.families import FAMILIES, Likelihood
from ordstat.linear.model import GeneralizedOrdinalModel
from ordstat.linear.results import GeneralizedOrdinalResults
from ordstat.options import choose
from ordstat.sklearn.base import BaseOrdinalClassifier


class BaseLinearClassifier(BaseOrdinalClassifier):
    """A subclass has the parameters below, and decides the penalty's strength."""

    link: str
    loss: str
    margin: str
    free_features: Any
    allow_crossing: bool
    threshold_structure: str
    # Classifiers that were pickled before these existed lack them.
    constraints: Any = None
    l1_ratio: float = 0.0
    penalty_weights: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn measures accuracy on three blobs in a triangle, which have no order.
        tags.classifier_tags.poor_score = True
        return tags

    def _has_probabilities(self) -> bool:
        return issubclass(FAMILIES[choose("loss", self.loss, FAMILIES)], Likelihood)

    def _which(self) -> str:
        which = super()._which()
        return which if self._has_probabilities() else "label"

    def _support(self, X: Any) -> np.ndarray:
        if self._has_probabilities():
            return super()._support(X)
        predictor = self._predict(X, "linpred")
        cuts = self.results_.estimates.params[self.results_.definition.layout.blocks.cuts]
        margins = predictor.reshape(len(predictor), -1) - cuts
        # In falling order, the running sum peaks at the number of cuts passed, which is the label.
        falling = np.sort(margins, axis=1)[:, ::-1]
        totals = np.pad(falling.cumsum(axis=1), ((0, 0), (1, 0)))
        return self.results_.levels.widen(special.softmax(totals, axis=1))

    def _make_model(self, y: np.ndarray, X: Any, **data: Any) -> GeneralizedOrdinalModel:
        return GeneralizedOrdinalModel(
            y,
            X,
            link=self.link,
            loss=self.loss,
            margin=self.margin,
            free_features=self.free_features,
            constraints=self.constraints,
            l1_ratio=self.l1_ratio,
            penalty_weights=self.penalty_weights,
            allow_crossing=self.allow_crossing,
            threshold_structure=self.threshold_structure,
            **data,
        )

    def _keep_slopes(self, results: GeneralizedOrdinalResults) -> GeneralizedOrdinalResults:
        self.n_iter_, self.coef_ = results.mle_retvals["iterations"], _slopes(results)
        return results

    def _predictor(self) -> Any:
        # A classifier must answer for every row, so an omitted column has its slope in `coef_`.
        results = self.results_
        if not results.definition.estimability.aliases:
            return results
        definition = replace(results.definition, aliases={})
        return type(results)(results.model, replace(results.refits, definition=definition))


def _slopes(results: Any) -> np.ndarray:
    """Return a row for each cut and a column for each of the design's, zero for an omitted one."""
    definition, names = results.definition, results.definition.names.columns
    slopes = np.zeros((definition.layout.n_cuts, len(names)))
    slopes[:, definition.layout.columns] = definition.layout.effective(results.estimates.params)
    if infinite := {each.name: each.slope for each in definition.end_categories}:
        where = [j for j, name in enumerate(names) if name in infinite]
        slopes[:, where] = [infinite[names[j]] for j in where]
    return slopes
