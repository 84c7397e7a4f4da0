"""A network's state as tensors alone. Some libraries keep other things among theirs."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import safetensors.torch
from torch import Tensor, nn

from curvbench.core.fingerprints import fingerprint


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    state = network.state_dict()
    return {key: x.detach().clone() for key, x in state.items() if isinstance(x, Tensor)}


def copy_of(network: nn.Module) -> nn.Module:
    """In single precision. torch would refuse to copy what a forward pass has left behind."""
    left = (x for layer in network.modules() for x in vars(layer).values() if isinstance(x, Tensor))
    return deepcopy(network, {id(x): x.detach().clone() for x in left}).float()


def serialised(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({key: x.cpu().contiguous() for key, x in tensors.items()})


def digest_of(network: nn.Module) -> str:
    return fingerprint("", np.frombuffer(serialised(weights_of(network)), np.uint8))


def load_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """A module's extra state, which torch insists on, stays as the constructor made it."""
    state = network.state_dict()
    extra = {k: x for k, x in state.items() if k.endswith("_extra_state") and k not in weights}
    network.load_state_dict({**extra, **weights})
