"""What several commands' options share."""

import json
import re
from collections.abc import Callable
from copy import copy
from dataclasses import Field
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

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
# Where a saved run is used:
Resolution = Annotated[int | None, option("The resolution of --surface.")]
KeepUnits = Annotated[bool, option("Never scale --mesh to the run's area.", "--keep-units")]
Fixed = Annotated[str | None, option('The prescribed vertices: rims, none, or as in "z < 0.1".')]
RunModel = Annotated[str | None, option("The run's model, if your own or one of several.")]
RunData = Annotated[Path | None, option("The dataset of a run that lacks its .zip file.")]

Probes = Annotated[
    list[str] | None, option("A probe, such as rigid, rollout or rollout:200, or all. Repeatable.")
]


SETTINGS = "out", "name", "budget", "device", "dtype"
NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.I)


class Command(TyperCommand):
    """A second formula, file or model is refused, where typer would drop the first.

    A later number or setting overrides an earlier one, as scripts expect of any command.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        parser = self.make_parser(ctx)
        singles = [x for x in self.params if isinstance(x, TyperOption) and not x.multiple]
        for each in map(copy, singles):  # This parser keeps all their values.
            each.multiple = True
            each.add_to_parser(parser, ctx)
        typed = parser.parse_args(list(args))[0]
        for each in (x for x in singles if x.name not in SETTINGS):
            values = dict.fromkeys(map(str, typed.get(str(each.name), ())))
            if len(values) > 1 and not all(map(NUMBER.fullmatch, values)):
                raise CurvbenchError(
                    f"{each.opts[0]} takes one value here, but is given {' and '.join(values)}."
                )
        return super().parse_args(ctx, args)


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each training option, in place of its `**training`."""
    return with_flags(
        command,
        lambda entry: (
            entry.default,
            Annotated[entry.type, option(entry.metadata["help"], flag(entry.name))],
        ),
    )


def with_flags(
    command: Callable[..., None], declare: Callable[[Field], tuple[Any, Any]]
) -> Callable[..., None]:
    """As `with_training_options`, with the default and the annotation that `declare` gives."""
    *own, _ = signature(command).parameters.values()
    for name, entry in TRAINING.items():
        default, annotation = declare(entry)
        own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation))
    command.__signature__ = Signature(own)  # type: ignore[attr-defined]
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
