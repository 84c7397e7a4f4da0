"""The file that `--config` names."""

import tomllib
from pathlib import Path
from typing import Any

from curvbench.core.errors import CurvbenchError

MAX_BYTES = 1_000_000
BACKSLASH = "Between double quotes, TOML reads a backslash as an escape. Write paths with /."
IN_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
}


def read_toml(path: Path) -> dict[str, Any]:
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
