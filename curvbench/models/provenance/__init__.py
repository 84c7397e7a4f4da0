"""A digest of the user's code that a class runs. Comments and docstrings do not count.

It covers the class's file and the user's files that this imports. It also covers the code and the
values that the class reaches in memory, since it may come from a notebook or a factory, read a
script's arguments, or have been imported before its file was edited.
"""

import dis
import inspect
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from curvbench.core.entry_points import on_the_way_out
from curvbench.core.fingerprints import fingerprint
from curvbench.models.provenance.files import Source, bytecode, is_users, nested, source_of

OF_THE_MACHINE = re.compile(r"cpu|mps|cuda(:\d+)?|(\w:)?[/\\].*")  # a device or an absolute path
OF_THE_MOMENT = re.compile(r"<|0x|device\(|datetime|UUID")  # in a repr that states no setting
WHOLESALE = {"vars", "__dict__", "asdict", "astuple"}  # These read every attribute.
WRAPPERS = staticmethod | classmethod | property | cached_property | partial | MethodType
WRAPPED = ("__wrapped__", "fget", "func", "args", "keywords", "__func__", "__self__")
DEEPEST = 50  # Python's stack is finite.
Definition = type | FunctionType
Slot = tuple[int, str]  # a name within a class, a module or a function

# What runs have themselves changed, such as caches and counters: its owner, and before and after.
_moved: dict[Slot, tuple[Any, Any, Any]] = {}


def code_digest(cls: Definition, *given: Any) -> str:
    """Of a class or a function, and of any values that it is `given`.

    If the run in progress changes a value that this covers, the digest stays as it is now.
    """
    walk = _Walk(cls, given)
    on_the_way_out(partial(_discount_changes, cls, walk))
    version = getattr(sys.modules.get(cls.__module__.partition(".")[0]), "__version__", "")
    files = sorted(source.digest for source in walk.files.values() if source)
    return fingerprint([walk.description, files, str(version), *walk.arguments])


def released_digest(cls: type) -> str | None:
    """What the first release recorded: the text of the class's own file."""
    with suppress(OSError, TypeError):
        return fingerprint(Path(inspect.getsourcefile(cls) or "").read_text("utf-8", "replace"))
    return None


def _discount_changes(cls: Definition, before: "_Walk") -> None:
    for slot, (owner, _, after) in _Walk(cls, before.given).slots.items():
        _, counted, earlier = before.slots.get(slot, (owner, None, None))
        if after != earlier:
            _moved[slot] = owner, counted, after


