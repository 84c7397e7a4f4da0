"""The same jobs, run here, in worker processes or on a Dask cluster."""

import math
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, NoReturn, TypeVar

from curvbench.core import torch_settings
from curvbench.core.cluster import on_cluster
from curvbench.core.crew import Crew, Environment, can_travel, do_here
from curvbench.core.errors import CurvbenchError
from curvbench.core.limits import MAX_WORKERS, require_count
from curvbench.core.resources import THREAD_VARIABLES, cores, free_memory, stated_threads

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

PATIENCE = 1.0  # seconds. A process takes about as long to start, so shorter work gets none.
PROCESS_BYTES = 300e6  # of the interpreter and its libraries


class Footprint(NamedTuple):
    """The bytes that a job needs, roughly."""

    working: float = 0
    outcome: float = 1


def _give_up(job: object) -> NoReturn:
    raise CurvbenchError(
        "A worker process died, perhaps for lack of memory: try fewer --workers, or limit their "
        "default number by setting LOKY_MAX_CPU_COUNT."
    )


def usable_cores() -> int:
    """For processes of our own, whose number LOKY_MAX_CPU_COUNT may limit further."""
    try:
        most = int(os.environ.get("LOKY_MAX_CPU_COUNT", MAX_WORKERS))
    except ValueError as error:
        raise CurvbenchError(f"LOKY_MAX_CPU_COUNT must be a whole number: {error}.") from None
    return max(min(cores(), most, MAX_WORKERS), 1)


def with_threads(count: int) -> Environment:
    """The libraries read these as they are imported, so a process must start with them."""
    return dict.fromkeys([*THREAD_VARIABLES, "NUMBA_NUM_THREADS"], str(count))


@dataclass(frozen=True)
class Workers:
    count: int | None = 1  # None for as many as the cores and the memory allow
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None:
            require_count("--workers", self.count, 1, MAX_WORKERS)
        if self.scheduler is not None and (self.count or 1) > 1:
            raise CurvbenchError("Give --workers or --scheduler: a cluster has its own workers.")

    def run(
        self,
        work: Callable[[Job], Outcome],
        jobs: Sequence[Job],
        on_death: Callable[[Job], Outcome] = _give_up,
        environments: Sequence[Environment] = ({},),
    ) -> Iterator[Outcome]:
        """`work(job)` for each job as it finishes, or `on_death(job)` if it kills its worker.

        This machine's workers divide its cores, and get the `environments` in turn. On a cluster a
        job may run more than once. A job raises `Spoiled` if no other may follow in its process.
        """
        if self.scheduler is not None:
            yield from on_cluster(work, jobs, on_death, self.scheduler)
        elif (count := self._processes()) > 1:
            if not can_travel((work, jobs)):
                raise CurvbenchError(
                    "A worker process cannot be sent a lambda, or a function or class that is "
                    "defined inside another. Define it at the top of a file, or use one worker."
                )
            threads = with_threads(self._threads_each(count))
            environments = [{**threads, **own} for own in environments]
            with Crew(work, jobs, on_death, environments=environments) as crew:
                yield from crew.as_finished(min(count, len(jobs)))
        else:
            yield from map(partial(do_here, work, on_death), jobs)

    @contextmanager
    def in_order(
        self, work: Callable[[Job], Outcome], jobs: Iterable[Job], footprint: Footprint
    ) -> Iterator[Iterator[Outcome]]:
        """Yields the outcomes, which must all be read. Each job is for a single thread.

        This process is one of the workers. The others begin at once, so it may do something else
        before it reads.
        """
        if self.scheduler is not None:
            yield _sorted(self.run(partial(_numbered, work), list(enumerate(jobs))))
        elif (count := self._processes(footprint.working)) > 1 and len(listed := list(jobs)) > 1:
            ahead = max(free_memory() / 8 / footprint.outcome, count)
            with Crew(work, listed, _give_up, ahead=ahead, environments=[with_threads(1)]) as crew:
                yield crew.in_order(min(count, len(listed)) - 1, None if self.count else PATIENCE)
        else:
            yield map(work, jobs)

    @staticmethod
    def _threads_each(processes: int) -> int:
        """An equal share, but no more than this process itself is allowed."""
        own = torch_settings.current().get("threads", math.inf)
        return max(min(usable_cores() // processes, own, *stated_threads()), 1)

    def _processes(self, working_bytes: float = 0) -> int:
        if multiprocessing.current_process().daemon:  # It may not have children.
            return 1
        if self.count is not None:
            return self.count
        if multiprocessing.parent_process():  # Its siblings use the other cores.
            return 1
        room = free_memory() * 3 / 4 - 4 * working_bytes  # A check may solve on a finer mesh.
        return min(usable_cores(), int(room / (PROCESS_BYTES + working_bytes)))


ALONE, ALL_CORES = Workers(), Workers(None)


def _numbered(work: Callable[[Job], Outcome], job: tuple[int, Job]) -> tuple[int, Outcome]:
    return job[0], work(job[1])


def _sorted(numbered: Iterable[tuple[int, Outcome]]) -> Iterator[Outcome]:
    early, due = {}, 0
    for place, outcome in numbered:
        early[place] = outcome
        while due in early:
            yield early.pop(due)
            due += 1
