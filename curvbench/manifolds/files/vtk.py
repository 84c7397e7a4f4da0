"""Legacy VTK: POLYDATA and UNSTRUCTURED_GRID, text or binary, in the layouts before and after 5."""

import re

import numpy as np

from curvbench.core.arrays import Indices
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.files import scanning
from curvbench.manifolds.files.cells import Shape, surface_of
from curvbench.manifolds.files.polygons import Polygons
from curvbench.manifolds.files.scanning import Stream, count_in, damaged, integers, truncated
from curvbench.manifolds.limits import check_size

POLY_LINE, STRIP, TRIANGLE, POLYGON = 4, 6, 5, 7
SHAPES = {
    number: shape
    for shape, numbers in {
        Shape.CURVE: [0, 1, 2, 3, POLY_LINE, 21, 35, 68, 75],
        Shape.TRIANGLE: [TRIANGLE, 22, 34, 69, 76],
        Shape.STRIP: [STRIP],
        Shape.POLYGON: [POLYGON],
        Shape.PIXEL: [8],
        Shape.QUAD: [9, 23, 28, 30, 70, 77],
        Shape.TETRAHEDRON: [10, 24, 71, 78],
        Shape.VOXEL: [11],
        Shape.HEXAHEDRON: [12, 25, 29, 33, 72, 79],
        Shape.WEDGE: [13, 26, 31, 32, 73, 80],
        Shape.PYRAMID: [14, 27, 37],
    }.items()
    for number in numbers
}
POLYDATA = {
    b"vertices": POLY_LINE,
    b"lines": POLY_LINE,
    b"polygons": POLYGON,
    b"triangle_strips": STRIP,
}
TYPES = {
    b"float": "f4",
    b"double": "f8",
    b"short": "i2",
    b"int": "i4",
    b"unsigned_int": "u4",
    b"long": "i8",
    b"unsigned_long": "u8",
    b"vtkidtype": "i4",
    b"vtktypeint32": "i4",
    b"vtktypeint64": "i8",
    b"vtktypeuint64": "u8",
}
HEADER = re.compile(rb"(?is)\s*#\s*vtk\s.{0,1000}?[\r\n]\s*(ascii|binary)\s+dataset\s+(\w+)")
# Searching for the next section passes over metadata and field data.
SECTION = re.compile(
    rb"(?i)(?<![a-z_])(points|vertices|lines|polygons|triangle_strips|cells|cell_types"
    rb"|point_data|cell_data)[ \t]+(\d+)(?:[ \t]+(\w+))?[ \t]*(?:\r?\n|[ \t]|\Z)"
)
ARRAY = re.compile(rb"(?i)\s*(offsets|connectivity)[ \t]+(\w+)[ \t]*\r?\n")
WORD = re.compile(rb"\s(?!nan\b|inf\b|infinity\b)[a-z_]")


def parse(data: bytes) -> Polygons:
    reader = Reader(data)
    vertices, types = None, None
    lists: dict[bytes, tuple[Indices, Indices]] = {}
    while section := reader.next_section():
        name, count, detail = section
        if name == b"points":
            check_size(vertices=count)
            vertices = scanning.reals(reader.take(3 * count, detail, "points")).reshape(-1, 3)
        elif name == b"cell_types":
            types = integers(reader.take(count, b"int", "cell types"))
        else:
            lists[name] = reader.cell_list(count, count_in(detail))
    if vertices is None:
        raise damaged("It is truncated or holds no mesh: it has no POINTS")

    if b"cells" in lists:
        if types is None:
            raise truncated("cells")
        return surface_of(vertices, *lists[b"cells"], types, SHAPES)
    empty = np.empty(0, np.int64)
    parts = [(*lists[name], np.full(len(lists[name][1]), POLYDATA[name])) for name in lists]
    nodes, sizes, types = map(np.concatenate, zip((empty, empty, empty), *parts, strict=True))
    return surface_of(vertices, nodes, sizes, types, SHAPES)


class Reader:
    def __init__(self, data: bytes) -> None:
        data = scanning.as_utf8(data)
        if HEADER.match(data) is None and b"\0" not in data:  # Its spaces may be unusual ones.
            data = scanning.plain_text(data)
        header = HEADER.match(data)
        if header is None:
            raise damaged("It is truncated or not a legacy VTK file: its header is not complete")
        if header[2].lower() not in (b"polydata", b"unstructured_grid"):
            raise CurvbenchError(
                f"It holds a {scanning.quoted(header[2])}, not POLYDATA or an UNSTRUCTURED_GRID. "
                "Apply Extract Surface in ParaView, and save that."
            )
        self.is_binary = header[1].lower() == b"binary"
        body = data[header.end() :]
        self.data = body if self.is_binary else scanning.plain_text(body)
        self.position = 0

    def next_section(self) -> tuple[bytes, int, bytes] | None:
        """Its name, its count and the word after that. None where the geometry ends."""
        while section := SECTION.search(self.data, self.position):
            name, detail = section[1].lower(), (section[3] or b"").lower()
            if name.endswith(b"_data"):
                return None
            self.position = section.end()
            if name == b"cell_types" and detail:  # The first type, on the same line.
                self.position = section.start(3)
            return name, count_in(section[2]), detail
        return None

    def take(self, count: int, kind: bytes, what: str) -> np.ndarray:
        if kind not in TYPES:
            raise damaged(f"Its {what} are of the unknown type {scanning.quoted(kind)}")
        if self.is_binary:
            stream = Stream(self.data, ">", self.position)
            values = stream.take(count, TYPES[kind], what)
            self.position = stream.position
            if self.data[self.position : self.position + 1] not in b"\r\n":
                raise damaged(f"It holds more {what} than its header says")
            return values
        word = WORD.search(self.data, self.position - 1)
        end = word.start() if word else len(self.data)
        stream = Stream(self.data[self.position : end], None)
        values = stream.take(count, TYPES[kind], what)
        stream.expect_end(what)
        self.position = end
        return values

    def cell_list(self, count: int, total: int) -> tuple[Indices, Indices]:
        """The nodes of each cell in turn, and how many each has."""
        if not ARRAY.match(self.data, self.position):
            return _unpack(integers(self.take(total, b"int", "cells")), count)
        offsets, nodes = self._named_array(count), self._named_array(total)
        return nodes, np.diff(offsets)

    def _named_array(self, count: int) -> Indices:
        array = ARRAY.match(self.data, self.position)
        if array is None:
            raise truncated("cells")
        self.position = array.end()
        return integers(self.take(count, array[2].lower(), "cells"))


def _unpack(values: Indices, count: int) -> tuple[Indices, Indices]:
    """Before version 5, each cell is its number of nodes and then those nodes."""
    words, position, heads = values.data, 0, []
    while position < len(words) and words[position] >= 0:
        heads.append(position)
        position += 1 + words[position]
    if position != len(words) or len(heads) != count:
        raise damaged("Its cells do not add up to the counts in their header")
    return np.delete(values, heads), values[heads]
