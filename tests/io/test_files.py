"""Saved models open whole, here and in a new process."""

import copy
import io
import json
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit  # noqa: F401

import ordstat
from ordstat.exceptions import CrossingWarning, StorageError
from ordstat.formula.api import ordinal
from tests.io.test_release import FILES
from tests.simulated import WORDS, crossing, survey

FORMULA = (
    "y ~ center(expit(x)) + bs(age, df=4) + cr(firm, df=3, constraints='center') "
    "+ C(region, Sum) + mo(w) + z"
)


def rows():
    frame = survey(300)
    return frame.assign(y=np.array(WORDS)[frame.y]).set_axis([f"person {j}" for j in frame.index])


def fit():
    model = ordinal(FORMULA, rows(), class_order=WORDS, free_features="z", scale="~ x", offset="z")
    return model.fit(cov_type="cluster", cov_kwds={"groups": "firm"})


@pytest.fixture
def result():
    return fit()


def through_file(result, **options):
    file = io.BytesIO()
    result.save(file, **options)
    file.seek(0)
    return ordstat.load(file)


@pytest.mark.parametrize("clone", [through_file, lambda result: pickle.loads(pickle.dumps(result))])
def test_a_copy_can_do_all_that_the_original_can(result, clone):
    other = clone(result)
    assert other.summary().as_text() == result.summary().as_text()
    pd.testing.assert_frame_equal(other.predict(), result.predict())
    pd.testing.assert_frame_equal(other.predict(rows()), result.predict(rows()))
    pd.testing.assert_frame_equal(other.get_margeff().margeff_se, result.get_margeff().margeff_se)
    assert other.brant_test().statistic == pytest.approx(result.brant_test().statistic)
    assert_allclose(clone(result.model).fit().params, result.params)


def test_a_new_process_gets_the_same(result, tmp_path):
    result.save(tmp_path / "model")
    rows().to_csv(tmp_path / "rows.csv")
    (tmp_path / "old").write_bytes(FILES["network, unfitted.pickle"])
    script = (
        # Before anything imports ordstat, pickle must find the classes that release 0.1 had.
        "import pickle; assert pickle.load(open('old', 'rb')).endog_names == 'word'; "
        "import json, ordstat, pandas; result = ordstat.load('model'); "
        "new = result.predict(pandas.read_csv('rows.csv')).to_numpy().tolist(); "
        "print(json.dumps([result.summary().as_text(), new]))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    text, predicted = json.loads(run.stdout)
    assert text == result.summary().as_text()
    assert_allclose(predicted, result.predict())


def test_labels_and_indexes_of_other_types(data):
    data["y"] = pd.cut(data.y, [-1, 0, 1, 3])
    days = pd.date_range("2020-01-01", periods=500, tz="Europe/Paris")[
        np.arange(500) ** 2 % 503 % 500
    ]
    data.index = pd.MultiIndex.from_arrays([days, data.region], names=["day", "place"])
    result = ordinal("y ~ x", data).autofit()
    other = through_file(result)
    pd.testing.assert_frame_equal(other.predict(), result.predict())
    pd.testing.assert_frame_equal(other.selection_trace, result.selection_trace)


def test_a_decimal_outcome(data):
    labels = [Decimal("0.10"), Decimal("0.25"), Decimal("0.5"), Decimal("1")]
    result = ordinal("y ~ x", data.assign(y=[labels[j] for j in data.y])).fit()
    other = through_file(result)
    assert other.levels.labels == result.levels.labels
    pd.testing.assert_frame_equal(other.predict(), result.predict())


def test_an_index_that_only_pickle_can_hold_is_named(data):
    result = ordinal("y ~ x", data.set_axis([object() for _ in data.index])).fit()
    with pytest.raises(StorageError, match=r"'index'.*pickle"):
        through_file(result)
    assert through_file(result, remove_data=True).llf == result.llf


def test_the_header_is_plain_json_with_named_fields(result):
    result.save(file := io.BytesIO())
    with np.load(io.BytesIO(file.getvalue()), allow_pickle=False) as archive:
        header = json.loads(archive["state"].tobytes())
        params = archive[header["results"]["estimates"]["params"]["$array"]]
    assert (header["version"], header["kind"]) == (2, "linear")
    assert header["model"]["training"]["levels"]["labels"] == WORDS
    assert_allclose(params, result.params)


def test_another_archive_is_not_taken_for_a_model():
    for entries in {"x": np.ones(3)}, {"state": np.ones(3)}, {"state": np.frombuffer(b"[]", "u1")}:
        np.savez(file := io.BytesIO(), **entries)
        with pytest.raises(StorageError, match="not an ordstat model"):
            ordstat.load(io.BytesIO(file.getvalue()))


def test_a_local_function_fails_by_name_and_leaves_the_old_file(result, data, tmp_path):
    def squash(values):
        return np.tanh(values)

    result.save(tmp_path / "model")
    before = (tmp_path / "model").read_bytes()
    local = ordinal("y ~ squash(x)", data).fit()
    with pytest.raises(StorageError, match="'squash'"):
        local.save(tmp_path / "model", remove_data=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert_allclose(copy.deepcopy(local).predict(data), local.predict())


def test_a_write_that_fails_midway_leaves_the_old_file(result, tmp_path, monkeypatch):
    def fill_disk(file, **entries):
        file.write(b"half")
        raise OSError("disk full")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(OSError, match="disk full"):
        result.save(tmp_path / "model", remove_data=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
    assert result.brant_test().pvalue > 0


def test_truncated_and_newer_files_are_explained(result, monkeypatch):
    file = io.BytesIO()
    result.save(file)
    for length in (0, 100, file.tell() - 10):
        with pytest.raises(StorageError, match="truncated"):
            ordstat.load(io.BytesIO(file.getvalue()[:length]))
    monkeypatch.setattr(ordstat.io.storable, "FORMAT_VERSION", 0)
    with pytest.raises(StorageError, match="newer"):
        ordstat.load(io.BytesIO(file.getvalue()))


def test_a_crossing_fit_keeps_its_valid_tests_without_data():
    with pytest.warns(CrossingWarning):
        first, second = (ordinal("y ~ z", crossing(), free_features="z").fit() for _ in range(2))
    assert through_file(first, remove_data=True).summary().as_text() == second.summary().as_text()
