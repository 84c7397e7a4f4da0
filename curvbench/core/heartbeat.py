"""Signs of life on standard error, for as long as a command runs."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from typing import Any, TextIO

from rich.console import Console

from curvbench.core.progress import open_bars

LOG_SECONDS = 5.0  # between lines in a pipe or a file
TERMINAL_SECONDS = 1.0


@contextmanager
def heartbeat(title: str) -> Iterator[None]:
    """A log gets a line with what the bars would show. A terminal gets a clock between its bars."""
    start, stream = time.monotonic(), sys.stderr

    def elapsed() -> timedelta:
        return timedelta(seconds=int(time.monotonic() - start))

    def log() -> None:
        stream.write(f"[{elapsed()}] {'; '.join(open_bars()) or title}\n")
        stream.flush()

    with ExitStack() as stack:
        if Console(stderr=True).is_interactive:
            line = stack.enter_context(_passing_line())
            stack.enter_context(_every(TERMINAL_SECONDS, lambda: line.show(f"{title} {elapsed()}")))
        else:
            stack.enter_context(_every(LOG_SECONDS, log))
        yield


@contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    def repeat() -> None:
        with suppress(OSError):  # The reader may have gone.
            while not is_over.wait(seconds):
                action()

    is_over = threading.Event()
    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


class _Line:
    """The terminal's last line, which gives way to anything else that is written."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal, self._lock = terminal, threading.RLock()
        self._width, self._is_free = 0, True

    def show(self, text: str) -> None:
        with self._lock:
            if self._is_free and not open_bars():
                self._draw(text)

    def erase(self) -> None:
        if self._width:
            self._draw("")

    def give_way(self, stream: TextIO, text: str) -> int:
        with self._lock:
            self.erase()
            # A bar ends with a new line, and then shows the cursor again.
            if visible := text.removesuffix("\x1b[?25h"):
                self._is_free = visible[-1:] == "\n"
            return stream.write(text)

    def _draw(self, text: str) -> None:
        self._terminal.write(f"{text:{self._width}}\r")
        self._terminal.flush()
        self._width = len(text)


class _Sharing:
    """A stream to the terminal of a `_Line`."""

    def __init__(self, stream: TextIO, line: _Line) -> None:
        self._stream, self._line = stream, line

    def write(self, text: str) -> int:
        return self._line.give_way(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _passing_line() -> Iterator[_Line]:
    line = _Line(sys.stderr)
    # Even a pipe may lead to the terminal, through tee.
    out: Any = _Sharing(sys.stdout, line)
    err: Any = _Sharing(sys.stderr, line)
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield line
        finally:
            line.erase()
