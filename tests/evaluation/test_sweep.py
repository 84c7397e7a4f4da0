import json
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Result, sweep
from curvbench.training.options import TRAINING

# It counts its epochs in a file, and on request kills its process, as a cluster's scheduler would.
MORTAL = """
import os
from pathlib import Path
from torch import nn

class Mortal(nn.Module):
    def __init__(self, in_channels, out_channels, width=8):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(in_channels, width), nn.Dropout(0.2), nn.Linear(width, out_channels)
        )

    def forward(self, x, geometry):
        if self.training:
            with (log := Path(__file__).with_name("steps")).open("a") as file:
                file.write(".")
            if str(log.stat().st_size) == os.environ.get("DIE_AT_STEP"):
                os.kill(os.getpid(), 9)
        return self.net(x)
"""
# It needs no torch, so its processes start sooner.
FATAL = """
import os, curvbench

class Fatal(curvbench.Predictor):
    def predict(self, inputs):
        os.kill(os.getpid(), int(os.environ.get("SIGNAL", 9)))
"""


def start(*arguments, **environment):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_scores(small, tmp_path, monkeypatch):
    (tmp_path / "mortal.py").write_text(MORTAL)
    model, data, steps = f"{tmp_path}/mortal.py:Mortal", str(small().path), tmp_path / "steps"
    flags = f"--models {model} --tasks {data} --seeds 0,1 --epochs 5 --noise 0.1 --out {tmp_path}/a"
    # An epoch has three steps, so it dies in the second run's fourth epoch.
    monkeypatch.setenv("DIE_AT_STEP", "26")  # here too, since it is part of the model's identity
    assert start("curvbench", "sweep", *flags.split()).wait() == -9
    options = {"models": [model], "tasks": [data], "seeds": [0, 1], "epochs": 5, "noise": 0.1}
    assert [r.status for r in sweep(tmp_path / "a", **options, dry_run=True)] == ["ok", "pending"]
    resumed = sweep(tmp_path / "a", **options)
    assert steps.stat().st_size == 26 + 2 * 3
    for again, alone in zip(resumed, sweep(tmp_path / "b", **options), strict=True):
        assert (again.metrics, again.history) == (alone.metrics, alone.history)
    assert not list((tmp_path / "a").glob(".checkpoints/*"))


@pytest.fixture
def fatal(tmp_path):
    (tmp_path / "fatal.py").write_text(FATAL)
    return f"{tmp_path}/fatal.py:Fatal"


@pytest.mark.slow
def test_termination_stops_a_sweep(small, fatal, tmp_path):
    flags = f"--models {fatal},persistence --tasks {small().path} --out {tmp_path}/a"
    assert start("curvbench", "sweep", *flags.split(), SIGNAL="15").wait() == 130
    assert not list(tmp_path.glob("a/*.json"))


@pytest.mark.parametrize("seeds", [[0], pytest.param([0, 1], marks=pytest.mark.slow)])
def test_a_dead_worker_does_not_stop_a_sweep(small, fatal, tmp_path, seeds):
    asked = {"models": [fatal, "persistence"], "tasks": small(), "seeds": seeds}
    with pytest.warns(CurvbenchWarning, match="process died"):
        results = sweep(tmp_path / "a", **asked, workers=2)
    assert [result.status for result in results] == ["failed", "ok"] * len(seeds)


def test_a_model_that_is_edited_during_a_sweep_is_not_mixed_in(small, tmp_path):
    (tmp_path / "edits.py").write_text(
        MORTAL.replace('with_name("steps")', "absolute()").replace('"."', '"edited = 1;"')
    )
    options = {"tasks": [str(small().path)], "seeds": [0, 1], "budget": "smoke"}
    with pytest.warns(CurvbenchWarning, match="edited"):
        results = sweep(tmp_path, models=[f"{tmp_path}/edits.py:Mortal"], **options)
    assert [result.status for result in results] == ["ok", "failed"]


def test_a_failed_run_is_recorded_and_the_rest_go_on(small, cli, tmp_path):
    flags = f"--models fem,persistence --tasks {small().path} --model-arg mass=soft,lumped".split()
    outcome = cli("sweep", *flags)
    assert outcome.code == 1
    assert "1 failed, 2 ok" in outcome.out
    results = {path: Result.load(path) for path in (tmp_path / "runs").glob("*.json")}
    (failed,) = [result for result in results.values() if result.status == "failed"]
    assert "Unknown mass matrix 'soft'" in failed.message
    assert "failed" in cli("leaderboard", "runs").out
    cli("sweep", *flags, "--probe", "rigid")
    for path, before in results.items():
        after = Result.load(path)
        assert (after.cost, "rigid" in after.probes) == (before.cost, before.status == "ok")


