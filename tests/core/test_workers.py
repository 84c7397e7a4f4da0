"""Worker processes, seen from outside."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from curvbench.core import workers
from curvbench.core.crew import Crew
from curvbench.core.errors import CurvbenchError
from curvbench.core.processes import Spoiled
from curvbench.core.progress import open_bars, progress
from curvbench.core.workers import ALL_CORES, Footprint, Workers

GUARDED = """
import multiprocessing
from curvbench.core.progress import open_bars, progress
from curvbench.core.workers import Workers

locks = []

def double(x):
    locks.append(multiprocessing.get_context("spawn").Lock())  # as some libraries do
    return 2 * x

if __name__ == "__main__":
    print(sorted(Workers(2).run(double, range(3))))
"""
UNGUARDED = """
import os
from curvbench.core.progress import open_bars, progress
from curvbench.core.workers import Workers

print("once")
print(os.getpid() in Workers(2).run(eval, ["__import__('os').getpid()"] * 2))
"""
NESTED = """
import multiprocessing, os
from curvbench.core import workers

def report(count):
    workers.usable_cores = lambda: 8
    workers.Crew = None
    with workers.Workers(count).in_order(abs, [-1, -2], workers.Footprint()) as outcomes:
        print(list(outcomes), flush=True)

if __name__ == "__main__":
    for count, daemon in (None, False), (2, True):
        process = multiprocessing.Process(target=report, args=[count], daemon=daemon)
        process.start()
        process.join()
