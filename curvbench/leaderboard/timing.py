"""One time for each row, and its speed-up over the classical solver."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

from curvbench.evaluation.probes.base import Report
from curvbench.evaluation.probes.cost import RIVALS
from curvbench.evaluation.probes.levels import SOLVERS
from curvbench.evaluation.probes.work_precision import SECONDS, SPEEDUPS
from curvbench.evaluation.results.record import Result, is_amount
from curvbench.leaderboard.hardware import gpu_of, host_of
from curvbench.leaderboard.rows import Row
from curvbench.leaderboard.text import figure
from curvbench.leaderboard.uncertainty import NoisyScore
from curvbench.scoring.intervals import margin, without_each

TOO_COARSE = "less accurate than any solver"
TIMING_NOISE = 1.25  # A speed-up within this factor of 1 decides nothing.


class Time(NamedTuple):
    """To predict one frame of one sample."""

    seconds: float
    machine: str
    is_probed: bool = False  # A probe's shapes are prepared. A run's own time includes that.
    seconds_cold: float | None = None  # with the preparation of a new shape


@dataclass(frozen=True)
class Speedup:
    """Over the best solver at equal error."""

    warm: NoisyScore
    cold: NoisyScore
    is_a_bound: bool  # It is more accurate than every level.
    seeds: int  # that were timed

    def factor(self, cold: bool = False) -> float:
        return (self.cold if cold else self.warm).mean

    def interval(self, cold: bool = False) -> tuple[float, float] | None:
        estimate = self.cold if cold else self.warm
        return estimate.interval if estimate.below else None

    def is_a_win(self, cold: bool = False) -> bool:
        low, _ = self.interval(cold) or (0, None)
        return self.factor(cold) >= TIMING_NOISE and low > 1

    def text(self, cold: bool = False) -> str:
        return "over " * self.is_a_bound + f"{figure(self.factor(cold), 2)}×"

    def interval_text(self) -> str:
        return self.warm.text if self.interval() else ""


class Clock:
    """Puts the cost probes of one table, or of one figure, on one scale.

    Each probe times the solvers beside its own model, on whichever machine and under whichever
    load. Its times are scaled until those solvers take what they usually take on `machine`.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        runs = [run for row in rows for run in _probed(row)]
        # A probe that read the wall clock also had other solvers, so it gives way to any later one.
        runs = [run for run in runs if "hardware" in run.probes["cost"]] or runs
        self._counted = {id(run) for run in runs}
        hosts = Counter(map(host_of, map(_as_probed, runs)))
        self.machine = max(sorted(hosts), key=hosts.__getitem__, default="")
        # A probe times finer levels only for a model that needs them.
        timed = [set(_yardsticks(run)) for run in runs]
        self._shared = set.intersection(*timed or [set()])
        there = (run for run in runs if host_of(_as_probed(run)) == self.machine)
        self._usual = median([*map(self._pace, there)] or [1])
        timings = defaultdict(list)
        self.errors: dict[tuple[str, str], float] = {}  # by solver and metric
        for run in runs:
            for name, timing in _solvers(run.probes["cost"]):
                timings[name].append(self._scaled(run, timing["seconds"], timing))
                self.errors |= _errors(run, name, timing)
        self.solvers = {name: self._median(each) for name, each in timings.items()}

    @property
    def levels(self) -> list[str]:
        return [name for name in self.solvers if name not in RIVALS]

    def time(self, row: Row) -> Time | None:
        if (name := solver_name(row)) in self.solvers and not row.failure:
            return self.solvers[name]
        if runs := self._runs(row):
            reports = ((run, run.probes["cost"]) for run in runs)
            return self._median([self._scaled(run, x[SECONDS], x) for run, x in reports])
        seconds = row.cost(SECONDS)
        return None if seconds is None else Time(seconds, str(row.machine))

    def over_fem(self, row: Row) -> float | None:
        """How many times as fast as fem it is, whatever their errors."""
        time, fem = self.time(row), self.solvers.get("fem")
        return fem.seconds / time.seconds if fem and time and time.is_probed else None

    def is_too_coarse(self, row: Row) -> bool:
        """Whether it raced, but no level has equal error, so that its speed is worth nothing."""
        reports, metric = self._races(row), row.runs[0].ranked_by
        errors = [self.errors.get((name, metric), 0) for name in self.levels]
        has_none = any(report["speedup"] is None for report in reports)
        return bool(reports) and (has_none or (row.mean(metric) or 0) > max(errors, default=0))

    def speedup(self, row: Row) -> Speedup | None:
        reports = self._races(row)
        are_sound = all(_is_time(report[name]) for report in reports for name in SPEEDUPS)
        if not (reports and are_sound) or self.is_too_coarse(row):
            return None
        warm, cold = (_geometric_mean(reports, name) for name in SPEEDUPS)
        is_a_bound = all(report["beyond_front"] == "more accurate" for report in reports)
        return Speedup(warm, cold, is_a_bound, len(reports))

    def speedup_text(self, row: Row, cold: bool = False) -> str:
        speedup = self.speedup(row)
        return speedup.text(cold) if speedup else TOO_COARSE * self.is_too_coarse(row)

    def _runs(self, row: Row) -> list[Result]:
        return [run for run in _probed(row) if id(run) in self._counted]

    def _races(self, row: Row) -> list[Report]:
        reports = (run.probes["cost"] for run in self._runs(row) if not row.is_reference)
        return [report for report in reports if "front" in report]

    def _pace(self, run: Result) -> float:
        times = _yardsticks(run)
        return geometric_mean(times[name] for name in sorted(self._shared or times))

    def _scaled(self, run: Result, seconds: float, timing: Report) -> tuple[float, float | None]:
        scale, cold = self._usual / self._pace(run), timing.get("seconds_cold", 0)
        return scale * seconds, scale * cold if _is_time(cold) else None

    def _median(self, timings: Sequence[tuple[float, float | None]]) -> Time:
        cold = [x for _, x in timings if x]
        return Time(median(x for x, _ in timings), self.machine, True, median(cold or [0]) or None)


