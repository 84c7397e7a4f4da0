"""The types of the public functions' parameters, which say how an argument is read."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from inspect import signature
from os import PathLike
from types import UnionType
from typing import Annotated, Any, Union, Unpack, get_args, get_origin

from curvbench.core.errors import CurvbenchError


def _as_text(formula: Any) -> Any:
    return str(formula) if isinstance(formula, int | float) else formula


def _dtype_name(dtype: Any) -> Any:
    import numpy as np  # `--help` must not wait for it.

    return np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype


File = str | PathLike[str]  # A shell leaves the ~ in --out=~/x, so it is expanded here.
FormulaText = Annotated[str, _as_text]  # or a number
DeviceName = Annotated[str, str]  # or a torch.device
DtypeName = Annotated[str, _dtype_name]  # or a type of NumPy's


def typed(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function gets each argument as the type that its parameter states."""
    stated = signature(function)

    @wraps(function)
    def entered(*arguments: Any, **keywords: Any) -> Any:
        bound = stated.bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            bound.arguments[name] = _read(name, plain(value), stated.parameters[name].annotation)
        return function(*bound.args, **bound.kwargs)

    return entered


def plain(value: Any) -> Any:
    """Python's own numbers in place of NumPy's and torch's, within dictionaries too."""
    if type(value) is dict:
        return {key: plain(item) for key, item in value.items()}
    is_scalar = not isinstance(value, type) and getattr(value, "ndim", None) == 0
    return value.item() if is_scalar else value


def _read(name: str, value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if kind in (str, str | None) and isinstance(value, list | tuple | set):
        raise CurvbenchError(f"{name} takes one text, not the {type(value).__name__} given.")
    if origin is Annotated:
        return parts[1](value)
    if origin is Unpack:
        kinds = parts[0].__annotations__
        return {key: _read(key, item, kinds.get(key)) for key, item in value.items()}
    if origin is Sequence and isinstance(value, list | tuple):
        return [_read(name, plain(item), parts[0]) for item in value]
    if origin is PathLike and isinstance(value, str | PathLike):
        return os.path.expanduser(value)  # noqa: PTH111 (A Path would lose the slashes of a name.)
    if origin in (Union, UnionType):
        if PathLike[str] in parts and not any(_admits(part, value) for part in parts):
            raise CurvbenchError(f"{name} takes one path, not the {type(value).__name__} given.")
        for part in (part for part in parts if part is not str):  # Another may take a list.
            value = _read(name, value, part)
    return value


def _admits(kind: Any, value: Any) -> bool:
    """By its outermost type. Whatever takes a list or an array takes any collection."""
    kind = get_origin(kind) or kind
    if kind is Any or not isinstance(kind, type):
        return True
    return isinstance(value, Iterable if kind is Sequence else kind)
