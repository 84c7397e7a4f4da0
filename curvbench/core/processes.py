"""A worker process, which does one job at a time."""

import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any

import psutil

from curvbench.core.errors import CurvbenchError
from curvbench.core.progress import open_bars, relayed

WATCH_SECONDS = 0.2
NEWS_SECONDS = 1.0
NEWS = b"?"  # which no pickle begins with


class Died(Exception):
    """The process ended without an answer."""


class Spoiled(Exception):
    """A job has ended with this outcome, but left its process unfit for another."""

    @property
    def outcome(self) -> Any:
        return self.args[0]


class Process:
    """loky starts it without running the user's script again, unless it `needs_script`."""

    def __init__(self, needs_script: bool, environment: Mapping[str, str]) -> None:
        from loky.backend.process import LokyProcess  # slow to import

        self._pipe, theirs = Pipe()
        self._process = LokyProcess(
            target=_serve,
            args=(theirs, os.getpid()),
            init_main_module=needs_script,
            env=dict(environment),
        )
        with theirs:
            self._process.start()
        self._handle, self.is_ready = psutil.Process(self._process.pid), False

    def learn(self, work: bytes) -> None:
        """The pickled function that it calls on each job."""
        self._ask(work)
        self.is_ready = True

    def do(self, job: Any) -> Any:
        return self._ask(pickle.dumps(job))

    def kill(self) -> None:
        """From any thread."""
        with suppress(psutil.NoSuchProcess):
            self._handle.kill()

    def dismiss(self) -> None:
        self._pipe.close()
        self._process.join()

    def _ask(self, question: bytes) -> Any:
        try:
            self._pipe.send_bytes(question)
            with relayed() as show:
                while (answer := self._pipe.recv_bytes()).startswith(NEWS):
                    show(answer.removeprefix(NEWS).decode(errors="replace"))
        except (EOFError, OSError):
            raise Died from None
        outcome, error = pickle.loads(answer)
        if error is not None:
            raise error
        return outcome


def _serve(pipe: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C and tidies up.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    sending = threading.Lock()

    def send(message: bytes) -> None:
        with sending:
            pipe.send_bytes(message)

    threading.Thread(target=_tell_progress, args=(send,), daemon=True).start()
    with suppress(EOFError, OSError):
        learnt: list[Callable[[Any], Any]] = []
        send(_answer(lambda: learnt.append(pickle.loads(pipe.recv_bytes()))))
        while learnt:
            send(_answer(partial(learnt[0], pickle.loads(pipe.recv_bytes()))))


def _tell_progress(send: Callable[[bytes], None]) -> None:
    with suppress(OSError):
        while True:
            time.sleep(NEWS_SECONDS)
            if bars := open_bars():
                send(NEWS + ", ".join(bars).encode(errors="replace"))


def _answer(call: Callable[[], Any]) -> bytes:
    """Its outcome and its error."""
    try:
        return pickle.dumps((call(), None))
    except BaseException as error:
        if not isinstance(error, CurvbenchError | Spoiled):
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))


def _exit_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        while (found := psutil.Process().parent()) and found.pid == parent:
            time.sleep(WATCH_SECONDS)
    os._exit(1)
