"""The values in memory that a class reaches, where its source file does not fix them.

They are the real arguments of a model from a notebook, a factory, or a script with options.
"""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from curvbench.core.fingerprints import fingerprint
from curvbench.models.provenance.sources import is_users, nested, source_of

OF_THE_MACHINE = re.compile(r"cpu|mps|cuda(:\d+)?|(\w:)?[/\\].*")  # a device or an absolute path
WHOLESALE = {"vars", "__dict__", "asdict", "astuple"}  # These read every attribute.
WRAPPERS = staticmethod | classmethod | property | cached_property | partial | MethodType
WRAPPED = ("__wrapped__", "fget", "func", "args", "keywords", "__func__", "__self__")
DEEPEST = 50  # Python's stack is finite.
MOST_CONSTANTS = 100  # in arrays; more are taken for weights


class Values:
    def __init__(self, cls: Any, given: Sequence[Any], is_from_file: bool = False) -> None:
        self.home, self.is_from_file = cls.__module__, is_from_file
        self.names: set[str] = set()  # that the code mentions
        self.modules: set[str] = set()  # that it is from
        self.libraries: set[str] = set()  # the module of everything that it reaches
        known = -1
        while known < len(self.names):  # A new name may make an attribute count.
            known, self.entries = len(self.names), 0
            self.found: list[Any] = []
            self.met: dict[int, tuple[Any, Any]] = {}  # each value, and its description
            self._value(cls)
            self.found += [self._value(value) for value in given]
        self.digest, self.holds_data = fingerprint(self.found), self.entries > MOST_CONSTANTS

    def _value(self, value: Any, depth: int = 0) -> Any:
        if value is None or isinstance(value, int | float):
            return repr(value)
        if isinstance(value, str | PurePath) or type(value).__name__ == "device":
            return "" if OF_THE_MACHINE.fullmatch(str(value)) else str(value)
        if id(value) not in self.met and depth < DEEPEST:
            self.met[id(value)] = value, None  # It may contain itself.
            self.met[id(value)] = value, fingerprint(self._parts(value, depth + 1))
        return self.met.get(id(value), (None, None))[1]

    def _parts(self, value: Any, depth: int) -> Any:
        inner, kind = partial(self._value, depth=depth), type(value)
        self.libraries.add(kind.__module__)
        if isinstance(value, type | FunctionType | ModuleType):
            self._follow(value, depth)
            return "" if isinstance(value, ModuleType) else value.__qualname__
        if isinstance(value, WRAPPERS) or _is_wrapper(value):
            return [inner(getattr(value, part, None)) for part in WRAPPED]
        if isinstance(value, tuple | list | Mapping) and kind.__name__ != "_Environ":
            return list(map(inner, value.items() if isinstance(value, Mapping) else value))
        if isinstance(value, set | frozenset):
            return sorted(str(inner(item)) for item in value)
        if hasattr(kind, "extra_repr"):  # a layer of torch's
            return [inner(kind), repr(value), inner(dict(value.state_dict()))]
        if hasattr(kind, "__array__"):
            with suppress(TypeError, ValueError, RuntimeError):
                array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
                self.entries += array.size
                return (
                    fingerprint("", array) if array.dtype.kind in "fiubc" else str(array.tolist())
                )
        if isinstance(value, Enum):
            return [value.name, inner(value.value)]
        if kind.__name__.endswith("Namespace") or self._counts(kind.__module__):
            # Only the attributes that the model reads: a script's seed is not among them.
            names = [*getattr(kind, "__slots__", ()), *getattr(value, "__dict__", ())]
            read = [name for name in names if self.names & {name, *WHOLESALE}]
            return [inner(kind), [(name, inner(getattr(value, name, None))) for name in read]]
        text = str(getattr(value, "__name__", None) or repr(value))
        return kind.__name__ if "0x" in text or kind.__name__ == "_Environ" else text

    def _follow(self, owner: Any, depth: int) -> None:
        """Notes whatever the user's class, function or module holds that its file does not say."""
        module = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
        self.libraries.add(str(module))
        if not self._counts(module):
            return
        self.modules.add(module)
        if self.is_from_file:
            return
        source = source_of(module)
        if isinstance(owner, FunctionType):
            codes = list(nested(owner.__code__))
            words = (word for code in codes for word in (*code.co_names, *code.co_consts))
            self.names |= {word for word in words if type(word) is str}
            is_current = source is None or owner.__code__ in source.functions
            if not (source and is_current) or owner.__name__ == "<lambda>":
                self.found.append(_text_of(owner, is_current))
        for name, value in self._members(owner):
            described = self._value(value, depth)
            is_named = isinstance(value, ModuleType) or _name_of(value) == name
            if not (is_named or (source and source.states(name, value))):
                self.found.append([name, described])

    def _members(self, owner: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(owner, ModuleType):
            yield from ((k, x) for k, x in list(vars(owner).items()) if k in self.names)
        elif isinstance(owner, type):
            yield from ((base.__name__, base) for base in owner.__bases__)
            yield from (x for x in list(vars(owner).items()) if _is_written_in(owner, *x))
        else:
            read = {name for code in nested(owner.__code__) for name in code.co_names}
            read = read - {"__name__", "__file__"} & owner.__globals__.keys()
            yield from ((name, owner.__globals__[name]) for name in sorted(read))
            for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
                with suppress(ValueError):  # It is not yet set.
                    yield from [(name, cell.cell_contents)] * (name != "__class__")
            positional = owner.__code__.co_varnames[: owner.__code__.co_argcount]
            yield from zip(positional[::-1], (owner.__defaults__ or ())[::-1], strict=False)
            yield from (owner.__kwdefaults__ or {}).items()
            yield from [(owner.__name__, owner.__wrapped__)] if _is_wrapper(owner) else []

    def _counts(self, module: str | None) -> bool:
        return module is not None and (module == self.home or is_users(module))


def _is_written_in(cls: type, name: str, member: Any) -> bool:
    """Python and libraries add members of their own, as torch_geometric does on first use."""
    if isinstance(member, FunctionType):
        return member.__module__ == cls.__module__ and not name.startswith("_orig")
    return not name.startswith(("__", "_abc", "_jinja"))


def _is_wrapper(value: Any) -> bool:
    return "__wrapped__" in getattr(value, "__dict__", ())


def _name_of(value: Any) -> str | None:
    """Of a class or a function, however it is wrapped."""
    value = value.fget if isinstance(value, property) else value
    is_code = callable(value) or isinstance(value, classmethod)
    return getattr(value, "__name__", None) if is_code and not isinstance(value, Mapping) else None


def _text_of(function: FunctionType, is_current: bool) -> Any:
    """Its source. Only if there is none, or it was edited since, what Python made of that."""
    codes = list(nested(function.__code__))
    constants = (x for code in codes for x in code.co_consts if isinstance(x, str | int | float))
    words = sorted({*map(repr, constants), *(name for code in codes for name in code.co_names)})
    with suppress(OSError, SyntaxError):
        if is_current:  # Two lambdas may share their line.
            lines = (
                line.partition("  # ")[0].split() for line in inspect.getsourcelines(function)[0]
            )
            return words, [line for line in lines if line and line[0] != "#"]
    return [[code.co_code.hex(), code.co_names, _constants(code)] for code in codes]


def _constants(code: Any) -> list[str]:
    plain = (x for x in code.co_consts if not inspect.iscode(x))
    return [repr(sorted(map(repr, x)) if isinstance(x, frozenset) else x) for x in plain]
