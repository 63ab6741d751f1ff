"""What every model has in common. A new kind of model adds one line to `KINDS`."""

import copy
import io
import pickle
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordstat
from ordstat import (
    FixedEffectsOrdinalModel,
    GeneralizedOrdinalModel,
    MixedOrdinalModel,
    NeuralOrdinalModel,
    WarpedKriging,
)
from ordstat.exceptions import MissingDataError, NotAvailableError
from ordstat.io.storable import SCHEMAS
from ordstat.pooling.model import PooledModel
from tests.simulated import WORDS, survey

pytestmark = pytest.mark.filterwarnings("ignore:A Gaussian process predicts")

DATA = survey(120).set_axis([f"row {j}" for j in range(120)])
DATA["word"] = pd.Categorical.from_codes(DATA.y, WORDS, ordered=True)
DATA["height"] = np.sin(DATA.x) + DATA.z
NEW = DATA[:20].assign(x=DATA.x[:20].mask(DATA.index[:20] == "row 3"))


@dataclass(frozen=True)
class Kind:
    cls: type
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)
    outcome: str = "word"
    has_probabilities: bool = True
    has_predictions: bool = True
    random_terms: str = ""

    @property
    def formula(self):
        return f"{self.outcome} ~ center(x) + region{self.random_terms}"

    def model(self, data=DATA, **options):
        return self.cls.from_formula(self.formula, data, **self.options, **options)

    def fit(self, model):
        return model.fit(**self.fit_options)

    def figures(self, result, rows=None):
        """Return predictions, or else figures that likewise need the training rows or don't."""
        if self.has_predictions:
            return result.predict(rows)
        return result.model.hessian(result.params) if rows is None else result.summary_frame()


KINDS = {
    "linear": Kind(GeneralizedOrdinalModel),
    "threshold": Kind(GeneralizedOrdinalModel, {"loss": "all_threshold"}, has_probabilities=False),
    "ratio": Kind(GeneralizedOrdinalModel, {"loss": "continuation_ratio"}),
    "mixed": Kind(MixedOrdinalModel, random_terms=" + (1 | firm)"),
    "fixed": Kind(FixedEffectsOrdinalModel, {"groups": "firm"}, has_predictions=False),
    "network": Kind(NeuralOrdinalModel, {"hidden": 4}, {"random_state": 0}),
    "cheng": Kind(NeuralOrdinalModel, {"hidden": 4, "head": "cheng"}, {"random_state": 0}),
    "kriging": Kind(WarpedKriging, {}, {"n_starts": 1}, "height", has_probabilities=False),
}


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(scope="module")
def result(kind):
    return kind.fit(kind.model())


def through_file(thing, **options):
    thing.save(file := io.BytesIO(), **options)
    return ordstat.load(io.BytesIO(file.getvalue()))


def through_pickle(thing):
    return pickle.loads(pickle.dumps(thing))


def without_data(result):
    other = copy.copy(result)
    other.remove_data()
    return other


def assert_same(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))


def test_every_saved_kind_of_model_is_here():
    # A pooled model is not fitted to data, and has its own tests of saving.
    here = {PooledModel, *(kind.cls for kind in KINDS.values())}
    assert here >= {s.model_class for s in SCHEMAS.values()}


@pytest.mark.parametrize("clone", [lambda result: result, through_file, without_data])
def test_results_have_their_model(kind, result, clone):
    other = clone(result)
    model = other.model
    assert type(model) is kind.cls
    assert other.training_data is model.training_data
    assert (model.formula, model.endog_names) == (kind.formula, kind.outcome)
    assert model.nobs == other.nobs == len(DATA)
    assert "center(x)" in model.exog_names
    assert other.converged is other.mle_retvals["converged"] is True
    if kind.outcome == "word":
        assert model.levels.labels == other.levels.labels == WORDS


def test_predictions_keep_the_rows_and_their_labels(kind, result):
    if not kind.has_predictions:
        assert not hasattr(result, "predict") and not hasattr(result, "fittedvalues")
        return
    predicted = pd.DataFrame(result.predict(NEW[NEW.columns[::-1]]))
    assert predicted.index.equals(NEW.index)
    assert predicted.index[predicted.isna().any(axis=1)].tolist() == ["row 3"]
    assert_same(result.predict(DATA), result.fittedvalues)
    assert_same(result.predict(), result.fittedvalues)


