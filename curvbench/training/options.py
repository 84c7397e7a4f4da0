"""What the user may ask of a run.

An option that `training` declares gets its flags in `evaluate` and `sweep`, its check, its part in
a run's identity, its mark on the leaderboard and its place in the command that repeats the run.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

from curvbench.core import limits
from curvbench.core.errors import CurvbenchError, flag, lookup, unknown
from curvbench.training.budgets import BUDGETS
from curvbench.training.callbacks import Callback

if TYPE_CHECKING:  # `--help` reads this file, and must not wait for NumPy.
    from curvbench.training.origin import Origin
    from curvbench.training.search import Search

_count = partial(limits.require_count, low=1, high=1_000_000)


def _augmentation(_: str, name: str) -> None:
    lookup("augmentation", str(name), {"rotate": None})


def _norm(_: str, name: str) -> None:
    lookup("loss", name, dict.fromkeys(["l2", "h1"]))


def _precision(_: str, name: str) -> None:
    lookup("precision", str(name), dict.fromkeys(["fp32", "bf16"]))


def _decay(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise CurvbenchError(f"{name} must lie between 0 and 1, as 0.99 does, not {value}.")


def _switch(name: str, value: Any) -> None:
    if value not in (True, False):
        raise CurvbenchError(f"{name} is true or false, not {value!r}.")


def training(
    default: Any,
    marks: Literal["row", "table"],
    text: str,
    check: Callable[[str, Any], None] = _switch,
) -> Any:
    """Another value `marks` the run's row on the leaderboard, or puts it in a separate table."""
    return field(default=default, metadata={"marks": marks, "help": text, "check": check})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Only `model_args`, `seed` and `train_size` reach a model that is no network."""

    budget: str = "cpu"
    seed: int = 0
    device: str = "auto"
    model_args: Mapping[str, Any] = field(default_factory=dict)
    validate_only: bool = False  # whether the validation split is scored in place of the test
    origin: "Origin | None" = None
    search: "Search | None" = None  # for the rate, if another seed has made it
    callbacks: Sequence[Callback] = ()
    stem: str = ""  # of the run, for them
    epochs: int | None = training(
        None, "table", "Train for this many epochs. Ranked in a separate table.", _count
    )
    train_steps: int | None = training(
        None, "table", "Train for this many optimiser steps. Ranked in a separate table.", _count
    )
    batch_size: int | None = training(
        None, "table", "Samples in each optimiser step. Ranked in a separate table.", _count
    )
    train_size: int | None = training(
        None, "table", "Train on only this many trajectories. Ranked in a separate table.", _count
    )
    lr: float | None = training(None, "row", "The peak learning rate.", limits.require_positive)
    weight_decay: float = training(
        0.0, "row", "Use AdamW with this weight decay.", limits.require_positive
    )
    loss: str = training(
        "l2", "row", "The loss's norm: l2, or h1 to add the gradient's error.", _norm
    )
    noise: float = training(
        0.0,
        "row",
        "Noise on the training inputs, relative to a step's typical change.",
        limits.require_positive,
    )
    unroll: int = training(
        1, "row", "Train through this many steps of the network's own rollout.", _count
    )
    augment: str | None = training(
        None, "row", "Give rotate to turn the shapes at random in training.", _augmentation
    )
    points: int | None = training(
        None,
        "row",
        "Train a model that needs no mesh on random subsets of so many vertices.",
        _count,
    )
    ema: float = training(
        0.0, "row", "Score and keep a moving average of the weights, with this decay.", _decay
    )
    precision: str = training(
        "fp32", "row", "Train in fp32, or in mixed precision with bf16.", _precision
    )
    compile: bool = training(False, "row", "Train through torch.compile.")
    correct: bool = training(
        False, "row", "Learn the error that the model simulator makes on the stored mesh."
    )
    tune: bool = training(
        False, "row", "Search for the learning rate, as all but one-step tasks do."
    )
    literature: bool = training(
        False, "table", "Train on the validation data too, and score the last epoch."
    )
    fine_tune: bool = training(False, "table", "Train further from --weights.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", str(self.device))  # It may be a torch.device.
        lookup("budget", self.budget, BUDGETS)
        if not re.fullmatch("auto|cpu|cuda(:[0-9]{1,4})?", str(self.device)):
            raise unknown("device", str(self.device), ["auto", "cpu", "cuda", "cuda:N"])
        limits.require_count("--seed", self.seed, 0, limits.MAX_SEED)
        for name, value in self.unusual().items():
            TRAINING[name].metadata["check"](flag(name), value)
        if self.fine_tune and not self.origin:
            raise CurvbenchError("--fine-tune needs --weights, or a network that is trained.")
        if self.epochs and self.train_steps:
            raise CurvbenchError("--epochs and --train-steps both say how long to train. Give one.")
        if self.tune and self.lr is not None:
            raise CurvbenchError("--tune searches for the learning rate: leave out --lr.")
        if self.validate_only and self.literature:
            raise CurvbenchError(
                "--literature trains on the validation data, so they score nothing."
            )
        if self.tune and self.literature:
            raise CurvbenchError(
                "--literature leaves no validation data to --tune on. Tune first, then give --lr."
            )

    @property
    def trains(self) -> bool:
        return self.fine_tune or not self.origin

    def unusual(self, *marks: str) -> dict[str, Any]:
        """The training options that are not at their defaults; with `marks`, those that so mark."""
        return {
            name: value
            for name, option in TRAINING.items()
            if (value := getattr(self, name)) not in (None, option.default)
            and (not marks or option.metadata["marks"] in marks)
        }


TRAINING: dict[str, Field] = {option.name: option for option in fields(Options) if option.metadata}
