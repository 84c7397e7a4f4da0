"""An experiment's options, from a TOML file."""

import difflib
import re
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, get_args

from curvbench.core.errors import CurvbenchError
from curvbench.core.toml import BACKSLASH, IN_WORDS, read_toml
from curvbench.generators.tasks import is_task
from curvbench.training.options import TRAINING

T = TypeVar("T")

FLAGS = {"model_arg": "model_args", "probe": "probes", "from": "from_run"}  # and their keywords
FILES = ("out", "data", "predictions", "from_run", "weights", "tensorboard")
KINDS: dict[str, Any] = {
    **dict.fromkeys(["model", "models", "task", "tasks", "suite", "probes", "name"], str),
    **dict.fromkeys([*FILES, "budget", "device", "scheduler"], str),
    **dict.fromkeys(["seed", "seeds", "workers"], int),
    **{name: (*get_args(option.type), option.type)[0] for name, option in TRAINING.items()},
    "model_args": dict,
    "dry_run": bool,
}
LISTS = {
    "evaluate": ("probes",),
    "sweep": ("probes", "models", "tasks", "seeds", "train_size", "weights"),
}
RIVALS = ({"task", "data"}, {"epochs", "train_steps"}, {"lr", "tune"}, {"workers", "scheduler"})


def configurable(function: Callable[..., T]) -> Callable[..., T]:
    """It gets the keywords that its `config` holds, except those that the caller gave."""

    @wraps(function)
    def entered(*arguments: Any, **keywords: Any) -> T:
        named = dict(zip(signature(function).parameters, arguments, strict=False))
        return function(**configured(function, named | keywords))

    return entered


def configured(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    if (config := given.get("config")) is None:
        return dict(given)
    given = {key: value for key, value in given.items() if key != "config" and value is not None}
    stated = _read(config, function)
    replaced = {key for rivals in RIVALS if rivals & given.keys() for key in rivals}
    merged = {key: value for key, value in stated.items() if key not in replaced} | given
    if "model_args" in stated:
        merged["model_args"] = {**stated["model_args"], **given.get("model_args", {})}
    return merged


def _read(config: str | PathLike[str], function: Callable[..., Any]) -> dict[str, Any]:
    path, command = Path(config).expanduser(), function.__name__
    parameters = signature(function).parameters
    shared = [*TRAINING, "budget", "device", "model_args", *["seed"] * ("seeds" not in parameters)]
    known = [key for key in KINDS if key in parameters or key in shared]
    stated = {}
    for spelt, value in read_toml(path).items():
        key = FLAGS.get(key := spelt.replace("-", "_"), key)
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.5)
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            raise CurvbenchError(
                f"{path} has the unknown key {spelt!r}.{hint} The keys of {command} are: "
                f"{', '.join(known)}. A model's own arguments go under [model_args]."
            )
        if key in stated:
            raise CurvbenchError(f"{path} gives {key} twice.")
        is_list = key in LISTS[command]
        values = _items(value) if is_list else [value]
        kinds = (KINDS[key], int) if KINDS[key] is float else (KINDS[key],)
        if any(type(item) not in kinds for item in values):
            wanted = IN_WORDS[KINDS[key]] + ", or a list of such" * is_list
            raise CurvbenchError(f"In {path}, {spelt} must be {wanted}, not {value!r}.")
        if "" in values:
            raise CurvbenchError(f"In {path}, {spelt} is empty. Give it a value, or leave it out.")
        if KINDS[key] is str and any(re.search(r"[\b\t\n\f\r]", item) for item in values):
            raise CurvbenchError(f"In {path}, {spelt} holds a control character. {BACKSLASH}")
        values = [_located(key, item, path.parent) for item in values]
        stated[key] = values if is_list else values[0]
    return stated


def _items(value: Any) -> list[Any]:
    """One text may hold several between commas, as after a flag."""
    if type(value) is str:
        return [item.strip() for item in value.split(",")]
    return value if type(value) is list else [value]


def _located(key: str, value: Any, folder: Path) -> Any:
    """A path starts at the config's own folder. A number is the same run as from its flag."""
    if key in ("model", "models") and (parts := value.rpartition(":"))[0].endswith(".py"):
        return f"{folder / Path(parts[0]).expanduser()}:{parts[2]}"
    is_dataset = key in ("task", "tasks") and (folder / value).is_dir()
    if key in FILES or is_dataset or (key == "tasks" and not is_task(value)):
        return str(folder / Path(value).expanduser())
    return float(value) if KINDS[key] is float else value
