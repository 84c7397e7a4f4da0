"""A row's probes, over the seeds that were probed."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from curvbench.datasets.protocols import Protocol
from curvbench.evaluation.probes.base import Report
from curvbench.evaluation.probes.rollout import curve_in
from curvbench.evaluation.results.record import Result
from curvbench.evaluation.results.reports import CASES, UNSHIFTED
from curvbench.leaderboard.rows import NOT_RUN, Row, failure, mean
from curvbench.leaderboard.text import counted, figure, listed
from curvbench.scoring.rollout import ErrorCurve

# Each column's probe, and the part of its report.
ONE_STEP = {
    "rigid": ("rigid", None),
    "coarser": ("resolution", "coarser"),
    "finer": ("resolution", "finer"),
    "remesh": ("remesh", None),
    "frequency": ("frequency", None),
}
# Each has a column and a figure, with this along its axis.
SHIFTS = {"topology": "shapes", "scale": "vertices", "parameters": "constants"}
TRUTH_ERROR = "error of the truth"


class Case(NamedTuple):
    """One part of a shift. If any seed has no score, none counts, and `trouble` says why."""

    name: str
    scores: list[float]  # one a seed
    standard_error: float | None = None
    trouble: str | None = None

    @property
    def score(self) -> float | None:
        return mean(self.scores)


@dataclass(frozen=True)
class Reading:
    text: str
    value: float | None = None


@dataclass(frozen=True)
class Probed:
    row: Row
    rollout_probe: str = "rollout"  # or one of another length

    @property
    def rules(self) -> Protocol:
        return (self.runs or self.row.runs)[0].rules

    @property
    def runs(self) -> list[Result]:
        return [run for run in self.row.runs if run.probes and run.status == "ok"]

    @property
    def unchanged(self) -> Reading:
        """The probed seeds' own score, which their probes are to be compared with."""
        return self._mean(
            [run.metrics[run.rules.probed] or 0 for run in self.runs or self.row.runs]
        )

    def one_step(self, column: str) -> Reading:
        probe, part = ONE_STEP[column]
        reports = [report.get(part or "", report) for report in self._reports(probe)]
        return _trouble(reports) or self._mean([report[self.rules.probed] for report in reports])

    def cases(self, probe: str) -> list[Case]:
        reports, found = self._reports(probe), []
        for name in (name for name in CASES[probe] if any(name in x for x in reports)):
            own = [report.get(name, report) for report in reports]
            if trouble := failure([x["status"] for x in own]):
                found.append(Case(name, [], trouble=trouble))
            elif all(name in report for report in reports):
                errors = [x for one in own if (x := one.get("standard_error")) is not None]
                found.append(Case(name, [x[self.rules.probed] for x in own], mean(errors)))
        return found

    def diverges_next(self, probe: str) -> bool:
        """Whether the case after the last one with a score diverged."""
        cases = self.cases(probe)
        last = max((place for place, case in enumerate(cases) if case.scores), default=len(cases))
        return any("diverged" in (case.trouble or "") for case in cases[last + 1 : last + 2])

    def shift(self, probe: str) -> Reading:
        """The worst case, and its ratio to the unshifted score. A case without a score is named."""
        cases = {case.name: case for case in self.cases(probe)}
        unshifted = cases.pop(UNSHIFTED, Case(UNSHIFTED, [])).score
        lacking = [f"{case.name} {case.trouble}" for case in cases.values() if case.trouble]
        worst = max(cases.values(), key=lambda case: case.score or 0, default=None)
        if worst is None or worst.score is None:
            return Reading(
                "; ".join(lacking) or (_trouble(self._reports(probe)) or Reading(NOT_RUN)).text
            )
        ratio = f" ({figure(worst.score / unshifted, 2)}×)" if unshifted else ""
        text = "; ".join([self._mean(worst.scores).text + ratio, *lacking])
        return Reading(text, None if lacking else worst.score)

    @property
    def seeds_curves(self) -> list[ErrorCurve]:
        return [
            x for report in self._reports(self.rollout_probe) if (x := curve_in(report, self.rules))
        ]

    @property
    def curve(self) -> ErrorCurve | None:
        """As far as every seed got."""
        curves = self.seeds_curves
        if not curves or len(curves) < len(self._reports(self.rollout_probe)):
            return None
        steps = zip(*(curve.errors for curve in curves), strict=False)
        ends = [curve.diverged_at for curve in curves if curve.diverged_at]
        return ErrorCurve([mean(errors) or 0 for errors in steps], min(ends, default=None))

    @property
    def rollout(self) -> Reading:
        if (curve := self.curve) and curve.diverged_at:
            return Reading(f"diverged at step {curve.diverged_at}")
        ends = (curve.errors[-1] for curve in self.seeds_curves)
        return _trouble(self._reports(self.rollout_probe)) or self._mean(list(ends))

    @property
    def band_areas(self) -> dict[str, float]:
        reports = self._reports("curvature")
        return {b["name"]: b["area_share"] for report in reports for b in report.get("bands", ())}

    def band(self, name: str) -> Reading:
        reports = self._reports("curvature")
        bands = [band for r in reports for band in r.get("bands", ()) if band["name"] == name]
        return _trouble(reports) or self._mean([band[self.rules.probed] for band in bands])

    @property
    def readings(self) -> dict[str, Reading]:
        """By column."""
        one_step = {column: self.one_step(column) for column in ONE_STEP}
        rollouts = {name: Probed(self.row, name).rollout for name in rollouts_of([self.row])}
        shifts = {probe: self.shift(probe) for probe in SHIFTS}
        return one_step | shifts | rollouts | {"pays after": self.break_even}

    @property
    def break_even(self) -> Reading:
        """The median over the seeds, to two digits, since it divides by a difference of times."""
        reports = self._reports("cost")
        if trouble := _trouble(reports):
            return trouble
        counts = [report["break_even_solves"] for report in reports]
        counts.sort(key=lambda x: math.inf if isinstance(x, str) else x)  # "never" is the latest
        solves = counts[len(counts) // 2]
        if isinstance(solves, str):
            return Reading(solves)
        return Reading(f"{float(f'{solves:.2g}'):,.0f}", solves)

    def _reports(self, probe: str) -> list[Report]:
        return [run.probes[probe] for run in self.runs if probe in run.probes]

    def _mean(self, values: Sequence[float]) -> Reading:
        if (average := mean(values)) is None:
            return Reading(NOT_RUN)
        fewer = f" ({counted(len(values), 'seed')})" if len(values) < len(self.row.runs) else ""
        return Reading(figure(average) + fewer, average)


def probed_rows(rows: Sequence[Row]) -> list[Probed]:
    """If any row was probed: those that were, and the references in any case."""
    scored = [Probed(row) for row in rows if row.rank]
    if not any(entry.runs for entry in scored):
        return []
    return [entry for entry in scored if entry.runs or entry.row.is_reference]


def probed_columns(entries: Sequence[Probed]) -> list[str]:
    """Those in which any row has a reading."""
    read = {name for x in entries for name, one in x.readings.items() if one.text != NOT_RUN}
    columns = [*ONE_STEP, *SHIFTS, *rollouts_of(entry.row for entry in entries), "pays after"]
    return [name for name in columns if name in read]


class ShiftAxis(NamedTuple):
    title: str  # It names any constants that changed.
    cases: list[str]
    truth_errors: list[tuple[int, float]]  # by the place of each case whose truth is not exact


def axis_of(probe: str, entries: Sequence[Probed]) -> ShiftAxis:
    present = {case.name for entry in entries for case in entry.cases(probe)}
    names, changed, errors = [x for x in CASES[probe] if x in present], set[str](), {}
    for entry in entries:
        for report, (place, name) in product(entry._reports(probe), enumerate(names)):
            if (case := report.get(name)) and case["status"] == "ok":
                changed.update(case.get("values", ()))
                errors[place] = _as_score(case.get("truth_error") or {}, entry.rules)
    title = listed(sorted(changed), 3) if changed else SHIFTS[probe]
    return ShiftAxis(title, names, sorted(x for x in errors.items() if x[1]))


def _as_score(estimate: Mapping[str, float], rules: Protocol) -> float:
    change = min(estimate.get("change", 0), 1)
    return 100 * change**2 if rules.probed == "paper_l2" else estimate.get("state", 0)


def rollouts_of(rows: Iterable[Row]) -> list[str]:
    """The usual probe, and then those of other lengths that any of these rows had."""
    names = {name for row in rows for run in row.runs for name in run.probes}
    lengths = (name for name in names if re.fullmatch("rollout:[0-9]+", name))
    return ["rollout", *sorted(lengths, key=lambda name: (len(name), name))]


def _trouble(reports: Sequence[Report]) -> Reading | None:
    text = failure([report["status"] for report in reports]) if reports else NOT_RUN
    return Reading(text) if text else None
