"""A dictionary of tensors from `torch.save`: a zip of raw values, and a pickle that describes them.

The pickle is only parsed, into tuples and strings. Nothing that it names is imported or called.
"""

import pickletools
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.generators.importers.files.selection import (
    Picks,
    Shape,
    pick,
    require_array,
    require_key,
)

STORAGES = {
    "torch BoolStorage": "?",
    "torch ByteStorage": "u1",
    "torch IntStorage": "i4",
    "torch LongStorage": "i8",
    "torch HalfStorage": "f2",
    "torch FloatStorage": "f4",
    "torch DoubleStorage": "f8",
}
FOREIGN = "it is not a plain dictionary of tensors from torch.save"


def read(path: Path, key: str, shape: Shape, picks: Picks) -> Floats:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise ValueError(
            "it is cut short, or not from torch.save of version 1.6 or later"
        ) from None
    with archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        try:
            storage, dtype, offset, found, strides = _tensor(archive.read(members["data.pkl"]), key)
            content = archive.read(members[f"data/{storage}"])
        except (LookupError, TypeError):
            raise ValueError(FOREIGN) from None
        if "byteorder" in members and archive.read(members["byteorder"]) == b"big":
            dtype = dtype.newbyteorder(">")
    require_array(dtype, found, shape)
    # This constructor checks that the strides stay within the content.
    size = dtype.itemsize
    return pick(
        np.ndarray(shape, dtype, content, offset * size, [n * size for n in strides]), picks
    )


def _tensor(pickle: bytes, key: str) -> tuple[str, np.dtype, int, Shape, Shape]:
    """Its storage's name and type, and its offset, shape and strides, counted in values."""
    tensors = _parse(pickle)
    if not isinstance(tensors, dict):
        raise ValueError(FOREIGN)
    require_key(key, tensors)
    match tensors[key]:
        case (
            "torch._utils _rebuild_tensor_v2",
            (("storage", kind, name, _, _), int(offset), tuple(shape), tuple(strides), _, _),
        ) if all(isinstance(stride, int) for stride in strides):
            return name, np.dtype(STORAGES[kind]), offset, shape, strides
    raise ValueError(FOREIGN)


def _parse(pickle: bytes) -> Any:
    """A function stands as its name, and a call as the pair of that and the arguments."""
    stacks: list[list[Any]] = [[]]  # one more for each open mark
    memo = {}
    for opcode, argument, _ in pickletools.genops(pickle):
        stack = stacks[-1]
        match opcode.name:
            case "BININT" | "BININT1" | "BININT2" | "BINUNICODE" | "GLOBAL":
                stack.append(argument)
            case "NEWFALSE" | "NEWTRUE" | "EMPTY_TUPLE":  # whose values do not matter here
                stack.append(None)
            case "EMPTY_DICT":
                stack.append({})
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                stacks.append([])
            case "TUPLE":
                stacks[-2].append(tuple(stacks.pop()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3" | "REDUCE":
                count = len(opcode.stack_before)
                stack[-count:] = [tuple(stack[-count:])]
            case "SETITEM" | "SETITEMS":
                items = stacks.pop() if opcode.name == "SETITEMS" else [stack.pop(-2), stack.pop()]
                for name, value in zip(items[::2], items[1::2], strict=True):
                    stacks[-1][-1][name] = value
            case "PROTO" | "BINPERSID" | "STOP":
                pass
            case _:
                raise ValueError(FOREIGN)
    return stacks[0][0]
