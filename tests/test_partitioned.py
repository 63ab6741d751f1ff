"""A Dask DataFrame gives the fit of the same rows in memory."""

import os
import pickle
import re
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from ordstat import GeneralizedOrdinalModel
from ordstat.estimation.pilot import pilot_shares
from ordstat.exceptions import (
    CrossingWarning,
    EmptyLevelWarning,
    NotAvailableError,
    SeparationError,
)
from ordstat.formula.api import ordinal

ORDER = ["low", "mid", "high", "top"]
FORMULA = "y ~ x + standardize(center(np.log(size)) ** 2) + region + z"


def make_frame(n=1500):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "x": random.normal(size=n),
            "z": random.random(n),
            "size": random.lognormal(size=n),
            "region": random.choice(["east", "north", "west"], n),
            "w": random.integers(0, 4, n),
            "firm": random.integers(200, size=n),
            "year": random.choice([f"year {j}" for j in range(150)], n),
        }
    )
    latent = frame.x + frame.z + (frame.region == "west") + random.logistic(size=n)
    frame["y"] = np.array(ORDER)[np.digitize(latent, [-0.5, 0.8, 2.2])]
    frame.loc[:20, "x"] = np.nan
    frame.loc[30:35, "size"] = -1.0
    # Sorted, each partition lacks some levels and categories.
    return frame.sort_values(["region", "y"]).reset_index(drop=True)


@pytest.fixture(scope="module")
def frame():
    return make_frame()


@pytest.fixture(autouse=True)
def serial_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def split(frame):
    """Partition the rows, with one partition empty."""
    parts = [frame.iloc[a:b] for a, b in [(0, 100), (100, 100), (100, 800), (800, len(frame))]]
    return dd.from_map(lambda part: part, parts)


@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        ({"free_features": "z", "freq_weights": "w", "offset": "z"}, {"cov_type": "HC1"}),
        ({"link": "probit"}, {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}),
        ({"scale": "~ x", "sampling_weights": "w"}, {"cov_type": "HC0"}),
        ({"loss": "all_threshold", "margin": "squared_hinge"}, {}),
    ],
)
def test_equals_the_fit_in_memory(frame, options, fitting):
    formula = FORMULA if "offset" in options else "y ~ x + region"
    near, far = (
        ordinal(formula, data, class_order=ORDER, **options).fit(**fitting)
        for data in (frame, split(frame))
    )
    pd.testing.assert_series_equal(far.params, near.params, rtol=0, atol=1e-8)
    assert_allclose(far.bse, near.bse, rtol=1e-8)
    # All but the count of steps, which rounding can change.
    ours, theirs = (re.sub(r"\d+ steps", "", each.summary().as_text()) for each in (far, near))
    assert ours == theirs


def test_adam_and_brant(frame):
    near, far = (ordinal("y ~ x", d, class_order=ORDER) for d in (frame, split(frame)))
    assert_allclose(far.fit(method="adam").params, near.fit(method="adam").params, atol=1e-8)
    assert_allclose(far.fit().brant_test().table.statistic, near.fit().brant_test().table.statistic)


def test_the_subsample_start_changes_nothing():
    frame = make_frame(14_000)
    near, far = (ordinal("y ~ x + region", d, class_order=ORDER) for d in (frame, split(frame)))
    assert_allclose(far.fit().params, near.fit().params, atol=1e-8)


def test_the_subsample_is_drawn_without_a_pass_of_its_own():
    frame, reads = make_frame(14_000), []
    parts = dd.from_map(lambda _: reads.append(1) or frame, [0], meta=frame[:0])
    problem = ordinal("y ~ x", parts, class_order=ORDER).definition.problem("")
    n_reads = len(reads)
    sample = problem.blocks.sample(pilot_shares(problem.blocks.n_rows, 4, problem.counts))
    assert 1_800 < sample.n_rows < 2_200 and len(reads) == n_reads


def test_crossing_rate_is_reported_and_not_tested_on(frame):
    frame = frame.assign(z=np.where(frame.y == "mid", frame.z / 3, frame.z))
    with pytest.warns(CrossingWarning):
        near, far = (
            ordinal("y ~ z", data, class_order=ORDER, free_features="z").fit()
            for data in (frame, split(frame))
        )
    assert far.crossing_rate == near.crossing_rate > 0
    assert "needs the training data in memory" in " ".join(far.summary().as_text().split())


def test_prediction_is_lazy_and_survives_saving(frame):
    near, far = (ordinal(FORMULA, d, class_order=ORDER).fit() for d in (frame, split(frame)))
    lazy = far.predict()
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), near.predict(), atol=1e-9)
    labels = pickle.loads(pickle.dumps(far)).predict(split(frame), which="label").compute()
    assert labels.equals(near.predict(frame, which="label"))


def both(formula, frame, lazy=None, **options):
    lazy = split(frame) if lazy is None else lazy
    return [ordinal(formula, d, class_order=ORDER, **options).fit() for d in (frame, lazy)]


def test_a_level_without_weight_is_kept(frame):
    numbered = frame.assign(y=frame.y.map(ORDER.index), w=frame.w * (frame.y != "high"))
    with pytest.warns(EmptyLevelWarning, match="2"):
        near, far = (
            ordinal("y ~ x", d, freq_weights="w").fit() for d in (numbered, split(numbered))
        )
    assert far.levels.labels == [0, 1, 2, 3]
    pd.testing.assert_frame_equal(far.predict().compute(), near.predict(), atol=1e-8)


