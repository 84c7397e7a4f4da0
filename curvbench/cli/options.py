"""What several commands' options share."""

import json
import re
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from curvbench.core.errors import CurvbenchError, flag
from curvbench.training.options import TRAINING

TOKEN = re.compile(r'"(?:\\.|[^"\\])*"' + r"|(?<!\w)'[^']*'|.", re.S)  # a quotation or a character
DEEPEST = 20  # brackets


def option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text)


AsJson = Annotated[bool, option("Print only JSON on standard output.", "--json")]
Overwrite = Annotated[bool, option("Replace what is at --out.", "--overwrite")]
Remesh = Annotated[int | None, option("Resample --mesh to about this many vertices.")]
Remeshed = Annotated[
    bool, option("Export the mesh in use, and not the points of its file.", "--remeshed")
]
Workers = Annotated[int, option("The number of processes to use on this machine.")]
Scheduler = Annotated[str | None, option("The address of a Dask scheduler, instead of --workers.")]
Budget = Annotated[str, option("How long a network trains, and how large: smoke, cpu or paper.")]
Device = Annotated[str, option("cpu, cuda, cuda:N, or auto to take a GPU if there is one.")]
Config = Annotated[Path | None, option("A TOML file of these options. Flags override it.")]
TensorBoard = Annotated[Path | None, option("Log the training into this folder.")]
Name = Annotated[str | None, option("The model's name on the leaderboard.")]
ValidateOnly = Annotated[
    bool, option("Score the validation split, and leave the test split unread.", "--validate-only")
]
Probes = Annotated[
    list[str] | None, option("A probe, such as rigid, rollout or rollout:200, or all. Repeatable.")
]


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each training option, in place of its `**training`."""
    *own, _ = (parameters := signature(command).parameters).values()
    added = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=entry.default,
            annotation=Annotated[entry.type, option(entry.metadata["help"], flag(name))],
        )
        for name, entry in TRAINING.items()
        if name not in parameters
    ]
    command.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
    return command


def given(context: typer.Context) -> dict[str, Any]:
    """The options that were typed."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    typed = [name for name, source in sources.items() if source and source.name != "DEFAULT"]
    return {name: context.params[name] for name in typed}


def items(texts: list[str] | None) -> list[str]:
    """Of an option that may be repeated, and may hold commas."""
    return [item.strip() for text in texts or [] for item in text.split(",") if item.strip()]


def literals(text: str) -> list[Any]:
    """The values between those commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in TOKEN.findall(text):
        depth += (token in "[({") - (token in "])}")
        if depth > DEEPEST:
            break
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        raise CurvbenchError(f"The brackets in {text[:60]!r} do not match, or nest too deeply.")
    return [literal(part.strip()) for part in parts if part.strip()]


def literal(text: str) -> Any:
    """A number, a truth value, None, a list, a tuple or JSON, or else the text itself."""
    if text.startswith(("[", "(")):
        if text[0] + text[-1] not in ("[]", "()"):
            raise CurvbenchError(f"The brackets in {text[:60]!r} do not match.")
        return literals(text[1:-1]) if text[0] == "[" else tuple(literals(text[1:-1]))
    if re.fullmatch("'[^']*'", text):
        return text[1:-1]
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
