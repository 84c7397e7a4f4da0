"""Which machine timed a run. Times are comparable only within one."""

from collections import Counter
from collections.abc import Iterable
from string import ascii_uppercase

from curvbench.evaluation.results.record import Result
from curvbench.leaderboard.text import counted


def gpu_of(run: Result) -> str | None:
    return None if (device := run.hardware.get("device", "cpu")) == "cpu" else device


def host_of(run: Result) -> str:
    host, cores = (
        run.hardware.get("processor") or "an unstated processor",
        run.hardware.get("cores"),
    )
    return f"{host} with {counted(cores, 'core')}" if cores else host


def machine_of(run: Result) -> str:
    host = host_of(run)
    if gpu := gpu_of(run):
        return f"{gpu}, on {host}"
    threads = run.hardware.get("threads") or 1  # Only networks state theirs.
    return f"{host}, {threads} threads" if threads > 1 else host


def machine_letters(runs: Iterable[Result]) -> dict[str, str]:
    """A letter for each machine that timed a run, the busiest first."""
    counts = Counter(machine_of(run) for run in runs if run.cost and run.status == "ok")
    return {
        machine: ascii_uppercase[index % 26] + str(index // 26 or "")
        for index, (machine, _) in enumerate(counts.most_common())
    }
