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

WATCH_SECONDS = 0.2


class Died(Exception):
    """The process ended without an answer."""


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
            answer = self._pipe.recv_bytes()
        except (EOFError, OSError):
            raise Died from None
        outcome, error = pickle.loads(answer)
        if error is not None:
            raise error
        return outcome


def _serve(pipe: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C and tidies up.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    with suppress(EOFError, OSError):
        learnt: list[Callable[[Any], Any]] = []
        pipe.send_bytes(_answer(lambda: learnt.append(pickle.loads(pipe.recv_bytes()))))
        while learnt:
            pipe.send_bytes(_answer(partial(learnt[0], pickle.loads(pipe.recv_bytes()))))


def _answer(call: Callable[[], Any]) -> bytes:
    """Its outcome and its error."""
    try:
        return pickle.dumps((call(), None))
    except BaseException as error:
        if not isinstance(error, CurvbenchError):
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))


def _exit_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        while (found := psutil.Process().parent()) and found.pid == parent:
            time.sleep(WATCH_SECONDS)
    os._exit(1)
