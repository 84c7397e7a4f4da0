"""What several commands' options share."""

import json
from typing import Annotated, Any

import typer

from curvbench.core.errors import CurvbenchError

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, **settings)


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
