"""One run's record: a JSON file. docs/datasets.md is the specification."""

import json
import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import Any, Self, TypeGuard

import numpy as np

from curvbench.core.atomic import write_text
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.datasets.protocols import ONE_STEP_METRICS
from curvbench.scoring.metrics import protocol_of

FORMAT_VERSION = 1
STATUSES = ("ok", "diverged", "not-applicable", "failed")


@dataclass(frozen=True, kw_only=True)
class Result:
    """The record of one run. Its attributes are the keys of its JSON file: see docs/datasets.md.

    Attributes:
        model: The model's name.
        task: The name of the task or dataset.
        seed: The seed of the run.
        budget: The name of the training budget.
        status: One of "ok", "diverged", "not-applicable" and "failed".
        fingerprint: The dataset's fingerprint.
        settings: The model, all its arguments, the training settings, and a digest of the user's
            code or predictions.
        division: The name of the table that the run is ranked in: its budget, and any departure
            from it. It is None for a model without a training budget, which is in every table.
        departures: The options that depart from the budget, with the path of any `weights`.
        overrides: The settings that differ from the usual ones. The leaderboard shows them, unless
            there is a `name` among them.
        self_reported: Whether predictions were scored in place of a model.
        message: Why the status is not "ok".
        metrics: The scores on the test split, by name, with None for any that these data lack.
        cost: `parameters`, `training_seconds` (with any search), `search_seconds` (of a search
            that all seeds share), `train_samples_per_second`, `inference_seconds_per_sample` (with
            the preparation of any unseen shape), and `peak_memory_bytes` (of the process).
        chosen: What was chosen on validation data, such as the `lr` and the `epoch`.
        search: Each candidate for that choice, with its validation score.
        history: A network's training loss and validation score, at each validation.
        samples: For each metric and test sample, the squared norms of the error and of what it is
            relative to. For `unweighted_l2` and the `field_` scores, those of each trajectory.
        groups: Each test sample's shape or trajectory, if samples share those and so are related.
        picture: One test sample's error, for the leaderboard's page.
        note: The dataset's note.
        rivals: On your own data, the classical models that a table of them should hold.
        probes: A report for each probe that was run. See docs/probes.md.
        data: The dataset's path from the result's folder, or None for a task.
        weights: The name of the file of weights beside the result.
        versions: The versions of curvbench and of its main libraries.
        hardware: The machine that ran it.
        file: Where the result is saved. This alone is not stored in the file.
    """

    model: str
    task: str
    seed: int
    budget: str
    status: str
    fingerprint: str
    settings: dict[str, Any]
    division: str | None
    departures: dict[str, Any] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)
    self_reported: bool = False
    message: str | None = None
    metrics: dict[str, float | None] = field(
        default_factory=lambda: dict.fromkeys(ONE_STEP_METRICS)
    )
    cost: dict[str, float | None] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    search: list[dict[str, Any]] = field(default_factory=list)
    history: dict[str, Any] | None = None
    samples: dict[str, list[list[float]]] = field(default_factory=dict)
    groups: list[int] | None = None
    picture: dict[str, Any] | None = None
    note: str | None = None
    rivals: list[str] = field(default_factory=list)
    probes: dict[str, Any] = field(default_factory=dict)
    data: str | None = None
    weights: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    file: Path | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        """Brief, since the samples and the picture would fill a notebook's page."""
        shown = {name: getattr(self, name) for name in ("model", "task", "seed", "status")}
        parts = [f"{name}={value!r}" for name, value in shown.items()]
        if (score := self.metrics.get(self.ranked_by)) is not None:
            parts.append(f"{self.ranked_by}={score:.4g}")
        parts += [f"probes={list(self.probes)}"] * bool(self.probes)
        parts += [f"message={shorten(self.message or '', 120)!r}"] * bool(self.message)
        return f"Result({', '.join(parts)})"

    @property
    def ranked_by(self) -> str:
        """The name of the main metric."""
        return protocol_of(self.metrics).main

    @property
    def summary(self) -> str:
        """The scores, or the message, in one line."""
        scores = (f"{name} {x:.4g}" for name, x in self.metrics.items() if x is not None)
        return self.message or f"{self.model} on {self.task}: {', '.join(scores)}"

    @property
    def stem(self) -> str:
        """The name of its file, without .json. Two names are equal exactly when the runs are."""
        identity = [self.model, self.fingerprint, self.budget, self.seed, self.settings]
        return prefix_of(self.task, self.model) + fingerprint(identity)[:10]

    def to_json(self) -> str:
        """The text of its file, with one entry on each line."""
        entries = storable({"format_version": FORMAT_VERSION, **asdict(self)})
        del entries["file"]
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def save(self, folder: Path) -> Path:
        return self.write(folder / f"{self.stem}.json")

    def write(self, path: Path) -> Path:
        write_text(path, self.to_json())
        return path

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the .json file at `path`. This is a class method."""
        try:
            entries = json.loads((file := Path(path).expanduser()).read_bytes())
            if entries["format_version"] > FORMAT_VERSION:
                raise CurvbenchError(f"{path} has a newer result format. Upgrade curvbench.")
            entries["file"] = file.absolute()
            entries.setdefault("departures", _departures_named_in(entries.get("division") or ""))
            result = cls(**{f.name: entries[f.name] for f in fields(cls) if f.name in entries})
            result._check()
        except OSError as error:
            raise CurvbenchError(f"Cannot read the result {path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise CurvbenchError(f"{path} is damaged, or is not a result: {error!r}.") from error
        return result

    def earlier(self, folder: Path) -> Self | None:
        """The readable result of this same run, if the folder holds one."""
        try:
            return self.load(folder / f"{self.stem}.json")
        except CurvbenchError:
            return None

    def _check(self) -> None:
        kinds: dict[Any, tuple[str, ...]] = {
            str: ("model", "task", "budget", "fingerprint"),
            int: ("seed",),
            dict: ("settings", "metrics", "cost", "chosen", "probes", "overrides", "departures"),
            str | None: ("division", "message", "weights", "data", "note"),
        }
        for kind, names in kinds.items():
            for name in names:
                if not isinstance(getattr(self, name), kind):
                    raise TypeError(f"{name} has the wrong type")
        if self.status not in STATUSES:
            raise ValueError(f"the status {self.status!r} is unknown")
        for value in (
            *(self.metrics[name] for name in {*ONE_STEP_METRICS, *self.metrics}),
            *self.cost.values(),
        ):
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{value} is no score or cost")
        if self.status == "ok" and self.metrics[self.ranked_by] is None:
            raise ValueError("a finished run has no scores")


def prefix_of(*names: str) -> str:
    """How the files of a task's runs begin, or of a model's runs on it."""
    return "".join(re.sub(r"[^A-Za-z0-9]+", "-", name)[:40].strip("-") + "--" for name in names)


def _departures_named_in(division: str) -> dict[str, Any]:
    """The first release recorded them only in these words."""
    named = re.findall(r", (epochs|batch size|literature) ?(\d*)", division)
    return {name.replace(" ", "_"): int(count) if count else True for name, count in named}


def is_amount(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and 0 <= value <= sys.float_info.max


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def path_from(folder: Path | None, path: Path) -> str:
    """Relative, so that results and their data can move together."""
    try:
        return os.path.relpath(path.resolve(), folder.resolve()) if folder else str(path.resolve())
    except ValueError:  # They are on different drives.
        return str(path.resolve())


def storable(value: Any) -> Any:
    """As JSON will hold it: what is not finite becomes null, and what is foreign its repr."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else repr(value)
