"""What the estimators share: scikit-learn's conventions around a fitted model."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ordstat import metrics
from ordstat.data.columns import label_key, read_labels, read_numbers
from ordstat.data.levels import order_labels
from ordstat.data.plausibility import estimator_conventions
from ordstat.data.rounding import match_rounded
from ordstat.data.table import Table
from ordstat.distribution import OrdinalDistribution
from ordstat.exceptions import MissingDataError
from ordstat.options import choose, listing, non_negative
from ordstat.sklearn.target import Target


def validate_features(estimator: BaseEstimator, X: Any, *, reset: bool, **checks: Any) -> Any:
    """Check `X` as scikit-learn does, but let a frame keep its names and its categories."""
    if not reset:
        check_is_fitted(estimator)
    is_frame = hasattr(X, "columns")
    if get_tags(estimator).input_tags.sparse:
        checks["accept_sparse"] = "csr"
    X = validate_data(estimator, X, reset=reset, skip_check_array=is_frame, **checks)
    # Without feature names scikit-learn matches by position, where the model would try names.
    if not is_frame or reset or hasattr(estimator, "feature_names_in_"):
        return X
    return table.sparse_numbers() if (table := Table(X)).is_sparse else np.asarray(X)


def refuse_missing(predicted: np.ndarray) -> np.ndarray:
    """Return predictions, unless the model left some out for a missing feature."""
    if pd.isna(predicted).any():
        raise MissingDataError("X has missing values (NaN). Impute them, or drop those rows.")
    return predicted


class BaseOrdinalClassifier(ClassifierMixin, BaseEstimator):
    """A subclass has the parameters below, and writes ``_make_model`` and ``_fit_model``."""

    class_order: Any
    class_weight: Any = None
    prediction: str
    _is_clone = False

    def _make_model(self, y: np.ndarray, X: Any, **data: Any) -> Any:
        """Return the model, whose constructor also takes `data`."""
        raise NotImplementedError

    def _fit_model(self, model: Any) -> Any:
        """Return the model's results, and set any attributes that only this classifier has."""
        raise NotImplementedError

    def _predictor(self) -> Any:
        """Return the results that predict."""
        return self.results_

    def _has_probabilities(self) -> bool:
        return True

    def _which(self) -> str:
        """Return the model's own name for the point prediction."""
        return choose("prediction", self.prediction, ("median", "mode"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        # Every tool that renumbers the labels fits a clone, so an original can trust its y.
        clone: Self = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Rows are matched by position, as everywhere in scikit-learn.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame, of shape (n_samples, n_features)
            The features. A DataFrame may have text and categorical columns.
        y : array_like of shape (n_samples,)
            Numbers, or the labels that `class_order` lists.
        sample_weight : array_like of shape (n_samples,), optional
            Multiplies each row's loss: a weight of 2 is the same as two equal rows.

        Returns
        -------
        self
            The fitted classifier.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        """Do as :meth:`fit`, passing `options` on to ``_fit_model``."""
        self._which()
        X = validate_features(self, X, reset=True)
        target = Target.read(y, self.class_order, may_be_encoded=self._is_clone)
        weights = _row_weights(target, sample_weight, self.class_weight)
        with estimator_conventions():
            model = self._make_model(
                target.values, X, class_order=target.order, freq_weights=weights
            )
        target.refuse_scrambled(model.training_data)
        self.results_ = self._fit_model(model, **options)
        self.levels_ = target.spell(self.results_.levels.labels)
        self.classes_ = target.classes(self.levels_)
        return self

    def _predict(self, X: Any, which: str) -> np.ndarray:
        X = validate_features(self, X, reset=False)
        return refuse_missing(np.asarray(self._predictor().predict(X, which=which)))

    def _by_class(self, by_level: np.ndarray) -> np.ndarray:
        """Take the columns of a table in the order of ``classes_``."""
        positions = {label: position for position, label in enumerate(self.levels_.tolist())}
        return by_level[:, [positions[label] for label in self.classes_.tolist()]]

    def _support(self, X: Any) -> np.ndarray:
        """Return a share for each level, of which ``decision_function`` is the logarithm."""
        return self._predict(X, "prob")

    def predict(self, X: Any) -> np.ndarray:
        """Predict a label for each row.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame, of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            The mode or the median, as `prediction` says.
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
        X : array_like, sparse matrix or DataFrame, of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Each class's probability. :meth:`predict_distribution` has them lowest first.
        """
        return self._by_class(self._predict(X, "prob"))

    @available_if(lambda self: self._has_probabilities())
    def predict_distribution(self, X: Any) -> OrdinalDistribution:
        """Predict the distribution over the levels, lowest first.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame, of shape (n_samples, n_features)
            The features.

        Returns
        -------
        OrdinalDistribution
            With the index of `X`, if that is a DataFrame.
        """
        features = validate_features(self, X, reset=False)
        p = np.asarray(self._predictor().predict(features, which="prob"))
        index = Table(X).output_index if hasattr(X, "columns") else None
        return OrdinalDistribution.from_valid(p, self.results_.levels.labels, index)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each class, so that the most probable has the highest score.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame, of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            Log probabilities in the order of ``classes_``, or the log odds of ``classes_[1]``.

        Notes
        -----
        Scores are at least -708.4, the logarithm of the smallest normal float. Under a threshold
        loss, the scores of adjacent levels differ by the row's signed distance from their cut.
        """
        scores = np.log(np.maximum(self._by_class(self._support(X)), np.finfo(float).tiny))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, for fractional and partly labelled outcomes too.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame, of shape (n_samples, n_features)
            The features.
        y : array_like of shape (n_samples,)
            The true labels.
        sample_weight : array_like of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        float
            The share of rows whose label is predicted exactly.
        """
        predicted, true = self.predict(X), read_labels("y", y)
        # The order plays no part, but y may have a label that the training rows lacked.
        levels = list(self.results_.levels.labels)
        rounded = match_rounded(true.labels, [-1] * len(true.labels), levels)
        others = [label for label, level in zip(true.labels, rounded, strict=True) if level < 0]
        order = list({label_key(label): label for label in [*others, *levels]}.values())
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return metrics.accuracy_within(true, predicted, 0, class_order=order, sample_weight=weights)


def _row_weights(target: Target, sample_weight: Any, class_weight: Any) -> np.ndarray | None:
    """Multiply each row's own weight by that of its class."""
    weights = None if sample_weight is None else np.asarray(sample_weight)
    if class_weight is None:
        return weights
    column = order_labels("y", target.values, target.order)[0]
    if weights is not None:
        weights = read_numbers(
            "sample_weight", Table(column.codes, "y").align("sample_weight", weights)
        )
    if isinstance(class_weight, Mapping):
        by_level = _weights_by_name(class_weight, target, column.labels)
    else:
        choose("class_weight", class_weight, ("balanced",))
        totals = column.counts(weights)
        by_level = totals.sum() / np.where(totals > 0, np.count_nonzero(totals) * totals, 1)
    return column.recode(by_level, 1.0) * (1 if weights is None else weights)


def _weights_by_name(class_weight: Mapping, target: Target, levels: list) -> list[float]:
    """Look up each level's weight under the label that the user knows it by."""
    if target.names is None and target.known_codes is not None:
        raise ValueError(
            "class_weight names its classes, but y holds numbers that a scikit-learn tool may have "
            "put in their place, and too few to tell which is which. Use "
            'class_weight="balanced", or pass the weights as sample_weight.'
        )
    given = {label_key(k): non_negative("A class's weight", v) for k, v in class_weight.items()}
    keys = [label_key(label) for label in target.names or levels]
    unknown = [label for label in class_weight if label_key(label) not in keys]
    # Without a stated order, a fold may simply lack a class.
    if unknown and (target.names is not None or not set(keys) <= set(given)):
        raise ValueError(
            f"class_weight has {listing(unknown)}, which the classes "
            f"({listing(target.names or levels)}) do not. List every class in class_order."
        )
    return [given.get(key, 1.0) for key in keys]