def test_unknown_categories_have_the_base_that_they_have_in_memory(frame):
    lazy = split(frame[::-1]).astype({"region": "category"})
    near, far = both("y ~ x + region", lazy.compute(), lazy)
    assert "region[T.east]" in far.params
    pd.testing.assert_series_equal(far.params, near.params, atol=1e-8)


def test_filled_values_dates_index_and_rounding(frame):
    frame = frame.assign(day=pd.Timestamp("2020-12-01") + pd.to_timedelta(frame.firm, "D"))
    frame.loc[:99, "region"] = None  # the whole of one partition
    frame["y"] = (frame.y.map(ORDER.index) / 10 + frame.z) - frame.z
    frame = frame.rename_axis("row")
    formula = "y ~ x.fillna(0) + I(x > 0) + region.fillna('none') + C(day.dt.year) + center(row)"
    near, far = (ordinal(formula, d).fit() for d in (frame, split(frame)))
    assert far.levels.labels == [0, 0.1, 0.2, 0.3]
    pd.testing.assert_series_equal(far.params, near.params, atol=1e-8)


def test_new_rows_take_their_own_scale_and_offset(frame):
    rows = frame.dropna()
    result = GeneralizedOrdinalModel(
        rows.y, rows[["x"]], exog_scale=rows[["z"]], offset=rows.z, class_order=ORDER
    ).fit()
    lazy, other = dd.from_pandas(rows, npartitions=3), rows.assign(z=1 - rows.z)
    expected = result.predict(rows, exog_scale=other[["z"]], offset=other.z)
    for given in (other, dd.from_pandas(other, npartitions=2)):
        found = result.predict(lazy, exog_scale=given[["z"]], offset=given.z)
        pd.testing.assert_frame_equal(found.compute(), expected)
    with pytest.raises(NotAvailableError, match="exog_scale cannot be matched by position"):
        result.predict(lazy, exog_scale=other[["z"]].to_numpy(), offset=0)


def test_a_later_edit_changes_nothing(frame):
    lazy, cluster = split(frame), {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    near, far = both("y ~ x", frame, lazy)
    lazy["firm"], lazy["x"] = lazy.w, lazy.z
    assert_allclose(far.model.fit(**cluster).bse, near.model.fit(**cluster).bse)
    assert_allclose(far.predict().compute(), near.predict())


def test_splines_need_their_knots(frame):
    fixed = "y ~ bs(z, knots=[0.5], lower_bound=0, upper_bound=1)"
    near, far = (ordinal(fixed, d, class_order=ORDER).fit() for d in (frame, split(frame)))
    assert_allclose(far.params, near.params, atol=1e-8)
    for term in ("bs(z, df=4)", "I(z - z.mean())"):
        with pytest.raises(NotAvailableError) as error:
            ordinal(f"y ~ {term}", split(frame), class_order=ORDER)
        assert term in str(error.value)


def test_partitions_that_are_each_constant_do_not_hide_other_rows(frame):
    parts = dd.from_map(lambda w: frame[frame.w == w], range(4))

    def excess(values):
        return values - min(values)

    for term in ("I(w - w.min())", "excess(w)"):
        with pytest.raises(NotAvailableError, match="other rows"):
            ordinal(f"y ~ {term}", parts, class_order=ORDER)


def test_the_rest_says_that_it_needs_memory(frame):
    def model(formula="y ~ x", **options):
        return ordinal(formula, split(frame), class_order=ORDER, **options)

    result = model().fit()
    for call in (
        lambda: model(allow_crossing=False),
        lambda: model(loss="all_threshold", margin="hinge"),
        lambda: model("y ~ mo(w)"),
        lambda: model(freq_weights=np.ones(len(frame))),
        lambda: result.model.fit(cov_type="bootstrap"),
        lambda: result.conf_int(method="profile"),
        result.model.autofit,
        lambda: result.get_margeff(at="mean"),
        result.parallel_test,
    ):
        with pytest.raises(NotAvailableError, match="in memory"):
            call()


def test_separation_is_named(frame):
    frame = frame.assign(rare=frame.z * (frame.y == "top") * (frame.firm < 15))
    with pytest.raises(SeparationError) as error:
        ordinal("y ~ x + rare + z", split(frame), class_order=ORDER).fit()
    assert error.value.columns == ["rare"]


# A cluster's own shutdown leaves sockets for the garbage collector.
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_survives_a_killed_worker(frame, tmp_path):
    frame.to_parquet(tmp_path / "rows.parquet")
    armed = tmp_path / "armed"

    def load(rows):
        try:
            armed.unlink()
        except FileNotFoundError:
            return pd.read_parquet(tmp_path / "rows.parquet").iloc[rows]
        os.kill(os.getpid(), signal.SIGKILL)

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with dask.config.set(scheduler=None), cluster, Client(cluster):
        data = dd.from_map(load, [slice(a, a + 500) for a in (0, 500, 1000)], meta=frame.iloc[:0])
        model = ordinal("y ~ x + region", data, class_order=ORDER)
        armed.touch()
        far = model.fit()
    assert not armed.exists()
    near = ordinal("y ~ x + region", frame, class_order=ORDER).fit()
    assert_allclose(far.params, near.params, atol=1e-8)
