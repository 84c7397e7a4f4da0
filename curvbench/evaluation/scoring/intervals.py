"""The one model of the noise, from which every interval and tie comes.

The logarithm of a positive statistic errs by a sum of independent parts, such as the test
shapes' and the seeds'. Errors span decades and are skewed, which the logarithm evens out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from curvbench.core.arrays import Floats

CONFIDENCE = 0.95
FEWEST_UNITS = 3  # With two, Student's t is 12.7, and the variance rests on one difference.


class Noise(NamedTuple):
    """One source's part of the variance of a logarithm."""

    variance: float
    freedom: int


def jackknife(left_out: Floats) -> Noise | None:
    """From a statistic's value without each unit in turn. None unless they can tell the noise."""
    count = len(left_out)
    if count < FEWEST_UNITS or not np.all((left_out > 0) & np.isfinite(left_out)):
        return None
    return Noise((count - 1) * float(np.log(left_out).var()), count - 1)


def t_interval(estimate: float, sources: Sequence[Noise]) -> tuple[float, float]:
    """Student's, on the log scale, with Satterthwaite's degrees of freedom."""
    variance = sum(source.variance for source in sources)
    if not variance:
        return estimate, estimate
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in sources)
    factor = float(np.exp(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance)))
    return estimate / factor, estimate * factor


def jackknife_interval(estimate: float, left_out: Floats) -> tuple[float, float] | None:
    """Of a positive statistic, from its value without each unit in turn. None with too few."""
    noise = jackknife(left_out)
    return None if noise is None else t_interval(estimate, [noise])
