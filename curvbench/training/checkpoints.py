"""The state of a training run, as one file that holds JSON and its tensors. Nothing is pickled."""

import json
import random
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from curvbench.core.atomic import atomic_file
from curvbench.core.errors import CurvbenchError, warn
from curvbench.training.weights import serialised

OUTLINE = "outline"  # the tensor that holds the JSON
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set)}
GENERATORS = torch.Generator, np.random.Generator, np.random.RandomState, random.Random
TORCHS_OWN = {*vars(torch.nn.Module()), "state", "param_groups", "defaults"}


def save_checkpoint(path: Path, state: Any) -> None:
    tensors: dict[str, Tensor] = {}
    try:
        outline = bytearray(json.dumps(_encoded(state, tensors)).encode())
        tensors[OUTLINE] = torch.frombuffer(outline, dtype=torch.uint8)
        with atomic_file(path) as partial:
            partial.write_bytes(serialised(tensors))
    except (TypeError, CurvbenchError) as error:
        warn(f"Training goes on without a checkpoint. {error}")


def load_checkpoint(path: Path, device: torch.device) -> Any:
    """None if there is nothing to go on from. What lay on any accelerator goes to `device`."""
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):  # To start again gives the same result.
        return None
    if OUTLINE not in tensors:
        return None
    return _decoded(json.loads(tensors[OUTLINE].numpy().tobytes()), tensors, device)


def _encoded(value: Any, tensors: dict[str, Tensor]) -> Any:
    """JSON that keeps each container's type, and each tensor's order in memory."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return ["array", value.tolist(), value.dtype.str]
    if isinstance(value, Tensor) and value.layout == torch.strided:
        copy = value.detach().resolve_conj().to("cpu", copy=True)
        real = torch.view_as_real(copy) if copy.is_complex() else copy
        tensors[key := str(len(tensors))] = real
        return ["tensor", key, copy.is_complex(), copy.stride(), value.is_cpu]
    if isinstance(value, Mapping):
        return ["dict", [_encoded(pair, tensors) for pair in value.items()]]
    if isinstance(value, deque):
        return ["deque", [_encoded(x, tensors) for x in value], value.maxlen]
    for name, kind in SEQUENCES.items():
        if isinstance(value, kind):
            return [name, [_encoded(x, tensors) for x in value]]
    raise TypeError(f"Its state holds a {type(value).__name__}, which cannot be stored.")


def _decoded(value: Any, tensors: Mapping[str, Tensor], device: torch.device) -> Any:
    match value:
        case ["array", values, dtype]:
            return np.array(values, dtype)
        case ["tensor", key, is_complex, strides, is_cpu]:
            x = torch.view_as_complex(tensors[key]) if is_complex else tensors[key]
            laid_out = torch.empty_strided(x.shape, strides, dtype=x.dtype).copy_(x)
            return laid_out if is_cpu else laid_out.to(device)
        case [kind, items, *length]:
            kinds: dict[str, Any] = SEQUENCES | {"dict": dict, "deque": deque}
            return kinds[kind]([_decoded(x, tensors, device) for x in items], *length)
    return value


class Attributes:
    """What a layer or an optimiser keeps outside its `state_dict`, such as a count of its steps."""

    def __init__(self, holder: object) -> None:
        self._holder = holder
        self._first = self._now()

    def state(self) -> dict[str, Any]:
        now = self._now()
        kept = {name: x for name, x in now.items() if _is_plain(x)}
        if any(x is not self._first.get(name) for name, x in now.items() if name not in kept):
            kept = {}  # It caches something of a shape. A part of that would not fit the rest.
        return kept | {n: generator_state(x) for n, x in now.items() if isinstance(x, GENERATORS)}

    def restore(self, state: Mapping[str, Any]) -> None:
        """What is right already may be a view of a weight, and is left as one."""
        now = self._now()
        for name, value in state.items():
            if isinstance(now.get(name), GENERATORS):
                restore_generator(now[name], value)
            elif not _is_same(now.get(name), value):
                setattr(self._holder, name, value)

    def _now(self) -> dict[str, Any]:
        own = {name: x for name, x in vars(self._holder).items() if name not in TORCHS_OWN}
        unsaved = getattr(self._holder, "_non_persistent_buffers_set", ())
        return own | {name: getattr(self._holder, name) for name in unsaved}


def _is_plain(x: Any) -> bool:
    if type(x) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in x.items())
    if type(x) in (list, tuple, deque):
        return all(map(_is_plain, x))
    if type(x) is Tensor:
        return x.layout == torch.strided and not x.requires_grad
    return x is None or isinstance(x, int | float | str | np.integer | np.floating)


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return _is_same([*one.items()], [*other.items()])
    if isinstance(one, list | tuple | deque) and type(one) is type(other):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, Tensor) or isinstance(other, Tensor):
        return type(one) is type(other) and one.equal(other)
    return one == other


def generator_state(generator: Any) -> Any:
    """Of any of `GENERATORS`, or of the module `random` or `numpy.random`."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def restore_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)
