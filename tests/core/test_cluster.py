"""Dask clusters that lose their parts. Each is the test's own, on loopback."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from curvbench import CurvbenchError
from curvbench.core.processes import Spoiled
from curvbench.core.workers import Workers

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "scheduler_port": 0,
    **dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0"),
}


def local_cluster(folder, n_workers=1, **options):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=n_workers, threads_per_worker=1, local_directory=folder, **LOOPBACK, **options
    )


def act(job):
    kind, path = job
    with path.open("a") as log:
        log.write(".")
    if kind == "fatal" or (kind == "unlucky" and path.stat().st_size == 1):
        os._exit(1)
    if kind == "spoiling":
        raise Spoiled((kind, os.getpid()))
    return kind, os.getpid()


@pytest.mark.slow
def test_only_the_job_that_kills_its_worker_fails(tmp_path):
    import dask
    import distributed  # noqa: F401 (It brings the settings that are changed here.)

    kinds = ["fatal", "unlucky", "a", "b", "c"]
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        local_cluster(tmp_path) as own,
    ):
        team = Workers(scheduler=own.scheduler_address)
        jobs = [(kind, tmp_path / kind) for kind in kinds]
        outcomes = dict(team.run(act, jobs, lambda job: (job[0], None)))
        # No job follows in a process that one has spoiled.
        (spoiled,), (later,) = (
            list(team.run(act, [(x, tmp_path / x)])) for x in ("spoiling", "later")
        )
    assert [kind for kind in kinds if outcomes[kind] is None] == ["fatal"]
    assert (tmp_path / "fatal").read_text() == ".."
    assert spoiled[1] != later[1]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("curvbench.core.cluster.CONNECT_SECONDS", 2)


@pytest.mark.slow
def test_a_scheduler_that_is_lost_between_outcomes_is_a_message(tmp_path, impatient):
    with local_cluster(tmp_path, processes=False) as own:
        next(outcomes := Workers(scheduler=own.scheduler_address).run(abs, range(100)))
    with pytest.raises(CurvbenchError, match=r"scheduler at .* was lost"):
        list(outcomes)


@pytest.mark.slow
def test_so_is_one_that_is_lost_while_we_wait(tmp_path, impatient):
    with ThreadPoolExecutor(1) as thread:
        with local_cluster(tmp_path, n_workers=0) as own:
            waiting = thread.submit(list, Workers(scheduler=own.scheduler_address).run(abs, [1]))
            while not (own.scheduler.tasks or waiting.done()):
                time.sleep(0.01)
        with pytest.raises(CurvbenchError, match=r"scheduler at .* was lost"):
            waiting.result()


def test_a_jobs_own_error_is_no_lost_scheduler(tmp_path):
    with local_cluster(tmp_path, processes=False) as own, pytest.raises(FileNotFoundError):
        list(Workers(scheduler=own.scheduler_address).run(os.stat, [tmp_path / "x"]))
