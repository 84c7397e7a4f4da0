"""Whether a score on a user's problem would mean anything.

The first sentence of each message also stands as the dataset's note, and so beside every score.
"""

from collections.abc import Iterator

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import Diagnostic
from curvbench.datasets.diagnostics import COARSE_ROUNDING
from curvbench.generators.accuracy import SETTLED, predicted, sizes

ALIKE = Diagnostic(
    "All trajectories are the same, so the test split repeats the training split and a model can "
    "score by recalling it. To train a model, vary something with --param or random(LOW, HIGH); "
    "for one solution, give --trajectories 1."
)
FINE_ROUNDING = 1e-4  # of a field's deviation
CENSORED = 0.01  # of the surface


def is_lost(truth: Floats, dtype: str) -> bool:
    """Whether rounding would show in a good solver's score."""
    deviation = truth.std() if truth.ndim == 2 else predicted(truth).std(axis=-1).mean()
    return bool(0 < FINE_ROUNDING * deviation < np.spacing(np.abs(truth).max().astype(dtype)))


def of_times(name: str, times: Floats, mass: Floats, end: float) -> Iterator[Diagnostic]:
    if (share := ((times >= end * (1 - 1e-9)) @ mass).mean() / mass.sum()) > CENSORED:
        yield Diagnostic(
            f"On {share:.0%} of the surface, {name} is only the time at which the run ends. Give "
            "more --steps, or a longer --dt."
        )


def diagnostics_of(name: str, truth: Floats, mass: Floats, dtype: str) -> Iterator[Diagnostic]:
    """From a field's first trajectories (trajectory, time, vertex)."""
    if truth.ndim == 2:  # A number may yet differ between shapes, and these share one.
        return
    span, (variation, change) = np.ptp(predicted(truth), axis=-1).max(), sizes(truth, mass)
    if not span:
        yield Diagnostic(
            f"{name} does not vary over the surface, so it has no score. Scores are relative to "
            "that variation."
        )
    elif (variation < SETTLED * change / 10).all():
        yield Diagnostic(
            f"{name} is all but uniform beside its change in a frame, so a score would mostly "
            "show the solver's own error. Use a shorter --dt."
        )
    elif np.spacing(np.abs(truth).max().astype(dtype)) > COARSE_ROUNDING * span:
        yield Diagnostic(
            f"{name} varies by little beside its rounding in {dtype}. Use --dtype float64, "
            "or measure it from a nearer zero."
        )
