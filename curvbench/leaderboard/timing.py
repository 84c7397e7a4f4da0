"""One time for each row, and its speed-up over the classical solver."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from curvbench.evaluation.probes.base import Report
from curvbench.evaluation.probes.cost import RIVALS
from curvbench.evaluation.probes.front import SECONDS
from curvbench.evaluation.results.record import Result, is_amount
from curvbench.leaderboard.hardware import gpu_of, host_of
from curvbench.leaderboard.rows import Row
from curvbench.leaderboard.text import figure

TOO_COARSE = "less accurate than any rung"


class Time(NamedTuple):
    """To predict one frame of one sample."""

    seconds: float
    machine: str
    is_probed: bool = False  # A probe's shapes are prepared. A run's own time includes that.
    seconds_cold: float | None = None  # with the preparation of a new shape


@dataclass(frozen=True)
class Speedup:
    """Over the solver at equal error."""

    warm: float
    cold: float
    is_too_coarse: bool  # Then no rung has equal error, and speed is worth nothing.
    is_a_bound: bool  # It is more accurate than every rung.

    def factor(self, cold: bool = False) -> float:
        return self.cold if cold else self.warm

    def text(self, cold: bool = False) -> str:
        factor = f"{figure(self.factor(cold), 2)}×"
        return TOO_COARSE if self.is_too_coarse else "over " * self.is_a_bound + factor


class Clock:
    """Puts the cost probes of one table, or of one figure, on one scale.

    Each probe times the solvers beside its own model, on whichever machine and under whichever
    load. Its times are scaled until those solvers take what they usually take on `machine`.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        probed = [run for row in rows for run in _probed(row)]
        hosts = Counter(map(host_of, probed))
        self.machine = max(sorted(hosts), key=hosts.__getitem__, default="")
        self._pace = median([_pace(x) for x in probed if host_of(x) == self.machine] or [1])
        timings = defaultdict(list)
        self.errors: dict[tuple[str, str], float] = {}  # by solver and metric
        for run in probed:
            for name, timing in _solvers(run.probes["cost"]):
                timings[name].append(self._scaled(run, timing["seconds"], timing))
                self.errors |= _errors(run, name, timing)
        self.solvers = {name: self._median(each) for name, each in timings.items()}

    @property
    def rungs(self) -> list[str]:
        return [name for name in self.solvers if name not in RIVALS]

    def time(self, row: Row) -> Time | None:
        if (name := solver_name(row)) in self.solvers and not row.failure:
            return self.solvers[name]
        if runs := _probed(row):
            reports = ((run, run.probes["cost"]) for run in runs)
            return self._median([self._scaled(run, x[SECONDS], x) for run, x in reports])
        seconds = row.cost(SECONDS)
        return None if seconds is None else Time(seconds, str(row.machine))

    def over_fem(self, row: Row) -> float | None:
        time, fem = self.time(row), self.solvers.get("fem")
        return time.seconds / fem.seconds if fem and time and time.is_probed else None

    def speedup(self, row: Row) -> Speedup | None:
        """The geometric mean of what the seeds' probes measured."""
        reports = [x for run in _probed(row) if "front" in (x := run.probes["cost"])]
        factors = [[x[name] for x in reports] for name in ("speedup", "speedup_cold")]
        if row.is_reference or not reports or not all(map(_is_time, factors[0] + factors[1])):
            return None
        warm, cold = map(geometric_mean, factors)
        metric = row.runs[0].ranked_by
        scored = (name for name in self.rungs if (name, metric) in self.errors)
        fastest = min(scored, key=lambda name: self.solvers[name].seconds, default=None)
        is_too_coarse = fastest is None or (row.mean(metric) or 0) > self.errors[fastest, metric]
        is_a_bound = all(report["beyond_front"] == "more accurate" for report in reports)
        return Speedup(warm, cold, is_too_coarse, is_a_bound)

    def _scaled(self, run: Result, seconds: float, timing: Report) -> tuple[float, float | None]:
        scale, cold = self._pace / _pace(run), timing.get("seconds_cold", 0)
        return scale * seconds, scale * cold if _is_time(cold) else None

    def _median(self, timings: Sequence[tuple[float, float | None]]) -> Time:
        cold = [x for _, x in timings if x]
        return Time(median(x for x, _ in timings), self.machine, True, median(cold or [0]) or None)


def solver_name(row: Row) -> str:
    """Of a solver with its usual settings, as the probes time it. Empty for any other model."""
    run = row.runs[0]
    if not row.is_reference or run.overrides.keys() - {"refinements"}:
        return ""
    if run.model == "simulator":
        return f"rung {run.chosen.get('refinements')}"
    return run.model if run.model in RIVALS else ""


def is_on_gpu(row: Row) -> bool:
    return any(map(gpu_of, _probed(row) or row.timed_runs))


def _probed(row: Row) -> list[Result]:
    """The seeds with a cost probe, on the device of the first."""
    reports = ((run, run.probes.get("cost", {})) for run in row.runs if not row.failure)
    runs = [
        run
        for run, report in reports
        if report.get("status") == "ok" and _is_time(report[SECONDS]) and _pace(run)
    ]
    return [run for run in runs if gpu_of(run) == gpu_of(runs[0])]


def _pace(run: Result) -> float:
    """How long this probe's yardstick took: the ladder, or else fem. Zero if it has none."""
    times = [x["seconds"] for name, x in _solvers(run.probes["cost"]) if name != "meshfree"]
    return geometric_mean(times) if times else 0.0


def _solvers(report: Report) -> Iterator[tuple[str, Report]]:
    timings = [(f"rung {n}", rung) for n, rung in enumerate(report.get("front", ()))]
    timings += [(name, {"seconds": report.get(f"{name}_{SECONDS}")}) for name in RIVALS]
    return ((name, timing) for name, timing in timings if _is_time(timing["seconds"]))


def _errors(run: Result, name: str, timing: Report) -> dict[tuple[str, str], float]:
    """What a run's probe found for one solver. A rung's error is in the main metric."""
    found = {metric: run.probes["cost"].get(f"{name}_{metric}") for metric in run.metrics}
    found |= {run.ranked_by: timing["error"]} if "error" in timing else {}
    return {(name, metric): error for metric, error in found.items() if is_amount(error)}


def _is_time(value: Any) -> bool:
    """A file may come from anyone, and ratios of times must stay finite."""
    return is_amount(value) and 1e-15 < value < 1e15
