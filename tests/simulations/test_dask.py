import os

import numpy as np
import pandas as pd
import pytest
from joblib import effective_n_jobs

import lvmodels as lv
from forest import LVForest
from lvmodels.cli import app
from lvmodels.parallel import backend
from simulations import Study, cross, designs

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


def worker_pids(client):
    return set(client.run(os.getpid).values())


def busy_pids(client, stream):
    """The process ids of the workers that ran the recorded tasks."""
    pids = client.run(os.getpid)
    return {pids[task["worker"]] for task in stream.data}


def test_a_study_on_dask_runs_in_both_workers_and_gives_the_same_table(cluster, client, tmp_path):
    def method(x):
        return {"mean": x.mean(), "pid": os.getpid(), "inner_workers": effective_n_jobs(-1)}

    study = Study(lambda rng, n: rng.normal(size=n), {"m": method}, cross(n=[5, 50]))
    with backend(cluster.scheduler_address):
        remote = study.run(20, out=tmp_path).table
    local = study.run(20).table

    assert set(remote["pid"]) == worker_pids(client)
    assert remote["pid"].nunique() == 2
    assert set(local["pid"]) == {os.getpid()}
    assert set(remote["inner_workers"]) == {1}
    kept = ["n", "replication", "status", "mean"]
    pd.testing.assert_frame_equal(remote[kept], local[kept], check_exact=True)


def test_a_forest_on_dask_runs_in_both_workers_and_gives_the_same_scores(cluster, client):
    survey = designs.simulation1(np.random.default_rng(1))
    options = {"n_trees": 15, "seed": 1, "progress": False}
    local = LVForest(survey.papers_model, survey.covariates, **options).fit(survey.data)
    forest = LVForest(survey.papers_model, survey.covariates, n_jobs=-1, **options)
    with distributed.get_task_stream(client) as stream, backend(cluster.scheduler_address):
        remote = forest.fit(survey.data)

    assert len(busy_pids(client, stream) - {os.getpid()}) == 2
    pd.testing.assert_frame_equal(remote.scores(), local.scores())


def test_the_command_line_takes_a_schedulers_address(cluster, client, tmp_path):
    def table(out, *options):
        command = ["simulate", "eap", "--replications", "1", "--out", str(out), *options]
        app(command, result_action="return_value")
        return pd.read_csv(out / "results.csv").drop(columns="seconds")

    local = table(tmp_path / "local", "--n-jobs", "1")
    with distributed.get_task_stream(client) as stream:
        remote = table(tmp_path / "dask", "--scheduler", cluster.scheduler_address)

    assert busy_pids(client, stream) == worker_pids(client)
    pd.testing.assert_frame_equal(remote, local, rtol=1e-9)


def test_a_malformed_address_is_refused_by_name():
    with pytest.raises(lv.LVError, match="'pigeon://'"), backend("pigeon://"):
        pass
