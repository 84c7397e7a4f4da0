"""What the page's scripts draw."""

from collections.abc import Sequence
from typing import Any

from curvbench.core.text import printable
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.exports.page_pictures import pictures
from curvbench.leaderboard.findings import fastest, verdict
from curvbench.leaderboard.probing import SHIFTS, Probed, axis_of
from curvbench.leaderboard.ranking import Table
from curvbench.leaderboard.rows import Row
from curvbench.leaderboard.sweeps import Sweep, sweeps_on
from curvbench.leaderboard.timing import is_on_gpu, solver_name, tag_of

Data = dict[str, Any]


def page_data(contents: Contents, anchors: Sequence[str]) -> Data:
    scenes, pictured = pictures(contents)
    swept = sweeps_on(contents.tables, contents, share_names=False)
    # A dataset's sweeps stand once, however many budgets share them.
    datasets = {
        x: index for index, x in enumerate(dict.fromkeys(t.scored_as for t in contents.tables))
    }
    tables = {
        anchor: {
            "task": printable(table.task),
            "metrics": table.scored_metrics,
            "probed": table.rules.probed,
            "curve": table.rules.curve,
            "scene": table.fingerprint,
            "sweeps": datasets[table.scored_as],
            "floor": table.floor,
            "levels": [_level(table, name) for name in table.clock.levels],
            "verdicts": [printable(verdict(table, cold)) for cold in (False, True)],
            "leaders": [_leader(table, cold) for cold in (False, True)],
            "rows": [_row(table, row) | pictured.get(row, {}) for row in table.rows if row.rank],
            "shifts": _shift_axes(table),
            "failures": [[printable(x.model), x.failure] for x in table.rows if x.failure],
        }
        for anchor, table in zip(anchors, contents.tables, strict=True)
    }
    sweeps = [list(map(_sweep, swept[dataset])) for dataset in datasets]
    return {"tables": tables, "scenes": scenes, "sweeps": sweeps}


def _shift_axes(table: Table) -> Data:
    entries = [Probed(row) for row in table.rows if row.rank]
    axes = {probe: axis_of(probe, entries) for probe in SHIFTS}
    return {
        probe: {"title": printable(axis.title), "cases": axis.cases, "floor": axis.truth_errors}
        for probe, axis in axes.items()
        if axis.cases
    }


def _sweep(sweep: Sweep) -> Data:
    curves = [
        _identity(curve.rows[0])
        | {
            "label": printable(curve.label),
            "amounts": curve.amounts,
            "scores": [{x: row.mean(x) for x in row.runs[0].metrics} for row in curve.rows],
        }
        for curve in sweep.curves
    ]
    return {"unit": sweep.unit, "machine": printable(sweep.machine), "curves": curves}


def _identity(row: Row) -> Data:
    return {
        "label": printable(row.label),
        "model": printable(row.model),
        "yours": row.is_yours,
        "ours": row.is_ours,
        "reference": row.is_reference,
    }


def _leader(table: Table, cold: bool) -> str | None:
    """The row that the verdict names."""
    return printable(lead.row.label) if (lead := fastest(table, cold)) else None


def _level(table: Table, name: str) -> Data:
    """A probe records its error in the main metric. Any other needs the level's own run."""
    own = next((row for row in table.rows if row.rank and solver_name(row) == name), None)
    probed = {table.ranked_by: table.clock.errors.get((name, table.ranked_by))}
    time = table.clock.solvers[name]
    return {
        "label": "{} (refinements={})".format(*name.rsplit(" ", 1)),
        "tag": tag_of(name),
        "reference": True,
        "scores": _scores(table, own) if own else probed,
        "cost": {"warm": time.seconds, "cold": time.seconds_cold},
    }


def _row(table: Table, row: Row) -> Data:
    probed, time = Probed(row), table.clock.time(row)
    curve = probed.curve
    # Where the probe timed any row, a run's own time has no place on the same axis.
    is_comparable = time and (time.is_probed or not table.clock.solvers)
    return _identity(row) | {
        "oneSeed": row.has_one_seed,
        "isLevel": solver_name(row) in table.clock.levels,
        "gpu": is_on_gpu(row),
        "scores": _scores(table, row),
        "machines": {
            "fit": printable(row.machine or ""),
            "warm": printable(time.machine if time else ""),
        },
        "cost": {
            "parameters": row.cost("parameters"),
            "fit": row.cost("training_seconds"),
            "warm": time.seconds if time and is_comparable else None,
            "cold": time and time.seconds_cold,
        },
        "speedups": [table.clock.speedup_text(row, cold) for cold in (False, True)],
        "rollout": curve and [float(f"{error:.4g}") for error in curve.errors],
        "diverged": curve and curve.diverged_at,
        "broken": [probe for probe in SHIFTS if probed.diverges_next(probe)],
        "bands": [[printable(name), probed.band(name).value] for name in probed.band_areas],
        "shifts": {
            probe: [[x.name, x.score, x.standard_error, x.trouble] for x in cases]
            or probed.shift(probe).text
            for probe in SHIFTS
            if (cases := probed.cases(probe)) or any(probe in run.probes for run in probed.runs)
        },
    }


def _scores(table: Table, row: Row) -> dict[str, float | None]:
    return {metric: row.mean(metric) for metric in table.scored_metrics}
