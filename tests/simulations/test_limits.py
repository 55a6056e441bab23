"""The sweep of the limits."""

import numpy as np
import pytest

from simulations.benchmarks import limits
from simulations.benchmarks.limit_cases import CASES


@pytest.mark.parametrize("title", CASES)
def test_every_case_at_its_limit_is_a_model_that_is_accepted(title):
    job = CASES[title].build(CASES[title].limit, np.random.default_rng(0))
    assert len(job.model.prepare(job.data).sample) == len(job.data)


def test_a_case_is_run_through_to_its_report(monkeypatch):
    monkeypatch.setitem(CASES, "characters", CASES["characters"]._replace(limit=3000))
    row = limits.sweep("characters", seed=1)
    assert row["job_ratio"] == 10 and row["seconds"] > 0 and row["megabytes"] > 100
