"""Imports a user's file, which need not be on Python's path."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from curvbench.core.cache import writable_cache
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint

_imported_for_files: set[str] = set()


def import_file(path: Path) -> ModuleType:
    """As when Python runs the file, its own imports are found beside it, and are read afresh."""
    if not (path := path.expanduser().resolve()).is_file():
        raise CurvbenchError(f"There is no file {path}.")
    while _imported_for_files:
        sys.modules.pop(_imported_for_files.pop(), None)
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    folders = [path.parent, *(top.parent for top in packages[-1:])]
    for folder in folders:
        search_too(folder)
    importlib.invalidate_caches()
    before = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        with _own_numba_cache():
            module = _run(path, _name_of(path, len(packages)))
    finally:
        sys.path.remove(str(path.parent))
    for name in sys.modules.keys() - before - {module.__name__}:
        top = name.partition(".")[0]
        file = Path(vars(sys.modules[name]).get("__file__") or "")
        if top not in before and any(
            file.is_relative_to(folder / top) or file == folder / f"{top}.py" for folder in folders
        ):
            _imported_for_files.add(name)
    return module


@contextmanager
def _own_numba_cache() -> Iterator[None]:
    """numba's cache holds a module's name. Beside the file, ours would break a plain import."""
    from numba import config

    earlier = config.CACHE_DIR
    config.CACHE_DIR = str(writable_cache() / "numba-of-models")
    try:
        yield
    finally:
        config.CACHE_DIR = earlier


def search_too(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _name_of(path: Path, packages: int) -> str:
    """A file with relative imports is a part of its package, which is imported first."""
    nodes = ast.walk(ast.parse(path.read_bytes(), path))
    if not (dots := max((n.level for n in nodes if isinstance(n, ast.ImportFrom)), default=0)):
        return _alias(path)
    top = path.parents[max(dots, packages) - 1]
    alias = _alias(top)  # Its own name may be taken, as "models" often is.
    for stale in [name for name in sys.modules if name.partition(".")[0] == alias]:
        del sys.modules[stale]
    if (top / "__init__.py").is_file():
        _run(top / "__init__.py", alias)
    else:
        spec = ModuleSpec(alias, None, is_package=True)
        spec.submodule_search_locations = [str(top)]
        sys.modules[alias] = importlib.util.module_from_spec(spec)
    package = importlib.import_module(".".join([alias, *path.parent.relative_to(top).parts]))
    return package.__name__ + (f".{path.stem}" if path.stem != "__init__" else "")


def _alias(path: Path) -> str:
    return f"curvbench_user_{fingerprint(str(path))}"


def _run(path: Path, name: str) -> ModuleType:
    """From its text: cached bytecode would miss an edit within the same second."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
