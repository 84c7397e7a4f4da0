"""The methods by which a network brings its own loss and optimiser."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from torch import nn

from curvbench.core.errors import warn

PARAMETERS = {"loss": ("output", "target", "batch"), "configure_optimizer": ("lr",)}
LOOK_ALIKES = ("configure_optimizers", "configure_optimiser", "training_step")


def hook(network: nn.Module, name: str) -> Callable[..., Any] | None:
    """A method that has the name but other parameters may serve the user's own loop."""
    found, wanted = getattr(network, name, None), PARAMETERS[name]
    if not callable(found) or isinstance(found, nn.Module):
        return None
    if _takes(found, len(wanted)) and (
        not _takes(found, len(wanted) - 1) or wanted[-1] in signature(found).parameters
    ):
        return found
    warn(
        f"{type(network).__name__}.{name} is not used in training. To be used, it must take "
        f"(self, {', '.join(wanted)})."
    )
    return None


def warn_of_look_alikes(network: nn.Module) -> None:
    if hasattr(network, "configure_optimizer"):
        return
    for name in LOOK_ALIKES:
        if hasattr(network, name):
            warn(
                f"{type(network).__name__}.{name} is not used in training. The hooks are "
                "configure_optimizer(self, lr) and loss(self, output, target, batch)."
            )


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        signature(function).bind(*range(count), **steps_for(function, 0))
    except (TypeError, ValueError):
        return False
    return True


def steps_for(function: Callable[..., Any], steps: int) -> dict[str, int]:
    """The keyword `steps`, if it asks for that."""
    return {"steps": steps} if "steps" in signature(function).parameters else {}