def solver_name(row: Row) -> str:
    """Of a solver with its usual settings, as the probes time it. Empty for any other model."""
    run = row.runs[0]
    if not row.is_reference or run.overrides.keys() - {"refinements"}:
        return ""
    if run.model in SOLVERS:
        return f"{run.model} {run.chosen.get('refinements')}"
    return run.model if run.model in RIVALS else ""


def tag_of(name: str) -> str:
    """For a chart: "S2" is `simulator` at two refinements."""
    solver, _, level = name.rpartition(" ")
    return solver[:1].upper() + level


def is_on_gpu(row: Row) -> bool:
    return any(map(gpu_of, [*map(_as_probed, _probed(row))] or row.timed_runs))


def _probed(row: Row) -> list[Result]:
    """The seeds with a cost probe, on the device of the first."""
    reports = ((run, run.probes.get("cost", {})) for run in row.runs if not row.failure)
    runs = [
        run
        for run, report in reports
        if report.get("status") == "ok" and _is_time(report[SECONDS]) and _yardsticks(run)
    ]
    return [run for run in runs if gpu_of(_as_probed(run)) == gpu_of(_as_probed(runs[0]))]


def _as_probed(run: Result) -> Result:
    """It may have been trained on another machine."""
    return replace(run, hardware=run.probes["cost"].get("hardware", run.hardware))


def _geometric_mean(reports: Sequence[Report], name: str) -> NoisyScore:
    """Of the seeds' speed-ups. They share the test shapes, so that noise does not average out."""
    factors = np.array([report[name] for report in reports])
    intervals = [report.get(f"{name}_interval") or (0, 0) for report in reports]
    if not all(_is_time(low) and low <= high for low, high in intervals):
        return NoisyScore(geometric_mean(factors))
    of_units = float(np.diff(np.log(intervals)).mean()) / 2
    others = np.exp(without_each(np.log(factors)) / max(len(factors) - 1, 1))
    both = math.hypot(of_units, margin(others) if len(factors) > 1 else 0)
    return NoisyScore(geometric_mean(factors), both, both)


def _yardsticks(run: Result) -> dict[str, float]:
    """How long the levels took in its probe, or else fem."""
    return {name: x["seconds"] for name, x in _solvers(run.probes["cost"]) if name != "meshfree"}


def _solvers(report: Report) -> Iterator[tuple[str, Report]]:
    levels = report.get("front", ())
    timings = [(f"{x.get('solver', SOLVERS[0])} {x.get('refinements')}", x) for x in levels]
    timings += [(name, {"seconds": report.get(f"{name}_{SECONDS}")}) for name in RIVALS]
    return ((name, timing) for name, timing in timings if _is_time(timing["seconds"]))


def _errors(run: Result, name: str, timing: Report) -> dict[tuple[str, str], float]:
    """What a run's probe found for one solver. A level's error is in the main metric."""
    found = {metric: run.probes["cost"].get(f"{name}_{metric}") for metric in run.metrics}
    found |= {run.ranked_by: timing["error"]} if "error" in timing else {}
    return {(name, metric): error for metric, error in found.items() if is_amount(error)}


def _is_time(value: Any) -> bool:
    """A file may come from anyone, and ratios of times must stay finite."""
    return is_amount(value) and 1e-15 < value < 1e15
