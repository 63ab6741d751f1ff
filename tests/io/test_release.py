"""Every file and pickle that release 0.1 wrote opens, and gives the figures that it gave there."""

import io
import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import ordstat
from tests.io.release_figures import figures_of, new_rows, read_rows

with tarfile.open(Path(__file__).with_name("release_0_1.tar.xz")) as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
ROWS = read_rows(io.BytesIO(FILES.pop("rows.csv")))
RECORDED = json.loads(FILES.pop("figures.json"))

pytestmark = [
    pytest.mark.filterwarnings("ignore::ordstat.exceptions.CrossingWarning"),
    pytest.mark.filterwarnings("ignore::ordstat.exceptions.TiedCutsWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:Training reached maxiter=1 "),
]


# The release got some figures wrong: an AIC that rested on a crossing fit or on the unit of the
# weights, a new fit's errors where a constraint binds, and the error of a probability that was
# repaired to 0. These are the parts that it got right.
STILL_RIGHT = {
    **{(case, "likelihoods"): slice(2) for case in ("crossing", "weighted", "survey", "no data")},
    ("crossing", "predictions"): slice(21),
    ("unfitted", "errors"): slice(0),
}
RENAMED = dict.fromkeys(("Prediction", "MarginalEffects"), "MarginsTable")


def opened(name):
    content = FILES[name]
    return pickle.loads(content) if name.endswith(".pickle") else ordstat.load(io.BytesIO(content))


def assert_as_recorded(case, thing):
    class_name, figures = RECORDED[case]
    assert type(thing).__name__ == RENAMED.get(class_name, class_name)
    assert figures
    for name, expected in figures.items():
        found = np.ravel(figures_of(class_name)[name](thing, new_rows(case, ROWS))).tolist()
        part = STILL_RIGHT.get((case, name), slice(None))
        found, expected = found[part], expected[part]
        if expected and isinstance(expected[0], str):
            assert found == expected, name
        else:
            # A refit is only as exact as its solver.
            assert_allclose(found, expected, 1e-6, 1e-5 if name == "refit" else 1e-9, err_msg=name)


@pytest.mark.parametrize("case", RECORDED)
def test_it_opens_whole(case):
    if f"{case}.ordstat" not in FILES:
        assert_as_recorded(case, opened(f"{case}.pickle"))
        return
    thing = opened(f"{case}.ordstat")
    assert_as_recorded(case, thing)
    # The pickle holds the same, and nothing is lost on the way through today's format.
    opened(f"{case}.pickle").save(file := io.BytesIO())
    again = ordstat.load(io.BytesIO(file.getvalue()))
    assert_as_recorded(case, again)
    if hasattr(thing, "summary"):
        assert again.summary().as_text() == thing.summary().as_text()


@pytest.mark.parametrize("case", ["network, unfitted", "kriging, unfitted"])
def test_an_unfitted_model_is_a_model_of_today(case):
    model = opened(f"{case}.pickle")
    assert model.training_data.source["age"].equals(ROWS["age"][: model.training_data.n_supplied])
    model.save(file := io.BytesIO())
    options = {"random_state": 0} if "network" in case else {"n_starts": 1}
    fit = ordstat.load(io.BytesIO(file.getvalue())).fit(**options)
    # New rows go through the transforms that the release learned.
    fitted = fit.predict()
    assert_allclose(fit.predict(ROWS.loc[fitted.index]), fitted, atol=1e-9)


@pytest.mark.parametrize("case", ["classifier, numbers", "neural classifier", "regressor"])
def test_an_estimator_can_be_cloned_and_fitted_again(case):
    estimator, rows = opened(f"{case}.pickle"), ROWS[:30]
    assert repr(clone(estimator)) == repr(estimator)
    assert len(estimator.fit(rows[["x", "z"]], rows["y"]).predict(ROWS[["x", "z"]])) == len(ROWS)
