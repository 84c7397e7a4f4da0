"""The same jobs, run here, in worker processes or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar

from curvbench.core.errors import CurvbenchError
from curvbench.core.limits import MAX_WORKERS, require_count

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

CONNECT_SECONDS = 10
LEAST_AHEAD = 64  # jobs that a cluster is given at once

_work: Callable[[Any], Any]  # Set once in each local worker, rather than sent with every job.
# Seeds and thread counts belong to a whole process, so one with several threads takes turns.
_one_at_a_time = threading.Lock()


def _give_up(job: object) -> NoReturn:
    raise CurvbenchError(
        "A worker process died, perhaps for lack of memory: try fewer --workers. "
        "A script that uses workers needs an `if __name__ == '__main__':` guard."
    )


@dataclass(frozen=True)
class Workers:
    count: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        require_count("--workers", self.count, 1, MAX_WORKERS)
        if self.scheduler is not None and self.count > 1:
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
            return _on_cluster(work, jobs, on_death, self.scheduler)
        count = min(self.count, len(jobs))
        return _in_processes(work, jobs, on_death, count) if count > 1 else map(work, jobs)

    def in_order(self, work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
        if self == ALONE:
            yield from map(work, jobs)
            return
        early, due = {}, 0
        for place, outcome in self.run(partial(_numbered, work), list(enumerate(jobs))):
            early[place] = outcome
            while due in early:
                yield early.pop(due)
                due += 1


ALONE = Workers()


def _numbered(work: Callable[[Job], Outcome], job: tuple[int, Job]) -> tuple[int, Outcome]:
    return job[0], work(job[1])


def _in_processes(
    work: Callable[[Job], Outcome],
    jobs: Sequence[Job],
    on_death: Callable[[Job], Outcome],
    count: int,
) -> Iterator[Outcome]:
    """A pool for each worker, since a death breaks a whole pool and does not say whose it was."""
    new_pool = partial(
        ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), _start, (work,)
    )
    others = set(multiprocessing.active_children())
    waiting, idle = deque(jobs), [new_pool() for _ in range(count)]
    running: dict[Future[Outcome], tuple[ProcessPoolExecutor, Job]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                pool, job = idle.pop(), waiting.popleft()
                running[pool.submit(_run_locally, job)] = pool, job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, job = running.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool)
                idle.append(new_pool() if died else pool)
                yield on_death(job) if died else future.result()
        for pool in idle:  # Killed, a worker would leak its semaphores, and Python would say so.
            pool.shutdown()
    finally:  # A pool would wait for its running job, which may take hours.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        for pool in (*idle, *(pool for pool, _ in running.values())):
            pool.shutdown()


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C and tidies up.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run_locally(job: Any) -> Any:
    return _work(job)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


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
