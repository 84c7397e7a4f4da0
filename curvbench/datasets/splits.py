"""Splits of a user's samples, in which relatives stay together."""

from collections.abc import Callable

import numpy as np

from curvbench.core.arrays import Indices
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.kinship import Kinship, families
from curvbench.datasets.schema import Split, default_split, with_validation

FEWEST_LIKELY = 4  # families, if they are to be believed on weak evidence

Label = Callable[[int], str]


def drawn_split(kinship: Kinship, count: int, seed: int | None) -> Indices:
    """Without a seed, and for the frames of only one or two runs, the last are for the test."""
    runs, overlaps, copies = (links for _, links in kinship.sure())
    family = families(count, [runs, overlaps, copies, *kinship.likely()])
    if family.max() + 1 < FEWEST_LIKELY:
        family = families(count, [runs, overlaps, copies])
    if family.max() + 1 < min(len(Split), count):
        if (pieces := families(count, [overlaps]).max() + 1) < len(Split):
            raise CurvbenchError(
                f"The samples overlap in time, and form only {pieces} of the three runs that the "
                "splits need. Give more runs, or cut one into pieces that share no frame."
            )
        family, seed = families(count, [overlaps, copies]), None
        family = family if family.max() + 1 >= len(Split) else families(count, [overlaps])
    split = default_split(int(family.max()) + 1)
    return (split if seed is None else np.random.default_rng(seed).permutation(split))[family]


def given_split(kinship: Kinship, split: Indices, seed: int | None, label: Label) -> Indices:
    """With a seed, it draws validation samples if there are none."""
    if leak := first_leak(kinship, split, label):
        raise CurvbenchError(
            f"The given splits overlap: {leak}. A model could score by recalling one from the "
            "other. Put them in one split, or give no splits."
        )
    if seed is None:
        return split
    family = families(len(split), [links for _, links in kinship.sure()])
    drawn = with_validation(split[np.unique(family, return_index=True)[1]], seed)[family]
    return drawn if Split.VALIDATION in drawn else with_validation(split, seed)


def first_leak(kinship: Kinship, split: Indices, label: Label) -> str | None:
    for relation, links in reversed([*kinship.sure()]):
        for one, other in np.sort(links[split[links[:, 0]] != split[links[:, 1]]])[:1].tolist():
            places = (f"{label(k)} ({Split(split[k]).name.lower()})" for k in (one, other))
            return f"{' and '.join(places)} {relation}"
    return None
