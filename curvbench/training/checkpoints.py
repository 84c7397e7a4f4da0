"""The state of a training run, as one file that holds JSON and its tensors. Nothing is pickled."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from curvbench.core.atomic import atomic_file
from curvbench.core.errors import CurvbenchError, warn

TENSOR = "$tensor"


def save_checkpoint(path: Path, state: Any) -> None:
    tensors: dict[str, Tensor] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, Tensor):
            raise TypeError(f"the optimiser's state holds a {type(value).__name__}")
        tensors[key := str(len(tensors))] = value.detach().cpu().contiguous().clone()
        return {TENSOR: key}

    try:
        text = json.dumps(state, default=set_aside)
        with atomic_file(path) as partial:
            save_file(tensors, partial, {"state": text})
    except (TypeError, SafetensorError, CurvbenchError) as error:
        cause = f"{error}." if isinstance(error, TypeError) else "is the disk full?"
        warn(f"Cannot write the checkpoint {path}: {cause} Training goes on without it.")


def load_checkpoint(path: Path) -> Any:
    try:
        with safe_open(path, "pt") as file:
            return json.loads(
                file.metadata()["state"],
                object_hook=lambda x: file.get_tensor(x[TENSOR]).clone() if TENSOR in x else x,
            )
    except SafetensorError as error:
        raise CurvbenchError(f"The checkpoint {path} is damaged. Delete it.") from error
