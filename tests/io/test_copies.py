"""Copies and pickles behave as Python's do, and pickles name nothing private."""

import copy
import datetime
import decimal
import io
import pickle
import threading
import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from ordstat import (
    GeneralizedOrdinalModel,
    GeneralizedOrdinalResults,
    NeuralOrdinalModel,
    WarpedKriging,
)
from ordstat.exceptions import NotAvailableError, StorageError
from ordstat.formula.api import ordinal
from ordstat.io import storable

CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}


def through_pickle(thing):
    return pickle.loads(pickle.dumps(thing))


clones = pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, through_pickle])


class Model(GeneralizedOrdinalModel):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.study = "pilot"


class Results(GeneralizedOrdinalResults):
    pass


class Locked(GeneralizedOrdinalModel):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


class Badge:
    """A hashable object that only pickle can store."""

    def __init__(self, number):
        self.number = number

    def __eq__(self, other):
        return isinstance(other, Badge) and self.number == other.number

    def __hash__(self):
        return hash(self.number)


@clones
def test_subclasses_and_their_attributes_are_kept(data, clone):
    result = Model.from_formula("y ~ x", data).fit()
    result.__class__ = Results
    result.model.best = result
    other = clone(result)
    assert (type(other), type(other.model), other.model.study) == (Results, Model, "pilot")
    assert other.model.best is (result if clone is copy.copy else other)
    other.remove_data()
    assert (type(other.model), other.model.study) == (Model, "pilot")


@clones
def test_a_subclass_can_choose_its_state(data, clone):
    model = Locked.from_formula("y ~ x", data)
    model.lock = threading.Lock()
    other = clone(model)
    assert other.lock is not model.lock
    assert_allclose(other.fit().params, model.fit().params)


@pytest.mark.parametrize("clone", [copy.deepcopy, through_pickle])
def test_results_that_shared_a_model_still_do(data, clone):
    model = ordinal("y ~ x", data)
    other, plain, robust = clone((model, model.fit(), model.fit(cov_type="HC0")))
    assert other is plain.model is robust.model is not model


@clones
@pytest.mark.parametrize(
    "container", [pd.DataFrame, lambda data: pl.DataFrame(data.to_dict("list"))]
)
def test_a_cluster_column_can_still_be_named(data, clone, container):
    result = ordinal("y ~ x", container(data)).fit()
    assert_allclose(clone(result).model.fit(**CLUSTER).bse, result.model.fit(**CLUSTER).bse)


@clones
@pytest.mark.parametrize(
    "make",
    [
        lambda n: [uuid.UUID(int=j) for j in range(n)],
        lambda n: pd.Index([(j, "a") for j in range(n)], tupleize_cols=False),
        lambda n: pd.Index(map(Badge, range(n))),
        lambda n: pd.date_range("2020", periods=n, tz="Europe/Paris"),
        lambda n: pd.Index(range(n), dtype="Int32"),
    ],
)
def test_any_index_is_kept(data, clone, make):
    result = ordinal("y ~ x", data.set_axis(make(len(data)))).fit()
    assert_frame_equal(clone(result).predict(), result.predict())


@clones
@pytest.mark.parametrize(
    "labels",
    [
        [decimal.Decimal(j) / 10 for j in range(4)],
        [datetime.timedelta(j) for j in range(4)],
        [(j, "a") for j in range(4)],
    ],
)
def test_any_labels_are_kept(data, clone, labels):
    result = ordinal("y ~ x", data.assign(y=[labels[j] for j in data.y]), class_order=labels).fit()
    assert clone(result).levels.labels == result.levels.labels


@clones
def test_a_formula_may_use_a_module(data, clone):
    result = ordinal("y ~ np.exp(z) + pd.to_numeric(x)", data).fit()
    assert_allclose(clone(result).predict(data), result.predict())


def test_a_deep_copy_shares_no_array(data):
    result = ordinal("y ~ x", data).fit()
    assert not np.shares_memory(copy.deepcopy(result).model.exog, result.model.exog)


def test_a_copy_of_a_dask_fit_reads_the_same_partitions_and_a_pickle_has_none(data):
    result = ordinal("y ~ np.exp(z)", dd.from_pandas(data, 2), offset="x").fit(**CLUSTER)
    for other in copy.copy(result), copy.deepcopy(result):
        assert_allclose(other.model.fit(**CLUSTER).bse, result.bse)
    other = through_pickle(result)
    assert other.summary().as_text() == result.summary().as_text()
    with pytest.raises(NotAvailableError, match="Dask"):
        other.model.fit()


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: ordinal("y ~ bs(x, df=3) + mo(w) + z", data, free_features="z").fit(**CLUSTER),
        lambda data: ordinal("y ~ x + region", data).autofit(),
        lambda data: ordinal("y ~ x", data).fit(cov_type="jackknife", cov_kwds={"groups": "firm"}),
        lambda data: NeuralOrdinalModel.from_formula("y ~ center(x)", data).fit(random_state=0),
        lambda data: WarpedKriging.from_formula("x ~ z + region", data[:30]).fit(n_starts=1),
    ],
)
def test_a_pickle_names_only_the_permanent_functions(data, fit):
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    result, named = fit(data), set()
    result.summary(), result.predict(), getattr(result, "cov_params", list)()  # fills any caches
    Recorder(io.BytesIO(pickle.dumps(result))).load()
    assert {each for each in named if each[0].startswith(("ordstat", "patsy"))} == {
        ("ordstat.io.storable", "unpickle_model"),
        ("ordstat.io.storable", "unpickle_results"),
    }


def test_a_pickle_from_a_newer_release_is_explained(data, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(storable, "FORMAT_VERSION", storable.FORMAT_VERSION + 1)
        pickled = pickle.dumps(ordinal("y ~ x", data))
    with pytest.raises(StorageError, match="newer"):
        pickle.loads(pickled)
