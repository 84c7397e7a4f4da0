"""A dataset with less training data, for --train-size."""

from copy import copy

import numpy as np

from curvbench.core.arrays import Indices
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Split

UNUSED = -1


def require_train_size(size: int, split: Indices, name: str) -> None:
    if size > (count := np.count_nonzero(np.asarray(split) == Split.TRAIN)):
        raise CurvbenchError(
            f"--train-size {size:,} is more than the {count:,} training trajectories of {name}."
        )


def with_train_size(dataset: Dataset, size: int | None) -> Dataset:
    """Every seed and model gets the same trajectories, and a larger size contains a smaller.

    They are not the first ones, since a user's files are often sorted by a parameter.
    """
    if size is None:
        return dataset
    require_train_size(size, dataset.split, dataset.header.name)
    train = np.flatnonzero(dataset.split == Split.TRAIN)
    smaller = copy(dataset)
    smaller.split = dataset.split.astype(int)
    # Unlike a Generator's, this stream is the same in every version of NumPy.
    smaller.split[np.random.RandomState(0).permutation(train)[size:]] = UNUSED
    return smaller
