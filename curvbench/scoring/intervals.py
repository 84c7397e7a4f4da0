"""The one model of the noise, from which every interval and tie comes.

Errors span decades, so noise is measured on the logarithm of a statistic. Each source of it, such
as the test shapes or the seeds, has a margin. Those of independent sources add in quadrature.
"""

import math

import numpy as np
from scipy.special import stdtrit

from curvbench.core.arrays import Floats

CONFIDENCE = 0.95
FEWEST_UNITS = 3  # With two, Student's t is 12.7, and the variance rests on one difference.


def without_each(parts: Floats) -> Floats:
    """The sum of the others, along the last axis."""
    return parts.sum(axis=-1, keepdims=True) - parts


def margin(left_out: Floats) -> float:
    """Student's t times the jackknife's standard error of a statistic's logarithm.

    `left_out` holds the statistic without each unit in turn. Unless all are positive, this is NaN.
    """
    freedom = len(left_out) - 1
    with np.errstate(all="ignore"):
        variance = freedom * np.log(left_out / left_out[0]).var()
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance))


def jackknife_interval(estimate: float, *left_out: Floats) -> tuple[float, float] | None:
    """Of a positive statistic, from its value without each unit in turn. None with too few.

    Each array is for an independent source of noise.
    """
    is_too_few = min(map(len, left_out)) < FEWEST_UNITS
    if is_too_few or not math.isfinite(h := math.hypot(*map(margin, left_out))):
        return None
    return estimate * math.exp(-h), estimate * math.exp(h)


def upper_margin(h: float) -> float:
    """How far above a mean of errors its interval reaches, if it reaches the margin h below.

    A few units that miss the rare large errors give a mean that is low and looks sure as well. For
    log-normal errors, the next term of the Edgeworth expansion of Student's t makes up for that
    with h²/2. It is a term for small h, so it may at most double the margin.
    """
    return h + min(h * h / 2, h)
