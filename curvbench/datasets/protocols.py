"""The rules by which models are trained and scored. Each dataset names one, and they are frozen."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Protocol:
    title: str
    metrics: tuple[str, ...]
    main: str  # the metric that validation chooses by, and that leaderboards rank by
    loss: str
    curve: str = "rel_l2"  # the metric of each step in the rollout probe
    is_planar: bool = False  # posed in a fixed plane, with every point counting alike
    is_unit_free: bool = False  # whether a field's offset and scale must change no score
    counts_steps: bool = False  # whether budgets are in optimiser steps, after a search of the rate
    format_version: int = 1

    @property
    def probed(self) -> str:
        """The metric of the probes that report only one."""
        return "paper_l2" if self.main == "balanced_l2" else self.main


ONE_STEP_METRICS = ("rel_l2", "rel_h1", "paper_l2", "paper_h1")
PROTOCOLS = {
    "fields": Protocol(
        title="Field",
        metrics=("rel_l2", "rel_h1", "field_l2", "field_h1"),
        main="field_l2",
        loss="variation",
        curve="field_l2",
        is_unit_free=True,
        counts_steps=True,
        format_version=2,
    ),
    "flat": Protocol(
        title="Flat",
        metrics=(*ONE_STEP_METRICS, "unweighted_l2"),
        main="unweighted_l2",
        loss="relative",
        is_planar=True,
    ),
    "surface": Protocol(
        title="Surface",
        metrics=ONE_STEP_METRICS,
        main="paper_l2",
        loss="squared",
    ),
}
PROTOCOLS["core"] = replace(PROTOCOLS["fields"], title="Core")
# For targets in units of the user's choice, of which paper_l2 would see only the largest.
BALANCED = replace(
    PROTOCOLS["surface"],
    title="Two-field",
    metrics=(*ONE_STEP_METRICS, "balanced_l2"),
    main="balanced_l2",
)
SCORED_BY = PROTOCOLS | {"balanced": BALANCED}  # what a result may name
