from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from asymcli import threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(params=[1, 2])
def callers_blas(request):
    with threadpool_limits(3, "blas"), threads.limited(request.param):
        yield blas_threads()


def test_the_count_is_joblibs_which_knows_a_containers_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 37)
    monkeypatch.setattr(threads, "cores", threads.cores.__wrapped__)
    assert threads.count() == 37


def test_blas_is_serial_in_a_call_and_as_it_was_after_a_failure(callers_blas):
    assert list(threads.in_order(lambda item: blas_threads(), range(3))) == [{1}] * 3
    with pytest.raises(ZeroDivisionError):
        list(threads.in_order(lambda item: blas_threads() and 1 / item, range(-1, 30)))
    assert blas_threads() == callers_blas


def test_an_abandoned_map_does_not_hold_blas(callers_blas):
    results = threads.in_order(abs, range(100))
    assert next(results) == 0
    assert blas_threads() == callers_blas


def test_callers_on_two_threads_may_leave_in_the_order_that_they_came():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        before = blas_threads()
        for step in (threads.serial_blas.__enter__, threads.serial_blas.__exit__):
            first.submit(step).result()
            second.submit(step).result()
        assert blas_threads() == before


def test_a_nested_map_finishes():
    with threads.limited(2):
        sums = threads.in_order(lambda count: sum(threads.in_order(abs, range(count))), [4] * 8)
        assert list(sums) == [6] * 8
