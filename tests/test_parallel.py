"""Workers end with their parent, and progress shows only to someone who is watching."""

import io
import subprocess
import sys

import psutil
import pytest

from lvmodels.parallel import is_watched

SCRIPT = """
import time
from joblib import delayed
from lvmodels.parallel import workers
def work():
    print("working", flush=True)
    time.sleep(100)
workers(2)(delayed(work)() for _ in range(2))
"""


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_stopped_process_leaves_no_worker(stop):
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        assert len(children) >= 2
        getattr(parent, stop)()
        try:
            parent.communicate(timeout=30)  # the pipe closes once all who share it have ended
        except subprocess.TimeoutExpired:
            for child in children:
                child.kill()
            raise


def test_a_terminal_is_watched_and_a_log_is_not(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    assert not is_watched()
    log.isatty = lambda: True
    assert is_watched()
