"""The options of `curvbench generate`, from a TOML file."""

from os import PathLike
from pathlib import Path
from typing import Any

from curvbench.core.errors import CurvbenchError, unknown
from curvbench.core.text import pairs
from curvbench.core.toml import IN_WORDS, read_toml
from curvbench.generators.problems.recipe import STATEMENTS
from curvbench.symbolic.formulas import parse_range

KEYWORDS = {"param": "params", "pde_arg": "pde_args"}  # of flags that are spelt otherwise
FILES = ("out", "mesh")
FORMULAS = ("height", "source", "conductivity", "reaction", "coefficient", *STATEMENTS)
KINDS: dict[str, type] = {
    **dict.fromkeys([*FILES, *FORMULAS, "task", "name", "surface", "chart", "domain"], str),
    **dict.fromkeys(["pde", "dtype", "scheduler"], str),
    **dict.fromkeys(["remesh", "resolution", "refinements", "trajectories", "steps"], int),
    **dict.fromkeys(["seed", "workers"], int),
    **dict.fromkeys(["dt", "balance"], float),
    **dict.fromkeys(["keep_units", "steady", "unforced", "overwrite"], bool),
    **dict.fromkeys(KEYWORDS.values(), dict),
}
SHAPES = {"surface", "mesh", "height", "chart"}
WITH_SHAPES = {*SHAPES, "domain", "resolution", "remesh"}


def configured(config: str | PathLike[str], given: dict[str, Any]) -> dict[str, Any]:
    """What is `given` wins. Parameters are merged, and another shape replaces the file's whole."""
    path, stated = Path(config).expanduser(), dict[str, Any]()
    for spelt, value in read_toml(path).items():
        key = KEYWORDS.get(key := spelt.replace("-", "_"), key)
        if key not in KINDS:
            raise CurvbenchError(f"In {path}: {unknown('key', spelt, KINDS, listed=len(KINDS))}")
        if key in stated:
            raise CurvbenchError(f"{path} gives {key} twice.")
        stated[key] = _read(key, value, path)
    replaced = WITH_SHAPES if SHAPES & given.keys() else set()
    merged = {key: stated[key] | given.get(key, {}) for key in KEYWORDS.values() if key in stated}
    return {key: x for key, x in stated.items() if key not in replaced} | given | merged


def _read(key: str, value: Any, path: Path) -> Any:
    kind, is_list = KINDS[key], key in (*STATEMENTS, *KEYWORDS.values())
    items = value if is_list and type(value) is list else [value]
    if kind is dict and all(type(x) is str for x in items):  # as after the flag
        items = [pairs(key, items)]
    items = [str(x) if key in FORMULAS and type(x) in (int, float) else x for x in items]
    if any(type(x) is not kind and (type(x), kind) != (int, float) for x in items):
        wanted = IN_WORDS[kind] + ", or a list of texts" * is_list
        raise CurvbenchError(f"In {path}, {key} must be {wanted}, not {value!r}.")
    if key == "params":
        return {name: parse_range(x) if type(x) is str else x for name, x in items[0].items()}
    if key in FILES:
        return path.parent / Path(value).expanduser()
    return items if key in STATEMENTS else items[0]
