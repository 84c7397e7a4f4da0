"""How far the truth on a family of shapes can be trusted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import Diagnostic

Frames = Mapping[
    str, Floats
]  # each (trajectory, time, vertex[, xyz]), or a number's (trajectory, time)

WRONG = 0.1  # Truth with a larger estimated error is refused.
SETTLED = 0.01  # of a field's change: a smaller variation is no measure of its error
MISSED = 0.1  # of its variation between the vertices: likewise
SLOW = 0.4  # If a refinement leaves more than this share of the error, the solution is singular.


@dataclass(frozen=True)
class Estimate:
    """In `field_l2`. Where the truth `is_exact`, it is a solver's distance from it."""

    error: float
    is_exact: bool = False
    refinements: int | None = None
    share: float = 0.0  # of the error, that a refinement leaves
    report: Sequence[str] = ()  # on the first trajectory's regions and balance

    def diagnostics(self, promised: float) -> Iterator[Diagnostic]:
        if self.error <= promised:
            return
        if self.is_exact:
            yield Diagnostic(
                f"The solution is under-resolved: finite elements differ from it by "
                f"{self.error:.2g} in field_l2. It may be too fine for the mesh, unstable, or not "
                "smooth. Use a higher --resolution, fewer --steps, or a milder solution."
            )
            return
        singular = (
            " It converges slowly, as happens at a lone fixed vertex, where a fixed region ends "
            "along a rim, and at a jump or a narrow peak in a formula."
        )
        yield Diagnostic(
            f"The truth has an estimated error of {self.error:.1%}. It is under-resolved: use a "
            "finer mesh (--resolution or --remesh), more --refinements, fewer --steps, or milder "
            f"constants.{singular * (self.share > SLOW)}",
            is_fatal=not self.error <= WRONG,
        )


def norms(frames: Floats, mass: Floats) -> Floats:
    """Of each trajectory."""
    return np.sqrt((np.moveaxis(frames, 2, -1) ** 2 @ mass).sum(axis=(1, 2)[: frames.ndim - 2]))


def predicted(frames: Floats) -> Floats:
    """All but the first, unless it is the only one."""
    return frames[:, 1:] if frames.shape[1] > 1 else frames


def sizes(frames: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """The norms of what `field_l2` is relative to, and of the changes from frame to frame."""
    later = predicted(frames)
    variation = later if later.ndim == 4 else later - (later @ mass)[..., None] / mass.sum()
    return norms(variation, mass), norms(np.diff(frames, axis=1), mass)


def distances(
    frames: Frames, reference: Frames, mass: Floats, spreads: Frames | None = None
) -> list[float]:
    """Each field's `field_l2`. Its vertices may miss its true `spreads`, as on a thin fin."""
    found = []
    for name, values in frames.items():
        if (truth := reference[name]).ndim == 2:
            found.append(_distance_of_numbers(values, truth))
            continue
        variation, change = sizes(truth, mass)
        floor = SETTLED * change + 1e-9 * norms(truth, mass) + np.finfo(float).tiny
        spread = (spreads or {}).get(name, 0) * mass.sum() ** 0.5
        # If the vertices are all but equal, no score rests on them, and the true spread decides.
        floor = np.maximum(floor, np.where(variation < MISSED**2 * spread, 1, MISSED) * spread)
        errors = norms(predicted(values - truth), mass) / np.maximum(variation, floor)
        found.append(float(errors.mean()))
    return found


def _distance_of_numbers(values: Floats, truth: Floats) -> float:
    """Over their standard deviation, or over their size if these few do not differ."""
    size = np.abs(truth).max() + np.finfo(float).tiny
    spread = truth.std() if truth.std() > 1e-9 * size else size
    return float(np.sqrt(np.mean((values - truth) ** 2)) / spread)
