"""Progress bars, on standard error. The command line turns them on."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

WORKER = "A worker"

show_progress = ContextVar("show_progress", default=False)
_display: ContextVar[Progress | None] = ContextVar("display", default=None)
_shown: list[Progress] = []  # for other threads, which do not see `_display`


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1, note="")`. A bar within another goes away when it is done."""
    with ExitStack() as stack:
        outer = _display.get()
        bars = outer or _new_display()
        if not outer:
            _shown.append(bars)
            stack.callback(_shown.remove, bars)
            stack.enter_context(bars)
        stack.callback(_display.reset, _display.set(bars))
        task = bars.add_task(title, total=total, note="")
        if outer:
            stack.callback(bars.remove_task, task)
        yield lambda amount=1, note="": bars.update(task, advance=amount, note=note)


@contextmanager
def relayed() -> Iterator[Callable[[str], None]]:
    """Yields `show(text)`, for a line beneath the bars with what another process is doing."""
    lines: list[tuple[Progress, TaskID]] = []

    def show(text: str) -> None:
        while lines:
            Progress.remove_task(*lines.pop())
        for bars in _shown[:1] if text else ():
            lines.append((bars, bars.add_task(WORKER, total=None, note=text)))

    try:
        yield show
    finally:
        show("")


def say(text: str) -> None:
    """On the command line only. In Python, what a function returns tells the same."""
    if show_progress.get():
        print(text)


def open_bars() -> list[str]:
    """What each says, as plain text."""
    tasks = [task for bars in _shown[:] for task in bars.tasks]
    counts = (f"{x.description} {x.completed:.0f}/{x.total or '?'}" for x in tasks)
    return [
        f"{count * (x.description != WORKER)} {x.fields['note']}".strip()
        for x, count in zip(tasks, counts, strict=True)
    ]


def _new_display() -> Progress:
    console = Console(stderr=True)
    return Progress(
        *[SpinnerColumn("line")] * console.is_interactive,
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        refresh_per_second=4,
        speed_estimate_period=math.inf,  # A sweep's steps may be hours apart.
        disable=not show_progress.get(),
    )
