"""The file that `--config` names."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from curvbench.core.errors import CurvbenchError, unknown

MAX_BYTES = 1_000_000
BACKSLASH = "Between double quotes, TOML reads a backslash as an escape. Write paths with /."
IN_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
}


class Key(NamedTuple):
    """What a config may give for one keyword."""

    kind: type
    also: Any = None  # a further type that it takes, with the words for that
    words: str = ""
    is_one_line: bool = True

    @classmethod
    def several(cls, kind: type) -> "Key":
        return cls(kind, list[kind], ", or a list of such")  # type: ignore[valid-type]


def read_config(
    path: Path, keys: Mapping[str, Key], flags: Mapping[str, str], hint: str = ""
) -> dict[str, Any]:
    """Its values by keyword. `flags` has the keywords of those that are spelt otherwise."""
    stated = {}
    for spelt, value in _read_toml(path).items():
        key = flags.get(key := spelt.replace("-", "_"), key)
        if key not in keys:
            cause = str(unknown("key", spelt, keys, len(keys))).removeprefix("Unknown")
            raise CurvbenchError(f"{path} has the unknown{cause}{hint}")
        if key in stated:
            raise CurvbenchError(f"{path} gives {key} twice.")
        stated[key] = _checked(value, keys[key], f"In {path}, {spelt}")
    return stated


def _checked(value: Any, key: Key, where: str) -> Any:
    try:
        kind = key.kind if key.also is None else key.kind | key.also
        checked = TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError:
        wanted = IN_WORDS[key.kind] + key.words
        raise CurvbenchError(f"{where} must be {wanted}, not {value!r}.") from None
    for text in (x for x in (value if type(value) is list else [value]) if type(x) is str):
        if not text:
            raise CurvbenchError(f"{where} is empty. Give it a value, or leave it out.")
        if key.is_one_line and re.search(r"[\b\t\n\f\r]", text):
            raise CurvbenchError(f"{where} holds a control character. {BACKSLASH}")
    return checked


def _read_toml(path: Path) -> dict[str, Any]:
    text = ""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CurvbenchError(f"{path} is past the limit of 1 MB for a --config.")
        return tomllib.loads(text := path.read_text("utf-8-sig"))
    except OSError as error:
        raise CurvbenchError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeError:
        raise CurvbenchError(f"{path} is not in UTF-8, as TOML must be. Save it so.") from None
    except (ValueError, RecursionError) as error:
        hint = f" {BACKSLASH}" if "\\" in text else ""
        raise CurvbenchError(f"{path} is not valid TOML: {error}.{hint}") from None
