"""MATLAB's versions 5 to 7, as a stream: scipy would hold a variable whole, and they reach 2 GB.

After the header come elements, each a type, a size and content. A variable is an element, perhaps
compressed, that holds four others: flags, shape, name and values.
"""

import math
import os
import struct
import zlib
from typing import BinaryIO

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.generators.importers.files.selection import (
    Box,
    Picks,
    Shape,
    pick_piecewise,
    require_array,
    require_key,
)

COMPRESSED = 15
NUMERIC_CLASSES = range(6, 16)
COMPLEX_FLAG = 0x800
TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}


def read(file: BinaryIO, order: str, key: str, shape: Shape, picks: Picks) -> Floats:
    """From a file that is past its header, in the byte `order` that the header states."""
    variables = {}
    start, end = file.tell(), os.fstat(file.fileno()).st_size
    while start < end:
        variable = _Variable(file, order, start)
        variables[variable.name] = start
        start = variable.end
    if start > end:
        raise ValueError("it is cut short")
    require_key(key, variables)
    return _Variable(file, order, variables[key]).values(shape, picks)


class _Variable:
    """Reads one from front to back."""

    def __init__(self, file: BinaryIO, order: str, start: int) -> None:
        self.file, self.order, self.end = file, order, start + 8
        self.inflater = None
        file.seek(start)
        kind, size = self._word(), self._word()
        self.end += size
        if kind == COMPRESSED:
            self.inflater = zlib.decompressobj()
            self._read(8)  # the variable's own type and size
        self.flags, self.sizes = self._element(), self._element()
        self.name = self._element().decode("latin-1")

    def values(self, shape: Shape, picks: Picks) -> Floats:
        flags, _ = struct.unpack(f"{self.order}2I", self.flags)
        kind, size, _ = self._tag()
        if flags & 0xFF not in NUMERIC_CLASSES or flags & COMPLEX_FLAG or kind not in TYPES:
            raise ValueError("its values are not real numbers")
        # Not the class's type: MATLAB stores doubles as small integers if they all fit.
        dtype = np.dtype(self.order + TYPES[kind])
        require_array(dtype, tuple(np.frombuffer(self.sizes, f"{self.order}i4").tolist()), shape)
        if size != math.prod(shape) * dtype.itemsize:
            raise ValueError("its values do not fill their shape")

        def load(box: Box) -> np.ndarray:
            sizes = [side.stop - side.start for side in box]
            return np.ndarray(sizes, dtype, self._read(math.prod(sizes) * dtype.itemsize))

        values = pick_piecewise(load, shape[::-1], picks[::-1]).T
        if self.inflater:
            self._inflate(8)  # past any padding, to the checksum
            if not self.inflater.eof:
                raise ValueError("its compressed values are damaged")
        return values

    def _tag(self) -> tuple[int, int, int]:
        """An element's type, size and padding. A small one's size shares a word with its type."""
        size, kind = divmod(self._word(), 2**16)
        if size:
            return kind, size, -size % 4
        size = self._word()
        return kind, size, -size % 8

    def _word(self) -> int:
        return int(struct.unpack(f"{self.order}I", self._read(4))[0])

    def _element(self) -> bytes:
        _, size, padding = self._tag()
        return self._read(size + padding)[:size]

    def _read(self, count: int) -> bytes:
        content = self._inflate(count) if self.inflater else self._stored(count)
        if len(content) < count:
            raise ValueError("it is cut short")
        return content

    def _stored(self, most: int) -> bytes:
        return self.file.read(min(most, self.end - self.file.tell()))

    def _inflate(self, most: int) -> bytes:
        assert self.inflater
        pieces = []
        while most and not self.inflater.eof:
            stored = self.inflater.unconsumed_tail or self._stored(2**18)
            pieces.append(self.inflater.decompress(stored, most))
            most -= len(pieces[-1])
            if not stored:
                break
        return b"".join(pieces)
