"""The methods by which a network brings its own loss and optimiser."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from torch import nn

from curvbench.core.errors import CurvbenchError

PARAMETERS = {"loss": ("output", "target", "batch"), "configure_optimizer": ("lr",)}
LOOK_ALIKES = {
    "loss": ("training_step",),
    "configure_optimizer": (
        "configure_optimizers",
        "configure_optimiser",
        "configure_optimisers",
    ),
}


def hook(network: nn.Module, name: str) -> Callable[..., Any] | None:
    """What only resembles one is refused: its author would take the score for that recipe's."""
    owner, wanted = type(network).__name__, f"{name}(self, {', '.join(PARAMETERS[name])})"
    if not hasattr(network, name):
        for other in (x for x in LOOK_ALIKES[name] if hasattr(network, x)):
            raise CurvbenchError(
                f"{owner}.{other} would not be used in training. Define {wanted}, or set "
                f"{name} = None in the class to train with the usual one."
            )
    if not callable(found := getattr(network, name, None)):
        return None
    if not _takes(found.forward if isinstance(found, nn.Module) else found, PARAMETERS[name]):
        raise CurvbenchError(
            f"{owner}.{name} must be {wanted} to be used in training. If it serves only a loop "
            "of your own, give it another name."
        )
    return found


def _takes(function: Callable[..., Any], wanted: tuple[str, ...]) -> bool:
    """Under any names, but neither in another order, nor in an option that means something else."""
    try:
        bound = signature(function).bind(*wanted, **steps_for(function, 0))
    except (TypeError, ValueError):
        return False
    given = [(name, x) for name, x in bound.arguments.items() if name != "steps"]
    last = bound.signature.parameters[given[-1][0]]
    is_required = last.default is last.empty and last.kind is not last.VAR_POSITIONAL
    is_in_order = all(name == x for name, x in given if name in wanted)
    return is_in_order and (is_required or last.name == wanted[-1])


def steps_for(function: Callable[..., Any], steps: int) -> dict[str, int]:
    """The keyword `steps`, if it asks for that."""
    return {"steps": steps} if "steps" in signature(function).parameters else {}
