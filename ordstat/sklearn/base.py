"""What the ordinal classifiers share: scikit-learn's conventions around a fitted model."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ordstat.data.columns import label_key, read_labels
from ordstat.distribution import OrdinalDistribution
from ordstat.distribution.names import read_levels
from ordstat.exceptions import MissingDataError
from ordstat.options import choose, listing


class BaseOrdinalClassifier(ClassifierMixin, BaseEstimator):
    """A subclass has the parameters below, and writes ``_fit_model``."""

    class_order: Any
    prediction: str

    def _fit_model(self, y: np.ndarray, X: Any, **data: Any) -> Any:
        """Return the results of the model, whose constructor also takes `data`."""
        raise NotImplementedError

    def _has_probabilities(self) -> bool:
        return True

    def _which(self) -> str:
        """Return the model's own name for the point prediction."""
        return choose("prediction", self.prediction, ("median", "mode"))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Rows are matched by position, as everywhere in scikit-learn.

        Parameters
        ----------
        X : array_like or DataFrame of shape (n_samples, n_features)
            A DataFrame may have text and categorical columns.
        y : array_like of shape (n_samples,)
        sample_weight : array_like of shape (n_samples,), optional
            Frequency weights: a weight of 2 is the same as two equal rows.

        Returns
        -------
        self
        """
        self._which()
        X = self._validate(X, reset=True)
        order = self.class_order
        if order is None and isinstance(getattr(y, "dtypes", None), pd.Series):
            y = y.squeeze(axis=1)
        if order is None and hasattr(y, "dtype") and not isinstance(y, np.ndarray):
            column = read_labels("y", y)
            order = column.labels if column.ordered else None
        y = column_or_1d(y, warn=True)
        if order is not None:
            _refuse_encoded(y, read_levels(order))
        elif not (pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any())):
            check_classification_targets(y)  # The model itself reports missing and infinite y.
        weights = None if sample_weight is None else np.asarray(sample_weight)
        self.results_ = self._fit_model(y, X, class_order=order, freq_weights=weights)
        # Predictions must equal y, even where class_order spells a level in another way.
        spellings = {label_key(label): label for label in pd.unique(y)}
        labels = [spellings.get(label_key(label), label) for label in self.results_.levels.labels]
        self.levels_ = np.array(labels, dtype=object if y.dtype == object else None)
        self.classes_ = np.sort(self.levels_)
        return self

    def _validate(self, X: Any, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        # A frame goes to the model as it is, which keeps its names and its categories.
        return validate_data(self, X, reset=reset, skip_check_array=hasattr(X, "columns"))

    def _predict(self, X: Any, which: str) -> np.ndarray:
        X = self._validate(X)
        predicted = np.asarray(self.results_.predict(X, which=which))
        if pd.isna(predicted).any():
            raise MissingDataError("X has missing values (NaN). Impute them, or drop those rows.")
        return predicted

    def predict(self, X: Any) -> np.ndarray:
        """Predict a label for each row.

        Parameters
        ----------
        X : array_like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        which = self._which()
        if which == "mode":
            positions = self._predict(X, "prob").argmax(axis=1)
        else:
            labels = self._predict(X, which)
            positions = pd.Index(self.results_.levels.labels).get_indexer(labels)
        return self.levels_[positions]

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict probabilities, with columns in the order of ``classes_``, which is sorted.

        Parameters
        ----------
        X : array_like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._predict(X, "prob")[:, np.argsort(self.levels_)]

    @available_if(lambda self: self._has_probabilities())
    def predict_distribution(self, X: Any) -> OrdinalDistribution:
        """Predict the distribution over the levels, lowest first.

        Parameters
        ----------
        X : array_like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        OrdinalDistribution
        """
        X = self._validate(X)
        return self.results_.predict_distribution(X)


def _refuse_encoded(y: np.ndarray, order: list) -> None:
    """Explain the integers that some of scikit-learn's tools pass in place of word labels."""
    if y.dtype.kind in "iu" and all(isinstance(label_key(label), str) for label in order):
        alphabetical = sorted(order)
        raise ValueError(
            f"y holds integers, but class_order holds words: {listing(order)}. cross_val_predict "
            "with probabilities, and the voting, stacking and bagging ensembles, number the labels "
            "alphabetically. Inside those, pass "
            f"class_order={[alphabetical.index(label) for label in order]}."
        )
