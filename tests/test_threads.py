import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import lvmodels as lv
from lvmodels import threads
from lvmodels.likelihood import mixture

MUCH = 1e12


def test_a_fit_and_its_scores_are_the_same_to_the_last_digit_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(threads, "_WORTHWHILE", 1)
    monkeypatch.setattr(mixture, "_MOST_PEOPLE", 300)
    data = lv.datasets.bfi()
    results = []
    for count in 1, 3:
        monkeypatch.setattr(threads, "n_threads", partial(int, count))
        fit = lv.grm([f"{scale}{k}" for scale in "AE" for k in range(2, 6)]).fit(data)
        results.append((fit.parameters, fit.scores()))
    for alone, shared in zip(*results, strict=True):
        pd.testing.assert_frame_equal(alone, shared, check_exact=True)


def test_only_much_work_is_shared_and_no_thread_is_left(monkeypatch):
    monkeypatch.setattr(threads, "n_threads", lambda: 2)
    before, here = threading.active_count(), threading.get_ident()
    assert set(threads.in_threads(lambda _: threading.get_ident(), range(9), 1e3)) == {here}
    assert here not in set(threads.in_threads(lambda _: threading.get_ident(), range(9), MUCH))
    assert list(threads.in_threads(str, range(10), MUCH)) == list("0123456789")
    assert threading.active_count() == before


def test_a_thread_keeps_numpys_settings_and_passes_its_error_on(monkeypatch):
    monkeypatch.setattr(threads, "n_threads", lambda: 2)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(threads.in_threads(np.log, [1.0, 0.0, 2.0], MUCH))


def test_threads_follow_numpys_limit_and_a_worker_starts_none(monkeypatch):
    monkeypatch.setattr(threads.os, "process_cpu_count", lambda: 4)
    with threadpool_limits(1):
        assert threads.n_threads() == 1
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        assert threads.n_threads() > 1
        assert pool.submit(threads.n_threads).result() == 1
        monkeypatch.setattr(threads, "parent_process", object)
        assert threads.n_threads() == 1
