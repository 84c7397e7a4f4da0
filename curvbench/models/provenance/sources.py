"""The user's source files: which they are, and what they say without their comments."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from curvbench.core.fingerprints import fingerprint

LIBRARIES = (
    Path(sysconfig.get_path("stdlib")),
    Path(ast.__file__).parent,  # which a link may have led elsewhere
    Path(__file__).parents[2],
)
IMPORTERS = ("import_module", "__import__")
UNSAID = ("ctx", "kind", "type_comment")  # fields of the syntax tree
_first_seen: dict[str, tuple[Any, Any, bytes]] = {}  # a module, its spec, and its text


class Source(NamedTuple):
    digest: str
    folder: Path
    imports: list[str]  # the modules that it may import, even within functions
    texts: set[str]  # its strings and names, which may be those of files or of the environment
    literals: dict[str, str]  # the repr of each constant and default that it writes out
    functions: set[CodeType]  # by which one that was imported before an edit is known

    def states(self, name: str, value: Any) -> bool:
        is_literal = isinstance(value, int | float | str | tuple | list | dict | None)
        return is_literal and name in self.literals and self.literals[name] == repr(value)


def is_users(module: str) -> bool:
    top = module.partition(".")[0]
    file = _file_of(top)
    # A user's wave.py or code/ may bear the name of one of Python's own.
    if top in sys.stdlib_module_names and not (file and file.suffix == ".py"):
        return False
    if file is None:
        return top == "__main__" or top not in sys.modules  # as when a class comes from `exec`
    return not is_library(file)


@lru_cache(maxsize=4096)
def is_library(file: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(file.parts)
    return bool(is_installed) or any(map(file.is_relative_to, LIBRARIES))


def sources_of(modules: Iterable[str]) -> list[Source]:
    """Of these, and of the user's modules that they import."""
    found, waiting = dict[str, Source | None](), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found[module] = source = source_of(module)
            waiting += filter(is_users, source.imports if source else ())
    return [source for source in found.values() if source]


def source_of(module: str) -> Source | None:
    """As it was when the module was first seen loaded."""
    with suppress(SyntaxError, ValueError):
        if (text := _text_of(module)) is not None:
            return _parsed(text, _package_of(module), Path(_file_of(module) or "").parent)
    return None


def _file_of(name: str) -> Path | None:
    """Or the folder of a package that has no __init__.py. Nothing is imported."""
    if file := vars(sys.modules.get(name) or sys).get("__file__"):
        return Path(file)
    package, _, last = name.rpartition(".")
    if not package:
        with suppress(ImportError, ValueError):
            spec = find_spec(name)
            places = spec and (
                [spec.origin] if spec.has_location else spec.submodule_search_locations
            )
            return next((Path(place) for place in places or () if place), None)
    elif (parent := _file_of(package)) and (parent.is_dir() or parent.stem == "__init__"):
        place = (parent if parent.is_dir() else parent.parent) / last
        return next(
            filter(Path.exists, [place / "__init__.py", place.with_suffix(".py"), place]), None
        )
    return None


def _package_of(name: str) -> str:
    file = _file_of(name)
    return name if file and file.stem == "__init__" else name.rpartition(".")[0]


def _text_of(name: str) -> bytes | None:
    file, module = _file_of(name), sys.modules.get(name)
    spec, (earlier, earlier_spec, text) = (
        getattr(module, "__spec__", None),
        _first_seen.get(name, (None, None, b"")),
    )
    if module is not None and module is earlier and spec is earlier_spec:  # Reloading renews it.
        return text
    if file is None or file.suffix != ".py" or not file.is_file():
        return None
    _first_seen[name] = module, spec, file.read_bytes()
    return _first_seen[name][2]


@lru_cache(maxsize=256)
def _parsed(text: bytes, package: str, folder: Path) -> Source:
    tree = ast.parse(text)
    functions = set(nested(compile(tree, "", "exec", dont_inherit=True)))
    # A script's driver is no part of its model. What it sets is read from memory.
    tree.body = [kept for node in tree.body for kept in _without_driver(node)]
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_remark(statement)]
    nodes, literals = list(ast.walk(tree)), dict[str, str]()
    for name, value in (pair for node in nodes for pair in _settings(node)):
        with suppress(ValueError, TypeError):
            literals.setdefault(name, repr(ast.literal_eval(value)))
    words = (x for node in nodes for _, x in ast.iter_fields(node) if isinstance(x, str))
    imports = [module for node in nodes for module in _imports(node, package)]
    return Source(fingerprint(_plain(tree)), folder, imports, set(words), literals, functions)


def _plain(node: Any) -> Any:
    """As every Python has it. New fields are empty, and 3.12 leaves empty strings in f-strings."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return [part for part in _plain(node.values) if part != "''"]
    if isinstance(node, ast.AST):
        said = (x for x in ast.iter_fields(node) if x[1] not in (None, []) and x[0] not in UNSAID)
        return [type(node).__name__, {name: _plain(value) for name, value in said}]
    return list(map(_plain, node)) if isinstance(node, list) else node


def _imports(node: ast.AST, package: str) -> list[str]:
    with suppress(ImportError):
        match node:
            case ast.Import(names):
                return [alias.name for alias in names]
            case ast.ImportFrom(module, names, level):
                base = resolve_name("." * level + (module or ""), package)
                return [base, *(f"{base}.{alias.name}" for alias in names)]
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(IMPORTERS):
                    return [resolve_name(name, package)]
    return []


def _settings(node: ast.AST) -> Iterable[tuple[str, Any]]:
    match node:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            return [(name, value)]
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = zip(targets, values, strict=False)
            return [(name.id, value) for name, value in pairs if isinstance(name, ast.Name)]
        case ast.arguments():
            positional = zip(node.args[::-1], node.defaults[::-1], strict=False)
            keywords = zip(node.kwonlyargs, node.kw_defaults, strict=True)
            return [(argument.arg, value) for argument, value in (*positional, *keywords)]
    return []


def _is_remark(node: ast.stmt) -> bool:
    """A docstring, or a string that serves as a comment."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _without_driver(node: ast.stmt) -> list[ast.stmt]:
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
        return [node]
    has_class = any(isinstance(inner, ast.ClassDef) for inner in ast.walk(node))
    return [node] if has_class else node.orelse


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)