"""
PID = "__import__('os').getpid()"


def output_of(tmp_path, text, *, stdin=False):
    (script := tmp_path / "script.py").write_text(text)
    command = [sys.executable, "-" if stdin else script]
    ended = subprocess.run(command, input=text, capture_output=True, text=True)
    assert ended.stderr == ""
    return ended.stdout


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It never happened.")


def marking(path, then=PID):
    """A job for `eval`."""
    return f"open({str(path)!r}, 'w').close() or {then}"


def live_workers():
    commands = (p.as_dict(["cmdline"], [])["cmdline"] for p in psutil.Process().children())
    return [command for command in commands if "LokyProcess" in " ".join(command)]


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setattr(workers, "PATIENCE", 0.01)


def test_workers_that_have_finished_end_without_a_warning(tmp_path):
    assert output_of(tmp_path, GUARDED) == "[0, 2, 4]\n"


@pytest.mark.parametrize("stdin", [False, True])
def test_a_script_needs_no_guard(tmp_path, stdin):
    assert output_of(tmp_path, UNGUARDED, stdin=stdin) == "once\nFalse\n"


def test_a_worker_or_a_daemon_works_alone(tmp_path):
    assert output_of(tmp_path, NESTED) == "[1, 2]\n" * 2


@pytest.mark.parametrize("team", [ALL_CORES, Workers(2)])
def test_helpers_begin_before_anything_is_read(tmp_path, two_cores, team):
    jobs = [PID, PID, marking(tmp_path / "done", "2"), "3", "4"]
    with team.in_order(eval, jobs, Footprint()) as outcomes:
        wait_until((tmp_path / "done").exists)
        first, second, *rest = outcomes
    assert (first, rest) == (os.getpid(), [2, 3, 4])
    assert second != os.getpid()
    assert not live_workers()


@pytest.mark.parametrize(("patience", "working"), [(3600, 0), (0, 1e15)])
def test_short_or_huge_jobs_start_no_process(monkeypatch, two_cores, patience, working):
    monkeypatch.setattr(workers, "PATIENCE", patience)
    monkeypatch.setattr("curvbench.core.crew.Process", lambda *_: started.append(1))
    started = []
    with ALL_CORES.in_order(time.sleep, [0.05] * 3, Footprint(working)) as outcomes:
        assert len(list(outcomes)) == 3
    assert not started


def test_a_helper_that_cannot_learn_the_work_leaves_it_to_us(tmp_path, two_cores):
    class Local:
        def __call__(self, job):
            return -job

        def __reduce__(self):
            return eval, (marking(tmp_path / "tried", "1 / 0"),)

    with ALL_CORES.in_order(Local(), [1, 2, 3], Footprint()) as outcomes:
        wait_until((tmp_path / "tried").exists)
        assert list(outcomes) == [-1, -2, -3]


def test_helpers_pause_while_outcomes_wait(tmp_path):
    jobs = [marking(tmp_path / str(i), str(i)) for i in range(6)]
    with Crew(eval, jobs, print, ahead=2) as crew:
        outcomes = crew.in_order(1, None)
        wait_until((tmp_path / "2").exists)
        time.sleep(0.2)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2"]
        assert list(outcomes) == list(range(6))


@pytest.mark.parametrize(
    ("job", "error", "match"),
    [("__import__('os')._exit(1)", CurvbenchError, "died"), ("1 / 0", ZeroDivisionError, "zero")],
)
def test_a_helpers_failure_ends_the_work(tmp_path, job, error, match):
    def read():
        with Workers(2).in_order(eval, ["0", marking(tmp_path / "x", job)], Footprint()) as made:
            wait_until((tmp_path / "x").exists)
            list(made)

    with pytest.raises(error, match=match):
        read()
    assert not live_workers()


def test_an_interruption_kills_a_busy_helper(tmp_path):
    def interrupt():
        jobs = ["0", marking(tmp_path / "x", "__import__('time').sleep(3600)")]
        with Workers(2).in_order(eval, jobs, Footprint()):
            wait_until((tmp_path / "x").exists)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert not live_workers()


def test_a_dead_worker_is_replaced():
    fatal = "__import__('os')._exit(1)"
    outcomes = Workers(2).run(eval, [fatal, fatal, "1", "2"], lambda _: 0)
    assert sorted(outcomes) == [0, 0, 1, 2]


THREADS = "[__import__('os').environ[f'{x}_NUM_THREADS'] for x in ('OMP', 'MKL', 'NUMBA')]"


@pytest.mark.parametrize(("stated", "each"), [("", "4"), ("1", "1"), ("16", "4")])
def test_workers_divide_the_cores_within_the_stated_threads(monkeypatch, stated, each):
    monkeypatch.setattr(workers, "usable_cores", lambda: 8)
    monkeypatch.setattr(workers.torch_settings, "current", dict)
    for name in "OMP", "MKL", "OPENBLAS":
        monkeypatch.setenv(f"{name}_NUM_THREADS", stated if name == "OMP" else "")
    assert list(Workers(2).run(eval, [THREADS])) == [[each] * 3]


def spoil(is_spoiling):
    if is_spoiling:
        raise Spoiled(os.getpid())
    return os.getpid()


@pytest.mark.parametrize("count", [1, 2])
def test_no_job_follows_one_that_spoils_its_process(monkeypatch, count):
    monkeypatch.setattr("curvbench.core.crew._spoiled", threading.Event())
    assert len(set(Workers(count).run(spoil, [True, True, True]))) == 3


def report_until(path):
    with progress("Solving", 8) as advance:
        advance(3, note="slowly")
        while not path.exists():
            time.sleep(0.01)


@pytest.mark.slow
def test_a_workers_progress_shows_beneath_ours(tmp_path):
    with progress("Sweeping", 2), ThreadPoolExecutor(1) as thread:
        work = thread.submit(list, Workers(2).run(report_until, [tmp_path / "seen"] * 2))
        for _ in range(6000):
            if len(seen := open_bars()) == 3:
                break
            time.sleep(0.01)
        (tmp_path / "seen").touch()
        work.result()
        assert seen == ["Sweeping 0/2", "Solving 3/8 slowly", "Solving 3/8 slowly"]
        assert open_bars() == ["Sweeping 0/2"]
