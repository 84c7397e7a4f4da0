"""The same jobs, run here or in worker processes, with the same bits either way."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from curvbench.core.errors import CurvbenchError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_work: Callable[[Any], Any]  # Set once in each worker, so that what it caches serves every job.


def run_jobs(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], workers: int = 1
) -> Iterator[Outcome]:
    """`work(job)` for each job, in order. BLAS keeps to one thread, since threads reorder sums."""
    workers = min(workers, len(jobs))
    if workers <= 1:
        with threadpool_limits(1):
            yield from map(work, jobs)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start, (work,))
    try:
        yield from pool.map(_run, jobs)
    except BrokenProcessPool:
        raise CurvbenchError(
            "A worker process died, perhaps for lack of memory: try fewer --workers. "
            "A script that uses workers needs an `if __name__ == '__main__':` guard."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C and tidies up.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run(job: Any) -> Any:
    return _work(job)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
