"""What every public function does on the way in and out."""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core import torch_settings
from curvbench.core.arguments import typed
from curvbench.core.atomic import guarding_files

_leaving: ContextVar[ExitStack | None] = ContextVar("leaving", default=None)


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function is `typed`, and runs `isolated`."""
    return typed(isolated()(function))


@contextmanager
def isolated() -> Iterator[None]:
    """A run changes none of the caller's generators and settings.

    Of those, only the `torch_settings` reach a run, which records them.
    """
    with ExitStack() as stack:
        stack.enter_context(guarding_files())
        stack.callback(_leaving.reset, _leaving.set(stack))
        with suppress(FileNotFoundError):  # The working folder may have been removed.
            stack.callback(_return_to, Path.cwd())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        stack.enter_context(torch_settings.restored())
        torch_settings.keep_within_cores()
        if torch := sys.modules.get("torch"):
            devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            stack.enter_context(torch.random.fork_rng(devices))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(kind, enabled=False))
            if torch.get_default_device().type != "cpu":
                stack.enter_context(torch.device("cpu"))
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            if torch.cuda.is_available():  # By default it convolves with a mantissa of ten bits.
                torch_settings.apply({"cudnn.allow_tf32": False})
            torch.set_default_dtype(torch.float32)
        else:  # If the run imports torch, it must not leave it seeded.
            stack.callback(lambda: (late := sys.modules.get("torch")) and late.seed())
        yield


def _return_to(folder: Path) -> None:
    with suppress(OSError):  # as when `overwrite` has replaced it
        os.chdir(folder)


def on_the_way_out(action: Callable[[], None]) -> None:
    """When the run in progress ends, if there is one."""
    if stack := _leaving.get():
        stack.callback(action)


def seed_globals(seed: int) -> None:
    """A model may draw from any library's global generator."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
