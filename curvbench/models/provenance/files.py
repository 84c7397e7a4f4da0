"""The user's source files: which they are, and what they say without their comments."""

import ast
import dis
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from curvbench.core.fingerprints import fingerprint

LIBRARIES = (
    Path(sysconfig.get_path("stdlib")),
    Path(ast.__file__).parent,  # which a link may have led elsewhere
    Path(__file__).parents[2],
)
# A choice that is made by the machine, as in `a if is_available() else b`, counts as what it chose.
PASSING = re.compile(
    r"\b((time|perf_counter|monotonic)(_ns)?|now|strftime|getpid|uuid4)\(|is_available\(\)(?! else)"
)
IMPORTERS = ("import_module", "__import__")
_first_seen: dict[str, tuple[Any, Any, bytes]] = {}  # a module, its spec, and its text


class Source(NamedTuple):
    digest: str
    bytecodes: set[str]  # of its functions
    imports: list[str]  # the modules that it may import, even within functions
    passing: set[str]  # the names that it sets from the clock, the process or the machine
    made_from: dict[str, set[str]]  # for each name that it sets, the names that go into it


def is_users(module: str) -> bool:
    top = module.partition(".")[0]
    file = _file_of(top)
    # A user's wave.py or code/ may bear the name of one of Python's own.
    if top in sys.stdlib_module_names and not (file and file.suffix == ".py"):
        return False
    if file is None:
        return top == "__main__" or top not in sys.modules  # as when a class comes from `exec`
    is_installed = {"site-packages", "dist-packages"} & set(file.parts)
    return not (is_installed or any(map(file.is_relative_to, LIBRARIES)))


def source_of(module: str) -> Source | None:
    """As it was when the module was first seen loaded."""
    with suppress(SyntaxError, ValueError):
        return None if (text := _text_of(module)) is None else _parsed(text, _package_of(module))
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
def _parsed(text: bytes, package: str) -> Source:
    tree, imports, passing, made_from = ast.parse(text), [], set(), dict[str, set[str]]()
    compiled = set(map(bytecode, nested(compile(tree, "", "exec", dont_inherit=True))))
    # A script's driver is no part of its model. What it sets is read from memory.
    tree.body = [kept for node in tree.body for kept in _without_driver(node)]
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_remark(statement)]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(IMPORTERS):
            match node.args:
                case [ast.Constant(str(name)), *_]:
                    with suppress(ImportError):
                        imports.append(resolve_name(name, package))
    for name, formula in _assignments(ast.parse(text)):
        made_from.setdefault(name, set()).update(re.findall(r"\w+", formula))
        if PASSING.search(formula):
            passing.add(name)
    return Source(fingerprint(ast.unparse(tree)), compiled, imports, passing, made_from)


def _assignments(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that is set, other than a function's own, with the formula for it."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield ast.unparse(target), ast.unparse(node.value)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef) or "global " in ast.unparse(child):
            yield from _assignments(child)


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


@lru_cache(maxsize=4096)
def bytecode(code: CodeType) -> str:
    """Without line numbers, and with jumps counted in instructions."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "NOP"]
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return int(np.searchsorted(offsets, step.argval))
        # Python 3.11 does not look up the names of a call's keywords.
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if isinstance(value, CodeType):
            return bytecode(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    return fingerprint([code.co_varnames, [(step.opname, argument(step)) for step in steps]])
