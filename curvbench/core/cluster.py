"""Jobs on a Dask cluster.

Dask blames a worker's death on every job that was queued there. So each job notes on the scheduler
when it starts, and only one that has twice started and not ended is held to have killed its worker.
"""

import logging
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from curvbench.core.crew import do_here
from curvbench.core.errors import CurvbenchError
from curvbench.core.processes import Died
from curvbench.core.progress import relayed

CONNECT_SECONDS = 10
WATCH_SECONDS = 1.0
LEAST_AHEAD = 64  # jobs that a cluster is given at once
STARTS = 2  # A worker may also die through no fault of its job.
MOST_RETURNS = 10  # of one job from dead workers, while no job ends

# Seeds and thread counts belong to a whole process, so one with several threads takes turns.
_one_at_a_time = threading.Lock()

Work = Callable[[Any], Any]


def on_cluster(work: Work, jobs: Sequence[Any], on_death: Work, address: str) -> Iterator[Any]:
    """`work(job)` for each job as it finishes, or `on_death(job)` if it kills its worker."""
    with _without_tracebacks(), _connected(address) as client:
        for job, outcome, error in _as_finished(client, work, jobs, address):
            if error and not isinstance(error, Died):
                raise error
            yield on_death(job) if error else outcome


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """A client logs its attempts to reach a lost scheduler, of which our message says enough."""

    def is_brief(record: logging.LogRecord) -> bool:
        return not record.exc_info

    (logger := logging.getLogger("distributed.client")).addFilter(is_brief)
    try:
        yield
    finally:
        logger.removeFilter(is_brief)


def _connected(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise CurvbenchError(
            "--scheduler needs the cluster extra: pip install dask distributed."
        ) from None
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CurvbenchError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


def _as_finished(
    client: Any, work: Work, jobs: Sequence[Any], address: str
) -> Iterator[tuple[Any, Any, BaseException | None]]:
    """Each job, with its outcome or its error."""
    from distributed import KilledWorker

    name, finished = uuid.uuid4().hex, SimpleQueue[Any]()
    waiting, running, returns = deque(range(len(jobs))), dict[Any, int](), Counter[int]()
    with _explaining_loss(client, address), relayed() as show:
        # As a task's result, not scattered data, the work outlives the worker that holds it.
        shared = client.submit(_identity, work, pure=False)
        while waiting or running:
            workers = len(client.nthreads())
            show("" if workers else "The cluster has no workers. Waiting for one.")
            # Outcomes may be large, and wait in the workers' memory until they are fetched.
            while waiting and len(running) < max(2 * workers, LEAST_AHEAD):
                place = waiting.popleft()
                future = client.submit(_attempt, shared, jobs[place], f"{name}-{place}", pure=False)
                running[future] = place
                future.add_done_callback(finished.put)
            try:
                place = running.pop(future := finished.get(timeout=WATCH_SECONDS))
            except Empty:
                continue
            try:  # The worker may also die between the job's end and our fetching its outcome.
                outcome = None if (error := future.exception()) else future.result()
            except KilledWorker as killed:
                error = killed
            if not isinstance(error, KilledWorker):
                returns.clear()
                yield jobs[place], outcome, error
                continue
            returns[place] += 1
            if returns[place] > MOST_RETURNS:
                raise CurvbenchError("The cluster's workers die before they start a job.")
            waiting.appendleft(place)
            if shared.status == "error":
                shared = client.submit(_identity, work, pure=False)


@contextmanager
def _explaining_loss(client: Any, address: str) -> Iterator[None]:
    """A client without its scheduler fails in several ways, according to the moment."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise CurvbenchError(
            f"The Dask scheduler at {address} was lost. Start it, and run the command again: a "
            "sweep then goes on where it stopped."
        ) from error


def _identity(work: Work) -> Work:
    return work


def _attempt(work: Work, job: Any, name: str) -> Any:
    from distributed import Event

    with _one_at_a_time:
        starts = [Event(f"{name}-{count}") for count in range(STARTS)]
        try:
            for start in starts:
                if not start.is_set():
                    start.set()
                    return do_here(work, _die, job)
            raise Died
        finally:
            for start in starts:
                with suppress(OSError):  # The job's own outcome or error matters more.
                    start.clear()


def _die(_: Any) -> None:
    raise Died
