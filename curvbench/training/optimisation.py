"""What turns gradients into steps: Adam on one cycle, or else what the network asks for."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from torch.optim.swa_utils import get_ema_multi_avg_fn

from curvbench.core.errors import CurvbenchError
from curvbench.core.user_errors import user_errors
from curvbench.training.hooks import hook, steps_for
from curvbench.training.schedules import one_cycle

GRADIENT_CLIP = 1.0


class Optimisation:
    """An optimiser without a scheduler follows one cycle, each group up to its own rate."""

    def __init__(self, network: nn.Module, lr: float, steps: int, weight_decay: float) -> None:
        self.steps, self.place, self.errors = steps, 0, list[float]()
        self.is_real = not any(parameter.is_complex() for parameter in network.parameters())
        parts = _own_parts(network, lr, steps, weight_decay)
        self.optimizers = [part for part in parts if isinstance(part, Optimizer)]
        if not parts:
            trainable = [p for p in network.parameters() if p.requires_grad]
            kind = torch.optim.AdamW if weight_decay else torch.optim.Adam
            # The fused kernel reads memory as it lies, and so misreads a slice of a tensor.
            fused = self.is_real and all(p.is_contiguous() for p in trainable)
            self.optimizers = [kind(trainable, lr, weight_decay=weight_decay, fused=fused)]
        schedulers = [part for part in parts if isinstance(part, LRScheduler)]
        self.each_round = [s for s in schedulers if isinstance(s, ReduceLROnPlateau)]
        self.each_step = [s for s in schedulers if s not in self.each_round]
        self.peaks = {
            optimizer: [group["lr"] for group in optimizer.param_groups]
            for optimizer in self.optimizers
            if all(scheduler.optimizer is not optimizer for scheduler in schedulers)
        }
        self.parameters = _parameters_of(self.optimizers)

    def step(self, place: int) -> None:
        """At this place among the `steps`. Short steps at an epoch's end may share one."""
        self._move_to(place)
        for optimizer, peaks in self.peaks.items():
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * one_cycle(place, self.steps)
        torch.nn.utils.clip_grad_norm_(self.parameters, GRADIENT_CLIP, foreach=self.is_real)
        for optimizer in self.optimizers:
            optimizer.step()

    def end_round(self, error: float) -> None:
        self.errors.append(error)
        for scheduler in self.each_round:
            scheduler.step(error)

    def state(self) -> dict[str, Any]:
        states = [optimizer.state_dict() for optimizer in self.optimizers]
        return {"optimizers": states, "place": self.place, "errors": self.errors}

    def restore(self, state: dict[str, Any]) -> None:
        """Schedulers are run again, since their state may hold functions."""
        with warnings.catch_warnings(action="ignore"):  # that no optimiser has stepped
            self._move_to(state["place"])
        for error in state["errors"]:
            self.end_round(error)
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            _load(optimizer, saved)

    def _move_to(self, place: int) -> None:
        for _ in range(self.place, place):
            for scheduler in self.each_step:
                scheduler.step()
        self.place = place


class Average:
    """The exponential moving average Σ dᵗ⁻ᵏ θₖ / Σ dᵗ⁻ᵏ of the parameters after steps 1 to t.

    The random start has no share in it, however short the run. With d = 0 it does nothing.
    """

    def __init__(self, parameters: list[Tensor], decay: float) -> None:
        self.decay, self.steps = decay, 0
        self.parameters = parameters if decay else []
        self.values = [p.detach().clone() for p in self.parameters]

    def update(self) -> None:
        if self.decay:
            self.steps += 1
            newest = (1 - self.decay) / (1 - self.decay**self.steps)
            get_ema_multi_avg_fn(1 - newest)(self.values, self.parameters, self.steps)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Meanwhile the network has the average for its parameters."""
        own = [p.detach().clone() for p in self.parameters]
        self._assign(self.values)
        try:
            yield
        finally:
            self._assign(own)

    def _assign(self, values: list[Tensor]) -> None:
        for parameter, value in zip(self.parameters, values, strict=True):
            parameter.detach().copy_(value)


def _load(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    """torch's own method casts every tensor to its parameter's type, and garbles text."""
    if type(optimizer).load_state_dict is not Optimizer.load_state_dict:
        optimizer.load_state_dict(saved)
        return
    optimizer.load_state_dict(saved | {"state": {}})
    numbers = (number for group in saved["param_groups"] for number in group["params"])
    parameters = dict(zip(numbers, _parameters_of([optimizer]), strict=True))
    optimizer.state.update({parameters.get(key, key): x for key, x in saved["state"].items()})


def _own_parts(network: nn.Module, lr: float, steps: int, weight_decay: float) -> list[Any]:
    """The optimisers and schedulers that the network's hook returns, if it has one."""
    if not (configure := hook(network, "configure_optimizer")):
        return []
    name = f"{type(network).__name__}.configure_optimizer"
    if weight_decay:
        raise CurvbenchError(f"{name} decides the weight decay. Leave out --weight-decay.")
    with user_errors(name):
        returned = configure(lr, **steps_for(configure, steps))
    parts = list(returned) if isinstance(returned, list | tuple) else [returned]
    optimizers = [part for part in parts if isinstance(part, Optimizer)]
    schedulers = [part for part in parts if isinstance(part, LRScheduler)]
    if not optimizers or len(optimizers) + len(schedulers) < len(parts):
        raise CurvbenchError(
            f"{name} returned {', '.join(type(part).__name__ for part in parts) or 'nothing'}. It "
            "must return a torch optimiser, or a tuple of optimisers and their schedulers."
        )
    if any(scheduler.optimizer not in optimizers for scheduler in schedulers):
        raise CurvbenchError(f"{name} returned a scheduler without its optimiser.")
    if not set(_parameters_of(optimizers)) <= set(network.parameters()):
        raise CurvbenchError(
            f"{name} optimises tensors that are not among the network's parameters, and so would "
            "not be saved. Make each an nn.Parameter of the network."
        )
    for optimizer in optimizers:
        closure = signature(optimizer.step).parameters.get("closure")
        if closure and closure.default is Parameter.empty:
            raise CurvbenchError(
                f"{type(optimizer).__name__} computes the loss many times in each step, which no "
                "budget allows. Train in your own loop, and give the trained network to "
                "curvbench.evaluate."
            )
    return parts


def _parameters_of(optimizers: list[Optimizer]) -> list[Tensor]:
    return [p for one in optimizers for group in one.param_groups for p in group["params"]]