def test_a_sweep_and_evaluate_name_and_score_a_run_alike(tmp_path):
    single = curvbench.evaluate("fem", task="sphere/heat", out=tmp_path)
    assert sweep(tmp_path, models=["fem"], tasks=["sphere/heat"], dry_run=True) == [single]
    assert sweep(tmp_path / "b", models=["fem"], tasks=["sphere/heat"])[0].metrics == single.metrics


@pytest.mark.parametrize(
    ("suite", "tasks"), [pytest.param("paper", 10, marks=pytest.mark.slow), ("generalization", 4)]
)
def test_a_dry_run_of_a_suite_makes_nothing(tmp_path, monkeypatch, suite, tasks):
    monkeypatch.setenv("CURVBENCH_CACHE", str(tmp_path / "cache"))
    assert (
        len({result.task for result in sweep(tmp_path / "o", suite=suite, dry_run=True)}) == tasks
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"suite": "papers"}, "Did you mean 'paper'"),
        ({"models": ["fem"]}, "--tasks"),
        ({"models": ["fem"], "tasks": ["torus/heet"]}, "Did you mean 'torus/heat'"),
        ({"suite": "paper", "model_args": {"widht": [1]}}, "widht"),
        ({"models": "gat", "tasks": "torus/heat", "train_size": [9, 357]}, "the 356 training"),
        ({"suite": "paper", "lr": [0.1, -1]}, "--lr must be a positive"),
        ({"suite": "paper", "lr": []}, "list for lr is empty"),
        ({"suite": "paper", "budget": ["cpu", "smoke"]}, "one --budget"),
        ({"suite": "paper", "probes": "rigid", "validate_only": True}, "leaves unread"),
        ({"suite": "paper", "device": "cuda:0,cuda:1"}, "as many --workers"),
        ({"suite": "paper", "probes": ["rigd"]}, "Did you mean 'rigid'"),
        ({"suite": "paper", "workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "or --scheduler"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(tmp_path, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        sweep(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"seeds": range(10**12)},
        {"seeds": range(400), "lr": np.geomspace(1e-4, 1, 300)},
        {"seeds": range(400), "model_args": {"width": range(1, 301)}},
    ],
)
def test_too_many_runs_are_refused_before_one_is_planned(tmp_path, monkeypatch, options):
    monkeypatch.setattr("curvbench.evaluation.plan.blank_result", None)
    with pytest.raises(CurvbenchError, match="limit of 100,000 runs"):
        sweep(tmp_path, models="resnet", tasks="sphere/heat", **options)


def test_two_rates_are_two_runs_which_evaluate_would_make(cli, small, tmp_path):
    flags = "--budget", "smoke", "--weight-decay", 1
    said = cli(
        *("sweep", "--models", "resnet,persistence", "--tasks", small().path, *flags),
        *("--lr", 0.003, "--lr", 0.01),
    ).out
    assert ("lr=0.003" in said, "lr=0.01" in said, "3 ok" in said) == (True, True, True)
    for rate in 0.003, 0.01:
        cli("evaluate", "--model", "resnet", "--data", small().path, *flags, "--lr", rate)
    assert len(list(tmp_path.glob("runs/*.json"))) == 3


def pair_for(option):
    if option.type is bool:
        return [False, True]
    words = {"loss": ["l2", "h1"], "augment": ["none", "rotate"], "precision": ["fp32", "bf16"]}
    return words.get(option.name) or ([2, 3] if "int" in str(option.type) else [0.25, 0.5])


@pytest.mark.parametrize("name", sorted(TRAINING.keys() - {"fine_tune"}))
def test_any_training_option_is_a_list_in_flags_configs_and_python(cli, small, tmp_path, name):
    pair, spelt = pair_for(TRAINING[name]), name.replace("_", "-")
    asked = {"models": "resnet", "tasks": small(), "dry_run": True}
    runs = sweep(**asked, **{name: pair})
    assert runs == [sweep(**asked, **{name: value})[0] for value in pair]
    assert runs[0].settings.get(name) != runs[1].settings[name] == pair[1]

    Path("a.toml").write_text(f"{spelt} = {json.dumps(pair)}")
    typed = [f"--{spelt}", ",".join(map(str, pair))]
    typed = [f"--no-{spelt}", f"--{spelt}"] if pair[1] is True else typed
    command = "sweep", "--models", "resnet", "--tasks", small().path, "--dry-run"
    by_flags, by_config = (cli(*command, *more).out for more in (typed, ["--config", "a.toml"]))
    assert by_flags == by_config
    assert f"{name}={pair[1]}" in by_flags
    assert "2 pending" in by_flags


