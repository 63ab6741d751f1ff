"""After ``remove_data`` nothing about an individual remains, or the call refuses and says why."""

import copy
import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import ordstat
from ordstat import NeuralOrdinalModel, WarpedKriging
from ordstat.exceptions import StorageError
from ordstat.formula.api import ordinal
from ordstat.sklearn import OrdinalClassifier
from tests.simulated import survey

pytestmark = [
    pytest.mark.filterwarnings("ignore:A Gaussian process predicts"),
    pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning"),
]

N = 200
PEOPLE = [f"person {j}" for j in range(N)]
SALARIES = dict(zip(PEOPLE, np.random.default_rng(1).normal(4e4, 8e3, N), strict=True))
POINTS = {"east": 1.0, "north": 2.5, "west": 3.0}


class Ranks:
    def memorize_chunk(self, x):
        self.seen = np.sort(x)

    def memorize_finish(self):
        pass

    def transform(self, x):
        return np.searchsorted(self.seen, x) / len(self.seen)


ranks = patsy.stateful_transform(Ranks)


@pytest.fixture
def data():
    frame = survey(N).set_axis(PEOPLE)
    frame["person"] = PEOPLE
    frame["salary"] = frame.person.map(SALARIES)
    frame["weight"] = np.random.default_rng(2).uniform(0.5, 2, N)
    frame["household"] = [f"household {j // 2}" for j in range(N)]
    frame["rare"] = np.where(np.arange(N) == 7, 1.5, frame.y)
    return frame


def linear(formula, data, cov_type=None, cov_kwds=None, **options):
    return ordinal(formula, data, **options).fit(cov_type=cov_type, cov_kwds=cov_kwds)


def network(formula, data, **options):
    model = NeuralOrdinalModel.from_formula(formula, data, hidden=2, **options)
    return model.fit(random_state=0, tol=0.1)


def kriging(formula, data, **options):
    return WarpedKriging.from_formula(formula, data[:60], **options).fit(n_starts=1)


def file_of(thing, **options):
    thing.save(file := io.BytesIO(), **options)
    return file.getvalue()


def leaked(content, data):
    """The columns of which some row's value is in `content`, in binary or as text."""
    found = {"names"} if b"person " in content or b"household " in content else set()
    for name in ("x", "z", "salary", "weight"):
        for value in data[name].tolist():
            forms = np.array(value, "<f8").tobytes(), np.array(value, ">f8").tobytes()
            if any(form in content for form in (*forms, repr(value).encode())):
                found.add(name)
    return found


