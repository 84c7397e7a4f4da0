"""What must stay in single precision when the rest of a network runs in half."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])
HALVES = torch.bfloat16, torch.float16


def widened(x: Any) -> Any:
    """x in single precision, if it is a tensor in half."""
    return x.float() if isinstance(x, Tensor) and x.dtype in HALVES else x


def is_autocast(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def autocast_off(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, enabled=False) if is_autocast(device) else nullcontext()


def without_autocast(function: Function) -> Function:
    """Under autocast, `function` gets its tensors in single precision, and computes in that.

    Complex numbers have no half precision, and a difference of neighbours would be mostly rounding.
    """

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        device = next(x for x in (*arguments, *named.values()) if isinstance(x, Tensor)).device
        if not is_autocast(device):
            return function(*arguments, **named)
        with autocast_off(device):
            return function(*map(widened, arguments), **{k: widened(x) for k, x in named.items()})

    return cast(Function, call)