def test_a_rate_is_chosen_without_the_test_split(cli, small, tmp_path):
    asked = "--models", "resnet", "--tasks", small().path, "--epochs", 2, "--seeds", "0,1"
    said = cli("sweep", *asked, "--lr", "1e-7,0.01", "--validate-only").out
    scores = [
        curvbench.validation_score("resnet", data=small(), epochs=2, lr=0.01, seed=seed)
        for seed in (0, 1)
    ]
    assert "validation score" in said
    assert all(f"paper_l2 {score:.3g}" in said for score in scores)
    assert f"lr=0.01, with a mean of {np.mean(scores):.3g}." in said
    assert {Result.load(file).split for file in tmp_path.glob("runs/*.json")} == {"validation"}
    assert "4 pending" in cli("sweep", *asked, "--lr", "1e-7,0.01", "--dry-run").out


# Both runs go on only once the other has begun, so each needs a process of its own.
MEETING = """
import os, time, curvbench

class Meeting(curvbench.Predictor):
    def __init__(self, me=0):
        self.me = me

    def fit(self, problem, train):
        here = os.path.dirname(__file__)
        os.makedirs(f"{here}/met/{self.me}/{os.getpid()}-{os.getenv('CUDA_VISIBLE_DEVICES')}")
        for _ in range(6000):
            if len(os.listdir(f"{here}/met")) == 2:
                return
            time.sleep(0.01)
        raise TimeoutError

    def predict(self, inputs):
        return inputs.current
"""


@pytest.fixture
def meeting(tmp_path):
    (tmp_path / "meeting.py").write_text(MEETING)
    return f"{tmp_path}/meeting.py:Meeting"


