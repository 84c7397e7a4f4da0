"""A mode in which layers use only plain torch operations, so that a network can be exported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, TypeVar

from curvbench.core.errors import CurvbenchError

T = TypeVar("T")
_pass: ContextVar[tuple[dict[int, Any], Iterator[int]] | None] = ContextVar("pass", default=None)


@contextmanager
def portable(tape: dict[int, Any]) -> Iterator[None]:
    """For one forward pass. The first fills the `tape`, and those that are traced read it."""
    token = _pass.set((tape, count()))
    try:
        yield
    finally:
        _pass.reset(token)


def is_portable() -> bool:
    return _pass.get() is not None


def settled(read: Callable[[], T]) -> T:
    """A plain value that depends on the weights alone, which a traced pass cannot look into."""
    if (now := _pass.get()) is None:
        return read()
    tape, place = now[0], next(now[1])
    if place not in tape:
        tape[place] = read()
    return tape[place]


def require_not_portable(what: str) -> None:
    if is_portable():
        raise CurvbenchError(f"It {what} outside torch, which no exported file can.")
