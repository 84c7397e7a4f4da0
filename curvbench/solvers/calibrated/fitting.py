"""Fits a few constants to errors, by Levenberg and Marquardt's method. It knows no equation.

Most constants change a front's speed, and only their combinations that keep it are worth moving
far. So the minimum lies in a narrow, curved valley, in which SciPy's `least_squares` stalls.
"""

from collections.abc import Callable, Sequence

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.progress import progress

Errors = Callable[[Floats], Floats]  # from the constants to (trajectory, entry)

NUDGE = 1e-4  # of the errors, in a difference quotient: far above single precision, but linear
LONGEST_NUDGE = 1e-2  # of the constants
PRIOR = 0.01  # A constant of size one costs as much as an error of PRIOR².
LARGEST = 5  # of a constant, which may be a logarithm
CHORDS = 3  # steps with one Jacobian, of which the later ones return to the valley's floor
TRIED = 1 + 3 * CHORDS  # constants in a round, beside the nudged ones


def fitted(x: Floats, rounds: Sequence[Errors]) -> Floats:
    """The constants with the least mean norm of the errors. They start from x.

    Each round has its own errors, so that the first can make do with few trajectories.
    """
    nudges: Floats = NUDGE * np.eye(len(x))
    damping = 1e-2
    with progress("Calibrating", len(rounds)) as advance:
        for errors in rounds:
            x, nudges, damping = _round(errors, x, nudges, damping)
            advance()
    return x


def _round(
    errors: Errors, x: Floats, nudges: Floats, damping: float
) -> tuple[Floats, Floats, float]:
    now = errors(x)
    # Weighted like this, the squares bound the mean of the norms from above.
    weights = (len(now) * np.linalg.norm(now, axis=1, keepdims=True).clip(NUDGE)) ** -0.5
    changes = np.array([(weights * (errors(x + nudge) - now)).ravel() for nudge in nudges])
    jacobian = np.linalg.solve(nudges, np.nan_to_num(changes, posinf=0, neginf=0))
    curvatures, axes = np.linalg.eigh(jacobian @ jacobian.T)
    best = _cost(now, x), x, 100 * damping
    for trial in damping / 30, damping, damping * 30:
        y, then = x, now
        for _ in range(CHORDS):
            slope = jacobian @ (weights * then).ravel() + 2 * PRIOR**2 * y
            y = y - axes @ (slope @ axes / (curvatures + 2 * PRIOR**2 + trial))
            if not np.abs(y).max() < LARGEST:
                break
            if (cost := _cost(then := errors(y), y)) < best[0]:
                best = cost, y, trial
    # Along these axes, what moves a front does not swamp what merely reshapes it.
    lengths = NUDGE / np.sqrt(curvatures.clip((NUDGE / LONGEST_NUDGE) ** 2))
    return best[1], (axes * lengths).T, best[2]


def _cost(errors: Floats, constants: Floats) -> float:
    return np.linalg.norm(errors, axis=1).mean() + PRIOR**2 * constants @ constants