class _Walk:
    def __init__(self, cls: Definition, given: tuple[Any, ...] = ()) -> None:
        self.given = given
        # A class's file tells its functions apart, but not which of its lambdas was passed.
        self.has_choice = bool(given) or not isinstance(cls, type)
        self.module = cls.__module__  # It counts even if it is installed.
        self.files: dict[str, Source | None] = {}
        self.names: set[str] = set()  # that any function mentions
        for _ in range(2):  # Only after one walk are all those names known.
            self.slots: dict[Slot, tuple[Any, Any, Any]] = {}  # owner, as counted, and as it is
            self.found: dict[int, type | FunctionType] = {id(cls): cls}
            self.met: dict[int, tuple[Any, Any]] = {}  # each value, and its description
            self.description: list[Any] = []
            self.arguments = [self._value(value) for value in given]
            while len(self.description) < len(self.found):
                self.description.append(
                    self._definition([*self.found.values()][len(self.description)])
                )

    def _definition(self, thing: type | FunctionType) -> Any:
        source = self._source(thing.__module__)
        if isinstance(thing, type):
            own = {name: x for name, x in vars(thing).items() if _is_written_in(thing, name, x)}
            return [self._value(thing.__bases__), self._slots(thing, own, source)]
        words, read = _mentioned(thing.__code__)
        self.names |= words
        code = bytecode(thing.__code__)
        is_chosen = self.has_choice and thing.__name__ == "<lambda>"
        is_in_file = source and code in source.bytecodes and not is_chosen
        return [
            None if is_in_file else code,  # which Python's version changes
            self._value((thing.__defaults__, thing.__kwdefaults__)),
            self._slots(thing, dict(_closure(thing)), None),
            self._slots(thing.__globals__, {n: thing.__globals__.get(n) for n in read}, source),
            self._slots(os.environ, _environment(words), None),
        ]

    def _slots(self, owner: Any, values: dict[str, Any], source: Source | None) -> dict[str, Any]:
        described = {}
        for name in values:
            now = self._value(self._ingredients(owner, name, values[name], source))
            _, before, after = _moved.get((id(owner), name), (owner, now, now))
            described[name] = before if now == after else now
            self.slots[id(owner), name] = owner, described[name], now
        return {name: value for name, value in described.items() if value is not None}

    def _ingredients(self, owner: Any, name: str, value: Any, source: Source | None) -> Any:
        """An array that a file sets may be drawn at random, so what it is made from counts instead.

        So it does for a value that holds the time. Reloading checks what they do.
        """
        if not (source and (name in source.passing or hasattr(type(value), "__array__"))):
            return value
        scope = owner if isinstance(owner, dict) else vars(sys.modules.get(owner.__module__, owner))
        words = source.made_from.get(name, set())
        self.names |= words
        read = {word: scope[word] for word in sorted(words - source.passing) if word in scope}
        plain = {word: x for word, x in read.items() if not hasattr(type(x), "__array__")}
        return [plain, {word: x for word, x in _environment(words).items() if x is not None}]

    def _value(self, value: Any, depth: int = 0) -> Any:
        if value is None or value is os.environ or depth > DEEPEST:
            return None
        if isinstance(value, int | float):
            return repr(value)
        if isinstance(value, str | PurePath):
            return None if OF_THE_MACHINE.fullmatch(str(value)) else str(value)
        if id(value) not in self.met:
            self.met[id(value)] = value, None  # It may contain itself.
            parts = self._parts(value, partial(self._value, depth=depth + 1))
            self.met[id(value)] = value, fingerprint(parts) if parts else None
        return self.met[id(value)][1]

    def _parts(self, value: Any, inner: Callable[[Any], Any]) -> Any:
        if isinstance(value, tuple | list | deque | Mapping):
            return [
                inner(item) for item in (value.items() if isinstance(value, Mapping) else value)
            ]
        if isinstance(value, set | frozenset):
            return sorted(str(inner(item)) for item in value)
        if isinstance(value, type | FunctionType) and self._counts(value.__module__):
            self.found.setdefault(id(value), value)
            return [value.__name__, inner(getattr(value, "__wrapped__", None))]
        if isinstance(value, WRAPPERS) or _wraps(value):
            return inner([getattr(value, part, None) for part in WRAPPED])
        if isinstance(value, Enum):
            return [inner(type(value)), value.name, inner(value.value)]
        if isinstance(value, ModuleType):
            if not self._counts(value.__name__):
                return value.__name__
            read = {name: x for name, x in vars(value).items() if name in self.names}
            others = {name: x for name, x in read.items() if not isinstance(x, ModuleType)}
            return self._slots(vars(value), others, self._source(value.__name__))
        if callable(value) and hasattr(value, "__name__"):  # a library's
            return value.__name__
        if hasattr(type(value), "__array__"):
            with suppress(TypeError, ValueError, RuntimeError):
                array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
                if array.dtype.kind in "fiubc":
                    return fingerprint("", array)
        return [inner(type(value)), self._contents(value, inner)]

    def _contents(self, value: Any, inner: Callable[[Any], Any]) -> Any:
        """Of the user's object, only the attributes that are read: a script's seed is not."""
        kind = type(value)
        is_record = kind.__name__.endswith("Namespace") or self._counts(kind.__module__)
        if hasattr(kind, "extra_repr"):  # a layer
            return repr(value)
        if not is_record:
            return None if OF_THE_MOMENT.search(text := repr(value)) else text
        slots = {n: getattr(value, n, None) for n in getattr(kind, "__slots__", ())}
        attributes = slots | getattr(value, "__dict__", {})
        return inner({n: x for n, x in attributes.items() if self.names & {n, *WHOLESALE}})

    def _counts(self, module: str | None) -> bool:
        return module is None or module == self.module or is_users(module)

    def _source(self, module: str | None) -> Source | None:
        """It takes in the user's modules that this one imports."""
        if module and module not in self.files:
            self.files[module] = source = source_of(module)
            for other in filter(self._counts, source.imports if source else ()):
                self._source(other)
        return self.files.get(module or "")


@lru_cache(maxsize=4096)
def _mentioned(function: CodeType) -> tuple[frozenset[str], tuple[str, ...]]:
    """Its names and its texts, as in getattr(args, "width"); and the globals that it reads."""
    steps = [step for code in nested(function) for step in dis.get_instructions(code)]
    names = {step.argval for step in steps if step.opcode in dis.hasname}
    texts = {x.argval for x in steps if x.opname == "LOAD_CONST" and type(x.argval) is str}
    loads = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return frozenset(names | texts), tuple(sorted(loads - {"__name__"}))


def _is_written_in(cls: type, name: str, member: Any) -> bool:
    """Python and libraries add members of their own, as torch_geometric does on first use."""
    if isinstance(member, FunctionType):
        return member.__module__ == cls.__module__ and not name.startswith("_orig")
    return not name.startswith(("__", "_abc", "_member", "_value2")) or callable(member)


def _environment(words: Set[str]) -> dict[str, str | None]:
    """The variables that code with these names and strings may read."""
    return {word: os.getenv(word) for word in sorted(words) if words & {"environ", "getenv"}}


def _wraps(value: Any) -> bool:
    return "__wrapped__" in getattr(value, "__dict__", ())


def _closure(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not yet set.
            yield name, cell.cell_contents
