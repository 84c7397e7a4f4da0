"""Functions that watch a network's training. They are given nothing that could change it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from curvbench.core.atomic import require_writable
from curvbench.core.errors import CurvbenchError


@dataclass(frozen=True, kw_only=True)
class Round:
    """What a callback is given after each validation, which ends an epoch or a share of the steps.

    Attributes:
        run: The name of the result's file, without .json.
        lr: The peak learning rate.
        is_trial: Whether this is a short trial in the search for that rate.
        number: The number of this round, counted from 1.
        rounds: How many rounds there will be.
        step: The number of optimiser steps so far.
        loss: The mean training loss in this round.
        validation: The main metric on validation data, or None with `--literature`.
        weights: A copy of the network's `state_dict`. With `--ema`, it holds the average.
    """

    run: str
    lr: float
    is_trial: bool
    number: int
    rounds: int
    step: int
    loss: float
    validation: float | None
    weights: Mapping[str, Any] = field(repr=False)


Callback = Callable[[Round], Any]


def checked_callbacks(given: Any, tensorboard: str | PathLike[str] | None) -> list[Callback]:
    callbacks = list(given) if isinstance(given, list | tuple) else [given]
    for callback in callbacks:
        try:
            signature(callback).bind(None)
        except ValueError:  # A built-in function may have no signature.
            continue
        except TypeError:
            raise CurvbenchError(
                f"A callback is a function of one argument, the round, and {callback!r} is not."
            ) from None
    return callbacks + ([] if tensorboard is None else [TensorBoard(Path(tensorboard))])


class TensorBoard:
    """Logs each run, and each rate that it tries, in a folder of its own."""

    def __init__(self, folder: Path) -> None:
        _writer_class()
        require_writable(folder)
        self.folder, self._writers = folder.absolute(), dict[Path, Any]()

    def __call__(self, now: Round) -> None:
        path = self.folder / now.run / f"{'trial' if now.is_trial else 'rate'}-{now.lr:g}"
        if path not in self._writers:  # It replaces what an earlier attempt logged from here on.
            self._writers[path] = _writer_class()(path, purge_step=now.step)
        writer = self._writers[path]
        writer.add_scalar("loss", now.loss, now.step)
        if now.validation is not None:
            writer.add_scalar("validation", now.validation, now.step)
        writer.flush()
        if now.number == now.rounds:
            self._writers.pop(path).close()


def _writer_class() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise CurvbenchError(
            "--tensorboard needs the tensorboard extra: pip install tensorboard."
        ) from None
    return SummaryWriter