FITS = {
    "plain": lambda d: linear("y ~ center(x) + z + region + mo(w)", d, scale="~ z"),
    "weights and offset": lambda d: linear("y ~ x", d, sampling_weights="weight", offset="z"),
    "clusters": lambda d: linear("y ~ x + z", d, "cluster", {"groups": "household"}),
    "survey": lambda d: linear("y ~ x", d, "survey", {"strata": "region", "psu": "household"}),
    "bootstrap": lambda d: linear("y ~ x", d, "bootstrap", {"groups": "firm", "n_boot": 10}),
    "jackknife": lambda d: linear("y ~ x", d, "jackknife", {"groups": "firm"}),
    "omitted column": lambda d: linear("y ~ x + z + I(x + z)", d),
    "category at an end": lambda d: linear("y ~ x + top", d.assign(top=(d.y == 3) & (d.z > 0.7))),
    "autofit": lambda d: ordinal("y ~ x + z", d).autofit(),
    "rare level": lambda d: linear("rare ~ x + z", d),
    "short table": lambda d: linear("y ~ x + region.map(POINTS)", d),
    "other rows": lambda d: linear("y ~ I(x - x.mean())", d),
    "given knots": lambda d: linear("y ~ bs(x, knots=[0], lower_bound=-9, upper_bound=9)", d),
    "network": lambda d: network("rare ~ x + z + region", d),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_no_value_of_any_row_remains(data, fit):
    result = fit(data)
    assert "names" in leaked(file_of(result), data)
    assert leaked(pickle.dumps(result), data) == {"names", "x", "z", "salary", "weight"}
    file = file_of(result, remove_data=True)
    result.remove_data()  # a second time
    for content in file, pickle.dumps(result), pickle.dumps(result.model):
        assert not leaked(content, data)
    with np.load(io.BytesIO(file)) as archive:  # such as the codes of clusters
        assert max(max(archive[name].shape) for name in archive if name != "state") < N / 4


def test_a_file_never_holds_the_other_columns(data):
    assert leaked(file_of(linear("y ~ x", data.reset_index(drop=True))), data) == {"x"}


def test_a_classifier_keeps_no_row_of_its_own(data):
    classifier = OrdinalClassifier().fit(data[["x", "z"]], data.y)
    classifier.results_.remove_data()
    assert not leaked(pickle.dumps(classifier), data)
    assert len(classifier.predict(data[["x", "z"]])) == N


@pytest.mark.parametrize(
    ("fit", "formula"), [(linear, "y ~ bs(x, df=3)"), (kriging, "salary ~ x + region")]
)
def test_the_ends_of_a_spline_or_warp_are_all_that_stays(data, fit, formula):
    data = data[:60]
    result = fit(formula, data)
    inner = data[(data.x > data.x.min()) & (data.x < data.x.max())]
    for content in file_of(result, remove_data=True), pickle.dumps(result):
        assert not leaked(content, inner)


def one_in(data, position):
    return data.assign(region=np.where(np.arange(len(data)) == position, "alaska", data.region))


def middle_row(data):
    return int(np.flatnonzero(data.y == 1)[0])


REFUSED = {
    "continuous": (lambda d: linear("salary ~ x", d), "outcome 'salary'"),
    "each value twice": (lambda d: linear("salary ~ x", pd.concat([d, d])), "outcome 'salary'"),
    "weights as counts": (
        lambda d: linear("salary ~ x", d, freq_weights=(1000 * d.weight).round()),
        "outcome 'salary'",
    ),
    "a long tail": (
        lambda d: linear(
            "y ~ x", d.assign(y=d.y.where(d.salary < d.salary.nlargest(3).min(), d.salary))
        ),
        "outcome 'y'",
    ),
    "weighted rare level": (
        lambda d: linear("rare ~ x", d, sampling_weights="weight"),
        "one row at 1.5, so that count is its weight",
    ),
    "freed at a rare level": (
        lambda d: ordinal("rare ~ x", d, free_features="x", alpha=1),
        "one row at 1.5, whose freed columns",
    ),
    "IDs": (lambda d: linear("y ~ x + household", d, alpha=1), "'household' has 100 categories"),
    "ordered IDs": (
        lambda d: linear(
            "y ~ I(p > 'person 3')", d.assign(p=pd.Categorical(d.person, ordered=True))
        ),
        "'p' has 200 categories",
    ),
    "a base of one": (lambda d: linear("y ~ x + region", one_in(d, middle_row(d))), "'region'"),
    "a cell of one": (
        lambda d: linear(
            "y ~ x + a:b", d.assign(a=np.arange(N) < 50, b=np.arange(N) >= 49), alpha=1
        ),
        "singles out one row",
    ),
    "lookup": (lambda d: linear("y ~ person.map(SALARIES)", d), "needs 'SALARIES'"),
    "lookup in a method": (
        lambda d: linear("y ~ person.map(get)", d, eval_env={"get": SALARIES.get}),
        "needs 'get'",
    ),
    "short list of names": (
        lambda d: linear("y ~ person.isin(ill)", d, eval_env={"ill": PEOPLE[:9]}),
        "needs 'ill'",
    ),
    "a transform that memorises": (lambda d: linear("y ~ ranks(x)", d), r"ranks\(x\) has learned"),
    "two clusters": (lambda d: linear("y ~ x", d, "cluster", {"groups": d.z > 0.5}), "two clus"),
    "two clusters, resampled": (
        lambda d: linear("y ~ x", d, "jackknife", {"groups": d.z > 0.5}),
        "two clusters",
    ),
    "two sampling units": (lambda d: linear("y ~ x", d, "survey", {"psu": d.z > 0.5}), "two clus"),
    "one row at an end": (lambda d: linear("y ~ region", one_in(d, d.y.argmax())), "'region'"),
    "dask outcome": (lambda d: ordinal("salary ~ x", dd.from_pandas(d, 2)), "outcome 'salary'"),
    "dask category": (lambda d: ordinal("y ~ region", dd.from_pandas(one_in(d, 0), 2)), "'region'"),
    "network outcome": (lambda d: network("salary ~ x", d), "outcome 'salary'"),
    "network lookup": (lambda d: network("y ~ person.map(SALARIES)", d), "needs 'SALARIES'"),
    "network category": (lambda d: network("y ~ x + region", one_in(d, 0)), "'region'"),
    "kriging levels": (
        lambda d: WarpedKriging.from_formula("salary ~ x", d[:60], warping="ordinal"),
        "'x' has 60 categories",
    ),
    "kriging category": (lambda d: kriging("salary ~ x + region", one_in(d, 0)), "'region'"),
}


@pytest.mark.parametrize(("fit", "message"), REFUSED.values(), ids=REFUSED)
def test_it_refuses_by_name_and_changes_nothing(data, fit, message, tmp_path):
    result = fit(data)
    before = result.training_data
    for remove in result.remove_data, lambda: result.save(tmp_path / "model", remove_data=True):
        with pytest.raises(StorageError, match=message):
            remove()
    assert result.training_data is before
    assert not list(tmp_path.iterdir())


def test_the_covariance_really_gives_the_only_row_of_a_category(data):
    row = middle_row(data)
    result = linear("y ~ x + z + alone", data.assign(alone=(np.arange(N) == row) * 1.0))
    information = np.linalg.inv(result.cov_params())
    assert_allclose(information[2, :2] / information[2, 2], data[["x", "z"]].iloc[row].tolist())
    with pytest.raises(StorageError, match="'alone'"):
        result.remove_data()


def test_a_row_of_a_frequency_table_is_not_an_individual():
    table = pd.DataFrame({"y": [0, 1, 2, 3, 1], "g": list("aaaab"), "n": [40, 25, 30, 9, 12]})
    result = linear("y ~ g", table, freq_weights="n")
    assert ordstat.load(io.BytesIO(file_of(result, remove_data=True))).training_data.rows is None


def test_many_large_categories_with_their_order_and_contrasts_can_stay():
    data = survey(600)
    names = {"order": list(range(30))[::-1], "coding": np.random.default_rng(0).random((30, 2))}
    result = linear("y ~ C(firm, coding, levels=order)", data, eval_env=names)
    result.remove_data()
    assert result.training_data.rows is None


def test_a_leak_is_found_in_a_model_that_came_without_rows(data):
    model = ordinal("salary ~ x", dd.from_pandas(data, 2))
    with pytest.raises(StorageError, match="outcome 'salary'"):
        pickle.loads(pickle.dumps(model)).remove_data()


def test_a_shallow_copy_keeps_its_rows(data):
    result = linear("y ~ x", data, "cluster", {"groups": "firm"})
    other = copy.copy(result)
    result.remove_data()
    assert other.brant_test().pvalue > 0
