"""Threads change neither the answer nor the process's BLAS settings."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ordstat import GeneralizedOrdinalModel
from ordstat.threads import serial_blas


def fit(_=None):
    random = np.random.default_rng(0)
    x = random.normal(size=(70_000, 4))
    y = np.digitize(x.sum(axis=1) + random.logistic(size=len(x)), [-1, 0, 1])
    result = GeneralizedOrdinalModel(y, x).fit(cov_type="HC0")
    return result.params.tolist(), result.bse.tolist()


def limits():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_results_are_identical_on_any_number_of_threads():
    results = []
    for count in (1, 2):
        with threadpool_limits(count), serial_blas() as workers:
            assert workers == count
            results.append(fit())
    assert results[0] == results[1]


def test_concurrent_fits_agree_and_restore_the_limits():
    with threadpool_limits(2):
        before = limits()
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(fit, range(3)))
        assert limits() == before
    assert results == [fit()] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_fit():
    with threadpool_limits(2):
        expected = fit()
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe()
        child = context.Process(target=lambda: sender.send(fit()), daemon=True)
        child.start()
        assert receiver.poll(60)
        assert receiver.recv() == expected
        child.join()
