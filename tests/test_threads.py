import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import lvmodels as lv
from lvmodels import threads
from lvmodels.estimation import group_part
from lvmodels.likelihood import mixture
from lvmodels.likelihood.shared import SharedLikelihood

MUCH = 1e12


@pytest.mark.parametrize("regression", ["", "f ~ age; A2 ~ age"])
def test_a_fit_in_many_runs_is_the_same_to_the_last_digit_on_any_number_of_threads(
    monkeypatch, regression
):
    data = lv.datasets.bfi().head(1000)
    syntax = f"f =~ A2 + A3 + A4 + A5 + E3 + E4; {regression}"
    model = lv.Model(syntax, ordered=True, link="logit", std_lv=True)

    def results():
        fit = model.fit(data)
        return fit.parameters, fit.scores(), fit.contributions()

    in_one_run = results()
    monkeypatch.setattr(threads, "_WORTHWHILE", 1)
    monkeypatch.setattr(mixture, "_MOST_PEOPLE", 200)
    monkeypatch.setattr(group_part, "_MOST_HELD", 0)
    monkeypatch.setattr(SharedLikelihood, "_most_kept", 0)
    monkeypatch.setattr(threads, "n_threads", lambda: 1)
    on_one_thread = results()
    monkeypatch.setattr(threads, "n_threads", lambda: 3)
    for shared, alone, usual in zip(results(), on_one_thread, in_one_run, strict=True):
        pd.testing.assert_frame_equal(shared, alone, check_exact=True)
        pd.testing.assert_frame_equal(shared, usual, atol=1e-7)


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
