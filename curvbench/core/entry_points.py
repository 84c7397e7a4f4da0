"""What every public function does on the way in and out."""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core.atomic import guarding_files

# The parameters that may name a file, or several.
PATHS = (
    "out",
    "data",
    "mesh",
    "run",
    "from_run",
    "weights",
    "predictions",
    "folder",
    "results",
    "path",
    "tasks",
    "table",
)
FORMULAS = ("height", "solution", "coefficient", "conductivity", "reaction", "initial", "source")
_leaving: ContextVar[ExitStack | None] = ContextVar("leaving", default=None)


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function takes what a person would pass, and runs `isolated`."""
    parameters = signature(function)

    @wraps(function)
    def entered(*arguments: Any, **keywords: Any) -> Any:
        bound = parameters.bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            if name in ("options", "arrays"):  # further keywords
                bound.arguments[name] = {key: _as_meant(key, x) for key, x in value.items()}
            else:
                bound.arguments[name] = _as_meant(name, value)
        with isolated():
            return function(*bound.args, **bound.kwargs)

    return entered


def _as_meant(name: str, value: Any) -> Any:
    if name in PATHS:
        return _at_home(value)
    if name in FORMULAS:
        return _as_text(value)
    if name == "device" and value is not None:
        return str(value)  # It may be a torch.device.
    if name == "dtype" and isinstance(value, type | np.dtype):
        return np.dtype(value).name
    return plain(value)


def _as_text(formula: Any) -> Any:
    """A number is a formula too."""
    if isinstance(formula, list | tuple):
        return [_as_text(item) for item in formula]
    return str(number) if isinstance(number := plain(formula), int | float) else formula


def plain(value: Any) -> Any:
    """Python's own numbers in place of NumPy's and torch's, within dictionaries too."""
    if type(value) is dict:
        return {key: plain(item) for key, item in value.items()}
    is_scalar = not isinstance(value, type) and getattr(value, "ndim", None) == 0
    return value.item() if is_scalar else value


def _at_home(value: Any) -> Any:
    """A shell leaves the ~ in --out=~/x."""
    if isinstance(value, list | tuple):
        return [_at_home(item) for item in value]
    return os.path.expanduser(value) if isinstance(value, str | Path) else value  # noqa: PTH111


@contextmanager
def isolated() -> Iterator[None]:
    """The caller's generators and settings neither reach a run, nor are changed by one."""
    with ExitStack() as stack:
        stack.enter_context(guarding_files())
        stack.callback(_leaving.reset, _leaving.set(stack))
        with suppress(FileNotFoundError):  # The working folder may have been removed.
            stack.callback(_return_to, Path.cwd())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.enter_context(np.errstate(all="warn", under="ignore"))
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
            if torch.cuda.is_available():  # The call takes a second to import what it needs.
                stack.callback(
                    torch.use_deterministic_algorithms,
                    torch.are_deterministic_algorithms_enabled(),
                    warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
                )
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
