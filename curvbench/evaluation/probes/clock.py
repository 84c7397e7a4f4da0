"""The cost probe's clock: CPU time on one thread, which other work on the machine barely moves."""

import sys
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from curvbench.baselines.predictor import Predictor
from curvbench.core.allocator import keep_freed_memory
from curvbench.core.arrays import Floats, Indices
from curvbench.core.progress import progress
from curvbench.core.user_errors import user_errors
from curvbench.datasets.inputs import Inputs
from curvbench.datasets.samples import Samples
from curvbench.datasets.shapes import Domain
from curvbench.scoring.stepping import Stopwatch, roll_out

REPEATS = 3, 20  # The median of so many times counts: more of them, if they are over within…
BRIEF = 0.02  # …so many seconds.
TIMED_SHAPES = 5  # To prepare every solver on all the test shapes takes longer than to train.
TIMED_RUNS = 10  # on each
LONGEST_TICK = 1e-4  # seconds

Run = Sequence[Inputs]  # the steps of some trajectories


class Timing(NamedTuple):
    seconds: float  # on a shape that is prepared
    seconds_cold: float  # with its preparation


@contextmanager
def one_thread() -> Iterator[None]:
    """threadpoolctl cannot see the MKL that is built into torch, nor numba's own pool."""
    with ExitStack() as stack:
        pools = [torch] if (torch := sys.modules.get("torch")) else []
        if numba := sys.modules.get("numba"):
            with suppress(ValueError):  # It has started none.
                pools += [numba] * bool(numba.threading_layer())
        for pool in pools:
            stack.callback(pool.set_num_threads, pool.get_num_threads())
            pool.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


@cache
def _cpu_clock() -> Callable[[], float]:
    """Windows counts CPU time in ticks that are longer than a solve, so it gets the wall clock."""
    ticks = []
    for _ in range(3):
        began = time.process_time()
        while (now := time.process_time()) == began:
            pass
        ticks.append(now - began)
    return time.process_time if min(ticks) < LONGEST_TICK else time.perf_counter


def children() -> frozenset[int]:
    return frozenset(child.pid for child in psutil.Process().children())


@dataclass(frozen=True)
class Racer:
    """A fitted model. With the `bystanders` known, any other child process works for it."""

    name: str
    predictor: Predictor
    bystanders: Container[int] | None = None

    @property
    def device(self) -> str:
        return getattr(getattr(self.predictor, "device", None), "type", "cpu")

    @property
    def clock(self) -> Callable[[], float]:
        """A GPU works while its host waits."""
        return _cpu_clock() if self.device == "cpu" else time.perf_counter

    def warm_up(self, run: Run) -> None:
        """It may compile, and load libraries whose threads are then to be held too."""
        keep_freed_memory()  # as after training, so that a saved run is timed alike
        with one_thread():
            self._seconds(run)

    def timed(self, runs: Sequence[Run]) -> Timing:
        """In all, for runs on one shape, which it has to prepare afresh."""
        shape, total = _unseen(runs[0][0].domain), np.zeros(2)
        with one_thread():
            for run in runs:
                run, before = [replace(inputs, domain=shape) for inputs in run], self._elsewhere()
                cold, warm = self._seconds(run), list[float]()
                while len(warm) < REPEATS[sum(warm) < BRIEF]:
                    warm.append(self._seconds(run))
                total += (np.median(warm), cold)  # The least would favour what is brief.
                total += max(self._elsewhere() - before, 0) / (1 + len(warm))
        return Timing(*total.tolist())

    def _seconds(self, run: Run) -> float:
        """It gets copies, as when it is scored, but does not pay for them."""
        stopwatch = Stopwatch(self.predictor.predict, self.clock)
        with user_errors(f"{self.name}'s prediction"):
            for _ in roll_out(lambda inputs: np.asarray(stopwatch(inputs.copy()), float), run):
                pass
        return stopwatch.seconds

    def _elsewhere(self) -> float:
        """The CPU time of its other processes, such as an outside solver's."""
        if self.bystanders is None or self.device != "cpu":
            return 0.0
        seconds = sum((own := psutil.Process()).cpu_times()[2:4])
        for child in (child for child in own.children() if child.pid not in self.bystanders):
            with suppress(psutil.Error):
                seconds += sum(sum(x.cpu_times()[:4]) for x in (child, *child.children(True)))
        return seconds


def timed(racers: Sequence[Racer], test: Samples, batch_size: int) -> tuple[Floats, Indices]:
    """The times (racer, shape, warm or cold) of the first few shapes, and their numbers of samples.

    The racers take turns on each shape, so that a change in the machine's pace meets them all.
    """
    runs = ([batch.inputs for batch in steps] for steps in test.scored(batch_size))
    shapes = islice(groupby(runs, lambda run: run[0].domain), TIMED_SHAPES)
    timings, samples = [], list[int]()
    with progress("Timing", None) as advance:
        for _, group in shapes:
            own = list(islice(group, TIMED_RUNS))
            for racer in racers if not samples else ():
                racer.warm_up(own[0])
            timings.append([racer.timed(own) for racer in racers])
            samples.append(sum(len(inputs) for run in own for inputs in run))
            advance()
    return np.swapaxes(timings, 0, 1), np.array(samples)


def _unseen(shape: Domain) -> Domain:
    """A copy with a fingerprint of its own, since the harness also keeps shapes by that."""
    vars(copy := shape.copy())["fingerprint"] = uuid4().hex
    return copy