@pytest.mark.slow
def test_two_identical_sweeps_share_the_work_and_both_end_well(small, meeting, tmp_path):
    flags = f"--models {meeting},resnet --model-arg me=0,1 --epochs 3 --tasks {small().path}"
    both = [start("curvbench", "sweep", *flags.split(), "--out", tmp_path / "a") for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert len(list(tmp_path.glob("met/*/*"))) == 2  # Neither run was made twice.
    assert [Result.load(file).status for file in tmp_path.glob("a/*.json")] == ["ok"] * 3
    assert not list(tmp_path.glob("a/.checkpoints/*"))


@pytest.mark.parametrize(
    ("visible", "device", "taken"),
    [
        (None, "cuda", ["0", "1"]),
        pytest.param("5,GPU-ab,7", "auto", ["5", "GPU-ab"], marks=pytest.mark.slow),
        pytest.param("5,6,7", "cuda:2,cuda:0", ["5", "7"], marks=pytest.mark.slow),
        pytest.param("5,6,7", "cuda:1", ["5,6,7"] * 2, marks=pytest.mark.slow),
    ],
)
def test_workers_get_a_gpu_each(small, meeting, tmp_path, monkeypatch, visible, device, taken):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    asked = {"models": meeting, "tasks": small(), "model_args": {"me": [0, 1]}, "workers": 2}
    assert [run.status for run in sweep(tmp_path / "a", **asked, device=device)] == ["ok"] * 2
    assert sorted(x.name.partition("-")[2] for x in tmp_path.glob("met/*/*")) == taken
    with pytest.raises(CurvbenchError, match="Unknown GPU 'cuda:3'"):
        sweep(tmp_path / "a", **asked, device="cuda:0,cuda:3")


# As after a failed assertion in a kernel, its process can compute nothing more.
ASSERTING = """
import builtins, curvbench

class Asserting(curvbench.Predictor):
    def __init__(self, index=0):
        self.index = index

    def predict(self, inputs):
        builtins.is_spoiled = getattr(builtins, "is_spoiled", False) or self.index < 0
        if builtins.is_spoiled:
            raise RuntimeError("CUDA error: device-side assert triggered")
        return inputs.current
"""


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_after_a_cuda_assertion_the_other_runs_succeed(small, tmp_path, monkeypatch, workers):
    monkeypatch.setattr("curvbench.core.crew._spoiled", threading.Event())
    monkeypatch.setattr("builtins.is_spoiled", False, raising=False)
    (tmp_path / "m.py").write_text(ASSERTING)
    indices = [*range(-workers, 0), 0]
    asked = {"models": f"{tmp_path}/m.py:Asserting", "model_args": {"index": indices}}
    with pytest.warns(CurvbenchWarning, match="device-side"):
        runs = sweep(tmp_path / "a", **asked, tasks=small(), workers=workers)
    assert [run.status for run in runs] == ["failed"] * workers + ["ok"]


def test_what_cannot_be_sent_to_a_worker_is_a_message(small, tmp_path):
    with pytest.raises(CurvbenchError, match="top of a file"):
        sweep(tmp_path, models="gcn", tasks=small(), callbacks=lambda _: None, workers=2)


@pytest.mark.slow
def test_two_processes_that_want_one_task_both_get_it_whole(tmp_path):
    command = "curvbench evaluate --model persistence --task torus/wave --out"
    cache = {"CURVBENCH_CACHE": str(tmp_path / "cache")}
    both = [start(*command.split(), tmp_path / name, **cache) for name in "ab"]
    assert [process.wait() for process in both] == [0, 0]
    one, other = (Result.load(path) for path in tmp_path.glob("[ab]/*.json"))
    assert one.metrics == other.metrics
    assert len(list((tmp_path / "cache").glob("*.zarr"))) == 1


def test_a_sweep_runs_on_a_scheduler(small, tmp_path):
    from distributed import LocalCluster

    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    loopback |= {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_port": 0}
    with LocalCluster(n_workers=1, processes=False, local_directory=tmp_path, **loopback) as own:
        asked = {"models": "persistence", "tasks": small(), "scheduler": own.scheduler_address}
        (run,) = sweep(tmp_path / "runs", **asked)
        assert own.scheduler.n_tasks
    assert run.metrics["paper_l2"] == 100


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers, on loopback alone."""
    file = tmp_path / "scheduler.json"
    local = (
        f"--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file {file}"
    )
    processes = [start("dask", "scheduler", *local.split(), "--port", 0)]
    worker = ["dask", "worker", *local.split(), "--no-nanny", "--nthreads", 1]
    processes += [start(*worker, "--local-directory", tmp_path) for _ in range(2)]
    try:
        from distributed import Client

        with Client(scheduler_file=str(file), set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_matches_the_serial_run_although_a_worker_is_killed(cluster, small, tmp_path):
    address, worker = cluster
    options = "--surface torus --pde double-phase --trajectories 1500 --dtype float64"
    out = tmp_path / "shared.zarr"
    client = start("curvbench", "generate", *options.split(), "--scheduler", address, "--out", out)
    while client.poll() is None and len(list(tmp_path.glob(".shared*/new/u/c.*"))) < 3:
        time.sleep(0.01)
    worker.kill()
    assert not out.exists()
    assert client.wait() == 0
    serial = curvbench.generate(
        tmp_path / "serial.zarr",
        surface="torus",
        pde="double-phase",
        trajectories=1500,
        dtype="float64",
    ).path
    files = [
        {f.relative_to(p): f.read_bytes() for f in p.rglob("*") if f.is_file()}
        for p in (out, serial)
    ]
    assert files[0] == files[1]

    asked = {"models": ["fem"], "tasks": [str(small().path)], "model_args": {"theta": [1, -1]}}
    with pytest.warns(CurvbenchWarning, match="theta"):
        good, bad = sweep(tmp_path / "runs", **asked, scheduler=address)
    assert bad.status == "failed"
    here = curvbench.evaluate("fem", data=small(), model_args={"theta": 1})
    np.testing.assert_equal(good.metrics, here.metrics)


@pytest.mark.slow
def test_the_documented_worker_gets_its_cores_and_memory(tmp_path, monkeypatch):
    from distributed import Client

    page = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text("utf-8")
    scheduler, worker = (
        shlex.split(line) for line in re.findall(r"^\$ (.*dask .*)", page.replace("\\\n", ""), re.M)
    )
    for name in "OMP", "MKL", "OPENBLAS":
        monkeypatch.delenv(f"{name}_NUM_THREADS", raising=False)
    variables = dict(word.split("=") for word in worker[: worker.index("dask")])
    # The commands are the page's, but on ports that are free.
    file = tmp_path / "scheduler.json"
    ours = ["--scheduler-file", file, "--dashboard-address", "127.0.0.1:0"]
    worker = [word for word in worker[len(variables) :] if not word.startswith("tcp://")]
    assert all(words[words.index("--host") + 1] == "127.0.0.1" for words in (scheduler, worker))
    processes = [
        start(*scheduler, *ours, "--port", 0),
        start(*worker, *ours, "--local-directory", tmp_path, **variables),
    ]

    def share(dask_worker):
        threads = {os.getenv(f"{name}_NUM_THREADS") for name in ("OMP", "MKL", "OPENBLAS")}
        return threads, dask_worker.memory_manager.memory_limit or None, dask_worker.state.nthreads

    try:
        with Client(scheduler_file=str(file), set_as_default=False, timeout=120) as client:
            client.wait_for_workers(1, timeout=120)
            assert list(client.run(share).values()) == [({"2"}, None, 1)]
    finally:
        for process in reversed(processes):
            process.terminate()  # The nanny then ends its worker.
            process.wait()
