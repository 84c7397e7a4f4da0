"""The switches of torch that hold for a whole process, and that can change a score or a time.

Nothing here imports torch: a process that has not done so has set none of them.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any, NamedTuple

import psutil

from curvbench.core.resources import cores, stated_threads, unheeded_limit


class Switch(NamedTuple):
    default: Any
    get: Callable[[Any], Any]  # from the module torch
    set: Callable[[Any, Any], Any]


def _functions(default: Any, getter: str, setter: str) -> Switch:
    return Switch(default, lambda t: attrgetter(getter)(t)(), lambda t, x: attrgetter(setter)(t)(x))


def _attribute(default: Any, path: str) -> Switch:
    owner, _, name = path.rpartition(".")
    return Switch(default, attrgetter(path), lambda t, x: setattr(attrgetter(owner)(t), name, x))


def _backends(default: Any, *paths: str) -> dict[str, Switch]:
    return {path: _attribute(default, f"backends.{path}") for path in paths}


def _precisions(default: str, *backends: str) -> dict[str, Switch]:
    return _backends(default, *(f"{backend}.fp32_precision" for backend in backends))


# A switch may set some that follow it, but none before it.
SWITCHES = {
    "threads": _functions(None, "get_num_threads", "set_num_threads"),
    **_backends("none", "fp32_precision"),
    **_precisions("none", "cudnn"),
    "float32_matmul_precision": _functions(
        "highest", "get_float32_matmul_precision", "set_float32_matmul_precision"
    ),
    **_backends(True, "cudnn.allow_tf32", "cudnn.enabled", "mkldnn.enabled"),
    **_backends(False, "cudnn.benchmark", "cudnn.deterministic"),
    **_precisions("none", "cuda.matmul", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"),
    **_precisions("tf32", "cudnn.conv", "cudnn.rnn"),
    **_backends(
        True, *(f"cuda.matmul.allow_{x}_reduced_precision_reduction" for x in ("fp16", "bf16"))
    ),
    **{
        f"{x}_sdp": _functions(
            True, f"backends.cuda.{x}_sdp_enabled", f"backends.cuda.enable_{x}_sdp"
        )
        for x in ("flash", "mem_efficient", "math")
    },
    # 1 warns of an operation that is not deterministic, and 2 refuses it.
    "deterministic": _functions(0, "get_deterministic_debug_mode", "set_deterministic_debug_mode"),
    "fill_uninitialized_memory": _attribute(True, "utils.deterministic.fill_uninitialized_memory"),
    "detect_anomaly": _functions(False, "is_anomaly_enabled", "set_anomaly_enabled"),
    "flush_denormal": Switch(
        False, lambda _: sys.float_info.min / 2 == 0, lambda t, x: t.set_flush_denormal(x)
    ),
}


def _value(name: str) -> Any:
    """None without torch, if that is too old, or if a newer switch contradicts this one."""
    with suppress(AttributeError, RuntimeError):
        return SWITCHES[name].get(sys.modules.get("torch"))
    return None


def current() -> dict[str, Any]:
    values = {name: _value(name) for name in SWITCHES if "torch" in sys.modules}
    return {name: value for name, value in values.items() if value is not None}


def unusual() -> dict[str, Any]:
    """Those that are not at torch's defaults. The number of threads has none."""
    return {name: x for name, x in current().items() if SWITCHES[name].default not in (x, None)}


def apply(values: Mapping[str, Any]) -> None:
    for name, switch in SWITCHES.items() if "torch" in sys.modules else ():
        if name in values and _value(name) != values[name]:
            with suppress(AttributeError, RuntimeError):  # as a result of another torch may ask
                switch.set(sys.modules["torch"], values[name])


@contextmanager
def restored() -> Iterator[None]:
    """If torch is first imported within, they end at their defaults."""
    before = current()
    try:
        yield
    finally:
        if before or "torch" in sys.modules:
            apply(before or _defaults())


@contextmanager
def multiplying_as(recorded: Mapping[str, Any]) -> Iterator[None]:
    """With the precision of matrix products that a run had, and not the caller's."""
    names = [name for name in SWITCHES if name.endswith("precision") and "cudnn" not in name]
    before = {name: x for name, x in current().items() if name in names}
    apply({name: recorded.get(name, SWITCHES[name].default) for name in names})
    try:
        yield
    finally:
        apply(before)


def _defaults() -> dict[str, Any]:
    threads = min(stated_threads() or [cores(), psutil.cpu_count(logical=False) or cores()])
    known = {name: x.default for name, x in SWITCHES.items() if _value(name) is not None}
    return known | {"threads": threads, "float32_matmul_precision": "highest"}


def keep_within_cores() -> None:
    if (threads := _value("threads")) and (limit := unheeded_limit()):
        apply({"threads": min(threads, limit)})
