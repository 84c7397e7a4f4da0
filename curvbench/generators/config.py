"""The options of `curvbench generate`, from a TOML file."""

from os import PathLike
from pathlib import Path
from typing import Any

from curvbench.core.text import pairs
from curvbench.core.toml import Key, read_config
from curvbench.generators.problems.recipe import STATEMENTS
from curvbench.symbolic.formulas import parse_range

KEYWORDS = {"param": "params", "pde_arg": "pde_args"}  # of flags that are spelt otherwise
FILES = ("out", "mesh")
FORMULAS = ("height", "source", "conductivity", "reaction", "coefficient")
FORMULA = Key(str, int | float, is_one_line=False)
TEXTS = ", or a list of texts"
KEYS = {
    **dict.fromkeys([*FILES, "task", "name", "surface", "domain"], Key(str)),
    **dict.fromkeys(["pde", "dtype", "scheduler"], Key(str)),
    **dict.fromkeys(["chart", *FORMULAS], FORMULA),
    **dict.fromkeys(STATEMENTS, Key(str, int | float | list[str | int | float], TEXTS, False)),
    **dict.fromkeys(["remesh", "resolution", "refinements", "trajectories", "steps"], Key(int)),
    **dict.fromkeys(["seed", "workers"], Key(int)),
    **dict.fromkeys(["dt", "balance"], Key(float)),
    **dict.fromkeys(["keep_units", "steady", "unforced", "overwrite"], Key(bool)),
    **dict.fromkeys(KEYWORDS.values(), Key(dict, str | list[str], TEXTS)),
}
SHAPES = {"surface", "mesh", "height", "chart"}
WITH_SHAPES = {*SHAPES, "domain", "resolution", "remesh"}


def configured(config: str | PathLike[str], given: dict[str, Any]) -> dict[str, Any]:
    """What is `given` wins. Parameters are merged, and another shape replaces the file's whole."""
    path = Path(config).expanduser()
    stated = {
        k: _as_keyword(k, x, path.parent) for k, x in read_config(path, KEYS, KEYWORDS).items()
    }
    replaced = WITH_SHAPES if SHAPES & given.keys() else set()
    merged = {key: stated[key] | given.get(key, {}) for key in KEYWORDS.values() if key in stated}
    return {key: x for key, x in stated.items() if key not in replaced} | given | merged


def _as_keyword(key: str, value: Any, folder: Path) -> Any:
    items = value if type(value) is list else [value]
    if key in KEYWORDS.values() and type(value) is not dict:  # as after the flag
        value = pairs(key, items)
    if key == "params":
        return {name: parse_range(x) if type(x) is str else x for name, x in value.items()}
    if key in FILES:
        return folder / Path(value).expanduser()
    if key in STATEMENTS:
        return list(map(str, items))
    return str(value) if KEYS[key] is FORMULA else value
