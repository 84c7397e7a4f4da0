"""Progress bars, on standard error. The command line turns them on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

show_progress = ContextVar("show_progress", default=False)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1, note="")`."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        refresh_per_second=4,
        disable=not show_progress.get(),
    ) as bars:
        task = bars.add_task(title, total=total, note="")
        yield lambda amount=1, note="": bars.update(task, advance=amount, note=note)