def test_which_has_one_meaning(kind, result):
    if not (kind.has_predictions and kind.has_probabilities):
        for which in ("prob", "cumprob", "exceedance", "mode", "median"):
            with pytest.raises(NotAvailableError if kind.outcome == "word" else TypeError):
                result.predict(which=which)
        return
    p = result.predict(which="prob")
    assert list(p.columns) == WORDS
    assert_allclose(p.sum(axis=1), 1)
    at_most = p.cumsum(axis=1)
    assert_same(result.predict(), p)
    assert_same(result.predict_distribution().probabilities, p)
    assert_same(result.predict(which="cumprob"), at_most)
    assert_same(result.predict(which="exceedance"), 1 - at_most + p)
    mode, median = p.idxmax(axis=1).tolist(), (at_most >= 0.5).idxmax(axis=1).tolist()
    assert mode != median
    for which, expected in {"label": mode, "mode": mode, "median": median}.items():
        assert result.predict(which=which).tolist() == expected
    with pytest.raises(ValueError, match="Did you mean 'median'"):
        result.predict(which="meadian")


@pytest.mark.parametrize("clone", [through_file, through_pickle, copy.copy, copy.deepcopy])
def test_models_and_results_are_saved_and_copied_whole(kind, result, clone):
    other = clone(result)
    assert type(other) is type(result)
    assert other.summary().as_text() == result.summary().as_text()
    assert_same(kind.figures(other), kind.figures(result))
    assert_same(kind.figures(other, NEW), kind.figures(result, NEW))
    assert_same(kind.figures(kind.fit(clone(result.model)), NEW), kind.figures(result, NEW))


@pytest.mark.parametrize("clone", [through_pickle, copy.copy, copy.deepcopy])
def test_copies_keep_added_attributes_and_the_frame(result, clone):
    noted = copy.copy(result)
    noted.model = copy.copy(result.model)
    noted.note, noted.model.note = "second try", ["pilot"]
    other = clone(noted)
    assert (other.note, other.model.note) == ("second try", ["pilot"])
    assert list(other.training_data.source["firm"]) == list(DATA.firm)


def test_removing_the_data_keeps_the_summary_and_touches_no_other_object(kind, result):
    stripped = copy.copy(result)
    for other in through_file(stripped, remove_data=True), stripped, through_pickle(stripped):
        assert other.training_data.rows is other.training_data.source is None
        assert other.summary().as_text() == result.summary().as_text()
        for call in partial(kind.figures, other), other.model.fit:
            with pytest.raises(NotAvailableError, match="remove_data"):
                call()
        if kind.cls is not WarpedKriging:
            assert_same(kind.figures(other, NEW), kind.figures(result, NEW))
    assert result.model.training_data.rows is not None


def test_a_failed_save_removes_nothing(kind, result, tmp_path):
    other = copy.copy(result)
    with pytest.raises(FileNotFoundError):
        other.save(tmp_path / "absent" / "model", remove_data=True)
    assert_same(kind.figures(other), kind.figures(result))


@pytest.mark.parametrize("clone", [lambda result: result, without_data])
def test_hasattr_never_raises(result, clone):
    other = clone(result)
    for thing in other, other.model:
        found = [name for name in dir(thing) if not name.startswith("_") and hasattr(thing, name)]
        assert {"save", "remove_data", "training_data"} <= set(found)


def test_mistakes_raise_the_same_errors(kind, result):
    with pytest.raises(TypeError, match="Did you mean 'missing'"):
        kind.model(misisng="drop")
    with pytest.raises(TypeError, match="Did you mean 'maxiter'"):
        result.model.fit(max_iter=5)
    with pytest.raises(MissingDataError, match="x"):
        kind.model(NEW, missing="raise")
    if not kind.has_predictions:
        return
    with pytest.raises(TypeError, match="colour"):
        result.predict(NEW, colour="red")
    with pytest.raises(ValueError, match="no column 'region'"):
        result.predict(NEW[["x"]])
    with pytest.raises(ValueError, match="'south'"):
        result.predict(NEW.assign(region="south"))
