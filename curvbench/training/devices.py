"""The device that a network runs on, and the way there."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from curvbench.core.arrays import Array
from curvbench.core.entry_points import on_the_way_out
from curvbench.core.errors import CurvbenchError, warn
from curvbench.core.torch_settings import keep_within_cores


class Arrays(Protocol):
    def map(self, convert: Callable[[Array], Array]) -> Self: ...


T = TypeVar("T")
Holder = TypeVar("Holder", bound=Arrays)


def choose_device(name: str) -> torch.device:
    """`name` is auto, cpu, cuda or cuda:N."""
    keep_within_cores()
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise CurvbenchError(
            f"--device {name} needs a GPU, and torch finds none. Use --device cpu."
        )
    current, count = torch.cuda.current_device(), torch.cuda.device_count()
    if (index := int(name.partition(":")[2] or current)) >= count:
        found = ", ".join(f"cuda:{k}" for k in range(count))
        raise CurvbenchError(f"--device {name} does not exist. torch finds only {found}.")
    if index != current:  # A network may itself ask for "cuda".
        torch.cuda.set_device(index)
        on_the_way_out(partial(torch.cuda.set_device, current))
    # By default a GPU sums in any order, and convolves with a mantissa of ten bits.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # Not merely warning, or fused attention would keep its faster backward pass.
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.allow_tf32 = False
    torch.cuda.reset_peak_memory_stats()
    return torch.device("cuda", index)


def deterministic_if_possible(work: Callable[[], T]) -> T:
    """If `work` meets an operation that has no deterministic form, that is allowed from now on."""
    try:
        return work()
    except RuntimeError as error:
        if "use_deterministic_algorithms" not in str(error):
            raise
        warn(f"Runs of this network will differ in their rounding: {str(error).split(', but')[0]}.")
        torch.use_deterministic_algorithms(True, warn_only=True)
        return work()


def uploaded(holders: Sequence[Holder], device: torch.device) -> list[Holder]:
    """With tensors in place of their float64 arrays, which all travel in one transfer."""
    if device.type == "cpu":
        return [holder.map(torch.as_tensor) for holder in holders]
    arrays: list[np.ndarray] = []
    for holder in holders:
        holder.map(arrays.append)
    whole = torch.from_numpy(np.concatenate(arrays, axis=None, dtype=float))
    parts = iter(whole.to(device, non_blocking=True).split([x.size for x in arrays]))

    def arrived(array: np.ndarray) -> Tensor:
        return next(parts).view(array.shape)

    return [holder.map(arrived) for holder in holders]
