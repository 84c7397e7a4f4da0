"""A test set's independent units: its shapes, or on one shape its trajectories or samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curvbench.core.arrays import Indices
from curvbench.evaluation.results.record import Result
from curvbench.scoring.intervals import FEWEST_UNITS
from curvbench.scoring.metrics import METRICS

SINGULAR = {
    "shapes": "shape",
    "trajectories": "trajectory",
    "samples": "sample",
    "shapes or trajectories": "shape or trajectory",
}


@dataclass(frozen=True)
class Units:
    count: int
    kind: str  # in the plural

    @property
    def are_too_few(self) -> bool:
        return self.count < FEWEST_UNITS

    def __str__(self) -> str:
        return f"{self.count:,} test {SINGULAR[self.kind] if self.count == 1 else self.kind}"


def units_of(runs: Sequence[Result], metric: str) -> Units | None:
    """None if no run kept its terms."""
    if not len(labels := unit_of_each_term(runs, metric)):
        return None
    sizes = np.bincount(labels)
    grouped = [run for run in runs if run.groups and metric in run.samples]
    return Units(len(sizes), _kind(grouped[0], sizes) if grouped else "samples")


def unit_of_each_term(runs: Sequence[Result], metric: str) -> Indices:
    """Numbered from 0, for the commonest number of terms among these runs."""
    lengths = Counter(len(terms) for run in runs if (terms := run.samples.get(metric)))
    if not lengths:
        return np.arange(0)
    length = max(lengths, key=lengths.__getitem__)
    # Some metrics have one term for all the samples of a trajectory.
    labelled = (run.groups for run in runs if run.groups and not len(run.groups) % length)
    labels = next((labels[:: len(labels) // length] for labels in labelled), range(length))
    return np.unique(labels, return_inverse=True)[1]


def _kind(run: Result, sizes: Indices) -> str:
    """A result does not name its groups, but trajectories are all as long, and can be counted."""
    if np.ptp(sizes):
        return "shapes"
    for name, terms in run.samples.items():
        if name in METRICS and METRICS[name].over in ("trajectory", "field"):
            return "shapes" if len(sizes) < len(terms) else "trajectories"
    return "shapes or trajectories"
