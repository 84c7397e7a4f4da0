"""The same jobs, run here, in worker processes or on a Dask cluster."""

import multiprocessing
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar

from curvbench.core.crew import Crew
from curvbench.core.errors import CurvbenchError
from curvbench.core.limits import MAX_WORKERS, free_memory, require_count

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

CONNECT_SECONDS = 10
LEAST_AHEAD = 64  # jobs that a cluster is given at once
PATIENCE = 1.0  # seconds. A process takes about as long to start, so shorter work gets none.
PROCESS_BYTES = 300e6  # of the interpreter and its libraries
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

# Seeds and thread counts belong to a whole process, so one with several threads takes turns.
_one_at_a_time = threading.Lock()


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
    """Within this process's affinity, its container's quota and LOKY_MAX_CPU_COUNT."""
    from loky import cpu_count  # slow to import

    try:
        return min(cpu_count(), MAX_WORKERS)
    except ValueError as error:
        raise CurvbenchError(f"LOKY_MAX_CPU_COUNT must be a whole number: {error}.") from None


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
    ) -> Iterator[Outcome]:
        """`work(job)` for each job as it finishes, or `on_death(job)` if it kills its worker.

        On a cluster a job may run more than once.
        """
        if self.scheduler is not None:
            yield from _on_cluster(work, jobs, on_death, self.scheduler)
        elif (count := min(self._processes(), len(jobs))) > 1:
            with Crew(work, jobs, on_death) as crew:
                yield from crew.as_finished(count)
        else:
            yield from map(work, jobs)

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
            with Crew(work, listed, _give_up, ahead=ahead, environment=ONE_THREAD) as crew:
                yield crew.in_order(min(count, len(listed)) - 1, None if self.count else PATIENCE)
        else:
            yield map(work, jobs)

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


def _on_cluster(
    work: Callable[[Job], Outcome],
    jobs: Sequence[Job],
    on_death: Callable[[Job], Outcome],
    address: str,
) -> Iterator[Outcome]:
    try:
        import distributed
    except ImportError:
        raise CurvbenchError(
            "--scheduler needs the cluster extra: pip install dask distributed."
        ) from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CurvbenchError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        # As a task's result, not scattered data, the work outlives the worker that holds it.
        shared = client.submit(_identity, work, pure=False)
        waiting, running = deque(jobs), dict[Any, Job]()
        finished = distributed.as_completed(loop=client.loop)
        while waiting or running:
            # Outcomes may be large, and wait in the workers' memory until they are fetched.
            ahead = max(2 * len(client.nthreads()), LEAST_AHEAD)
            while waiting and len(running) < ahead:
                future = client.submit(_run_alone, shared, waiting[0], pure=False)
                running[future] = waiting.popleft()
                finished.add(future)
            job = running.pop(future := next(finished))
            died = isinstance(future.exception(), distributed.KilledWorker)
            yield on_death(job) if died else future.result()


def _identity(work: Outcome) -> Outcome:
    return work


def _run_alone(work: Callable[[Job], Outcome], job: Job) -> Outcome:
    with _one_at_a_time:
        return work(job)
