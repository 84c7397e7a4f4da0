"""What several commands' options share."""

import json
from typing import Annotated, Any

import typer

from curvbench.core.errors import CurvbenchError


def option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text)


AsJson = Annotated[bool, option("Print only JSON on standard output.", "--json")]
Overwrite = Annotated[bool, option("Replace a dataset at --out.", "--overwrite")]
Remesh = Annotated[int | None, option("Resample --mesh to about this many vertices.")]
Workers = Annotated[int, option("Processes on this machine.")]
Scheduler = Annotated[str | None, option("The address of a Dask scheduler, instead of --workers.")]
Budget = Annotated[str, option("smoke, cpu or paper.")]
Device = Annotated[str, option("auto, cpu or cuda.")]
Epochs = Annotated[int | None, option("Override the budget's; the run ranks apart.")]
BatchSize = Epochs
Rate = Annotated[float | None, option("The peak learning rate.")]
Noise = Annotated[float, option("On the training inputs, relative to a step's typical change.")]
Tune = Annotated[bool, option("Search the learning rate on validation data.", "--tune")]
Literature = Annotated[
    bool, option("Train on the validation data too, and score the last epoch.", "--literature")
]
Probes = Annotated[
    list[str] | None,
    option("rollout, resolution, remesh, rigid, frequency, curvature, cost or all. Repeatable."),
]


def pairs(flag: str, items: list[str] | None, form: str = "KEY=VALUE") -> dict[str, str]:
    parsed = {}
    for item in items or []:
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise CurvbenchError(f"Write {flag} as {form}, not {item!r}.")
        if key in parsed:
            raise CurvbenchError(f"{flag} gives {key} twice.")
        parsed[key] = value
    return parsed


def literal(text: str) -> Any:
    """A number, a truth value, None or a JSON list, or else the text itself."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
